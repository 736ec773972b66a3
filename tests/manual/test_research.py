"""The commands of docs/research.md run as they stand, but for their length."""

import json
import re
from pathlib import Path

from examples import follow
from helpers import toy_pairs, write_lines, write_tsv


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tsv(Path("pairs.tsv"), toy_pairs(60))
    write_tsv(Path("dev.tsv"), toy_pairs(5, seed=1))
    write_tsv(Path("test.tsv"), pairs := toy_pairs(8, seed=2))
    write_lines(Path("theirs.txt"), [target for _, target in pairs])

    *_, of_runs, _, of_files, _, _ = follow("docs/research.md")
    assert "base-1, base-2, which differ only by seed" in of_runs.stdout
    assert re.search(r"^theirs.txt .* 100.0%", of_files.stdout, re.M)
    assert json.loads(Path("again/run.json").read_text())["stopped_by"] == "max_steps"
    items = [json.loads(line) for line in Path("items.jsonl").read_text("utf-8").splitlines()]
    assert [(item["source"], item["reference"]) for item in items] == pairs
