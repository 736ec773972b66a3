"""Each operation against a value worked out apart from it, and against finite differences."""

import json
import math

import numpy as np
import pytest

from helpers import needs
from properties import for_random_cases
from seq2seq import InputError, graph
from seq2seq.graph.operations import OPERATIONS
from seq2seq.graph.running import RUNNABLE

A, B = np.array([[1.0, -2, 3], [0.5, 4, -1]]), np.array([2.0, 0.3, -3])
P = np.exp(A) / np.exp(A).sum(1, keepdims=True)
LABELS = np.array([[0.0, 1, 0], [0.25, 0.25, 0.5]])


def ints(*values):
    return np.array(values, np.int32)


# name: (inputs, attributes, each result)
CASES = {
    "Identity": ([A], {}, A),
    "PlaceholderWithDefault": ([A], {"shape": [None, 3]}, A),
    "StopGradient": ([A], {}, A),
    "Cast": ([A * 1.5], {"DstT": "int32"}, ints([1, -3, 4], [0, 6, -1])),
    "Cast/bool": ([np.array([True, False])], {"DstT": "float64"}, np.array([1.0, 0])),
    "Add": ([A, B], {}, A + B),
    "AddV2": ([ints(1, 2), 3], {}, ints(4, 5)),
    "AddN": ([A, A, -A], {}, A),
    "Sub": ([A, B], {}, A - B),
    "Mul": ([A, B], {}, A * B),
    "RealDiv": ([A, B], {}, A / B),
    "FloorDiv": ([ints(7, -7), 2], {}, ints(3, -4)),
    "FloorMod": ([ints(7, -7), 3], {}, ints(1, 2)),
    "Pow": ([abs(A), B], {}, abs(A) ** B),
    "Maximum": ([A, B], {}, np.array([[2, 0.3, 3], [2, 4, -1]])),
    "Minimum": ([A, B], {}, np.array([[1, -2, -3], [0.5, 0.3, -3]])),
    "Neg": ([A], {}, -A),
    "Abs": ([A], {}, abs(A)),
    "Square": ([A], {}, A**2),
    "Sqrt": ([A**2], {}, abs(A)),
    "Exp": ([A], {}, np.e**A),
    "Log": ([np.e**A], {}, A),
    "Equal": ([ints(1, 2), 2], {}, np.array([False, True])),
    "Greater": ([B, 0.3], {}, np.array([True, False, False])),
    "Less": ([B, 0.3], {}, np.array([False, False, True])),
    "MatMul": ([A, LABELS], {"transpose_b": True}, A @ LABELS.T),
    "MatMul/transposed": ([A, LABELS], {"transpose_a": True}, A.T @ LABELS),
    "Conv2D": (
        [A[None, :, :, None], np.array([1.0, 10]).reshape(1, 2, 1, 1)],
        {"strides": [1, 1, 1, 1], "padding": "SAME"},
        np.array([[-19, 28, 3], [40.5, -6, -1]])[None, :, :, None],
    ),
    "BiasAdd": ([A, B], {}, A + B),
    "BiasAdd/NCHW": ([np.zeros((1, 3, 1, 1)), B], {"data_format": "NCHW"}, B.reshape(1, 3, 1, 1)),
    "Relu": ([B], {}, np.array([2, 0.3, 0])),
    "Tanh": ([A], {}, np.tanh(A)),
    "Sigmoid": ([A], {}, 1 / (1 + np.exp(-A))),
    "Softmax": ([A], {}, P),
    "LogSoftmax": ([A], {}, np.log(P)),
    "SoftmaxCrossEntropyWithLogits": ([A, LABELS], {}, -(LABELS * np.log(P)).sum(1), P - LABELS),
    "Sum": ([A, -1], {"keep_dims": True}, np.array([[2], [3.5]])),
    "Sum/no axes": ([A, []], {}, A),
    "Mean": ([A, [0, 1]], {}, np.array(5.5 / 6)),
    "Mean/whole": ([ints(1, 2), 0], {}, np.int32(1)),
    "Max": ([A, 1], {}, np.array([3.0, 4])),
    "Prod": ([ints(2, 3), [0]], {}, np.int32(6)),
    "Prod/empty": ([ints(), [0]], {}, np.int32(1)),
    "ArgMax": ([A, 1], {}, np.array([2, 1], np.int64)),
    "Shape": ([A], {"out_type": "int64"}, np.array([2, 3], np.int64)),
    "Size": ([A], {}, np.int32(6)),
    "Rank": ([A], {}, np.int32(2)),
    "Reshape": ([A, [-1, 2]], {}, A.reshape(3, 2)),
    "ExpandDims": ([A, -1], {}, A[:, :, None]),
    "Squeeze": ([B[None, :, None]], {"squeeze_dims": [2]}, B[None]),
    "Transpose": ([A, [1, 0]], {}, A.T),
    "Slice": ([A, [0, 1], [1, -1]], {}, A[:1, 1:]),
    "Tile": ([A, [2, 3]], {}, np.tile(A, (2, 3))),
    "Pack": ([B, -B], {"axis": 1}, np.array([B, -B]).T),
    "ConcatV2": ([A, A[:, :1], -1], {}, A[:, [0, 1, 2, 0]]),
    "DynamicStitch": ([[2, 0, 1], 0, B, np.array(9.0)], {}, np.array([9, -3, 2.0])),
    "BroadcastGradientArgs": ([ints(4, 1, 3), ints(5, 1)], {}, ints(1), ints(0, 2)),
    "Range": ([5, 0, -2], {}, ints(5, 3, 1)),
    "Fill": ([[2, 1], np.array(7.0)], {}, np.array([[7.0], [7]])),
    "ZerosLike": ([A], {}, 0 * A),
}


