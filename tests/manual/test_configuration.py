"""The examples of docs/configuration.md, and its tables."""

from pathlib import Path

import yaml

from examples import follow
from helpers import ROOT, toy_pairs, write_lines, write_tsv
from seq2seq.config.loading import flatten, unflatten


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, lines in zip(("train.en", "train.de"), zip(*toy_pairs(60), strict=True), strict=True):
        write_lines(Path(name), lines)
    write_tsv(Path("valid.tsv"), toy_pairs(5, seed=1))
    follow("docs/configuration.md")
    first, second = (yaml.safe_load(Path(f"runs/{run}/config.yaml").read_text())["train"] for run in ("en-de", "adam"))
    assert (first["optimizer"], first["max_time"]) == ("muon", "30m")
    assert (second["optimizer"], second["betas"]) == ("adam", [0.9, 0.99])


def test_every_setting_is_described():
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    keys = flatten(unflatten({"output": "run", "data.train": "corpus"}))
    assert [key for key in keys if f"`{key}`" not in page] == []
