"""The examples of docs/visualizing.md."""

import os
import shutil
from pathlib import Path

import pytest
from lxml import etree

from examples import follow
from helpers import ROOT, needs


def labels(svg):
    return sorted(text.text for text in etree.parse(svg).iter("{*}text"))


@pytest.mark.skipif(not shutil.which("dot") and not os.environ.get("CI"), reason="dot is not installed")
def test_the_examples_run(untrained, tmp_path, monkeypatch):
    needs("matplotlib")
    monkeypatch.chdir(tmp_path)
    for name in ("run", "other-run"):
        shutil.copytree(untrained, name)

    follow("docs/visualizing.md")

    written = {path.name for path in tmp_path.glob("*.*")}
    assert written == {"network.html", "network.svg", "network.graphml", "attention.png", "report.html"}
    assert labels("network.svg") == labels(ROOT / "docs/network.svg")
    assert "Scores are comparable" in Path("report.html").read_text("utf-8")
