"""A program that uses all of `seq2seq.autodiff` and `seq2seq.optim` in release 0.1.0, with results worked out apart."""

import numpy as np
import pytest

from seq2seq import autodiff, optim

A = np.array([[1.0, -2, 3, 0.5], [0.5, 4, -1, 2]])
B = np.array([2.0, 0.3, -3, 1])
W = np.array([[1.0, 0, -1, 2], [0.5, 0.5, 0, -1], [0, 1, 1, 0]]) / 2
BIAS = np.array([0.1, -0.2, 0.3])
ROWS = np.sin(np.arange(36.0)).reshape(3, 12)
IMAGE, FILTER = np.arange(12.0).reshape(1, 3, 4, 1), np.array([1.0, 10]).reshape(1, 2, 1, 1)


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def attend(queries, keys, values, allowed):
    """Attention with two heads of width 2, where `allowed` says which query sees which key."""
    heads = [slice(0, 2), slice(2, 4)]
    weights = [softmax(np.where(allowed, queries[:, h] @ keys[:, h].T / np.sqrt(2), -np.inf)) for h in heads]
    return np.hstack([weight @ values[:, h] for weight, h in zip(weights, heads, strict=True)])


P = softmax(A @ W.T + BIAS)
PICKED = -np.log(P[[0, 1], [2, 0]]).sum()
SAME_SENTENCE = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]], bool)
MASK = np.array([[0, 1, 0, 0], [1, 1, 0, 1], [0, 0, 0, 1]])  # what the release's dropout keeps with seed 1
CENTRED = A - A.mean(1, keepdims=True)

# Each call: the function, its arguments by name, and its result. Arrays of floats are passed as Variables.
CALLS = [
    ("add", {"a": A, "b": B}, A + B),
    ("subtract", {"a": A, "b": B}, A - B),
    ("multiply", {"a": A, "b": 3}, A * 3),
    ("divide", {"a": A, "b": B}, A / B),
    ("power", {"a": A, "exponent": 3}, A**3),
    ("matmul", {"a": A, "b": W.T}, A @ W.T),
    ("negative", {"a": A}, -A),
    ("absolute", {"a": A}, abs(A)),
    ("maximum", {"a": A, "b": B}, np.maximum(A, B)),
    ("where", {"condition": A > 0, "a": A, "b": B}, np.where(A > 0, A, B)),
    ("sqrt", {"a": A**2}, abs(A)),
    ("exp", {"a": A}, np.e**A),
    ("log", {"a": np.e**A}, A),
    ("tanh", {"a": A}, np.tanh(A)),
    ("sigmoid", {"a": A}, 1 / (1 + np.exp(-A))),
    ("relu", {"a": A}, A * (A > 0)),
    ("sum", {"a": A}, 8),
    ("sum", {"a": A, "axis": 1, "keepdims": True}, [[2.5], [5.5]]),
    ("mean", {"a": A}, 1),
    ("mean", {"a": A, "axis": (0,), "keepdims": True}, [[0.75, 1, 1, 1.25]]),
    ("max", {"a": A}, 4),
    ("max", {"a": A, "axis": 1, "keepdims": True}, [[3], [4]]),
    ("softmax", {"a": A}, softmax(A)),
    ("softmax", {"a": A, "axis": 0}, softmax(A, 0)),
    ("log_softmax", {"a": A}, np.log(softmax(A))),
    ("log_softmax", {"a": A, "axis": 0}, np.log(softmax(A, 0))),
    ("reshape", {"a": A, "shape": (-1, 2)}, A.reshape(4, 2)),
    ("transpose", {"a": A}, A.T),
    ("transpose", {"a": IMAGE, "axes": (0, 3, 1, 2)}, IMAGE.reshape(1, 1, 3, 4)),
    ("concatenate", {"operands": [A, W]}, np.vstack([A, W])),
    ("concatenate", {"operands": [A, -A], "axis": 1}, np.hstack([A, -A])),
    ("stack", {"operands": [B, -B]}, [B, -B]),
    ("stack", {"operands": [B, -B], "axis": 1}, np.array([B, -B]).T),
    ("conv2d", {"images": IMAGE, "filters": FILTER}, IMAGE[:, :, :-1] + 10 * IMAGE[:, :, 1:]),
    (
        "conv2d",
        {"images": IMAGE, "filters": FILTER, "stride": (2, 1), "dilation": (1, 2), "padding": "same"},
        np.reshape([[10, 20, 31, 2], [90, 108, 119, 10]], (1, 2, 4, 1)),
    ),
    ("linear", {"x": A, "weight": W}, A @ W.T),
    ("linear", {"x": A, "weight": W, "bias": BIAS, "relu": True}, np.maximum(A @ W.T + BIAS, 0)),
    ("layer_norm", {"x": A, "gain": B}, CENTRED / np.sqrt(A.var(1, keepdims=True) + 1e-5) * B),
    (
        "layer_norm",
        {"x": A, "gain": B, "bias": -B, "epsilon": 1},
        CENTRED / np.sqrt(A.var(1, keepdims=True) + 1) * B - B,
    ),
    ("rms_norm", {"x": A, "gain": B}, A / np.sqrt((A**2).mean(1, keepdims=True) + 1e-6) * B),
    ("rms_norm", {"x": A, "gain": B, "epsilon": 1}, A / np.sqrt((A**2).mean(1, keepdims=True) + 1) * B),
    ("gelu", {"x": A}, A / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (A + 0.044715 * A**3)))),
    ("silu", {"x": A}, A / (1 + np.exp(-A))),
    ("dropout", {"x": A, "rate": 0.5, "seed": 1}, 2 * A * MASK[:2]),
    ("dropout", {"x": A, "rate": 0.5, "seed": 1, "first_row": 1, "residual": -A}, 2 * A * MASK[1:] - A),
    ("embedding", {"table": W, "ids": [2, 0, 2]}, W[[2, 0, 2]]),
    ("embedding", {"table": W, "ids": [2, 0], "scale": 3, "residual": A}, A + 3 * W[[2, 0]]),
    (
        "self_attention",
        {"query_key_value": ROWS, "offsets": [0, 2, 3], "heads": 2},
        attend(*np.hsplit(ROWS, 3), SAME_SENTENCE),
    ),
    (
        "self_attention",
        {"query_key_value": ROWS, "offsets": [0, 2, 3], "heads": 2, "causal": True},
        attend(*np.hsplit(ROWS, 3), np.tril(SAME_SENTENCE)),
    ),
    (
        "attention",
        {"query": A, "key_value": ROWS[:, 4:], "query_offsets": [0, 1, 2], "key_offsets": [0, 2, 3], "heads": 2},
        attend(A, *np.hsplit(ROWS[:, 4:], 2), SAME_SENTENCE[1:]),
    ),
    ("linear_cross_entropy", {"x": A, "weight": W, "targets": [2, 0], "bias": BIAS}, PICKED),
    (
        "linear_cross_entropy",
        {"x": A, "weight": W, "targets": [2, 0], "bias": BIAS, "smoothing": 0.1},
        0.9 * PICKED - 0.1 * np.log(P).mean(1).sum(),
    ),
    (
        "linear_cross_entropy",
        {"x": A, "weight": W, "targets": [2, 2], "bias": BIAS, "consistency": 0.5},
        -np.log(P[:, 2]).sum() + 0.5 * (P * np.log(P / P[::-1])).sum(),
    ),
]


