"""Every op against finite differences, along a random direction in float64."""

import numpy as np
import pytest

from helpers import DEVICES, on_device
from seq2seq import autodiff as ad
from seq2seq import kernels
from seq2seq.autodiff.tensor import as_tensors, set_array

MASK = np.array([[True, False, True]])


def constant(values, like):
    return as_tensors(values, like)[0]


# name: (function, the shape of each argument)
CASES = {
    "add": (ad.add, (2, 1, 3), (4, 1)),
    "add/scalar": (lambda a, b: 2 + a + b, (2, 3), ()),
    "add/itself": (lambda a: a + a, (3,)),
    "subtract": (lambda a, b: 1 - a - b, (3,), (2, 3)),
    "multiply": (lambda a, b: np.arange(3) * a * b, (2, 3), (2, 1)),
    "divide": (lambda a, b: a / (b * b + 1) + 2 / (a * a + 1), (2, 3), (3,)),
    "maximum": (ad.maximum, (4, 3), (3,)),
    "where": (lambda a, b: ad.where(MASK, a, b), (2, 3), (2, 1)),
    "matmul": (ad.matmul, (2, 3), (3, 4)),
    "matmul/batched": (ad.matmul, (5, 1, 2, 3), (4, 3, 2)),
    "matmul/vectors": (lambda a, b, c: (a @ b) @ c + (b @ c) @ a, (3,), (2, 3, 4), (4,)),
    "matmul/dot": (ad.matmul, (3,), (3,)),
    "negative": (ad.negative, (3,)),
    "absolute": (ad.absolute, (5,)),
    "power": (lambda a: a**3 + (a * a + 1) ** -0.5 + a**0, (4,)),
    "sqrt": (lambda a: ad.sqrt(a * a + 1), (4,)),
    "exp": (ad.exp, (4,)),
    "log": (lambda a: ad.log(a * a + 1), (4,)),
    "tanh": (ad.tanh, (4,)),
    "sigmoid": (ad.sigmoid, (4,)),
    "relu": (ad.relu, (9,)),
    "sum": (lambda a: a.sum((0, -1)) + a.sum() + a.sum(1, keepdims=True).sum(2), (2, 3, 4)),
    "sum/no axis": (lambda a: a.sum(()) + a[0, 0].sum(), (2, 3)),
    "mean": (lambda a: a.mean(0) + a.mean(), (2, 3)),
    "max": (lambda a: ad.max(a, 0) + ad.max(a) + ad.max(a, 1, keepdims=True), (4, 3)),
    "softmax": (lambda a: ad.softmax(a, 0), (4, 3)),
    "log_softmax": (ad.log_softmax, (4, 3)),
    "reshape": (lambda a: a.reshape(3, -1), (2, 6)),
    "transpose": (lambda a: ad.transpose(a, (-1, 0, 1)).T, (2, 3, 4)),
    "index": (lambda a: a[[0, 0, 2], 1:] + a[1, 0], (3, 4)),
    "index/backwards": (lambda a: a[::-1, None, ::-2], (3, 4)),
    "index/number and list": (lambda a: a[1, :, [3, 0]], (2, 3, 4)),
    "index/mask": (lambda a: a[:, MASK[0]], (2, 3)),
    "concatenate": (lambda a, b: ad.concatenate([a, np.ones((2, 1)), b, a], -1), (2, 3), (2, 2)),
    "stack": (lambda a, b: ad.stack([a, b], 1) + ad.stack([b, a], -2), (2, 3), (2, 3)),
    "scatter_add": (lambda a: ad.scatter_add(a, [[2, 0, 2], [1, 3, 0]], 5), (2, 3)),
    "conv2d": (ad.conv2d, (2, 5, 4, 3), (3, 2, 3, 2)),
    "conv2d/same": (
        lambda x, w: ad.conv2d(x, w, stride=(2, 3), dilation=(2, 1), padding="same"),
        (2, 6, 7, 2),
        (3, 2, 2, 3),
    ),
    "linear": (ad.linear, (5, 3), (4, 3), (4,)),
    "linear/relu": (lambda x, w: ad.linear(ad.linear(x, w, relu=True), w), (5, 3), (3, 3)),
    "layer_norm": (ad.layer_norm, (4, 5), (5,), (5,)),
    "layer_norm/constant input": (lambda gain: ad.layer_norm(constant(np.eye(3), gain), gain), (3,)),
    "rms_norm": (lambda x, gain: ad.rms_norm(x, gain) + x, (4, 5), (5,)),
    "gelu": (ad.gelu, (3, 4)),
    "silu": (ad.silu, (3, 4)),
    "dropout": (lambda x, y: ad.dropout(x, 0.4, seed=3, residual=y), (5, 6), (5, 6)),
    "dropout/onto itself": (lambda x: ad.dropout(x, 0.4, seed=3, residual=x), (5, 6)),
    "embedding": (lambda table, y: ad.embedding(table, [2, 0, 2], scale=1.5, residual=y), (4, 3), (3, 3)),
    "self_attention": (lambda x: ad.self_attention(x, [0, 1, 5], heads=2), (5, 12)),
    "self_attention/causal": (lambda x: ad.self_attention(x, [0, 3, 5], heads=2, causal=True), (5, 12)),
    "self_attention/position bias": (
        lambda x, bias: ad.self_attention(x, [0, 1, 7], heads=2, scale=0.8, position_bias=bias),
        (7, 12),
        (5, 2),
    ),
    "self_attention/causal, with buckets": (
        lambda x, buckets: ad.self_attention(
            x, [0, 5, 7], heads=2, causal=True, position_bias=ad.embedding(buckets, [2, 2, 1, 0, 0, 0, 0])
        ),
        (7, 12),
        (3, 2),
    ),
    "self_attention/constant input": (
        lambda bias: ad.self_attention(constant(np.eye(4, 6, 2), bias), [0, 4], heads=1, position_bias=bias),
        (3, 1),
    ),
    "attention/scale": (lambda q, kv: ad.attention(q, kv, [0, 3], [0, 4], heads=2, scale=1), (3, 4), (4, 8)),
    "attention": (lambda q, kv: ad.attention(q, kv, [0, 2, 2, 3], [0, 3, 4, 6], heads=2), (3, 4), (6, 8)),
    "linear_cross_entropy": (lambda x, w: ad.linear_cross_entropy(x, w, [1, 4, 0], smoothing=0.1), (3, 2), (5, 2)),
    "linear_cross_entropy/blocks": (lambda x, w: ad.linear_cross_entropy(x, w, np.arange(601) % 5), (601, 2), (5, 2)),
}


