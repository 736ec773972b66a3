"""Adapters against LoRA and a partial embedding as they are usually written, with the autodiff's own gradients."""

import numpy as np
import pytest

from seq2seq import autodiff
from seq2seq.autodiff import Tape, Tensor, Variable
from seq2seq.kernels import Workers
from seq2seq.optim.adapters import LastRows, LowRank
from seq2seq.optim.rules import Hyperparameters, SGDRule
from seq2seq.optim.sharded import ShardedUpdate

RATE = 0.01


def train(adapter, loss, shards, steps):
    rule = SGDRule(list(adapter.steps.values()), Hyperparameters())
    update = ShardedUpdate(rule, Workers(2), adapters=[adapter])
    for _ in range(steps):
        update.compute(lambda shard: loss(adapter.weight, shard), shards, workers=2)
        update.apply(1.0, RATE)


def train_plainly(variables, weight_of, loss, shards, steps):
    for _ in range(steps):
        with Tape() as tape:
            total = sum(loss(weight_of(*variables), shard) for shard in shards)
        for variable, gradient in zip(variables, tape.gradients(total, variables), strict=True):
            variable.assign(variable.numpy() - RATE * gradient)
    return weight_of(*variables).numpy()


@pytest.mark.parametrize(
    "product",
    [autodiff.linear, lambda x, weight: x @ weight.T, lambda x, weight: autodiff.linear(x, weight) + x @ weight.T],
    ids=["shortened", "whole", "both"],
)
def test_merged_low_rank_steps_equal_training_the_factors(product):
    random = np.random.default_rng(0)
    first = 0.3 * random.standard_normal((7, 5), np.float32)
    shards = [Tensor(random.standard_normal((rows, 5), np.float32)) for rows in (4, 1, 6)]

    def loss(weight, x):
        return autodiff.tanh(product(x, weight)).mean()

    adapter = LowRank(Variable(first), 2, random)
    factors = [Variable(adapter.up), Variable(adapter.down)]
    expected = train_plainly(factors, lambda up, down: first + adapter.scale * (up.T @ down), loss, shards, 5)
    train(adapter, loss, shards, 5)
    change = adapter.weight.numpy() - first
    np.testing.assert_allclose(change, expected - first, atol=1e-6)
    assert np.linalg.matrix_rank(change, tol=1e-6) == 2


@pytest.mark.parametrize("is_tied", [False, True])
def test_only_the_last_rows_of_a_table_move(is_tied):
    first = np.random.default_rng(0).standard_normal((6, 4), np.float32)
    shards = [[0, 5, 5, 4], [1, 2], [4]]

    def loss(table, ids):
        rows = autodiff.embedding(table, ids, scale=0.5)
        return autodiff.linear_cross_entropy(rows, table, ids) if is_tied else (rows * rows).sum()

    adapter = LastRows(Variable(first), 4)

    def table_of(step):
        return autodiff.concatenate([Tensor(first[:4]), first[4:] + adapter.scale * step])

    expected = train_plainly([Variable(np.zeros((2, 4), np.float32))], table_of, loss, shards, 3)
    train(adapter, loss, shards, 3)
    np.testing.assert_allclose(adapter.weight.numpy(), expected, atol=1e-5)
    assert (adapter.weight.numpy() != first).all(1).tolist() == [False] * 4 + [True] * 2
