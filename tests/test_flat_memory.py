"""Memory does not grow with use, even with the cycle collector off. S2S_ROUNDS=10000 runs these at full length."""

import gc
import itertools
import os

import numpy as np
import psutil
import pytest

import seq2seq
from helpers import random_batch, toy_config, toy_pairs
from seq2seq import autodiff
from seq2seq.data.batch_sampler import BatchSampler
from seq2seq.data.store import TokenStore, write_store
from seq2seq.training.trainer import Trainer

ROUNDS = int(os.environ.get("S2S_ROUNDS", 600))
WARM_UP = max(200, ROUNDS // 10)


@pytest.fixture(
    autouse=True, params=["collector off", "collector on"] if "S2S_ROUNDS" in os.environ else ["collector off"]
)
def collector(request):
    gc.collect()
    if request.param == "collector off":
        gc.disable()
    yield
    gc.enable()


def measure():
    return psutil.Process().memory_info().rss, len(gc.get_objects())


def assert_flat(before, after, rounds):
    print(f"{before[0] / 1e6:.1f} MB, then {after[0] / before[0] - 1:+.2%} in {rounds} rounds")
    assert after[0] < 1.02 * before[0]
    assert after[1] < before[1] + rounds / 2  # shows a leak of one object a round, long before the memory does


def repeat(action):
    for _ in range(WARM_UP):
        action()
    before = measure()
    for _ in range(ROUNDS):
        action()
    assert_flat(before, measure(), ROUNDS)


def test_making_tensors():
    large = np.ones((1000, 1000), np.float32)
    repeat(
        lambda: (autodiff.Tensor([1, 2]), autodiff.Variable([1, 2]), autodiff.Tensor(large), autodiff.Variable(large))
    )


def test_reading_and_assigning():
    variable = autodiff.Variable(np.ones((100, 100)))
    repeat(lambda: variable.assign(variable.numpy() + 1))


def test_adding():
    total = [autodiff.Variable(np.ones((100, 100)))]
    repeat(lambda: total.append(total.pop() + 1))


def test_taking_a_gradient():
    weight, x = autodiff.Variable(np.ones((64, 64), np.float32)), autodiff.Tensor(np.ones((50, 64), np.float32))

    def differentiate():
        with autodiff.Tape():
            autodiff.linear(x, weight)  # a tape that is never used
        with autodiff.Tape() as tape:
            loss = (autodiff.tanh(autodiff.linear(x, weight)) @ weight).sum()
        tape.gradients(loss, [weight])

    repeat(differentiate)


def test_iterating_a_data_set(tmp_path):
    write_store(tmp_path, [random_batch(100)])
    order, epochs = BatchSampler(TokenStore(tmp_path, [100]), [1], 1, sentences=25), itertools.count()
    repeat(lambda: [order.batch(epoch, start) for epoch in [next(epochs)] for start in range(0, 100, 25)])


def test_learning_and_translating(trained):
    model, seeds = seq2seq.load(trained), itertools.count()

    def learn_and_translate():
        sources, targets = zip(*toy_pairs(4, next(seeds)), strict=True)
        model.learn(sources, targets)
        model.translate(sources)

    repeat(learn_and_translate)


def test_training(tmp_path, monkeypatch):
    real, steps, measured = Trainer._step, max(600, ROUNDS // 2), []

    def step(self):
        real(self)
        if self.progress.step in (250, 250 + steps):  # each halfway between two checkpoints
            measured.append(measure())

    monkeypatch.setattr(Trainer, "_step", step)
    seq2seq.train(toy_config(tmp_path, train__max_steps=250 + steps, train__checkpoint_every=100, train__log_every=100))
    assert_flat(*measured, steps)