def build(name, wrap):
    inputs, attributes, *_ = CASES[name]
    g = graph.Graph()
    floats = {f"in{i}": x for i, x in enumerate(inputs) if isinstance(x, np.ndarray) and x.dtype == float}
    inputs = [wrap(g, f"in{i}", x) if f"in{i}" in floats else x for i, x in enumerate(inputs)]
    return g, g.op(name.partition("/")[0], *inputs, name="result", **attributes), floats


def test_every_operation_has_a_case():
    assert set(OPERATIONS) - {name.partition("/")[0] for name in CASES} == {"Const", "NoOp"}


@pytest.mark.parametrize("name", CASES)
def test_result_and_gradient(name):
    g, result, floats = build(name, graph.Graph.variable)
    expected = CASES[name][2:]
    for found, wanted in zip(g.run([f"result:{i}" for i in range(len(expected))]), expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(found, wanted, rtol=1e-12)

    if floats and expected[0].dtype == float:
        random = np.random.default_rng(0)
        total = (result * random.standard_normal(expected[0].shape)).sum() + 0 * g[min(floats)].sum()
        for (key, value), gradient in zip(floats.items(), g.gradients(total), strict=True):
            step = 1e-6 * random.standard_normal(value.shape)
            (ahead,), (behind,) = (g.run([total], {key: value + change}) for change in (step, -step))
            change = 0 if name == "StopGradient" else (ahead - behind) / 2
            assert (gradient * step).sum() == pytest.approx(change, rel=1e-5, abs=1e-13)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda op, x: op("Maximum", x, 0), [0, 1, 1]),
        (lambda op, x: op("Maximum", 0, x), [0, 0, 1]),
        (lambda op, x: op("Minimum", x, 0), [1, 1, 0]),
        (lambda op, x: op("Minimum", 0, x), [1, 0, 0]),
        (lambda op, x: op("Maximum", x, x), [1, 1, 1]),
        (lambda op, x: op("Maximum", op("Minimum", x, 4), -1), [1, 1, 1]),  # clipping keeps the gradient at its bounds
        (lambda op, x: op("Maximum", [[0, 0, 0], [-1, -1, 4]], x), [0, 1, 1]),
        (lambda op, x: op("Sqrt", op("Maximum", x, 0)), [0, np.inf, 0.25]),
        (lambda op, x: op("Maximum", op("Sqrt", x * x), 0.5), [-1, 0, 1]),
        (lambda op, x: op("Relu", x), [0, 0, 1]),
        (lambda op, x: op("Abs", x), [-1, 0, 1]),
        (lambda op, x: op("Max", x * [-4, 1, 1], 0), [-2, 0, 0.5]),
        (lambda op, x: op("Pow", [-1, 0, 0], x + 3), [0, 0, 0]),
    ],
)
def test_gradients_at_kinks_and_ties_are_tensorflows(formula, expected):
    """The values follow from TensorFlow's math_grad.py, and from its kernels for ReluGrad and SqrtGrad."""
    g = graph.Graph()
    (gradient,) = g.gradients(formula(g.op, g.variable("x", [-1, 0, 4])).sum())
    assert gradient.tolist() == expected


