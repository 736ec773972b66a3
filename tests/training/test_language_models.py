import json
import math
import unicodedata

import numpy as np
import pytest

import seq2seq
from helpers import changed, config_file, events, last_weights, s2s, toy_pairs
from seq2seq import InputError
from seq2seq.search.sampling import Sampler, SamplingOptions

VERSE = "Für 한국어:\n\tone  two 😀\n\n"


def lm_config(folder, text=VERSE * 1500, **settings):
    (folder / "text.txt").write_bytes(text.encode())
    config = {
        "task": "lm",
        "output": str(folder / "run"),
        "threads": 2,
        "data": {"train": str(folder / "text.txt"), "tokenizer": "char"},
        "model": {"decoder_layers": 2, "dim": 32, "ffn_dim": 64, "heads": 2, "context": 16, "dropout": 0.05},
        "train": {"max_steps": 120, "batch_tokens": 256, "learning_rate": 0.01, "checkpoint_every": 60},
    }
    return changed(config, **settings)


@pytest.fixture(scope="module")
def poet(tmp_path_factory):
    return seq2seq.train(lm_config(tmp_path_factory.mktemp("poet"))).path


@pytest.mark.parametrize(
    "settings",
    [
        *({"model__decoder": kind} for kind in ("transformer", "lstm", "gru", "rnn")),
        {"data__tokenizer": {"vocab_size": 285}},
    ],
    ids=str,
)
def test_it_learns_a_verse_with_its_layout_and_goes_on_past_its_context(tmp_path, settings):
    run = seq2seq.train(lm_config(tmp_path, **settings))
    text = s2s("sample", "--model", run.path, "--prompt", "Für 한", "--top-k", 1, "--length", 150).stdout
    assert len(text) > 100
    assert unicodedata.normalize("NFD", VERSE * 100).startswith(unicodedata.normalize("NFD", text[:-1]))
    assert unicodedata.is_normalized("NFC", text)

    scores = json.loads(s2s("valid", "--model", run.path, "--data", run.path / "data/valid.txt", "--json").stdout)
    assert scores["loss"] == pytest.approx(min(event["loss"] for event in events(run, "valid")), rel=1e-5)
    assert scores["perplexity"] == pytest.approx(math.exp(scores["loss"]))
    assert sorted(path.name for path in (run.path / "samples").iterdir()) == ["step-120.txt", "step-60.txt"]
    assert events(run, "train")[-1]["smoothed_loss"] > events(run, "train")[-1]["loss"]


@pytest.mark.parametrize(
    "settings", [{"model__decoder": "lstm"}, {"train__average_steps": 5, "train__r_drop": 1}], ids=str
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, settings):
    config = lm_config(tmp_path, train__max_steps=14, train__schedule="constant", train__warmup_steps=2, **settings)
    seq2seq.train(changed(config, train__max_steps=7))
    assert last_weights(seq2seq.train(config)) == last_weights(
        seq2seq.train(changed(config, output=tmp_path / "whole"))
    )
    assert seq2seq.train(changed(config, train__max_steps=17, train__batch_tokens=100)).steps == 17


@pytest.mark.parametrize("decoder", ["transformer", "gru"])
def test_validation_predicts_every_token_once_whatever_the_threads(tmp_path, decoder):
    text = "\n".join(source for source, _ in toy_pairs(400)) + "\n"
    run = seq2seq.train(lm_config(tmp_path, text, model__decoder=decoder, train__max_steps=3))
    one, three = (
        json.loads(s2s("valid", "--model", run.path, "--data", tmp_path / "text.txt", "--json", "--threads", n).stdout)
        for n in (1, 3)
    )
    assert one["tokens"] == len(text)
    assert one == pytest.approx(three, rel=1e-5)


def test_one_huge_line_trains(tmp_path):
    assert (
        seq2seq.train(lm_config(tmp_path, "a few words " * 100_000, train__max_steps=2, data__tokenizer="bpe")).steps
        == 2
    )


def test_a_text_shorter_than_the_context_trains(tmp_path):
    assert (
        seq2seq.load(seq2seq.train(lm_config(tmp_path, "ab", train__max_steps=2))).sample(length=5).strip("ab\n") == ""
    )


def test_seeds(poet):
    model = seq2seq.load(poet)
    texts = [model.sample("one", 40, temperature=3, seed=seed) for seed in (1, 1, 2, None)]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 3
    assert (
        s2s("sample", "--model", poet, "--prompt=one", "--length=40", "--temperature=3", "--seed=1").stdout
        == f"{texts[0]}\n"
    )
    assert model.sample("unseen: Ω", 0) == "unseen: Ω"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, np.array([1, 16, 4, 9]) / 30),
        ({"top_k": 3}, np.array([0, 4, 2, 3]) / 9),
        ({"top_p": 0.6}, np.array([0, 4, 0, 3]) / 7),
        ({"top_k": 2, "top_p": 0.5}, [0, 1, 0, 0]),
        ({"temperature": 0}, [0, 1, 0, 0]),
    ],
)
def test_the_distribution_of_draws(options, expected):
    sampler, logits = Sampler(SamplingOptions(seed=0, **options), [4]), np.log([[0.1, 0.4, 0.2, 0.3, 5]])
    shares = np.bincount([sampler.draw(logits) for _ in range(3000)], minlength=4) / 3000
    np.testing.assert_allclose(shares, expected, atol=0.03)
    assert (shares > 0).tolist() == [share > 0 for share in expected]


def test_fine_tuning_keeps_the_tokenizer_and_limits_the_context(poet, tmp_path):
    config = lm_config(tmp_path, "two one\n" * 4000, train__init_from=poet, train__max_steps=20, model=None)
    first, last = events(seq2seq.train(config), "valid")
    assert (first["step"], last["loss"] < first["loss"]) == (0, True)
    with pytest.raises(InputError, match=r"model\.context can be at most 16"):
        seq2seq.train(changed(config, output=tmp_path / "other", model__context=17))
    with pytest.raises(InputError, match="task must be lm"):
        seq2seq.train(changed(config, output=tmp_path / "other", task="translation"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"data__train": {"source": "a", "target": "b"}}, "are text files"),
        ({"data__tokenizer": "word"}, "char, bpe or unigram"),
        ({"train__metric": "bleu"}, "can only be loss"),
        ({"task": "translation", "model__decoder": "gru"}, "is for language models"),
        ({"text": " \n\n"}, "holds no text"),
    ],
)
def test_mistakes_are_named(tmp_path, settings, message):
    assert message in s2s("train", "--config", config_file(lm_config(tmp_path, **settings)), status=2).stderr


def test_each_kind_of_model_refuses_the_other_kind_of_work(poet, trained):
    assert "s2s sample" in s2s("test", "--model", poet, input="a\n", status=2).stderr
    assert "s2s test" in s2s("sample", "--model", trained, status=2).stderr
    assert "--data" in s2s("valid", "--model", poet, status=2).stderr
    for option in ("--top-p=0", "--top-k=0", "--temperature=nan", "--length=-1", "--seed=-1"):
        assert option.partition("=")[0] in s2s("sample", "--model", poet, option, status=2).stderr
    with pytest.raises(InputError, match="language model"):
        seq2seq.load(poet).learn(["a"], ["b"])