def call(name, arguments, dtype):
    """Return the result, and the Variables that stood for the arrays."""
    variables = []

    def convert(value):
        if isinstance(value, list):
            return list(map(convert, value))
        if isinstance(value, np.ndarray) and value.dtype == float:
            variables.append(autodiff.Variable(value, dtype))
            return variables[-1]
        return value

    return getattr(autodiff, name)(**{key: convert(value) for key, value in arguments.items()}), variables


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "arguments", "expected"), CALLS, ids=[name for name, _, _ in CALLS])
def test_each_op_gives_its_result(name, arguments, expected, dtype):
    result, _ = call(name, arguments, dtype)
    assert (type(result), result.dtype, result.shape) == (autodiff.Tensor, dtype, np.shape(expected))
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("name", "arguments", "expected"), CALLS, ids=[name for name, _, _ in CALLS])
def test_each_op_gives_the_gradient_of_its_result(name, arguments, expected):
    """The gradient against the first array is checked by a finite difference along one direction."""
    weights = np.cos(np.arange(np.size(expected))).reshape(np.shape(expected))
    with autodiff.Tape() as tape:
        result, variables = call(name, arguments, np.float64)
        total = (result * weights).sum()
    (gradient,) = tape.gradients(output=total, variables=variables[:1])
    step = 1e-6 * np.cos(np.arange(gradient.size) * 2.0).reshape(gradient.shape)

    def moved(by):
        key, value = next(item for item in arguments.items() if item[0] != "condition")
        value = [value[0] + by, *value[1:]] if isinstance(value, list) else value + by
        return (call(name, arguments | {key: value}, np.float64)[0].numpy() * weights).sum()

    assert (gradient * step).sum() == pytest.approx((moved(step) - moved(-step)) / 2, rel=1e-5, abs=1e-12)


