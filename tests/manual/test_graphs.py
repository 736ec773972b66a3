"""The examples of docs/graphs.md."""

import re
from pathlib import Path

import pytest

from examples import follow
from helpers import ROOT
from seq2seq import graph
from seq2seq.graph.running import RUNNABLE


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inspected, _ = follow("docs/graphs.md")
    assert graph.load("line.graphml").run(["W", "b"]) == pytest.approx([-1, 1], abs=1e-3)
    assert re.search(r"^ends +cost$", inspected.stdout, re.M)
    assert '"name": "cost"' in Path("line.html").read_text("utf-8")


def test_all_that_is_public_is_described():
    page = (ROOT / "docs/graphs.md").read_text("utf-8")
    members = [name for kind in (graph.Graph, graph.Output) for name in vars(kind) if name[0] != "_"]
    assert [name for name in (*graph.__all__, *members, *RUNNABLE) if not re.search(rf"[`.]{name}[`(]", page)] == []
