"""A program that uses all of `seq2seq.graph` in release 0.1.0, with results worked out apart."""

import json

import numpy as np
import pytest

from compatibility.interface import s2s
from seq2seq import InputError, autodiff, graph, optim

X = np.array([[1, 2], [3, 4]], np.float32)
FEEDS = {"x": [0, 1, 2], "y": [0, 0, 0]}
OPERATIONS = """
    Const Placeholder PlaceholderWithDefault Identity StopGradient Cast NoOp VariableV2 Variable Assign AssignAdd
    AssignSub ApplyGradientDescent Add AddV2 AddN Sub Mul RealDiv FloorDiv FloorMod Pow Maximum Minimum Neg Abs Square
    Sqrt Exp Log Equal Greater Less MatMul Conv2D BiasAdd Relu Tanh Sigmoid Softmax LogSoftmax
    SoftmaxCrossEntropyWithLogits Sum Mean Max Prod ArgMax Shape Size Rank Reshape ExpandDims Squeeze Transpose Slice
    Tile Pack ConcatV2 DynamicStitch BroadcastGradientArgs Range Fill ZerosLike
"""


def line():
    g = graph.Graph()
    x, y = g.placeholder(name="x", shape=[None], dtype="float64"), g.placeholder("y", None, "float64")
    slope, offset = g.variable(name="W", value=2, dtype="float64"), g.variable("b", np.array(1.0))
    ((x * slope + offset - y) ** 2).mean().named(name="cost")  # the errors on FEEDS are 1, 3 and 5
    return g


def test_operators():
    def formula(x):
        mixed = (1 + x) * (2 - abs(-x)) / 3 + 2 * x**2 - 1 / x + 2**x + X @ x @ X
        return mixed.sum(axis=0, keepdims=True).mean(axis=[1], keepdims=True) + mixed.sum() + mixed.mean()

    g = graph.Graph()
    x = g.placeholder("x")
    (found,) = g.run(fetches=[formula(x)], feeds={x: X})
    mixed = (1 + X) * (2 - X) / 3 + 2 * X**2 - 1 / X + 2**X + X @ X @ X
    assert (found.dtype, found.shape) == (np.float32, (1, 1))
    assert found.item() == pytest.approx(mixed.sum() * (1 / 2 + 1 + 1 / 4))
    with pytest.raises(TypeError):
        bool(x)


def test_nodes_and_outputs():
    g = graph.Graph()
    table = g.constant(value=[[1, 2], [3, 4]], dtype="int64", name="table")
    count = g.op("AssignAdd", g.variable("runs", 0, "int32"), 1, name="count")
    product = g.op("MatMul", table, table, name="product", after=[count], transpose_a=True)
    assert (product.graph, product.name) == (g, "product")
    assert product == g["product"] == graph.Output(graph=g, name="product")
    assert "product" in g
    assert "sum" not in g

    assert list(g.nodes) == ["table", "runs", "Const", "count", "product"]
    node = g.nodes["product"]
    assert (node.name, node.op, node.inputs, node.after) == ("product", "MatMul", ("table", "table"), ("count",))
    assert node.attributes == {"T": np.int64, "transpose_a": True}
    assert node == graph.Node(
        name="product", op="MatMul", inputs=node.inputs, after=node.after, attributes=node.attributes
    )
    assert graph.Node("a", "NoOp") == graph.Node("a", "NoOp", (), (), {})

    assert g.run([product])[0].tolist() == [[10, 14], [14, 20]]
    assert g.run(targets=["count"]) == []
    assert g.run(["runs"]) == [2]
    g.op("SoftmaxCrossEntropyWithLogits", [[0, 0]], [[1, 0]], name="loss")
    assert g.run(["loss:1"])[0].tolist() == [[-0.5, 0.5]]
    with pytest.raises(InputError, match="sum"):
        g.run(["sum"])


def test_gradients_and_training():
    g = line()
    assert g.gradients("cost", feeds=FEEDS) == pytest.approx([26 / 3, 6])
    (by_y,) = g.gradients(of=g["cost"], against=["y"], feeds=FEEDS)
    assert by_y == pytest.approx([-2 / 3, -2, -10 / 3])
    assert {name: type(variable) for name, variable in g.variables.items()} == dict.fromkeys("Wb", autodiff.Variable)
    optim.SGD(g.variables.values(), 0.5).step(g.gradients("cost", feeds=FEEDS))
    assert g.run(["W", "b"]) == pytest.approx([2 - 13 / 3, -2])


@pytest.mark.parametrize("suffix", [".graphml", ".json", ".pb", ".pbtxt"])
def test_save_and_load(tmp_path, suffix):
    if "pb" in suffix:
        pytest.importorskip("google.protobuf")
    line().save(path=tmp_path / f"line{suffix}")
    loaded = graph.load(path=str(tmp_path / f"line{suffix}"))
    assert isinstance(loaded, graph.Graph)
    assert loaded.run(["cost"], FEEDS) == pytest.approx([35 / 3])


def test_every_released_operation_can_still_run(tmp_path):
    """`s2s inspect` names those of a file's operations that cannot."""
    nodes = [{"name": op, "op": op} for op in [*OPERATIONS.split(), "NoSuchOperation"]]
    (tmp_path / "all.json").write_text(json.dumps({"format": "s2s-graph", "format_version": 1, "nodes": nodes}))
    lines = s2s(f"inspect '{tmp_path / 'all.json'}'").stdout.splitlines()
    assert [line.split()[2:] for line in lines if line.startswith("cannot run")] == [["NoSuchOperation"]]
