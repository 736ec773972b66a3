"""Files that look like a corpus, or like a part of one, and are not."""

import json

import pytest

from helpers import read_pairs, s2s, write_lines


def folder_of(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


@pytest.mark.parametrize("settings", [{}, {"columns": "1,2"}])
@pytest.mark.parametrize(
    "stray",
    [
        {"input.txt": "x\n", "output.txt": "y\n"},
        {"en/Makefile": "x\n", "de/Makefile": "y\n"},
        {"info.json": {"name": "my corpus", "year": "2020"}},
        {"info.json": {"source": "the web", "License": "CC0", "version": "1"}},
        {"t.ref": "y\n", "t.output": "z\n"},
    ],
)
def test_stray_files_in_a_folder_are_not_pairs(tmp_path, stray, settings):
    folder_of(tmp_path, {"t.src": "a\n", "t.tgt": "b\n", **stray})
    assert read_pairs(tmp_path, source_lang="en", **settings) == [("a", "b")]


def test_the_path_of_a_map_gives_its_language(tmp_path):
    folder_of(tmp_path, {f"{tag}/app.json": {"Open file": tag} for tag in ("de", "en", "fr")})
    assert read_pairs(tmp_path, source_lang="en", target_lang="de") == [("Open file", "de")]


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ({"en-de.tsv": "a\tb\n", "en-fr.tsv": "a\tc\n"}, "seems to hold en-de, en-fr"),
        ({"a.csv": "Key,German\nmenu.open,Auf\nmenu.close,Zu\n"}, "look like keys"),
        ({"a.csv": "Source,Target,Target (reviewed)\na,b,c\n"}, "'Target (reviewed)' is not read"),
    ],
)
def test_a_doubtful_choice_gets_a_warning(tmp_path, files, warning):
    assert warning in s2s("check", "--data", folder_of(tmp_path, files)).stderr.partition("Warning")[2]


def test_a_label_may_be_translated_by_a_phrase(tmp_path):
    path = write_lines(tmp_path / "a.tsv", ["N/A\tNicht zutreffend.", "Yes\tJa"])
    assert read_pairs(path) == [("N/A", "Nicht zutreffend."), ("Yes", "Ja")]


def test_a_row_that_looks_like_a_header_hides_none_above_it(untrained, tmp_path):
    path = write_lines(tmp_path / "a.tsv", ["one\teins", "two\tzwei", "source\ttarget", "six\tsechs"])
    assert s2s("test", "--model", untrained, "--input", path, "--columns=1").stdout.count("\n") == 4
