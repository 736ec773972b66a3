"""`s2s test --columns` writes one line for each row of a table."""

import json

import pytest

from helpers import s2s
from table_files import FORMS, saved_as


@pytest.fixture
def sources(untrained, tmp_path):
    """Translates a file, and returns the source of each line that is written."""

    def sources(name, content, column):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        options = "--input", tmp_path / name, "--columns", column, "--format=jsonl", "--beam=1", "--max-length=2"
        lines = s2s("test", "--model", untrained, *options).stdout.splitlines()
        return [json.loads(line)["source"] for line in lines]

    return sources


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("rows", "column", "expected"),
    [
        ([["term", "remark"], ["one", "a"], ["term", "b"], ["two", "c"]], "term", ["one", "term", "two"]),
        ([["one"], ["two"], ["three", "look"], ["four"]], "1", ["one", "two", "three", "four"]),
        ([["one"], ["word", "note"], ["two"]], "1", ["one", "word", "two"]),
        ([["one"], ["two", "look"], ["three"]], "2", ["", "look", ""]),
        ([["English"], ["one"], ["two, three; four"]], "English", ["one", "two, three; four"]),
        ([["one"], ["two, three"]], "1", ["one", "two, three"]),
        ([["English"], [], ["one"], [], ["NA"], []], "english", ["", "one", "", "NA"]),
        ([["id", "en"], ["1", ""], ["", ""], ["3", "#N/A"], ["4", "one"]], "2", ["", "", "", "one"]),
        ([["Our words"], [], ["id", "en"], ["1", "one"]], "en", ["one"]),
    ],
    ids=["header's word", "ragged", "no late header", "short rows", "one column", "commas", "blank", "empty", "title"],
)
def test_one_line_for_each_row(sources, form, rows, column, expected):
    assert sources(*saved_as(form, rows), column) == expected


@pytest.mark.parametrize(
    "content",
    [
        '{"en": "one"}\n{"en": null}\n{}\n{"en": "two"}',
        '{"en": {"0": "one", "1": null, "2": "", "3": "two"}}',
        '{"en": ["one", null, "", "two"]}',
    ],
)
def test_records_with_only_a_source(sources, content):
    assert sources("a.json", content, "en") == ["one", "", "", "two"]


def test_the_line_that_names_a_delimiter_is_no_row(sources):
    assert sources("a.csv", "sep=;\none;a\ntwo;b\n", "1") == ["one", "two"]


def test_a_table_through_a_pipe(untrained):
    assert s2s("test", "--model", untrained, "--columns=1", input="one\ntwo\nsix\tlook\n").stdout.count("\n") == 3
