"""The manual's examples run, and it names all that there is."""

import re
import shlex

import pytest

from helpers import ROOT, s2s, toy_pairs, write_tsv
from s2s_cli.main import main
from seq2seq import autodiff
from seq2seq.config.loading import check, flatten, read_config
from seq2seq.config.settings import Settings

PAGES = {path: path.read_text("utf-8") for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", PAGES[ROOT / "docs" / page], re.S)
    assert found
    return found


def test_the_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tsv(tmp_path / "pairs.tsv", toy_pairs(50))
    for code in blocks("python.md", "python"):
        exec(code, {})


def test_the_corpus_examples(monkeypatch):
    monkeypatch.chdir(ROOT)
    for line in blocks("corpora.md", "sh")[0].splitlines():
        assert s2s(*shlex.split(line)[1:]).stdout.startswith("8 usable pairs")


def test_the_recipes_are_valid_and_every_setting_is_described(tmp_path):
    (tmp_path / "example.yaml").write_text(blocks("configuration.md", "yaml")[0])
    for path in (tmp_path / "example.yaml", *(ROOT / "configs").iterdir()):
        keys = flatten(check(Settings, read_config(path)))
    assert [key for key in keys if f"`{key}`" not in PAGES[ROOT / "docs/configuration.md"]] == []


def test_every_op_and_option_is_described():
    options = {name for command in main.commands.values() for option in command.params for name in option.opts}
    text = "".join(PAGES.values())
    assert [name for name in (*autodiff.__all__, *options) if name not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]+)(?:#([^)]+))?\)", PAGES[page]):
        path = (page.parent / target).resolve()
        assert path.exists()
        assert not anchor or anchor in [
            title.lower().replace(" ", "-") for title in re.findall(r"#+ (.*)", PAGES[path])
        ]
