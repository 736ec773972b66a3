import gzip
import random
import unicodedata

import numpy as np
import pytest

from seq2seq import InputError
from seq2seq.config.settings import CorpusSettings, ReadingSettings
from seq2seq.data import lines
from seq2seq.data.lm_sampler import LMSampler
from seq2seq.data.monolingual import PASSAGE, MonolingualCorpus, passages_of

rng = random.Random(0)
TEXT = "".join(rng.choices(["café ", "한국어", "\n", "\n\n    ", "a\t", "word  "], k=3000)) + "\n"


def passages(path, content):
    path.write_bytes(content)
    return list(passages_of(MonolingualCorpus(CorpusSettings(path=path), ReadingSettings()), lowercase=False))


@pytest.mark.parametrize("text", [TEXT, "é한" * 3000 + "\n"], ids=["lines", "no spaces"])
def test_every_way_of_saving_gives_the_same_passages(tmp_path, monkeypatch, text):
    clean = passages(tmp_path / "clean.txt", text.encode())
    assert "".join(clean) == text
    assert max(map(len, clean)) <= PASSAGE + 1
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 37)  # so that blocks end inside line ends, accents and syllables
    decomposed = unicodedata.normalize("NFD", text).replace("\n", "\r\n")
    for content in (decomposed.encode("utf-8-sig"), text.encode("utf-16"), gzip.compress(decomposed.encode())):
        assert passages(tmp_path / "other.txt", content) == clean
    assert "".join(passages(tmp_path / "other.txt", text.rstrip("\n").encode())).rstrip("\n") == text.rstrip("\n")


def test_stray_breaks_are_spaces_and_old_mac_line_ends_are_refused(tmp_path):
    assert passages(tmp_path / "a.txt", "a\rb\u2028c\x85d\n".encode()) == ["a b c d\n"]
    with pytest.raises(InputError, match="CR alone"):
        passages(tmp_path / "a.txt", b"one\rtwo\r")


def epoch(sampler, number=0):
    position = 0
    while position < sampler.epoch_size:
        yield (batch := sampler.batch(number, position))
        position += len(batch)


@pytest.mark.parametrize("carried", [0, 3])
def test_an_epoch_predicts_each_token_as_often_as_its_weight_says(carried):
    sampler = LMSampler(np.arange(300), [200, 100], [1, 2], 1, 10, 7, carried)
    batches = list(epoch(sampler))
    assert np.bincount(np.concatenate([batch.target.ids for batch in batches])).tolist() == [1] * 200 + [2] * 100
    assert all(np.isin(batch.target.ids - batch.source.ids, (1, -199, -99)).all() for batch in batches)
    assert next(epoch(sampler, 1)).target.ids.tolist() != batches[0].target.ids.tolist()


def test_a_lane_goes_on_where_it_left_off_with_its_state():
    sampler, last = LMSampler(np.arange(1000), [1000], [1], 1, 10, 7, 1), None
    for batch in epoch(sampler):
        firsts = batch.source.ids[::10]
        assert batch.bptt_state.before[:, 0].tolist() == ([0] * 7 if last is None else firsts.tolist())
        last = batch.bptt_state.after[:, 0] = batch.target.ids[9::10]
    assert not sampler.batch(1, 0).bptt_state.before.any()
