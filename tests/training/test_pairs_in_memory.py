"""Training on pairs that a program holds in memory."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import seq2seq
from helpers import last_weights, s2s, snapshot, toy_config, toy_pairs
from seq2seq.config.loading import check, read_config
from seq2seq.config.settings import Settings
from seq2seq.training.plan import plan_new_run

TRAIN, VALID = toy_pairs(600), toy_pairs(20, seed=1)  # as in toy_config's files


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config(train=TRAIN, valid=VALID, steps=2, **data):
    settings = toy_config(Path("files"), output="run", train__max_steps=steps)
    settings["data"] |= {"train": {"pairs": train}, "valid": {"pairs": valid}, **data}
    return settings


def saved(path):
    return [tuple(json.loads(line).values()) for line in Path(path).read_bytes().splitlines()]


def test_pairs_train_the_same_model_as_their_file():
    from_file = seq2seq.train(toy_config(Path("files"), train__max_steps=2))
    from_memory = seq2seq.train(config(train=(pair for pair in TRAIN)))
    assert last_weights(from_memory) == last_weights(from_file)
    assert from_memory.scores == from_file.scores


@pytest.mark.parametrize(
    "given",
    [
        lambda pairs: zip(*zip(*pairs, strict=True), strict=True),
        lambda pairs: [list(pair) for pair in pairs],
        lambda pairs: dict(pairs).items(),
        np.array,
        set,
    ],
    ids=["zip", "lists", "items", "array", "set"],
)
def test_any_iterable_will_do(given):
    pairs = [("a", "1"), ("b", "2"), ("c", "3"), ("d", "4")]
    (corpus,) = check(Settings, read_config(config(train=given(pairs)))).data.train
    assert list(corpus.pairs) == pairs


def test_a_large_corpus_is_no_large_config():
    pairs = [("a" * 60, "b" * 60)] * 120_000  # past the limits on a config's values and on its characters
    plan = plan_new_run(check(Settings, read_config(config(train=pairs))))
    assert [len(list(pairs)) for pairs in plan.pairs_to_save.values()] == [120_000, 20]
    assert len(pickle.dumps(plan.choices.settings)) < 5000  # This is what the other ranks are sent.


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("a", "b"), "ab"], r"data.train.pairs\[1\] should be a source and a target, but is 'ab'"),
        ([("a", "b", "c")], r"pairs\[0\] should be a source and a target"),
        ([{"source": "a", "target": "b"}], r"pairs\[0\] should be a source and a target"),
        ([("a", "b"), ("c", float("nan"))], r"target of data.train.pairs\[1\] should be a string, but is nan"),
        ([(b"a" * 9999, "b")], r"source of data.train.pairs\[0\] should be a string"),
        ([("\ud800", "b")], "not valid Unicode"),
        ({"a": "b"}, r"give its items\(\)"),
        (iter([]), "is empty"),
        (7, "should be a list such as"),
        ("absent.jsonl", "Cannot read the pairs in absent.jsonl"),
    ],
)
def test_wrong_pairs_are_named_briefly(pairs, message):
    with pytest.raises(seq2seq.InputError, match=message) as raised:
        seq2seq.train(config(train=pairs))
    assert len(str(raised.value)) < 250
    assert not Path("run").exists()


def test_other_mistakes_say_how_to_give_pairs():
    for data, message in (
        ({"train": TRAIN}, r"data.train\[0\] is not a corpus. Give pairs in memory as"),
        ({"train": {"pairs": TRAIN, "path": "a.tsv"}}, "needs either one path, or both source and target, or pairs.$"),
    ):
        with pytest.raises(seq2seq.InputError, match=message):
            seq2seq.train({"output": "run", "data": data})
    with pytest.raises(seq2seq.InputError, match=r"With task lm, .* text files"):
        seq2seq.train({"task": "lm", "output": "run", "data": {"train": {"pairs": TRAIN}}})


def test_a_run_resumes_with_the_same_pairs_and_refuses_others():
    seq2seq.train(config())
    before = snapshot("run")
    for other in (config(train=TRAIN[1:], steps=3), config(valid=VALID[::-1], steps=3)):
        with pytest.raises(seq2seq.InputError, match=r"not those that the run began with, in run.pairs"):
            seq2seq.train(other)
    assert snapshot("run") == before
    shutil.rmtree("run/pairs")
    assert seq2seq.train(config(train=iter(TRAIN), steps=3)).steps == 3
    assert "Resuming" in Path("run/train.log").read_text("utf-8")
    assert saved("run/pairs/train-1.jsonl") == TRAIN


def test_the_run_keeps_its_pairs_in_one_place_and_as_they_were_given():
    odd = [("zebra\tone\n", 'a "b"\u2028\\'), ("NA", "null")]
    settings = config()
    settings["data"]["train"] = [settings["data"]["train"], "files/valid.tsv", {"pairs": odd, "weight": 2}]
    seq2seq.train(settings)
    assert saved("run/pairs/train-3.jsonl") == odd
    for name in ("config.yaml", "run.json", "checkpoints/step-2/state.json"):
        text = Path("run", name).read_text("utf-8")
        assert "train-3.jsonl" in text
        assert "zebra" not in text


def test_the_runs_own_config_serves_every_command_even_after_a_move():
    scores = seq2seq.train(config()).scores
    Path("run").rename("moved")
    result = s2s("valid", "--config", "moved/config.yaml", "--beam", 1, "--json")
    assert json.loads(result.stdout) == pytest.approx(scores)
    assert s2s("check", "--config", "moved/config.yaml").stdout.startswith("600 usable pairs")
    s2s("report", "moved", "--output", "report.html")
    s2s("train", "--config", "moved/config.yaml", "--output", "again")
    assert last_weights("again") == last_weights("moved")
    assert "Resuming" in s2s("train", "--config", "moved/config.yaml", "--set", "train.max_steps=3").stderr
    assert seq2seq.train(config(steps=4) | {"output": "moved"}).steps == 4
