"""The scale and the position bias of the attention ops, on every kernel set."""

import numpy as np
import pytest

import helpers
from seq2seq import autodiff as ad
from seq2seq import kernels
from seq2seq.autodiff.attend import KeyValueCache
from seq2seq.autodiff.tensor import wrap

HEADS, HEAD_WIDTH, REACH = 3, 5, 4
WIDTH = HEADS * HEAD_WIDTH


def tensor(values):
    kernel_set = helpers.DEVICE[0] if helpers.DEVICE else kernels.sets.active()
    return wrap(kernel_set.asarray(values))


def by_the_formula(query_key_value, scale, bias, causal):
    """Compute one sentence's self-attention score by score."""
    query, key, value = query_key_value.reshape(-1, 3, HEADS, HEAD_WIDTH).swapaxes(0, 1)
    out = np.zeros(query.shape)
    for i, head in np.ndindex(len(query), HEADS):
        seen = range(i + 1 if causal else len(key))
        weights = np.exp(
            [scale * query[i, head] @ key[j, head] + bias[REACH + max(-REACH, min(j - i, REACH)), head] for j in seen]
        )
        out[i, head] = weights @ value[seen, head] / weights.sum()
    return out.reshape(-1, WIDTH)


@pytest.mark.usefixtures("_every_kernel_set")
@pytest.mark.parametrize("causal", [False, True])
def test_self_attention_follows_the_formula(causal):
    random = np.random.default_rng(0)
    sentences = [random.standard_normal((length, 3 * WIDTH)) for length in (2, 19)]
    bias = random.standard_normal((2 * REACH + 1, HEADS))
    found = ad.self_attention(
        tensor(np.vstack(sentences)), [0, 2, 21], heads=HEADS, causal=causal, scale=0.7, position_bias=tensor(bias)
    )
    expected = np.vstack([by_the_formula(sentence, 0.7, bias, causal) for sentence in sentences])
    np.testing.assert_allclose(found.numpy(), expected, atol=1e-5)


@pytest.mark.usefixtures("_every_kernel_set")
def test_a_scale_equals_scaling_the_queries():
    random = np.random.default_rng(0)
    query, key_value = random.standard_normal((9, WIDTH)), tensor(random.standard_normal((6, 2 * WIDTH)))
    found = ad.attention(tensor(query), key_value, [0, 1, 9], [0, 2, 6], heads=HEADS, scale=1)
    expected = ad.attention(tensor(query * HEAD_WIDTH**0.5), key_value, [0, 1, 9], [0, 2, 6], heads=HEADS)
    np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-5)


@pytest.mark.usefixtures("_every_kernel_set")
def test_cached_steps_equal_the_full_pass():
    random, hypotheses, steps = np.random.default_rng(0), 2, 19
    inputs = random.standard_normal((hypotheses, steps, 3 * WIDTH))
    scoring = {"scale": 0.7, "position_bias": tensor(random.standard_normal((2 * REACH + 1, HEADS)))}
    rows = tensor(inputs.reshape(-1, 3 * WIDTH))
    full = ad.self_attention(rows, [0, steps, 2 * steps], heads=HEADS, causal=True, **scoring)
    expected = full.numpy().reshape(hypotheses, steps, WIDTH)
    cache, history = KeyValueCache(), np.arange(steps * hypotheses, dtype=np.int32).reshape(steps, hypotheses).T
    for step in range(steps):
        found = cache.attend(tensor(inputs[:, step]), history[:, : step + 1].copy(), HEADS, **scoring)
        np.testing.assert_allclose(found.numpy(), expected[:, step], atol=1e-5)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"position_bias": ad.Tensor([[0, 0]] * 4)}, ValueError, "4 rows, but needs an odd number"),
        ({"position_bias": ad.Tensor([[0, 0, 0]])}, ValueError, r"shape \(1, 3\), but \(n, 2\) is needed"),
        ({"position_bias": ad.Tensor([0, 0])}, ValueError, r"shape \(2,\), but \(n, 2\) is needed"),
        ({"position_bias": ad.Tensor(np.zeros((1, 2)))}, TypeError, "position_bias is float64"),
        ({"position_bias": np.zeros((1, 2), np.float32)}, TypeError, "takes Tensors"),
        ({"scale": "1"}, TypeError, "scale must be a number"),
        ({"scale": float("nan")}, ValueError, "scale must be finite"),
    ],
)
def test_a_wrong_scale_or_position_bias_is_named(options, kind, message):
    x = ad.Tensor([[1] * 6])
    with pytest.raises(kind, match=message):
        ad.self_attention(x, [0, 1], heads=2, **options)
    with pytest.raises(kind, match=message):
        KeyValueCache().attend(x, np.zeros((1, 1), np.int32), 2, **options)
