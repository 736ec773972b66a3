"""Building a graph, running it, differentiating it and training it."""

import ast
import gc
import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import psutil
import pytest

from seq2seq import InputError, autodiff, graph, optim


def line():
    g = graph.Graph()
    x, y = g.placeholder("x", [None]), g.placeholder("y", [None])
    ((x * g.variable("W", 2) + g.variable("b", 1) - y) ** 2).mean().named("cost")
    return g


POINTS = {"x": [0, 1, 2], "y": [0, 0, 0]}


def test_operators_on_either_side():
    g = graph.Graph()
    x, value = g.placeholder("x"), np.array([[1, 2], [3, 4]], np.float32)

    def formula(x):
        return (1 - abs(-x) / 2 + 2**x * (3 / x) - value * x + value @ x @ value).sum(0, keepdims=True).mean()

    (found,) = g.run([formula(x)], {x: value})
    assert found.dtype == np.float32
    assert found == pytest.approx(formula(value))


def test_definitions_are_listed_with_their_types():
    g = graph.Graph()
    total = g.placeholder("n", dtype="int64") + 1
    assert [(node.name, node.op) for node in g.nodes.values()] == [
        ("n", "Placeholder"),
        ("Const", "Const"),
        ("Add", "Add"),
    ]
    assert g.nodes["Add"] == graph.Node("Add", "Add", ("n", "Const"), (), {"T": np.int64})
    assert g.run(total, {"n:0": 2**60}) == [2**60 + 1]
    assert g["Add:0"] == total


def test_strings_survive():
    g = graph.Graph()
    texts = ["", "nul\0", "猫 <&>"]
    both = g.op("ConcatV2", g.constant(texts), g.placeholder("more", dtype="string"), 0)
    joined, single = g.run([both, g.constant("hello")], {"more": [b"bytes"]})
    assert (joined.tolist(), single) == ([*texts, "bytes"], "hello")


def test_any_node_can_be_fed_and_then_needs_nothing():
    g = line()
    assert g.run(["cost"], {"Sub": [3, 4]}) == [12.5]
    assert g.run(["cost"], POINTS | {"W": 0}) == [1]
    assert float(g.variables["W"]) == 2


def test_gradients_against_variables_and_feeds():
    g = line()  # the errors are 1, 3 and 5
    assert g.gradients("cost", feeds=POINTS) == pytest.approx([26 / 3, 6])
    by_y, by_b = g.gradients("cost", ["y", g["b"]], POINTS)
    assert by_y == pytest.approx([-2 / 3, -2, -10 / 3])
    assert by_b == pytest.approx(6)


def test_an_optimizer_keeps_its_variables_through_assignments():
    g = line()
    optimizer = optim.SGD(g.variables.values(), 0.5)
    g.run(targets=[g.op("Assign", g["b"], 10)])
    optimizer.step([0, 2])
    assert g.run(["b"]) == [9]


def test_assignments_are_seen_in_the_order_of_the_dependencies():
    g = graph.Graph()
    for name, dtype in (("floats", "float32"), ("steps", "int64")):
        counter = g.variable(name, [1], dtype)
        before = g.op("Identity", counter)
        raised = g.op("AssignAdd", counter, [10], after=[before])
        after = g.op("Identity", counter, after=[raised])
        assert np.concatenate(g.run([after, before])).tolist() == [11, 1]
        assert g.run([counter], targets=[g.op("AssignSub", counter, [4])]) == [7]
    assert list(g.variables) == ["floats"]


