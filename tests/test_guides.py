"""The guides' commands run as they stand, but for their length."""

import json
import re
import shlex
import shutil
from pathlib import Path

import polib
import pytest

from helpers import ROOT, SAMPLES, s2s, toy_pairs, write_lines, write_tsv

BRIEF = ["--set=train.max_steps=2", "--set=model.dim=16", "--set=model.ffn_dim=16"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, (name, count) in enumerate({"pairs": 60, "dev": 5, "test": 8}.items()):
        write_tsv(Path(f"{name}.tsv"), toy_pairs(count, seed))


def follow(page):
    text = (ROOT / "docs" / page).read_text("utf-8")
    for content, name in re.findall(r"```yaml\n(# (\S+)\n.*?)```", text, re.S):
        Path(name).write_text(content)
    commands = [
        shlex.split(line) for block in re.findall(r"```sh\n(.*?)```", text, re.S) for line in block.splitlines()
    ]
    return [s2s(*command[1:], *BRIEF * (command[1] == "train")) for command in commands]


def test_localisation():
    shutil.copy(SAMPLES / "sample.po", "old.po")
    Path("new.po").write_text('msgid "The kettle is on the stove."\nmsgstr ""\n\nmsgid "The bridge"\nmsgstr ""\n')
    Path("new.xlf").write_text(re.sub("<target.*</target>", "", (SAMPLES / "sample.xlf").read_text("utf-8")), "utf-8")
    write_tsv(Path("terms.tsv"), [("bridge", "Brücke")])
    follow("localisation.md")
    recalled, drafted = polib.pofile("filled.po")
    assert recalled.msgstr == "Der Kessel steht auf dem Herd."
    assert "Brücke" in drafted.msgstr
    assert "needs-review-translation" in Path("filled.xlf").read_text("utf-8")


def test_linguistics():
    rows = [
        f"{a}{b}\t{a}{b}{end}\tV;{tag}" for a in "bdfgk" for b in "aeiou" for end, tag in (("s", "PRS"), ("t", "PST"))
    ]
    for name, lines in {"forms": rows, "gold": rows[:4], "wanted": rows[:3]}.items():
        write_lines(Path(f"{name}.tsv"), ["lemma\tform\tfeatures", *lines])
    write_lines(Path("text.de"), [target for _, target in toy_pairs(10, 7)])
    write_tsv(Path("new.tsv"), [(source, target.replace("e", "ə")) for source, target in toy_pairs(30)])
    *_, compared, adapted = follow("linguistics.md")
    assert len(Path("wanted.txt").read_text("utf-8").splitlines()) == 3
    assert re.search(r"^both +\d", compared.stdout, re.M)
    assert "ə" in adapted.stderr.partition("vocabulary gains")[2]


def test_research():
    *_, compared, _, _ = follow("research.md")
    assert "base-1, base-2, which differ only by seed" in compared.stdout
    assert len(Path("lstm-1.txt").read_text("utf-8").splitlines()) == 8
    assert json.loads(Path("again/run.json").read_text())["stopped_by"] == "max_steps"
