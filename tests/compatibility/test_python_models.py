"""A program that uses all of `seq2seq` in release 0.1.0, on models which it saved, with the results that it gave."""

import json
import os
import shutil
from pathlib import Path

import pytest

import seq2seq

pytestmark = pytest.mark.usefixtures("_among_samples")

SOURCES, TARGETS = ["one two three", "six five"], ["eins zwei drei", "sechs fünf"]


def test_train_from_a_mapping_and_resume_from_a_file():
    config = {
        "output": "new",
        "data": {"train": "pairs.tsv", "tokenizer": "word"},
        "model": {"dim": 8, "ffn_dim": 8, "encoder_layers": 1, "decoder_layers": 1},
        "train": {"max_steps": 2},
    }
    run = seq2seq.train(config=config)
    assert (run.path, run.steps, run.stopped_by) == (Path("new"), 2, "max_steps")
    assert run == seq2seq.Run(path=Path("new"), steps=2, stopped_by="max_steps")
    assert os.fspath(run) == "new"
    assert isinstance(seq2seq.load(run), seq2seq.Model)

    config["train"]["max_steps"] = 3
    Path("config.json").write_text(json.dumps(config))
    assert seq2seq.train("config.json").steps == seq2seq.train(Path("config.json")).steps == 3


@pytest.mark.parametrize("options", [{}, {"threads": 1, "device": "cpu"}, {"precision": "int8"}], ids=str)
def test_load(options):
    translations = seq2seq.load(path="lstm", **options).translate(source for source in [*SOURCES, ""])
    assert translations == [*TARGETS, ""]


def test_the_options_of_translate():
    model = seq2seq.load("lstm")
    assert model.translate(SOURCES, 1) == model.translate(sources=SOURCES, beam=8, batch_tokens=4) == TARGETS
    assert model.translate(SOURCES, max_length=2) == ["eins zwei", "sechs fünf"]
    assert model.translate(["one one one"]) == ["eins eins eins"]
    (varied,) = model.translate(["one one one"], no_repeat_ngram=1)
    assert varied.split().count("eins") == 1
    hard = ["one two three four five"]  # it is longer than any source in training
    assert model.translate(hard) == ["eins zwei drei vier fünf"]
    assert model.translate(hard, length_penalty=0.0) == model.translate(hard, beam=1) == ["eins zwei vier fünf"]
    sentences = ["one two.", "Six five!"]
    assert model.translate([" ".join(sentences)], split_sentences=True) == [" ".join(model.translate(sentences))]
    assert model.translate([" ".join(sentences)]) != [" ".join(model.translate(sentences))]


def test_score_learn_and_save():
    model, wrong = seq2seq.load("lstm"), ["vier", "vier"]
    assert model.score(sources=SOURCES, targets=TARGETS) == pytest.approx([-0.257341, -0.245732], rel=1e-4)
    before = model.score(SOURCES, wrong)
    assert model.learn(SOURCES, wrong) == pytest.approx(-sum(before) / 4, rel=1e-5)  # two words and two EOS tokens
    losses = [model.learn(sources=SOURCES, targets=wrong, learning_rate=0.01) for _ in range(3)]
    assert losses == pytest.approx([5.031436, 3.470335, 2.346569], rel=1e-3)

    assert model.save(path="adapted") is None
    model.save(Path("adapted"))  # over the one that is there
    shutil.rmtree("lstm")
    assert seq2seq.load(Path("adapted")).score(SOURCES, wrong) == pytest.approx(model.score(SOURCES, wrong), rel=1e-6)


def test_the_options_of_sample():
    model = seq2seq.load("language-model")
    assert model.sample("one t", 20, seed=1) == json.loads(Path("language-model.json").read_bytes())["sample"]
    assert model.sample("one t", 20, seed=2) != model.sample("one t", 20, seed=1)
    assert 190 <= len(model.sample(seed=1)) <= 200  # an umlaut is two tokens and one character
    for greedy in ({"temperature": 0}, {"top_k": 1}, {"top_p": 0.01}):
        assert model.sample(prompt="one t", length=10, **greedy) == "one two fouree "


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: seq2seq.load("missing"),
        lambda: seq2seq.load("lstm", threads=0),
        lambda: seq2seq.load("lstm", precision="int4"),
        lambda: seq2seq.load("lstm", device="abacus"),
        lambda: seq2seq.load("lstm").translate(SOURCES, beam=0),
        lambda: seq2seq.load("lstm").score(SOURCES, []),
        lambda: seq2seq.load("lstm").sample(),
        lambda: seq2seq.load("lstm").save("lstm/model"),
        lambda: seq2seq.load("lstm", precision="int8").learn(SOURCES, TARGETS),
        lambda: seq2seq.train({"output": "new"}),
    ],
)
def test_a_wrong_value_is_an_input_error_which_is_a_value_error(mistake):
    with pytest.raises(seq2seq.InputError) as raised:
        mistake()
    assert isinstance(raised.value, ValueError)


def test_a_run_that_cannot_go_on_is_a_training_error_which_is_a_runtime_error():
    train = {"max_steps": 5, "learning_rate": 1e30}
    with pytest.raises(seq2seq.TrainingError) as raised:
        seq2seq.train({"output": "new", "data": {"train": "pairs.tsv"}, "model": {"dim": 8}, "train": train})
    assert isinstance(raised.value, RuntimeError)
