"""What a run does by itself with a small word list: made-up examples, unseen letters, and an ensemble."""

import json
import random
import unicodedata

import numpy as np
import pytest
import yaml

import seq2seq
from helpers import TOY_SEED, changed, last_weights, s2s, toy_config
from seq2seq.data.made_up import make_up
from seq2seq.errors import InputError
from seq2seq.storage.model_folder import read_model
from seq2seq.text.special_tokens import SYNTHETIC, TagSet

ENDINGS = {"V;PST": "ed", "V;PRS": "s", "V;PTCP": "ing"}
TAGS = TagSet((SYNTHETIC,), features=True)


def lemmas(count, seed=0):
    chance = random.Random(seed)
    syllables = [a + b for a in "bdklmnprst" for b in "aeiou"]
    return ["".join(chance.choices(syllables, k=chance.randint(2, 4))) + "t" for _ in range(count)]


def forms(words):
    return [
        (f"{word}\t{features}", word + ENDINGS[features])
        for word, features in zip(words, [*ENDINGS] * 999, strict=False)
    ]


def config_of(folder, pairs, **settings):
    config = {"output": str(folder / "run"), "seed": TOY_SEED, "threads": 2, "train": {"max_steps": 1}}
    return changed(config | {"data": {"train": {"pairs": pairs}, "columns": "1+3,2"}}, **settings)


@pytest.fixture(scope="module")
def inflector(tmp_path_factory):
    config = config_of(
        tmp_path_factory.mktemp("inflector"), forms(lemmas(45)), train__max_steps=300, data__valid="none"
    )
    return seq2seq.train(config)


def test_a_few_dozen_examples_teach_a_rule(inflector):
    sources, references = zip(*forms(lemmas(90, seed=1)), strict=True)
    assert seq2seq.load(inflector).evaluate(sources, references)["accuracy"] > 0.7
    assert yaml.safe_load((inflector.path / "config.yaml").read_bytes())["model"]["decoder"] == "lstm"


@pytest.mark.parametrize("lemma", ["Żalimat", "damüлsot", "жx1mazyboqit", "ßaßißoßußat", "日本語"])
def test_letters_that_training_never_saw_are_copied(inflector, lemma):
    model = seq2seq.load(inflector)
    (result,) = model.search([f"{lemma}\tV;PST"], nbest=2, alignment=True)
    unseen = [letter for letter in unicodedata.normalize("NFD", lemma) if letter not in "bdklmnprstaeioug"]
    for candidate in result.nbest:
        assert [letter for letter in unicodedata.normalize("NFD", candidate.text) if letter in unseen] == unseen
    assert "unknown_token" in result.warnings
    assert unseen[0] not in model.translate([f"{lemma}\tV;PST"], raw=True)[0]


def test_features_do_not_count_in_the_length_of_a_source(inflector):
    results = seq2seq.load(inflector).search(["bamilot\tV;PST", "bamilot\tV;" + " " * 30 + "PST", "bamilot⟨V⟩⟨PST⟩"])
    assert [result.warnings for result in results] == [[], [], []]
    assert len({result.confidence for result in results}) == 1


def test_missing_features_are_flagged_and_unknown_ones_named(inflector):
    done = s2s("test", "--model", inflector.path, "--format", "jsonl", input="bamit\nbamit\tV;ERG;pst\nłamit\tV;PST\n")
    assert ["no_features" in json.loads(line)["warnings"] for line in done.stdout.splitlines()] == [True, False, False]
    assert "1 of 3 lines have no features (put them after a tab" in done.stderr
    assert "has never seen these features: ERG, pst. " in done.stderr


def test_a_few_held_out_pairs_neither_rank_the_checkpoints_nor_fit_the_confidence(tmp_path):
    run = seq2seq.train(config_of(tmp_path, forms(lemmas(100))))
    log = (run.path / "train.log").read_text("utf-8")
    assert "This is the latest model" in log
    assert "goes by" not in log
    assert read_model(run.path / "model").calibration is None


def test_a_new_stem_is_the_same_on_both_sides():
    real = [(f"{word}⟨V⟩⟨PST⟩", f"ge{word}en") for word in lemmas(30)]
    made = make_up(real, TAGS)
    assert made == make_up(real, TAGS)
    assert len({target for _, target in made}) > len(made) / 2
    for source, target in made:
        tags, stem = TAGS.split(source)
        assert target == f"ge{stem}en"
        assert tags.prefixes == (SYNTHETIC,)
        assert tags.suffix == "⟨V⟩⟨PST⟩"


