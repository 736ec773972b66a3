from collections import Counter

import numpy as np
import pytest

from helpers import random_batch
from seq2seq.data.batch_sampler import BatchSampler
from seq2seq.data.store import TokenStore, write_store


@pytest.fixture
def store(tmp_path):
    def store(*sizes):
        write_store(tmp_path, random_batch(sum(sizes)).split(3))
        return TokenStore(tmp_path, sizes)

    return store


def epoch(sampler, number=0):
    return sampler.pairs(number, np.arange(sampler.epoch_size))


def test_the_store_gives_back_what_it_was_given(store):
    found, written = store(50).batch(np.array([7, 8, 9])), random_batch(50).cut(7, 10)
    for a, b in ((found.source, written.source), (found.target, written.target)):
        assert (a.ids.tolist(), a.offsets.tolist()) == (b.ids.tolist(), b.offsets.tolist())


@pytest.mark.parametrize("size", [1, 2, 5, 64, 1000])
@pytest.mark.parametrize("block", [None, 1, 7])
def test_an_epoch_has_each_pair_once(store, size, block):
    assert sorted(epoch(BatchSampler(store(size), [1], 1, block))) == list(range(size))


def test_the_order_is_well_mixed_and_new_for_each_epoch_and_seed(store):
    stored = store(5000)
    orders = [
        np.arange(5000),
        epoch(BatchSampler(stored, [1], 1)),
        epoch(BatchSampler(stored, [1], 1), 1),
        epoch(BatchSampler(stored, [1], 2)),
    ]
    assert abs(np.corrcoef([*orders, np.roll(orders[1], 1)]) - np.eye(5)).max() < 0.06


def test_blocks_stay_together_and_are_shuffled_inside(store):
    blocks = epoch(BatchSampler(store(1000), [1], 1, block=100)).reshape(10, 100)
    assert all(len(set(block // 100)) == 1 for block in blocks)
    assert (blocks[:, 0] // 100).tolist() != list(range(10))
    assert len({tuple(block % 100) for block in blocks}) == 10


def test_weights(store):
    sampler = BatchSampler(store(30, 0, 100, 40), [3, 1, 0.25, 1], 1)
    counts = Counter(epoch(sampler).tolist())
    assert [counts[pair] for pair in (*range(30), *range(130, 170))] == [3] * 30 + [1] * 40
    assert sorted(counts[pair] for pair in range(30, 130)) == [0] * 75 + [1] * 25
    assert {pair for number in range(40) for pair in epoch(sampler, number).tolist()} == set(range(170))


def test_batches_are_as_full_as_the_limit_allows_and_cover_the_epoch(store):
    stored = store(6000)
    sampler, position, sizes = BatchSampler(stored, [1], 1, tokens=200), 0, []
    while position < 6000:
        batch = sampler.batch(0, position)
        position += len(batch)
        sizes.append(len(batch.target.ids))
    assert sum(sizes) == stored.target.tokens
    assert 180 < min(sizes[:-1]) <= max(sizes) <= 200
    assert len(BatchSampler(stored, [1], 1, tokens=1).batch(0, 0)) == 1
    assert [len(BatchSampler(stored, [1], 1, sentences=32).batch(0, start)) for start in (0, 5990)] == [32, 10]


@pytest.mark.parametrize("parts", [1, 2, 3, 16, 39, 40, 99])
def test_a_split_batch_loses_nothing(parts):
    batch = random_batch(40)
    shards = batch.split(parts)
    assert len(shards) <= parts
    assert all(len(shard) for shard in shards)
    assert np.concatenate([shard.source.ids for shard in shards]).tolist() == batch.source.ids.tolist()
