"""A recorded training step against the tape, which defines it."""

import dataclasses

import numpy as np
import pytest

from helpers import disturbed, random_batch
from properties import for_random_cases
from seq2seq import kernels
from seq2seq.autodiff.tape import accumulate
from seq2seq.autodiff.tensor import array_to_update
from seq2seq.data.batch import Candidates
from seq2seq.models.recorded_gradient import RecordedGradient, can_record_gradient
from seq2seq.nn.network import Regularization

RECORDED = [
    {"positions": "rotary"},
    {"norm": "layer", "bias": True, "pre_norm": False, "activation": "silu", "encoder_layers": 3},
    {"source_vocab_size": 31, "embedding_dim": 10, "tied_output": False, "activation": "gelu"},
    {"positions": "relative", "scale_attention": False, "head_dim": 10},
]
LEFT_TO_THE_TAPE = [{"gated": True}, {"scale_output": True}, {"output_bias": True}]


@pytest.fixture(params=[name for name in kernels.available() if not kernels.named(name).uses_blas], autouse=True)
def _every_set_with_its_own_product(request, monkeypatch):
    kernel_set = kernels.named(request.param)
    monkeypatch.setattr(kernels.sets, "active", lambda: kernel_set)


def with_candidates(batch, chance):
    ids = np.union1d(batch.target.ids, chance.sample(range(37), 3)).astype(np.int32)
    return dataclasses.replace(batch, candidates=Candidates(ids, np.float32([chance.uniform(0.1, 1) for _ in ids])))


@pytest.mark.parametrize("variant", RECORDED)
def test_a_replayed_step_gives_exactly_the_tapes_loss_and_gradient(variant):
    network = disturbed(**variant)

    def check(chance):
        trained = [one for one in network.parameters().values() if chance.random() < 0.8]
        settings = Regularization(chance.choice([0, 0.3]), chance.choice([0, 0.1]), "", chance.choice([None, 0, 0.2]))
        settings = settings._replace(r_drop=chance.choice([0, 1.5]))
        is_sampled, recorded = chance.random() < 0.5, None
        assert can_record_gradient(network)
        for step, pairs in enumerate([5, 1, 60]):  # The last has several blocks of logits.
            batch, regularization = random_batch(pairs, chance.randrange(99)), settings._replace(seed=f"1/{step}")
            batch = (with_candidates(batch, chance) if is_sampled else batch).split(chance.choice([1, 2]))[-1]
            recorded = recorded or RecordedGradient(network, trained, batch, 21, regularization)
            assert recorded.serves(batch, 21, regularization)
            replayed, taped = ({one: np.ones(one.shape, np.float32) for one in trained} for _ in range(2))
            loss = recorded.accumulate(batch, regularization, replayed.values())
            assert loss == accumulate(lambda: network.loss(batch, regularization), taped)  # noqa: B023
            for one in trained:
                np.testing.assert_array_equal(replayed[one], taped[one])
                array_to_update(one)[:] -= 1e-4 * (taped[one].ravel() - 1)

    for_random_cases(8, check)


def test_a_recording_serves_only_the_settings_and_the_weights_that_it_was_made_for():
    network, batch, settings = disturbed(), random_batch(3), Regularization(0.1, 0.1, "a")
    recorded = RecordedGradient(network, [network.output], batch, 20, settings)
    assert not recorded.serves(batch, 20, settings._replace(dropout=0.2))
    assert not recorded.serves(batch, 1000, settings)
    network.output.assign(network.output)
    assert not recorded.serves(batch, 20, settings)


@pytest.mark.parametrize("variant", LEFT_TO_THE_TAPE)
def test_a_step_that_computes_between_kernels_is_not_recorded_and_could_not_be(variant):
    network, settings = disturbed(**variant), Regularization()
    batch = dataclasses.replace(random_batch(3), candidates=Candidates(np.int32([0]), np.float32([1])))
    assert not can_record_gradient(network)
    with pytest.raises((TypeError, AttributeError)):
        RecordedGradient(network, list(network.parameters().values()), batch, 20, settings)
