"""What a run chooses for its corpus and its time."""

import itertools
import random

import pytest
import yaml

import seq2seq
from helpers import toy_pairs, write_tsv
from seq2seq import tasks
from seq2seq.config import choices, sizing
from seq2seq.config.loading import unflatten
from seq2seq.data.tokenizers import choosing

WORDS = sizing.CorpusStatistics(800, 6_000, 6_000, 50, True)
FEW_SENTENCES = sizing.CorpusStatistics(800, 6_000, 6_000, 1_000, False)
SENTENCES = sizing.CorpusStatistics(170_000, 1_700_000, 1_900_000, 6_000, False)
SUBWORDS = sizing.CorpusStatistics(60_000, 1_200_000, 1_200_000, 16_000, False, has_joint_subwords=True)


def fitted(corpus, time, threads=2, **more):
    given = {"output": "x", "data.train": "x", "train.max_time": time} | {
        key.replace("__", "."): value for key, value in more.items()
    }
    measured = choices.Measurements(corpus, threads)
    return choices.choose(unflatten(given), tasks.named("translation"), measured=measured).settings


def test_the_model_grows_with_the_time_but_not_past_the_corpus():
    dims = [fitted(SENTENCES, time).model.dim for time in ("1m", "10m", "1h", "10h")]
    assert dims == sorted(dims)
    assert dims[0] < dims[-1]
    assert fitted(SENTENCES, "10m", threads=16).model.dim > dims[1]
    assert fitted(FEW_SENTENCES, "10h").model.dim == dims[0]


def test_a_small_word_list_gets_lstms_and_more_of_them_with_more_time():
    models = [fitted(WORDS, time).model for time in ("2s", "1m", "10h")]
    assert {(model.encoder, model.decoder) for model in models} == {("bilstm", "lstm")}
    assert [model.members for model in models] == [1, 6, 8]
    assert fitted(WORDS, "10h", threads=3).model.members == 6
    assert fitted(WORDS, "1m", model__members=3).model.members == 3
    assert fitted(WORDS, "1m", train__speed=50).model.members == 2
    assert fitted(WORDS._replace(examples=8000), "1m").model.decoder == "transformer"


def test_a_word_list_of_over_300_examples_gets_a_second_encoder_layer():
    models = [fitted(WORDS._replace(examples=examples), "1m").model for examples in (300, 301)]
    assert [(model.encoder_layers, model.dim) for model in models] == [(1, 64), (2, 96)]


def test_regularisation_grows_with_the_epochs():
    brief, long = fitted(SENTENCES, "1m"), fitted(FEW_SENTENCES, "10m")
    assert (brief.model.dropout, brief.train.r_drop, long.model.dropout, long.train.r_drop) == (0, 0, 0.3, 1)
    assert long.train.batch_tokens < FEW_SENTENCES.target_tokens / 10


def test_the_batch_doubles_for_four_times_the_time():
    def batch(time):
        return fitted(SUBWORDS, time, model__dim=128, train__speed=91).train.batch_tokens

    batches = [batch(time) for time in ("30s", "150s", "10m", "40m", "160m", "10h")]
    assert batches == [1024, 1024, 2048, 4096, 8192, 8192]


def test_ten_minutes_get_one_batch_whatever_speed_two_cores_measure():
    assert {fitted(SUBWORDS, "10m", train__speed=speed).train.batch_tokens for speed in (64, 91, 130)} == {2048}


def test_embeddings_decay_faster_the_sooner_a_pair_comes_again():
    def decay(tokens, **more):
        corpus = SENTENCES._replace(target_tokens=tokens, has_joint_subwords=True)
        return fitted(corpus, "10m", train__batch_tokens=1000, **more).train.embedding_decay

    assert [decay(tokens) for tokens in (50_000, 500_000, 1_000_000, 10_000_000)] == [1, 0.5, 0.25, None]
    assert decay(500_000, train__learning_rate=0.02) == 0.25
    assert decay(500_000, train__embedding_decay=0) == 0
    for other in (
        {"train__weight_decay": 0},
        {"train__learning_rate": 0},
        {"train__schedule": "constant"},
        {"train__patience": 3},
        {"train__init_from": "parent"},
        {"train__optimizer": "adam"},
        {"model__vectors": {"source": "words.vec"}},
    ):
        assert decay(500_000, **other) is None


