import numpy as np
import pytest

from helpers import disturbed, random_batch
from seq2seq import autodiff
from seq2seq.autodiff.attention_weights import attention_weights
from seq2seq.nn import Offsets

QUERIES, KEYS = Offsets([0, 2, 2, 3]), Offsets([0, 3, 4, 6])


@pytest.mark.parametrize("scale", [None, 1.0])
def test_the_weights_give_the_fused_ops_output_and_gradients(scale):
    random, results = np.random.default_rng(0), []
    query, key_value = (autodiff.Variable(random.standard_normal(shape)) for shape in ((3, 6), (6, 12)))
    key_rows, mix = [[0, 1, 2], [0, 1, 2], [4, 5, 0]], random.standard_normal((3, 6))

    def by_weights(*arguments, **options):
        values = key_value[key_rows, 6:].reshape(3, 3, 2, 3)  # [queries, keys, heads, head width]
        weights = autodiff.transpose(attention_weights(*arguments, **options), (0, 2, 1))
        return (weights.reshape(3, 3, 2, 1) * values).sum(1).reshape(3, 6)

    for op in (autodiff.attention, by_weights):
        with autodiff.Tape() as tape:
            output = op(query, key_value, QUERIES, KEYS, heads=2, scale=scale)
            total = (output * mix).sum()
        results.append(np.concatenate([np.ravel(one) for one in (output, *tape.gradients(total, [query, key_value]))]))
    np.testing.assert_allclose(*results, atol=1e-9)


@pytest.mark.parametrize(
    ("fields", "layers_and_heads"),
    [({}, (2, 3)), ({"decoder": "lstm"}, (1, 1)), ({"decoder": "lstm", "coverage": True}, (1, 1))],
)
@pytest.mark.usefixtures("_every_device")
def test_a_batchs_attention_is_that_of_its_pairs(fields, layers_and_heads):
    network, batch = disturbed(**fields), random_batch(4)
    weights, bounds = network.attention_weights(batch), batch.target.offsets
    assert weights.shape[:2] == layers_and_heads
    np.testing.assert_allclose(weights.sum(3), 1, rtol=1e-4)
    for i in range(4):
        alone = network.attention_weights(batch.cut(i, i + 1))
        np.testing.assert_allclose(weights[:, :, bounds[i] : bounds[i + 1], : alone.shape[3]], alone, atol=1e-5)