def random_node(chance, op):
    """Return the nodes of a file in which `op` gets inputs and attributes of any type and shape."""

    def tensor(dtype):
        shape = chance.choice([[], [], [1], [2], [0], [2, 2], [1, 2, 2, 1]])
        pool = {"string": ["", "1"], "bool": [False, True], "uint8": [0, 1, 2], "int64": [0, 1, -1, 2**40]}
        return {
            "type": dtype,
            "shape": shape,
            "values": chance.choices(pool.get(dtype, [0, 1, -1]), k=math.prod(shape)),
        }

    types = chance.sample(["float32", "float64", "int32", "int64", "uint8", "bool", "string"], 2)
    values = [tensor(chance.choice([*types, types[0], "int32"])) for _ in RUNNABLE[op].takes.split()]
    inputs = [
        {"name": f"in{i}", "op": "VariableV2", "attributes": {"dtype": {"type": value["type"]}}, "value": value}
        for i, value in enumerate(values)
    ]
    attributes = {"strides": [1, 1, 1, 1], "padding": "SAME", "DstT": {"type": types[1]}}
    for key in chance.sample([*attributes, "keep_dims", "axis", "squeeze_dims", "out_type", "transpose_a"], 2):
        attributes[key] = chance.choice([1, 2**70, 0.5, "x", [], [0], ["x"], {"type": "int8"}, tensor("int32")])
    return [*inputs, {"name": "result", "op": op, "inputs": [one["name"] for one in inputs], "attributes": attributes}]


def test_any_node_runs_or_is_refused_by_name(tmp_path):
    refusals = []

    def check(chance):
        nodes = random_node(chance, chance.choice(sorted(RUNNABLE)))
        (tmp_path / "g.json").write_text(json.dumps({"format": "s2s-graph", "format_version": 1, "nodes": nodes}))
        g = graph.load(tmp_path / "g.json")
        try:
            g.run(targets=["result"])
        except InputError as error:
            refusals.append(str(error))

    for_random_cases(1500, check)
    assert [message for message in refusals if "'result'" not in message] == []


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_conv2d_agrees_with_pytorch(padding, layout):
    torch = needs("torch")
    random, worst = np.random.default_rng(0), 0
    for _ in range(25):
        size, kernel, stride, dilation = random.integers([[7], [1], [1], [1]], [[12], [5], [4], [3]], (4, 2))
        x = torch.tensor(random.standard_normal((2, 3, *size), np.float32), requires_grad=True)
        w = torch.tensor(random.standard_normal((4, 3, *kernel), np.float32), requires_grad=True)
        extra = np.maximum((np.ceil(size / stride) - 1) * stride + (kernel - 1) * dilation + 1 - size, 0).astype(int)
        margins = [side for n in extra[::-1] * (padding == "SAME") for side in (n // 2, n - n // 2)]
        y = torch.nn.functional.conv2d(torch.nn.functional.pad(x, margins), w, None, (*stride,), 0, (*dilation,))
        weights = torch.tensor(random.standard_normal(y.shape, np.float32))
        (y * weights).sum().backward()

        order = ["NCHW".index(axis) for axis in layout]
        g = graph.Graph()
        result = g.op(
            "Conv2D",
            g.variable("x", x.detach().permute(order).numpy()),
            g.variable("w", w.detach().permute(2, 3, 1, 0).numpy()),
            strides=np.take([1, 1, *stride], order),
            dilations=np.take([1, 1, *dilation], order),
            padding=padding,
            data_format=layout,
        )
        ours = [*g.run([result]), *g.gradients((result * weights.permute(order).numpy()).sum())]
        theirs = [y.detach().permute(order), x.grad.permute(order), w.grad.permute(2, 3, 1, 0)]
        for found, wanted in zip(ours, theirs, strict=True):
            assert found.shape == wanted.shape
            worst = max(worst, abs(found - wanted.numpy()).max() / abs(wanted.numpy()).max())
    print(f"largest difference: {worst:.1e} of the largest value")
    assert worst < 1e-5
