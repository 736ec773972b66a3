"""Graphs that TensorFlow 1 wrote, and what else its files may hold."""

import gzip
import importlib
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from helpers import needs, shared_data
from seq2seq import InputError, graph

POINTS = {"x": [1, 2, 3, 4], "y": [0, -1, -2, -3]}


@pytest.fixture(autouse=True)
def _protobuf():
    needs("google.protobuf")


def sample(name):
    return graph.load(shared_data("graphdef") / name)


def from_text(tmp_path, text):
    (tmp_path / "g.pbtxt").write_text(text)
    return graph.load(tmp_path / "g.pbtxt")


def constant(name, tensor):
    return f'node {{ name: "{name}" op: "Const" attr {{ key: "value" value {{ tensor {{ {tensor} }} }} }} }}\n'


def test_the_small_samples():
    matrix = [[1, 2], [3, 5]]
    assert sample("constant.pb").run(["Const"]) == [123]
    assert sample("addconst.pb").run(["mul"], {"Placeholder": 123}) == [369]
    assert sample("mulbymat.pb").run(["mul"], {"Placeholder": matrix})[0].tolist() == [[1, 4], [9, 20]]
    assert sample("mul2vars.pb").run(["mul"], {"a": matrix, "b": matrix})[0].tolist() == [[1, 4], [9, 25]]


def test_linear_regression(tmp_path):
    g = sample("linreg.pb")
    with pytest.raises(InputError, match=r"'W' has no value yet.*init"):
        g.run(["loss"], POINTS)
    g.run(targets=["init"])
    assert g.run(["loss"], POINTS) == pytest.approx([23.66])
    its_own = g.run(
        [f"gradients/{node}_grad/tuple/control_dependency{n}" for node, n in (("mul", ""), ("add", "_1"))], POINTS
    )
    np.testing.assert_allclose(g.gradients("loss", feeds=POINTS), its_own, rtol=1e-6)
    g.run(targets=["fixW", "fixb"])
    assert g.run(["loss"], POINTS) == [0]
    g.run(targets=["init"])
    assert g.run(["loss"], POINTS, ["train"]) == pytest.approx([23.66])
    for _ in range(999):
        g.run(feeds=POINTS, targets=["train"])
    print(trained := g.run(["W", "b"]))
    np.testing.assert_allclose(trained, [[-1], [1]], atol=1e-4)
    for suffix in (".graphml", ".json", ".pb", ".pbtxt"):
        g.save(tmp_path / f"trained{suffix}")
        again = graph.load(tmp_path / f"trained{suffix}")
        assert (again.run(["W", "b"]), list(again.nodes)) == (trained, list(g.nodes))
        assert again.run(["loss"], POINTS, ["train"]) == g.run(["loss"], POINTS)


@threadpool_limits.wrap(1)  # on a busy machine, BLAS's threads mostly wait for each other
def test_mnist():
    def read(name, header):
        return np.frombuffer(gzip.decompress((shared_data("mnist") / name).read_bytes()), np.uint8, offset=header)

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 784) / np.float32(255)
    labels = np.eye(10)[read("t10k-labels-idx1-ubyte.gz", 8)]
    g, random = sample("mnist_simple.pbtxt"), np.random.default_rng(0)
    g.run(targets=["init"])
    for _ in range(500):
        batch = random.integers(8000, size=100)
        g.run(feeds={"x": images[batch], "Placeholder": labels[batch]}, targets=["GradientDescent"])
    (accuracy,) = g.run(["Mean_1"], {"x": images[8000:], "Placeholder": labels[8000:]})
    print(f"accuracy: {accuracy:.2%}")
    assert accuracy >= 0.88
    assert accuracy == pytest.approx(
        (g.run(["add"], {"x": images[8000:]})[0].argmax(1) == labels[8000:].argmax(1)).mean()
    )
    for target in ("save/control_dependency", "save/restore_all"):
        with pytest.raises(InputError, match=r"V2 is never run.*`save`"):
            g.run(targets=[target])


def test_what_is_written_is_a_graphdef_to_another_reader(tmp_path):
    proto = needs("tensorboardX") and importlib.import_module("tensorboardX.proto.graph_pb2")
    g = graph.Graph()
    g.op("Sum", g.placeholder("x", [None, 2]) * g.variable("w", [1, 2]), 1, name="y", keep_dims=False, after=["w"])
    g.save(tmp_path / "g.pb")
    nodes = {node.name: node for node in proto.GraphDef.FromString((tmp_path / "g.pb").read_bytes()).node}
    assert nodes["y"].input == ["Mul", "Const", "^w"]
    assert {key: value.WhichOneof("value") for key, value in nodes["y"].attr.items()} == {
        "T": "type",
        "Tidx": "type",
        "keep_dims": "b",
    }
    assert [dim.size for dim in nodes["x"].attr["shape"].shape.dim] == [-1, 2]
    assert nodes["s2s_restore/value/w"].attr["value"].tensor.tensor_content == np.array([1, 2], "<f4").tobytes()


