import numpy as np
import pytest

from helpers import agree_with_twin, disturbed, random_batch, random_sentences, small_network
from seq2seq import autodiff, kernels
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.models.ensemble import Ensemble
from seq2seq.nn.network import Regularization

VARIANTS = [
    {},
    {"norm": "layer", "bias": True, "pre_norm": False, "activation": "silu"},
    {"source_vocab_size": 31, "activation": "gelu_tanh", "norm": "layer"},
    {"activation": "silu", "positions": "rotary", "output_bias": True},
    {
        "activation": "gelu",
        "embedding_dim": 10,
        "tied_output": False,
        "source_vocab_size": 31,
        "source_embedding_dim": 7,
    },
    {"encoder": "bilstm", "decoder": "lstm", "encoder_layers": 1, "decoder_layers": 1},
    {
        "encoder": "bilstm",
        "decoder": "lstm",
        "encoder_layers": 3,
        "decoder_layers": 3,
        "coverage": True,
        "layer_norm": True,
    },
    {"encoder": "bilstm"},
    {"decoder": "lstm", "coverage": True},
]


@pytest.mark.usefixtures("_every_kernel_set")
@pytest.mark.parametrize("variant", VARIANTS)
def test_loss_and_gradients_agree_with_pytorch(variant):
    agree_with_twin(disturbed(**variant), random_sentences(30, 1), random_sentences(30, 2))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("r_drop", [0, 2])
@pytest.mark.usefixtures("_every_device")
def test_a_split_batch_has_the_same_loss_with_dropout_on(variant, r_drop):
    network, batch = disturbed(**variant), random_batch(12)
    regularization = Regularization(0.3, 0.1, "seed", 0.2, r_drop)
    with autodiff.Tape():
        whole, *parts = (float(network.loss(part, regularization)) for part in (batch, *batch.split(3)))
        assert whole != pytest.approx(float(network.loss(batch, Regularization(0, 0.1))), rel=1e-4)
    assert whole == pytest.approx(sum(parts), rel=1e-5)


@pytest.mark.usefixtures("_every_kernel_set")
@pytest.mark.parametrize("variant", VARIANTS)
def test_cached_steps_agree_with_the_full_pass_while_the_beam_is_reordered(variant):
    network, sources, random = disturbed(**variant), random_sentences(4, 3), np.random.default_rng(0)
    decoding = network.start(PackedSequences.of(sources))
    rows, tokens = [(sentence, [], 0.0) for sentence in range(4)], None
    for step in range(25):
        log_probs = autodiff.log_softmax(autodiff.Tensor(kernels.to_host(decoding.step(tokens)))).numpy()
        alive = [i for i, row in enumerate(rows) if step < 5 or row[0] != 1]  # the second sentence ends early
        parents = np.array(sorted(random.choice(alive, 14), key=lambda i: rows[i][0]), np.int32)
        tokens = random.integers(0, 37, len(parents)).astype(np.int32)
        rows = [
            (rows[i][0], [*rows[i][1], t], rows[i][2] + log_probs[i, t]) for i, t in zip(parents, tokens, strict=True)
        ]
        decoding.select(parents)
        batch = Batch(
            PackedSequences.of([sources[row[0]] for row in rows]), PackedSequences.of([row[1] for row in rows])
        )
        np.testing.assert_allclose([row[2] for row in rows], Ensemble([network]).log_probs(batch), rtol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.usefixtures("_every_device")
def test_a_pair_is_not_affected_by_its_batch(variant):
    network, batch = disturbed(**variant), random_batch(6)
    alone = [Ensemble([network]).log_probs(batch.cut(i, i + 1))[0] for i in range(6)]
    np.testing.assert_allclose(Ensemble([network]).log_probs(batch), alone, rtol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_memory_estimate_is_close_above_the_real_need(variant, monkeypatch):
    import tracemalloc

    monkeypatch.setattr(kernels.sets, "active", kernels.KernelSet)  # whose arrays tracemalloc sees
    network, batch = small_network(**variant | {"encoder_layers": 4, "decoder_layers": 4, "dim": 96}), random_batch(200)
    tracemalloc.start()
    with autodiff.Tape() as tape:
        loss = network.loss(batch, Regularization(0.1))
    tape.gradients(loss, [])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < network.training_bytes(len(batch.source.ids), len(batch.target.ids)) < 1.3 * peak
