"""The commands of docs/real-text.md, and the names in its tables."""

import json
from pathlib import Path

from captions import captions
from examples import follow, names_in_table
from helpers import s2s, write_lines
from seq2seq.config.protections import Protection
from seq2seq.inference.robustness import Robustness

PAGE = "docs/real-text.md"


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
    assert names_in_table(PAGE, "The protections") == set(Protection)
    assert names_in_table(PAGE, "Measuring robustness") == set(Robustness._fields)