def test_a_pronunciation_list_gets_none(tmp_path):
    pairs = [(word, " ".join(word)) for word in lemmas(60)]
    run = seq2seq.train(config_of(tmp_path, pairs, data__columns=None, data__augment={"made_up": 1}))
    assert "data.augment.made_up has no effect" in (run.path / "train.log").read_text("utf-8")


def test_too_few_words_or_unrelated_ones_give_nothing():
    assert make_up([(word, word) for word in lemmas(10)], TAGS) == []
    unrelated = list(zip(lemmas(50), (word.upper() for word in lemmas(50, seed=1)), strict=True))
    assert make_up(unrelated, TAGS) == []


@pytest.mark.parametrize(("augment", "per_epoch"), [("none", 1), ({"made_up": 3}, 4), ("auto", 2)])
def test_the_setting_gives_the_made_up_examples_of_an_epoch(tmp_path, augment, per_epoch):
    limits = {"train__max_steps": None, "train__max_epochs": 1, "train__batch_sentences": 10}
    config = config_of(tmp_path, forms(lemmas(30)), data__valid="none", data__augment=augment, **limits)
    run = seq2seq.train(config)
    assert run.steps == 3 * per_epoch
    assert read_model(run.path / "model").text.copies_letters == (augment != "none")
    assert "already finished" in s2s("train", "--config", run.path / "config.yaml").stderr


def test_a_wrong_augmentation_is_refused_and_a_useless_one_is_named(tmp_path):
    with pytest.raises(InputError, match="should be auto, none, or a mapping"):
        seq2seq.train(toy_config(tmp_path, data__augment="stems"))
    run = seq2seq.train(toy_config(tmp_path, data__augment={"made_up": 2}, train__max_steps=1))
    assert "data.augment.made_up has no effect" in (run.path / "train.log").read_text("utf-8")


def test_a_setting_of_the_design_keeps_the_transformer(tmp_path):
    run = seq2seq.train(config_of(tmp_path, forms(lemmas(30)), model__heads=2))
    assert read_model(run.path / "model").network.config.decoder == "transformer"


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    config = toy_config(tmp_path_factory.mktemp("ensemble"), model__members=3, train__max_steps=60)
    seq2seq.train(config)
    return config


def test_an_ensemble_is_one_folder_that_predicts_the_mean_of_its_members(ensemble, tmp_path):
    model, loaded = seq2seq.load(ensemble["output"]), read_model(seq2seq.train(ensemble).path / "model")
    first, second, _ = (member.embedding.weight.numpy() for member in loaded.network.members)
    assert np.abs(first - second).mean() > 0.01
    (result,) = model.search(["one two three"], length_penalty=0)
    assert result.score == pytest.approx(model.score(["one two three"], [result.text])[0], abs=1e-3)
    model.save(tmp_path / "copy")
    assert json.loads((tmp_path / "copy/config.json").read_bytes())["format_version"] == 2
    both = seq2seq.load([tmp_path / "copy", ensemble["output"]], precision="int8")
    assert both.search(["one two three"], alignment=True)[0].alignment
    before = model.learn(["one"], ["zwei"], learning_rate=0.01)
    assert model.learn(["one"], ["zwei"]) < before


def test_an_ensemble_resumes_exactly(ensemble, tmp_path):
    config = changed(ensemble, train__schedule="constant", train__max_steps=4)
    seq2seq.train(changed(config, output=tmp_path / "whole"))
    seq2seq.train(changed(config, output=tmp_path / "parts", train__max_steps=2))
    seq2seq.train(changed(config, output=tmp_path / "parts"))
    assert last_weights(tmp_path / "whole") == last_weights(tmp_path / "parts")


def test_an_ensemble_is_drawn_and_fine_tuned_but_not_exported(ensemble, tmp_path):
    s2s("visualize", "--model", ensemble["output"], "--output", tmp_path / "network.dot")
    assert "ensemble of 3" in (tmp_path / "network.dot").read_text("utf-8")
    refusal = s2s("export", "--format=ctranslate2", "--model", ensemble["output"], "--output", tmp_path / "x", status=2)
    assert "model.members=1" in refusal.stderr
    child = toy_config(tmp_path, train__init_from=ensemble["output"], train__freeze="embedding", train__max_steps=2)
    assert "members.2.embedding" in (seq2seq.train(child).path / "train.log").read_text("utf-8")


def test_pronunciations_without_spaces_give_nothing():
    words = lemmas(200)
    assert make_up([(word, word + "s") for word in words], TagSet((SYNTHETIC,)))
    assert make_up([(word, word.replace("k", "ʃ")) for word in words], TagSet((SYNTHETIC,))) == []