def test_the_ways_to_spell_a_tensor(tmp_path):
    three = "tensor_shape { dim { size: 3 } }"
    spellings = {
        f"dtype: DT_FLOAT {three}": [0, 0, 0],
        f"dtype: DT_INT64 {three} int64_val: 7": [7, 7, 7],
        f"dtype: DT_DOUBLE {three} double_val: [1, 2]": [1, 2, 2],
        f'dtype: DT_UINT8 {three} tensor_content: "\\001\\002\\377"': [1, 2, 255],
        f'dtype: DT_STRING {three} string_val: ["a", "\\377"]': ["a", "\udcff", "\udcff"],
        "dtype: DT_BOOL bool_val: true": [True],
    }
    g = from_text(tmp_path, "".join(constant(f"c{i}", tensor) for i, tensor in enumerate(spellings)))
    assert [np.ravel(value).tolist() for value in g.run(g.nodes)] == list(spellings.values())


def test_a_scalar_placeholder_meant_any_shape_until_version_22(tmp_path):
    text = 'node { name: "x" op: "Placeholder" attr { key: "shape" value { shape {} } } } versions { producer: %d }'
    assert from_text(tmp_path, text % 21).run(["x"], {"x": [1, 2]})[0].tolist() == [1, 2]
    with pytest.raises(InputError, match="scalar is needed"):
        from_text(tmp_path, text % 22).run(["x"], {"x": [1, 2]})


def test_what_is_unknown_is_kept_and_fails_only_when_needed(tmp_path):
    g = from_text(
        tmp_path,
        constant("one", "dtype: DT_FLOAT float_val: 1")
        + constant("half", "dtype: DT_HALF half_val: 15360")
        + 'node { name: "odd" op: "Erfinv" input: "one" device: "/gpu:0" '
        + 'experimental_debug_info { original_node_names: "x" } }'
        + 'node { name: "last" op: "Neg" input: "odd:2" }',
    )
    g.save(tmp_path / "g.json")
    graph.load(tmp_path / "g.json").save(tmp_path / "again.pbtxt")
    assert all(part in (tmp_path / "again.pbtxt").read_text() for part in ("half_val: 15360", 'device: "/gpu:0"'))
    assert g.run(["one", "last"], {"odd:2": 3}) == [1, -3]
    with pytest.raises(InputError, match=r"'odd'.*Erfinv"):
        g.run(["last"])
    with pytest.raises(InputError, match=r"'half'.*its type is not one of"):
        g.run(["half"])


def test_functions_are_not_dropped_unannounced(tmp_path):
    g = from_text(tmp_path, 'node { name: "n" op: "NoOp" } library { function { signature { name: "f" } } }')
    with pytest.raises(InputError, match="functions"):
        g.save(tmp_path / "g.pb")


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


META = field(1, field(5, b"1.4.0")) + field(2, field(1, field(1, b"n") + field(2, b"NoOp")))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("saved_model.pb", b"", "SavedModel"),
        ("renamed.pb", b"\x08\x01" + field(2, META), "SavedModel"),
        ("renamed.pbtxt", b"saved_model_schema_version: 1", "SavedModel"),
        ("model.ckpt.meta", b"", r"\.meta"),
        ("renamed.pb", META, "MetaGraph"),
        ("renamed.pbtxt", b"meta_info_def { }", "MetaGraph"),
        ("g.pb", b'node { name: "n" op: "NoOp" }', r"text.*\.pbtxt"),
        ("g.pb", field(1, field(1, b"name") + field(2, b"NoOp"))[:-2], "damaged"),
        ("g.pbtxt", b'node {\n name: "n"\n inpt: "m" }', "line 3.*inpt"),
        ("g.pbtxt", b'node { name: "n" op: "NoOp" input: "^n" }', "cycle: n -> n"),
        ("g.pbtxt", constant("c", "dtype: DT_FLOAT float_val: [1, 2]").encode(), "'c'.*2 values"),
        ("g.pbtxt", constant("c", "dtype: DT_INT8 int_val: 999").encode(), "999"),
        ("g.pbtxt", constant("c", "dtype: DT_FLOAT tensor_shape { dim { size: -1 } }").encode(), "impossible shape"),
        ("g.pbtxt", constant("c", "dtype: DT_FLOAT tensor_shape { dim { size: 9999999999 } }").encode(), "limit"),
    ],
)
def test_refusals(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        graph.load(tmp_path / name)


def test_a_saved_model_s_folder_is_refused(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(InputError, match="SavedModel"):
        graph.load(tmp_path)


def test_without_protobuf(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "seq2seq.graph.graphdef", raising=False)
    monkeypatch.delattr(graph, "graphdef", raising=False)
    monkeypatch.setitem(sys.modules, "google.protobuf", None)
    with pytest.raises(InputError, match=r"protobuf.*pip install.*graphdef"):
        graph.Graph().save(tmp_path / "g.pb")
