import shutil
from pathlib import Path

import small_models
from examples import follow
from helpers import ROOT, SAMPLES, toy_pairs, write_tsv


def test_the_page_on_pretrained_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("google-t5/t5-small", "google/flan-t5-small"):  # Folders of these names stand in for the hub.
        small_models.write_t5(Path(name))
    shutil.copy(SAMPLES / "sample.po", "ours.po")
    write_tsv(Path("fixes.tsv"), toy_pairs(60))

    adapted, translated, corrector = follow("docs/pretrained.md", skip=("pip ",), brief=["--set=train.max_steps=1"])
    assert "the task prefix 'translate English to German:'" in adapted.stderr
    assert translated.stdout.count("\n") == 1
    assert "the task prefix 'Correct this:'" in corrector.stderr
    command = next(line for line in (ROOT / "README.md").read_text("utf-8").splitlines() if "--data ours.po" in line)
    assert command in (ROOT / "docs/pretrained.md").read_text("utf-8")
