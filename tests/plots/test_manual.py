"""The examples of docs/graphs.md and docs/visualizing.md run."""

import re
import shlex
import shutil

import pytest

from helpers import ROOT, needs, s2s
from seq2seq import graph
from seq2seq.graph.running import RUNNABLE

GRAPHS, PICTURES = ((ROOT / "docs" / name).read_text("utf-8") for name in ("graphs.md", "visualizing.md"))


def test_the_graph_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for code in re.findall(r"```python\n(.*?)```", GRAPHS, re.S):
        exec(code, {})
    assert graph.load("line.graphml").run(["W", "b"]) == pytest.approx([-1, 1], abs=1e-3)


def test_all_that_is_public_is_described():
    members = [name for kind in (graph.Graph, graph.Output) for name in vars(kind) if name[0] != "_"]
    assert [name for name in (*graph.__all__, *members, *RUNNABLE) if not re.search(rf"[`.]{name}[`(]", GRAPHS)] == []


def test_the_commands(untrained, tmp_path, monkeypatch, graphviz):
    needs("matplotlib")
    monkeypatch.chdir(tmp_path)
    for name in ("run", "other-run"):
        shutil.copytree(untrained, name)
    for line in "".join(re.findall(r"```sh\n(.*?)```", PICTURES, re.S)).splitlines():
        s2s(*shlex.split(line, comments=True)[1:])
    assert sorted(path.name for path in tmp_path.glob("*.*")) == [
        "attention.png",
        "network.graphml",
        "network.html",
        "network.svg",
        "report.html",
    ]
