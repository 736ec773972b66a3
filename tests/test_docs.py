"""The manual names all that there is, and nothing else. The tests in manual/ run its examples."""

import re

import pytest

from helpers import ROOT
from s2s_cli.main import main
from seq2seq import autodiff, plugins
from seq2seq.config.loading import check, read_config
from seq2seq.config.settings import Settings

PAGES = {path: path.read_text("utf-8") for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.name)
def test_the_recipes_are_valid(path):
    plugins.load_file(ROOT / "configs/plugins/pointer.py")
    assert check(Settings, read_config(path)).output.startswith("runs/")


def test_each_page_has_a_test_that_runs_its_examples():
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests/manual").glob("*.py"))
    names = {page.relative_to(ROOT).as_posix() for page in PAGES}
    # The only example of this page runs the tests.
    assert {name for name in names if name not in tests} == {"docs/architecture.md"}


def test_the_files_that_the_architecture_page_names_exist():
    paths = re.findall(r"`([\w/]*\w/(?:\w+\.\w+)?)`", PAGES[ROOT / "docs/architecture.md"])
    assert len(paths) > 50
    assert [path for path in paths if not (ROOT / "seq2seq" / path).exists() and not (ROOT / path).exists()] == []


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
