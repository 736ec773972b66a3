import pytest

from seq2seq import InputError
from seq2seq.config.settings import DataSettings
from seq2seq.data.corpus import Skips, open_corpora
from seq2seq.data.prepare import PairPreparation
from seq2seq.data.prepared import TokenizerOrigin

AWKWARD = [("a\tb", "c\r\nd"), ("e\u0301  f ", '"g"'), ("", "h"), ("i", "#N/A"), ("null", "0"), ("source", "target")]
PAIRS = [*AWKWARD, *((f"s{i}", f"t{i}") for i in range(100))]


def open_corpus(where, **given):
    settings = DataSettings(train=where, tokenizer="word", **given)
    return open_corpora(settings)[0][0], settings


def test_they_are_prepared_exactly_as_a_file_of_them_is(tmp_path):
    file = tmp_path / "pairs.jsonl"
    open_corpus({"pairs": PAIRS})[1].train[0].pairs.save(file)
    folders = []
    for number, where in enumerate([{"pairs": PAIRS}, {"pairs": str(file)}, {"path": str(file)}]):
        corpus, settings = open_corpus(where)
        folder = tmp_path / str(number)
        prepared = PairPreparation([corpus], settings).open(folder, TokenizerOrigin(), 1)
        assert (len(prepared.store), len(prepared.held_out)) == (99, 5)
        folders.append({path.name: path.read_bytes() for path in folder.iterdir()})  # the manifest holds the digest
    assert folders[0] == folders[1] == folders[2]


def test_tabs_and_line_breaks_are_spaces_unless_the_source_has_features(caplog):
    corpus, _ = open_corpus({"pairs": AWKWARD[:2]})
    assert [pair[:2] for pair in corpus.pairs(Skips())] == [("a b", "c d"), ("é f", '"g"')]
    assert caplog.text.count("set data.columns") == 1
    corpus, _ = open_corpus({"pairs": [("go\tV;PST", "went")]}, columns="1+3,2")
    assert [pair[:2] for pair in corpus.pairs(Skips())] == [("go⟨V⟩⟨PST⟩", "went")]
    assert caplog.text.count("set data.columns") == 1


def test_messages_give_the_index_of_a_pair(tmp_path, caplog):
    caplog.set_level("INFO")
    corpus, settings = open_corpus({"pairs": [*PAIRS, ("j", "")]})
    PairPreparation([corpus], settings).open(tmp_path / "data", TokenizerOrigin(), 1)
    assert "2 pairs with an empty side (pairs, indices 2, 106)" in caplog.text
    assert "'#N/A' is taken for a missing value, first at index 3." in caplog.text
    with pytest.raises(InputError, match="pairs, index 1: the pair is longer than the limit of 1 MB"):
        list(open_corpus({"pairs": [("a", "b"), ("a" * 2**20, "b")]})[0].pairs(Skips()))