def test_values_are_copied_in_and_out():
    g, given = graph.Graph(), np.ones(2, np.int32)
    outputs = [g.constant(given), g.variable("v", given)]
    given[:] = 5
    for fetched in g.run(outputs):
        fetched[:] = 7
    assert np.array(g.run(outputs)).tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: g.run(["cots"]), "no node 'cots'. Did you mean 'cost'"),
        (lambda g: g.run(["cost"], {"x": [1]}), "placeholder 'y'"),
        (lambda g: g.run(["cost:1"]), "no result 1"),
        (lambda g: g.run([g.op("NoOp")]), "make it a target"),
        (lambda g: g.run(["x"], {"x": [[1]]}), r"shape \(1, 1\), but \? is needed"),
        (lambda g: g.run(["x"], {"x": ["1"]}), "feed for 'x'.*float32"),
        (lambda g: g.run(["x"], {"x": [[1], [1, 2]]}), "feed for 'x'"),
        (lambda g: g.run(["cost"], {"x": [1, 2], "y": [1, 2, 3]}), r"'Sub' \(Sub\).*\(2,\) and \(3,\)"),
        (lambda g: g.run([g.placeholder("n", dtype="int8")], {"n": 1.5}), "int8 cannot hold"),
        (lambda g: g.constant(300, "int8"), "int8 cannot hold"),
        (lambda g: g.constant("1", "float64"), "not an array of float64"),
        (lambda g: g.constant(1j), "complex"),
        (lambda g: g.placeholder("x"), "two nodes"),
        (lambda g: g.placeholder("a:1"), "cannot name a node"),
        (lambda g: g.placeholder("z", [1.5]), "attribute shape"),
        (lambda g: g["x"] + line()["x"], "another graph"),
        (lambda g: g["x"] + g.constant(1, "int32"), "add a Cast"),
        (lambda g: g.op("Matmul", 1, 2), "nearest is MatMul"),
        (lambda g: g.op("Add", 1), "takes 2 inputs, not 1"),
        (lambda g: g.op("Cast", 1), "needs the attribute DstT"),
        (lambda g: g.run([g.op("Assign", g["W"], [1, 2])]), r"'W' cannot hold float32 of shape \(2,\)"),
        (lambda g: g.run([g.op("Assign", 1, 2)]), "not a variable"),
        (lambda g: g.run([g.op("FloorDiv", 1, 0, T="int32")]), "by zero"),
        (lambda g: g.run([g.op("Tanh", "text")]), "'Tanh'.*does not work on string"),
        (lambda g: g.run([g.op("Reshape", g["W"], g.constant([1.0]))]), "float32, not whole numbers"),
        (lambda g: g.run([g.op("Conv2D", g["W"], g["W"], padding="SAME")]), "lacks the attribute 'strides'"),
        (lambda g: g.run([g.op("Pack", g["W"], axis="last")]), "attribute 'axis' cannot be 'last'"),
        (lambda g: g.run([g.op("Range", 0, 5, 0)]), "step is zero"),
        (lambda g: g.run([g.op("ApplyGradientDescent", g["W"], -1, 1)]), "ApplyGradientDescent.*learning rate"),
        (lambda g: g.run([5]), "by its name or as an Output"),
        (lambda g: g.run(5), "by its name or as an Output"),
        (lambda g: g.run(["cost"], [1, 2]), "feeds must be a mapping"),
        (lambda g: g.placeholder(5), "name must be a string"),
        (lambda g: g.placeholder("z", 3), "attribute shape"),
        (lambda g: g.placeholder("z", dtype="real"), "'real' is not one of the types"),
        (lambda g: g.op(np.add, 1, 2), "given by its name"),
        (lambda g: g.save(None), "must be a string or a Path"),
        (lambda g: graph.load(3), "must be a string or a Path"),
        (lambda g: g.gradients("Sub", feeds=POINTS), "Take a sum or a mean"),
        (lambda g: g.gradients("cost", ["Sub"], POINTS), "'Sub' is neither"),
        (lambda g: g.gradients(g.constant(1)), "no gradient"),
        (lambda g: g.gradients(g.op("FloorMod", g["W"], 3)), "through FloorMod"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(line())


@pytest.mark.parametrize("error", [ValueError, TypeError, AttributeError, KeyError, IndexError, ZeroDivisionError])
def test_a_fault_of_the_core_is_not_blamed_on_the_graph(monkeypatch, error):
    monkeypatch.setattr(autodiff, "tanh", Mock(side_effect=error))
    g = graph.Graph()
    with pytest.raises(error) as raised:
        g.run([g.op("Tanh", 1)])
    assert not isinstance(raised.value, InputError)


def test_a_run_that_lacks_a_feed_changes_nothing():
    g = line()
    with pytest.raises(InputError, match="placeholder"):
        g.run(targets=[g.op("Assign", g["W"], 9), "cost"])
    assert g.run(["W"]) == [2]


def memory_before_and_after(rounds):
    images = np.ones((2, 32, 32, 3), np.float32)

    def repeat(count):
        for _ in range(count):
            g = graph.Graph()
            filters = g.variable("filters", np.ones((3, 3, 3, 8), np.float32))
            total = g.op("Conv2D", g.placeholder("images"), filters, strides=[1, 1, 1, 1], padding="SAME").sum()
            g.run([total, g.constant("text" * 1000)], {"images": images})
            g.gradients(total, feeds={"images": images})
        return psutil.Process().memory_info().rss, len(gc.get_objects())

    gc.collect()
    gc.disable()
    return repeat(max(100, rounds // 10)), repeat(rounds)


def test_memory_is_flat_without_the_cycle_collector():
    """S2S_ROUNDS=10000 runs this at full length. It has a process of its own, in which no other test has run."""
    rounds = int(os.environ.get("S2S_ROUNDS", 500))
    code = f"import runpy; print(runpy.run_path({__file__!r})['memory_before_and_after']({rounds}))"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    before, after = ast.literal_eval(subprocess.check_output([sys.executable, "-c", code], env=environment, text=True))
    print(f"{before[0] / 1e6:.1f} MB, then {after[0] / before[0] - 1:+.2%} in {rounds} rounds")
    assert after[0] < 1.02 * before[0]
    assert after[1] < before[1] + rounds / 2
