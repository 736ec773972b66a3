import json

import numpy as np
import pytest

import seq2seq
from helpers import changed, toy_config, toy_pairs, write_lines, write_tsv
from seq2seq import InputError
from seq2seq.config.settings import DataSettings
from seq2seq.data import prepare_monolingual, survey
from seq2seq.data.corpus import open_corpora
from seq2seq.data.monolingual import open_monolingual
from seq2seq.data.prepare import PairPreparation
from seq2seq.data.prepared import TokenizerOrigin


@pytest.fixture
def prepare(tmp_path, caplog):
    caplog.set_level("INFO")

    def prepare(pairs, **given):
        settings = DataSettings(**{"train": write_tsv(tmp_path / "a.tsv", pairs), "tokenizer": "word"} | given)
        return PairPreparation(open_corpora(settings)[0], settings).open(tmp_path / "data", TokenizerOrigin(), 1)

    return prepare


def stored_sources(prepared):
    sentences = prepared.store.source.gather(np.arange(len(prepared.store)))
    return [prepared.tokenizers.source.decode(ids[:-1]) for ids in np.split(sentences.ids, sentences.offsets[1:-1])]


def test_unusable_pairs_are_counted_and_named_by_line(prepare, caplog):
    assert len(prepare([("a", "b"), ("a", ""), ("a b c", "d"), ("a b", "c d"), ("", "b")], max_length=2).store) == 2
    assert "2 pairs with an empty side (" in caplog.text
    assert "a.tsv, lines 2, 5)" in caplog.text
    assert "MOST OF THE CORPUS IS SKIPPED: 2 of 5" in caplog.text
    with pytest.raises(InputError, match=r"raise data\.max_length"):
        prepare([("a b c", "d")], max_length=2)
    with pytest.raises(InputError, match="holds no pairs"):
        prepare([])


def test_cleaning(prepare):
    pairs = [("a", "b"), ("a", "b"), ("a", "c"), ("aaaa", "b"), ("d", "bbb")]
    assert stored_sources(prepare(pairs, drop_duplicates=True, max_length_ratio=3)) == ["a", "a", "d"]


def test_the_held_out_slice_shares_no_source_or_word_and_draws_on_a_sorted_corpus(prepare):
    prepared = prepare([(f"{domain}{i}", f"t{i % 7}{k}") for domain in "ab" for i in range(1000) for k in range(3)])
    held_out = [source for source, _ in prepared.held_out]
    assert (len(held_out), len(prepared.store)) == (100, 5700)
    assert not set(held_out) & set(stored_sources(prepared))
    assert 30 < sum(source[0] == "a" for source in held_out) < 70
    assert {ids[0] for ids in prepared.tokenizers.source.encode(held_out)} == {prepared.tokenizers.source.unknown}


HAN = [chr(0x4E00 + i) for i in range(1000)]


def test_the_sample_for_subwords_is_bounded_and_draws_on_all(prepare, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_PAIRS", 200)
    tokens = prepare([(letter, "x") for letter in HAN], valid="none", tokenizer="bpe").tokenizers.source.tokens()
    known = [number for number, letter in enumerate(HAN) if letter in tokens]
    assert len(known) == 200
    assert 70 < sum(number < 500 for number in known) < 130


@pytest.mark.parametrize("tokenizer", ["char", "word", {"source": "word", "target": "char"}], ids=str)
def test_words_and_characters_come_from_every_pair_that_is_not_held_out(prepare, monkeypatch, tokenizer):
    monkeypatch.setattr(survey, "SAMPLE_PAIRS", 50)
    pairs = list(zip(HAN[:500], HAN[500:], strict=True))
    prepared = prepare(pairs, tokenizer=tokenizer)
    assert len(prepared.held_out) == 25
    sources, targets = (set(side.tokens()) for side in (prepared.tokenizers.source, prepared.tokenizers.target))
    known = {pair for pair in pairs if pair[0] in sources and pair[1] in targets}
    assert known == set(pairs) - set(prepared.held_out)
    assert not any(source in sources or target in targets for source, target in prepared.held_out)


def test_features_and_words_beside_placeholders_are_found_outside_the_sample(prepare, monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(survey, "SAMPLE_PAIRS", 50)
    rows = write_tsv(tmp_path / "forms.tsv", [("go", f"went\tV;F{i}") for i in range(300)])
    tokens = prepare([], train=rows, columns="1+3,2", tokenizer="char", valid="none").tokenizers.source.tokens()
    assert {f"⟨F{i}⟩" for i in range(300)} <= set(tokens)
    prepare([(f"%s-a{i}", f"%s-b{i}") for i in range(300)], valid="none")
    assert "300 pairs have placeholders" in caplog.text
    assert "not in the vocabulary" not in caplog.text


def test_a_character_in_one_pair_of_over_100_000_can_be_written(tmp_path):
    pairs = [*((letter, letter) for letter in HAN), *[("a", "b")] * 104_000]
    config = toy_config(tmp_path, data__tokenizer="char", data__train=write_tsv(tmp_path / "large.tsv", pairs))
    run = seq2seq.train(changed(config, train__max_steps=1))
    assert set(json.loads((run.path / "model/symbols.json").read_bytes())["symbols"]) == {*HAN, "a", "b"}


def test_a_language_models_characters_come_from_all_of_its_text(tmp_path, monkeypatch):
    monkeypatch.setattr(prepare_monolingual, "_SAMPLE_PASSAGES", 3)
    text = write_lines(tmp_path / "text.txt", [letter * 900 for letter in HAN[:30]])
    settings = DataSettings(train=text, valid="none", tokenizer="char")
    preparation = prepare_monolingual.MonolingualPreparation(open_monolingual(settings)[0], settings)
    assert set(HAN[:30]) <= set(preparation.open(tmp_path / "data", TokenizerOrigin(), 1).tokenizers.target.tokens())


def test_a_small_corpus_lowers_the_vocabulary(prepare, caplog):
    size = prepare(toy_pairs(50), tokenizer={"vocab_size": 8000}).tokenizers.source.size
    assert f"lowered to {size}" in caplog.text


@pytest.mark.parametrize("text", ["un@@ usual", "▁un usual ▁word", "un ##usual"])
def test_text_that_is_already_in_subwords_is_reported(prepare, caplog, text):
    prepare([(text, text)] * 5)
    assert "already split into subwords" in caplog.text


def test_a_validation_file_in_the_training_folder_is_not_trained_on(tmp_path, prepare):
    valid = write_tsv(tmp_path / "valid.tsv", [("x", "y")])
    assert stored_sources(prepare([("a", "b")], train=tmp_path, valid=valid)) == ["a"]


def test_the_digest_in_a_manifest_is_the_one_that_earlier_releases_wrote(tmp_path):
    """If it changed, every older run would tokenise its corpus again when it is resumed."""
    settings = DataSettings(train=write_tsv(tmp_path / "a.tsv", [("a", "b")]), tokenizer="char")
    preparations = {
        "5d7017875b3267c1": PairPreparation(open_corpora(settings)[0], settings),
        "2e566ecc1aa1e738": prepare_monolingual.MonolingualPreparation(open_monolingual(settings)[0], settings),
    }
    for digest, preparation in preparations.items():
        preparation.open(tmp_path / digest, TokenizerOrigin(), 1)
        assert json.loads((tmp_path / digest / "manifest.json").read_bytes())["made_from"].startswith(digest)