def fitted_for_epochs(epochs, time="100h", **more):
    corpus = SENTENCES._replace(target_tokens=500_000, has_joint_subwords=True)
    sizes = {"model__preset": "tiny", "train__batch_tokens": 1000, "train__learning_rate": 0.01}
    return fitted(corpus, time, train__max_epochs=epochs, **sizes, **more)


def test_the_embeddings_of_a_long_run_decay_less():
    decays = [fitted_for_epochs(epochs).train.embedding_decay for epochs in (2, 20, 25, 40, 200)]
    assert decays == [0.5, 0.5, 0.4, 0.25, 0.25]
    assert fitted_for_epochs(None).train.embedding_decay == 0.25
    assert fitted_for_epochs(200, time=None).train.embedding_decay == 0.5  # Its dropout does not grow either.


def test_a_long_run_whose_embeddings_decay_has_less_dropout():
    def dropouts(**more):
        return [fitted_for_epochs(epochs, **more).model.dropout for epochs in (8, 16, 32, 64)]

    assert dropouts() == dropouts(train__embedding_decay=1) == [0, 0.1, 0.1, 0.2]
    assert dropouts(train__embedding_decay=0.1) == dropouts(train__patience=3) == [0, 0.1, 0.2, 0.3]
    assert dropouts(train__embedding_decay=0.1, train__weight_decay=0) == [0, 0.1, 0.2, 0.3]


def test_what_is_given_is_kept_and_the_rest_suits_it():
    for dim, heads, time in itertools.product((12, 128, 200, 400, 600, 1024), (None, 2), ("1s", "100h")):
        settings = fitted(SENTENCES, time, model__dim=dim, **({"model__heads": heads} if heads else {}))
        assert settings.model.dim == dim
        assert settings.model.ffn_dim >= min(2 * dim, 768)
    assert fitted(SENTENCES, "10h", model__preset="tiny").model.dim == 128
    assert fitted(SENTENCES, "10h", model__heads=4).model == fitted(SENTENCES, "10h").model
    assert fitted(SENTENCES, "1s").train.warmup_steps < 10


def test_the_tokenizer_suits_the_text():
    chance = random.Random(0)

    def types(source, target):
        chosen = choosing.for_pairs([(source(), target()) for _ in range(500)], 500, 1e14)
        return [(side or chosen).type for side in (chosen.source, chosen.target)]

    def words(count):
        return lambda: " ".join("".join(chance.choices("abcdeghinô", k=4)) for _ in range(count))

    def phonemes():
        return " ".join(chance.choices(["t͡ɕʰ", "aː", "˧˨", "AH0", "k"], k=9))

    assert types(words(1), words(1)) == ["char", "char"]
    assert types(words(3), phonemes) == ["char", "word"]
    assert types(words(8), words(1)) == types(words(8), words(8)) == ["bpe", "bpe"]


def test_the_vocabulary_grows_with_the_corpus_and_the_time():
    sizes = [
        choosing.for_pairs(toy_pairs(99), pairs, operations).vocab_size
        for pairs, operations in ((99, 1e16), (10**5, 1e16), (10**7, 1e12), (10**7, 1e16))
    ]
    assert sizes == [1000, 9000, 5000, 16000]


@pytest.mark.parametrize("task", ["translation", "lm"])
def test_choices_are_written_down_and_kept_on_resume(tmp_path, task):
    pairs = write_tsv(
        tmp_path / "words.tsv", [(a + b + c, f"{a} {b} {c}") for a in "bdgk" for b in "aeiou" for c in "lmn"]
    )
    config = {"task": task, "output": str(tmp_path / "run"), "data": {"train": str(pairs)}}
    saved = []
    for steps in (2, 5):
        run = seq2seq.train(config | {"train": {"max_steps": steps}})
        saved.append(yaml.safe_load((run.path / "config.yaml").read_text()))
        assert saved[-1]["train"].pop("max_steps") == run.steps
    assert saved[0] == saved[1]
    assert saved[0]["data"]["tokenizer"].get("source", saved[0]["data"]["tokenizer"])["type"] == "char"
    assert (saved[0]["train"]["optimizer"], saved[0]["model"]["positions"]) == ("muon", "rotary")
