"""A run makes a shortlist, which changes next to no translation and is dropped whenever it may no longer fit."""

import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

import seq2seq
from helpers import toy_config, write_tsv
from seq2seq.data import cooccurrence
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.cooccurrence import cooccurrences
from seq2seq.inference.model import Model, loaded_of
from seq2seq.kernels import Workers
from seq2seq.tasks import translation_shortlist

WORDS = [a + b for a in "bdfgklmnpr" for b in "aeiouy"]
FILE = "shortlist.safetensors"


def pairs(count, seed):
    chance = random.Random(seed)
    sentences = [chance.sample(WORDS, chance.randint(2, 5)) for _ in range(count)]
    return [(" ".join(words), " ".join(word + "t" for word in words)) for words in sentences]


SOURCES = [source for source, _ in pairs(200, 3)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shortlist")
    train, valid = write_tsv(folder / "a.tsv", pairs(3000, 1)), write_tsv(folder / "b.tsv", pairs(300, 2))
    config = toy_config(folder, data__train=train, data__valid=valid, train__max_steps=500, model__dropout=0)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (("_COMMON", 5), ("_LEAST_VOCABULARY", 50), ("_LEAST_COUNTED", 1000)):
            patch.setattr(translation_shortlist, name, value)
        return seq2seq.train(config).path / "model"


def with_shortlist(model, **fields):
    loaded = loaded_of(model)
    return Model(replace(loaded, shortlist=loaded.shortlist._replace(**fields)), Workers(1))


def alike(some, others):
    return np.mean([a == b for a, b in zip(some, others, strict=True)])


def test_the_lists_have_each_tokens_likeliest_targets_and_the_token_itself():
    sources, targets = [[0, 1]] * 5 + [[0, 2]] * 5 + [[2]], [[3, 4]] * 5 + [[3, 5]] * 5 + [[3, 6]]
    found = cooccurrences(Batch(*map(PackedSequences.of, (sources, targets))), (7, 7), 1, 1, copies=True)
    lists = [ids.tolist() for ids in np.split(found.targets, found.offsets[1:-1])]
    assert (found.common.tolist(), lists) == ([3], [[0, 4], [1, 4], [2, 5], [3], [4], [5], [6]])


@pytest.mark.parametrize("limit", ["_LINKS_AT_ONCE", "_MOST_LINKS"])
def test_the_limits_on_the_counting_leave_no_part_of_the_corpus_out(limit, monkeypatch):
    chance = random.Random(0)
    sources = [chance.sample(range(first, first + 10), 3) for first in (0, 10) for _ in range(500)]
    batch = Batch(PackedSequences.of(sources), PackedSequences.of([[id + 20 for id in ids] for ids in sources]))
    monkeypatch.setattr(cooccurrence, limit, 2000)
    assert cooccurrences(batch, (20, 40), 0, 1, copies=False).targets.tolist() == list(range(20, 40))


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("beam", [1, 5])
def test_translations_and_scores_stay_near_the_exact_ones_whatever_the_batch(folder, beam, precision):
    model = seq2seq.load(folder, precision=precision)
    quick, exact = model.search(SOURCES, beam=beam), model.search(SOURCES, beam=beam, raw=True)
    assert alike([one.text for one in quick], [one.text for one in exact]) >= 0.97
    assert 0 < np.median([abs(a.score - b.score) for a, b in zip(quick, exact, strict=True)]) < 0.03
    assert [one.text for one in quick] == model.translate(SOURCES, beam, batch_tokens=1)


def test_the_whole_layer_makes_up_for_lists_that_lack_a_token(folder):
    model = seq2seq.load(folder)
    exact, lists = model.translate(SOURCES, raw=True), loaded_of(model).shortlist
    lacking = np.where(lists.targets % 4 == 0, lists.common[0], lists.targets)
    assert alike(with_shortlist(model, targets=lacking).translate(SOURCES), exact) > 0.85
    assert alike(with_shortlist(model, targets=lacking, margin=-1e9).translate(SOURCES), exact) < 0.6


def test_it_is_saved_with_the_model_until_the_model_learns(folder, tmp_path):
    model = seq2seq.load(folder)
    model.save(tmp_path / "copy")
    assert (tmp_path / "copy" / FILE).read_bytes() == (folder / FILE).read_bytes()
    model.translate(SOURCES[:1])
    model.learn(["ba"], ["pot"])
    assert model.search(SOURCES[:9]) == model.search(SOURCES[:9], raw=True)
    model.save(tmp_path / "copy")
    assert not (tmp_path / "copy" / FILE).exists()
    shutil.copy(folder / FILE, tmp_path / "copy")
    assert loaded_of(seq2seq.load(tmp_path / "copy")).shortlist is None  # It was made for other weights.


def test_an_ensemble_and_a_small_vocabulary_do_without(folder, trained):
    ensemble = seq2seq.load([folder, folder])
    assert ensemble.search(SOURCES[:9]) == ensemble.search(SOURCES[:9], raw=True)
    assert loaded_of(seq2seq.load(trained)).shortlist is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda arrays: {"common": arrays["common"]},
        lambda arrays: arrays | {"targets": arrays["targets"] + 1000},
        lambda arrays: arrays | {"common": -1 - arrays["common"]},
        lambda arrays: arrays | {"offsets": arrays["offsets"][::-1].copy()},
        lambda arrays: arrays | {"offsets": arrays["offsets"].astype(np.int64)},
        lambda arrays: arrays | {"rest": arrays["rest"] * np.nan},
        lambda arrays: arrays | {"rest": arrays["rest"][1:]},
        lambda arrays: arrays | {"common": 0 * arrays["common"]},
        None,
    ],
)
def test_a_damaged_file_earns_a_warning_and_the_exact_translation(folder, tmp_path, caplog, damage):
    path = shutil.copytree(folder, tmp_path / "model") / FILE
    with safetensors.safe_open(path, "numpy") as file:
        metadata, arrays = file.metadata(), safetensors.numpy.load(path.read_bytes())
    path.write_bytes(safetensors.numpy.save(damage(arrays), metadata) if damage else b"\0" * 99)
    model = seq2seq.load(path.parent)
    assert f"{FILE} is damaged" in caplog.text
    assert model.search(SOURCES[:9]) == model.search(SOURCES[:9], raw=True)
