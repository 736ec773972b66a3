"""What any release has saved opens for ever. The samples here are never changed: a new format gets a new folder.

Each holds corpora, configs with their runs as they were at step 30, and what those runs computed.
"""

import json
import shutil
from pathlib import Path

import pytest

import seq2seq
from helpers import changed, events
from seq2seq.inference import folder
from seq2seq.training import checkpoints

HERE = Path(__file__).parent
RUNS = sorted(path.with_suffix("") for path in HERE.glob("v*/*.json"))


def test_the_current_versions_have_samples():
    for name, version in (("config.json", folder.FORMAT_VERSION), ("state.json", checkpoints.FORMAT_VERSION)):
        assert version in {json.loads(path.read_text())["format_version"] for path in HERE.rglob(name)}


@pytest.mark.parametrize("run", RUNS, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_it_computes_and_resumes_as_it_did(run, tmp_path, monkeypatch):
    saved = json.loads(run.with_suffix(".json").read_text("utf-8"))
    for part in ("model", "checkpoints/step-30"):
        model = seq2seq.load(run / part)
        if "prompt" in saved:
            assert model.sample(saved["prompt"], 20, seed=1) == saved["sample"]
            continue
        assert model.translate(saved["sources"]) == saved["translations"]
        assert model.score(saved["sources"], saved["targets"]) == pytest.approx(saved["scores"], rel=1e-4)

    # The same losses show that the optimizer's state, the data order and dropout all mean what they meant.
    monkeypatch.chdir(shutil.copytree(run.parent, tmp_path / "copy"))
    resumed = seq2seq.train(changed(saved["config"], train__max_steps=36))
    assert [event["loss"] for event in events(resumed, "train")] == pytest.approx(saved["next_losses"], rel=1e-3)