def test_every_public_op_has_a_case():
    assert set(ad.__all__) - {name.partition("/")[0] for name in CASES} == {"Tape", "Tensor", "Variable"}


def gradients(function, values, weights, dtype):
    variables = [ad.Variable(value, dtype) for value in values]
    with ad.Tape() as tape:
        total = (function(*variables) * weights).sum()
    return tape.gradients(total, variables)


@pytest.mark.parametrize("name", CASES)
def test_gradient(name):
    function, *shapes = CASES[name]
    random = np.random.default_rng(0)
    values = [random.standard_normal(shape) for shape in shapes]

    def evaluate(values):
        return function(*(ad.Tensor(value, np.float64) for value in values)).numpy()

    weights = random.standard_normal(evaluate(values).shape)
    found = gradients(function, values, weights, np.float64)
    for i, shape in enumerate(shapes):
        direction, step = random.standard_normal(shape), 1e-6
        ahead, behind = ([*values[:i], values[i] + s * direction, *values[i + 1 :]] for s in (step, -step))
        slope = ((evaluate(ahead) - evaluate(behind)) * weights).sum() / (2 * step)
        assert found[i].shape == shape
        assert (found[i] * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-8)

    for fast, exact in zip(gradients(function, values, weights, np.float32), found, strict=True):
        assert fast.dtype == np.float32
        np.testing.assert_allclose(fast, exact, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("conv2d")])
def test_a_device_gives_the_same_values_and_gradients(name, device):
    function, *shapes = CASES[name]

    def results(kernel_set):
        random = np.random.default_rng(0)
        variables = [ad.Variable(0) for _ in shapes]
        for variable, shape in zip(variables, shapes, strict=True):
            set_array(variable, kernel_set.asarray(random.standard_normal(shape)))
        with ad.Tape() as tape:
            result = function(*variables)
            total = (result * random.standard_normal(result.shape)).sum()
        return [result.numpy(), *map(kernels.to_host, tape.gradients(total, variables))]

    for found, expected in zip(results(on_device(device)), results(kernels.active()), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4, strict=True)


@pytest.mark.parametrize("device", DEVICES)
def test_an_op_that_a_device_lacks_says_so(device):
    images = ad.Variable(0)
    set_array(images, on_device(device).zeros((1, 2, 2, 1)))
    with pytest.raises(TypeError, match=f"not available on {device}:0. Use the device cpu"):
        ad.conv2d(images, np.ones((1, 1, 1, 1)))