@pytest.mark.parametrize("kind", [autodiff.Tensor, autodiff.Variable])
def test_tensors_behave_as_arrays(kind):
    def formula(x):
        square = x @ x.T + A @ x.T
        mixed = (1 + x) * (2 - abs(-x)) / 3 + 2 * x**2 - 1 / x
        return square[0, 1] + mixed.reshape(4, 2).sum(axis=0, keepdims=True).mean(axis=1, keepdims=True)

    x = kind(value=A)
    np.testing.assert_allclose(np.asarray(formula(x)), formula(A))
    assert (x.shape, x.dtype, len(x), x.reshape(shape=(8,)).shape) == ((2, 4), np.float64, 2, (8,))
    assert (float(x.sum()), float(x.mean()), bool(x[0, 0]), bool(x[0, 0] - 1)) == (8, 1, True, False)
    assert (kind([1, 2]).dtype, kind([1, 2], dtype="float64").dtype) == (np.float32, np.float64)
    x.numpy()[...] = 0  # it is a copy
    np.testing.assert_array_equal(x.numpy(), A)


def test_assign_and_the_documented_gradients_at_ties():
    a, b = autodiff.Variable([5.0, 5.0]), autodiff.Variable([0.0, 0.0])
    a.assign(value=[0, 0])
    for function, expected in [
        (lambda: autodiff.maximum(a, b).sum(), [[0, 0], [1, 1]]),
        (lambda: autodiff.relu(a).sum(), [[0, 0], [0, 0]]),
        (lambda: autodiff.max(a), [[0.5, 0.5], [0, 0]]),
    ]:
        with autodiff.Tape() as tape:
            total = function()
        assert [gradient.tolist() for gradient in tape.gradients(total, [a, b])] == expected


START, GRADIENT = np.array([[1.0, -2], [0.5, 3]]), np.array([[3.0, 0], [0, -4]])  # the gradient's norm is 5
OPTIONS = {"learning_rate": 0.1, "weight_decay": 0.5, "clip_norm": 2.5, "clip_value": 1.75}
CLIPPED = np.array([[1.5, 0], [0, -1.75]])


def after_steps(make_optimizer, *gradients):
    variable = autodiff.Variable(START, np.float32)
    optimizer = make_optimizer([variable])
    for gradient in gradients:
        assert optimizer.step(gradients=[gradient]) is None
    return variable.numpy()


def test_sgd():
    found = after_steps(lambda variables: optim.SGD(variables=variables, **OPTIONS), GRADIENT)
    np.testing.assert_allclose(found, 0.95 * START - 0.1 * CLIPPED, rtol=1e-6)


def test_adam_and_muon_for_embeddings():
    expected, mean, variance = START, 0, 0
    for step, gradient in enumerate([CLIPPED, START / 10], 1):
        mean, variance = 0.5 * mean + 0.5 * gradient, 0.8 * variance + 0.2 * gradient**2
        expected = 0.95 * expected - 0.1 * mean / (1 - 0.5**step) / (np.sqrt(variance / (1 - 0.8**step)) + 0.01)
    options = OPTIONS | {"betas": (0.5, 0.8), "epsilon": 0.01}
    for make in (
        lambda variables: optim.Adam(variables=variables, **options),
        lambda variables: optim.Muon(variables=variables, embeddings=variables, **options),
    ):
        np.testing.assert_allclose(after_steps(make, GRADIENT, START / 10), expected, rtol=1e-5)
    np.testing.assert_allclose(after_steps(optim.Adam, GRADIENT), START - 0.001 * np.sign(GRADIENT), rtol=1e-6)


def test_muon_steps_as_it_did():
    change = [[-0.0056435, 0.0016961], [-0.0026415, -0.0000625]]
    np.testing.assert_allclose(after_steps(optim.Muon, GRADIENT, START) - START, change, atol=2e-6)


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam, optim.Muon])
def test_the_rate_can_be_changed_and_a_gradient_must_be_finite(kind):
    variable = autodiff.Variable(START, np.float32)
    optimizer = kind([variable], 0.1)
    assert optimizer.learning_rate == 0.1
    with pytest.raises(FloatingPointError):
        optimizer.step([GRADIENT + np.inf])
    optimizer.learning_rate = 0
    optimizer.step([GRADIENT])
    np.testing.assert_array_equal(variable.numpy(), START)
