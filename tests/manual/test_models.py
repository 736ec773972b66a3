"""The README, and the pages on models and saved files."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from xopen import xopen

import seq2seq
from examples import blocks, follow
from helpers import ROOT, toy_config, toy_pairs, write_lines, write_tsv
from seq2seq import nn, plugins


@pytest.fixture(autouse=True)
def _in_a_folder_with_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, pairs in {"pairs": toy_pairs(60), "train": toy_pairs(60), "test": toy_pairs(8, 1)}.items():
        write_tsv(Path(f"{name}.tsv"), pairs)
        for side, language in enumerate(("en", "de")):
            write_lines(Path(f"{name}.{language}"), [pair[side] for pair in pairs])


def architecture(run):
    return json.loads(Path(run, "model/config.json").read_text())["architecture"]


def test_the_readme():
    skipped = ("scripts/", "s2s train --data ours.po")  # The test of docs/pretrained.md runs the latter.
    follow("README.md", skip=skipped if shutil.which("dot") else (*skipped, "s2s visualize"))
    assert "<svg" in Path("report.html").read_text("utf-8")


def test_models(tmp_path):
    follow("docs/models.md")
    assert architecture("lstm")["decoder"] == "lstm"
    standard = {"norm": "layer", "bias": True, "pre_norm": False, "positions": "sinusoidal"}
    assert standard.items() <= architecture("standard").items()

    ((_, text),) = blocks("docs/models.md", "yaml")
    vectors = yaml.safe_load(text)["model"]["vectors"]
    for side, line in {"source": "one 1 0 0", "target": "eins 0 1 0"}.items():
        with xopen(vectors[side], "w") as file:
            file.write(f"{line}\n")
    run = seq2seq.train(toy_config(tmp_path, model__vectors=vectors, data__tokenizer=None, train__max_steps=1))
    assert architecture(run)["embedding_dim"] == 3


def test_custom_models(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(ROOT / "configs", "configs")
    lemmas = [a + b + c for a in "bdfgk" for b in "aeiou" for c in "lm"]
    write_lines(Path("forms.tsv"), [f"{lemma}\t{lemma}{end}\tV;{end.upper()}" for lemma in lemmas for end in "st"])
    follow("docs/custom-models.md")
    assert "CopyHead" in Path("pointer.html").read_text("utf-8")
    assert {"type": "gated", "gate_dim": 32, "encoder_layers": 2}.items() <= architecture("gated").items()
    assert plugins.model_type("gated").__module__ == "gated"

    @seq2seq.register_model("one-layer")
    class OneLayer(nn.EncoderDecoder):
        def __init__(self, config):
            super().__init__(config)
            self.decoder = runpy.run_path("one_layer.py")["OneLayerDecoder"](config)

    run = seq2seq.train(toy_config(Path("toy"), model__type="one-layer", train__max_steps=20))
    assert "step by step" not in (run.path / "train.log").read_text("utf-8")
    model = seq2seq.load(run)
    (result,) = model.search(["one two three"], nbest=3, length_penalty=0)
    texts, scores = [one.text for one in result.nbest], [one.score for one in result.nbest]
    assert model.score(["one two three"] * 3, texts) == pytest.approx(scores, rel=1e-4)

    page = (ROOT / "docs/custom-models.md").read_text("utf-8")
    assert [name for name in nn.__all__ if name not in page] == []


def test_formats(trained):
    Path("run").symlink_to(trained)
    (inspected,) = follow("docs/formats.md")
    assert "embedding.weight" in inspected.stdout
