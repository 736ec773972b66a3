import numpy as np
import pytest

from helpers import needs, random_batch, random_sentences, small_network
from seq2seq import autodiff, kernels
from seq2seq.data.batch import Batch, Sentences
from seq2seq.models.encoder_decoder import Regularization

VARIANTS = [
    {},
    {"norm": "layer", "bias": True, "pre_norm": False, "activation": "silu"},
    {"source_vocab_size": 31, "activation": "gelu_tanh", "norm": "layer"},
]


@pytest.fixture(params=kernels.available())
def _every_kernel_set(request, monkeypatch):
    kernel_set = kernels.named(request.param)
    monkeypatch.setattr(kernels.sets, "active", lambda: kernel_set)


def disturbed(**variant):
    """With gains and biases away from one and zero, where a mistake in them would not show."""
    network, random = small_network(**variant), np.random.default_rng(1)
    for parameter in network.parameters().values():
        parameter.assign(parameter.numpy() + 0.1 * random.standard_normal(parameter.shape))
    return network


@pytest.mark.usefixtures("_every_kernel_set")
@pytest.mark.parametrize("variant", VARIANTS)
def test_loss_and_gradients_agree_with_pytorch(variant):
    torch = needs("torch")
    from torch_twin import Twin, pad

    network, sources, targets = disturbed(**variant), random_sentences(30, 1), random_sentences(30, 2)
    parameters = network.parameters()
    with autodiff.Tape() as tape:
        loss = network.loss(Batch(Sentences.of(sources), Sentences.of(targets)), Regularization(label_smoothing=0.1))
    gradients = dict(zip(parameters, tape.gradients(loss, list(parameters.values())), strict=True))

    twin = Twin(network.architecture).double()
    twin.load_state_dict({name: torch.tensor(parameter.numpy()) for name, parameter in parameters.items()})
    expected = twin(pad(sources), pad(targets), 0.1)
    expected.backward()
    assert float(loss) == pytest.approx(expected.item(), rel=1e-5)
    for name, parameter in twin.named_parameters():
        np.testing.assert_allclose(
            gradients[name], parameter.grad, atol=1e-4 * parameter.grad.abs().max(), err_msg=name
        )


@pytest.mark.usefixtures("_every_kernel_set")
@pytest.mark.parametrize("variant", VARIANTS)
def test_cached_steps_agree_with_the_full_pass_while_the_beam_is_reordered(variant):
    network, sources, random = disturbed(**variant), random_sentences(4, 3), np.random.default_rng(0)
    decoding = network.start(Sentences.of(sources))
    rows, tokens = [(sentence, [], 0.0) for sentence in range(4)], None
    for step in range(25):
        log_probs = autodiff.log_softmax(autodiff.Tensor(decoding.step(tokens))).numpy()
        alive = [i for i, row in enumerate(rows) if step < 5 or row[0] != 1]  # the second sentence ends early
        parents = np.array(sorted(random.choice(alive, 14), key=lambda i: rows[i][0]), np.int32)
        tokens = random.integers(0, 37, len(parents)).astype(np.int32)
        rows = [
            (rows[i][0], [*rows[i][1], t], rows[i][2] + log_probs[i, t]) for i, t in zip(parents, tokens, strict=True)
        ]
        decoding.select(parents)
        batch = Batch(Sentences.of([sources[row[0]] for row in rows]), Sentences.of([row[1] for row in rows]))
        np.testing.assert_allclose([row[2] for row in rows], network.log_probs(batch), rtol=1e-5)


def test_a_pair_is_not_affected_by_its_batch():
    network, batch = small_network(), random_batch(6)
    alone = [network.log_probs(batch.cut(i, i + 1))[0] for i in range(6)]
    np.testing.assert_allclose(network.log_probs(batch), alone, rtol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_memory_estimate_is_close_above_the_real_need(variant, monkeypatch):
    import tracemalloc

    monkeypatch.setattr(kernels.sets, "active", kernels.KernelSet)  # whose arrays tracemalloc sees
    network, batch = small_network(encoder_layers=4, decoder_layers=4, dim=96, **variant), random_batch(200)
    tracemalloc.start()
    with autodiff.Tape() as tape:
        loss = network.loss(batch, Regularization(0.1))
    tape.gradients(loss, [])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < network.training_bytes(len(batch.source.ids), len(batch.target.ids)) < 1.3 * peak
