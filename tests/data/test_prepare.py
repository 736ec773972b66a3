import numpy as np
import pytest

from helpers import toy_pairs, write_tsv
from seq2seq import InputError
from seq2seq.config.settings import DataSettings
from seq2seq.data import survey
from seq2seq.data.corpus import open_corpora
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


def test_the_tokenizers_sample_is_bounded_and_draws_on_all(prepare, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_PAIRS", 200)
    prepared = prepare([(f"{domain}{i}", "x") for domain in "ab" for i in range(2000)], valid="none")
    known = [source for source in stored_sources(prepared) if source != "<unk>"]
    assert len(known) == 200
    assert 70 < sum(source[0] == "a" for source in known) < 130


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
