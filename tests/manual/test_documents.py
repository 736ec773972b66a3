"""The commands of docs/documents.md run as they stand."""

import shutil
from pathlib import Path

from examples import follow


def test_the_page(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained / "model", "run")
    Path("film.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\none two\n")
    Path("index.html").write_text("<h1>one two</h1>")
    Path("lines.xml").write_text("<a/>\none two\n")
    *_, forced = follow("docs/documents.md")
    assert Path("film.de.srt").read_text().endswith("02,000\neins zwei\n")
    assert Path("index.de.html").read_text() == "<h1>eins zwei</h1>"
    assert forced.stdout.splitlines()[1] == "eins zwei"
