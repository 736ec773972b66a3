"""The commands of docs/localisation.md run as they stand, but for their length."""

import re
import shutil
from pathlib import Path

import polib

import small_models
from examples import follow
from helpers import SAMPLES, write_tsv


def test_the_guide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small_models.write_t5(Path("google-t5/t5-small"))  # A folder of that name stands in for the hub.
    for name in ("old.po", "reviewed.po"):
        shutil.copy(SAMPLES / "sample.po", name)
    Path("new.po").write_text('msgid "The kettle is on the stove."\nmsgstr ""\n\nmsgid "The bridge"\nmsgstr ""\n')
    xliff = (SAMPLES / "sample.xlf").read_text("utf-8").replace("Open the window", "Open :count windows")
    Path("new.xlf").write_text(re.sub("<target.*</target>", "", xliff), "utf-8")
    write_tsv(Path("terms.tsv"), [("bridge", "Brücke")])

    Path("locale/de").mkdir(parents=True)
    Path("locale/de/app.po").write_text(Path("old.po").read_text("utf-8") + '\nmsgid "A new one"\nmsgstr ""\n', "utf-8")

    *_, scored, summary, learnt, _, with_placeholders, with_term = follow(
        "docs/localisation.md", skip=("pip ",), brief=["--set=train.max_steps=2"]
    )

    recalled, drafted = polib.pofile("filled.po")
    assert recalled.msgstr == "Der Kessel steht auf dem Herd."
    assert "Brücke" in drafted.msgstr
    assert recalled.fuzzy
    assert drafted.fuzzy
    assert re.search('<target state="needs-review-translation">.*:count', Path("filled.xlf").read_text("utf-8"))
    assert summary.stdout.splitlines()[1].endswith("locale/de/app.po")
    assert polib.pofile("locale/de/app.po").find("A new one").fuzzy
    assert "ui2/model" in learnt.stderr
    assert "8 sentences" in scored.stdout
    assert [with_placeholders.stdout.count(one) for one in ("%d", "{folder}")] == [1, 1]
    assert "Brücke" in with_term.stdout
