"""The commands of docs/real-text.md, and the names in its tables."""

import json
import re
from pathlib import Path

from captions import captions
from examples import follow
from helpers import ROOT, s2s, write_lines
from seq2seq.config.protections import Protection
from seq2seq.inference.robustness import Robustness

PAGE = "docs/real-text.md"


def names_in_table(heading):
    section = (ROOT / PAGE).read_text("utf-8").partition(f"# {heading}\n")[2]
    rows = re.search(r"^\| --- .*\n((?:\|.*\n)+)", section, re.M)[1].splitlines()
    return {name for row in rows for name in re.findall("`(.*?)`", row.split("|")[1])}


def test_the_examples_run(captioner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").symlink_to(captioner)
    for name, pairs in (("train", captions(200)), ("test", captions(10, seed=1))):
        write_lines(Path(f"{name}.en"), [source for source, _ in pairs])
        write_lines(Path(f"{name}.de"), [target for _, target in pairs])

    piped, as_json, robustness, trained = follow(PAGE)

    assert all(span in piped.stdout for span in ("MARIA KOWALSKI", "472.95", "https://example.org/a_b", "🎂"))
    assert {"confidence", "warnings"} <= set(json.loads(as_json.stdout.splitlines()[0]))
    assert "Unseen names" in robustness.stdout
    assert "Off: names (as set)" in trained.stderr
    assert "typography" in s2s("inspect", "run").stdout


def test_every_protection_and_share_is_described():
    assert names_in_table("The protections") == set(Protection)
    assert names_in_table("Measuring robustness") == set(Robustness._fields)
