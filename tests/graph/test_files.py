"""Saving and loading, in every format."""

import json
import random
from contextlib import suppress
from unittest.mock import Mock

import numpy as np
import pytest

from helpers import ROOT, needs
from seq2seq import InputError, graph
from seq2seq.graph import contents, json_format

SUFFIXES = (".graphml", ".json", ".pb", ".pbtxt")
SAMPLES = sorted((ROOT / "tests/formats").glob("graphs-*/sample.*"))
TEXTS = ['<a href="x">&amp;</a>', "]]>\r\n\0", "猫", "\udcff"]


@pytest.fixture(params=SUFFIXES)
def path(request, tmp_path):
    if "pb" in request.param:
        needs("google.protobuf")
    return tmp_path / f"g{request.param}"


def varied():
    """The samples in tests/formats/graphs-1 are this graph."""
    g = graph.Graph()
    x = g.placeholder("x", [None, 2])
    logits = x @ g.variable("layer/weight", [[0.1, -2], [3, 1e-30]]) + g.variable("layer/bias", [1, -1])
    g.op("SoftmaxCrossEntropyWithLogits", logits, g.op("Softmax", x * x), name="loss")
    count = g.op("AssignAdd", g.variable("steps", 2**40, "int64"), 1, name="count")
    g.op("Neg", g["loss:1"], name="slope", after=[count, "x"])
    g.variable("large", np.arange(300) / 7)
    g.constant(TEXTS, name="texts")
    g.constant([np.inf, -np.inf, np.nan, -0.0], name="odd")
    g.constant(np.zeros((0, 2), bool), name="empty")
    return g


def assert_same(found, wanted):
    assert repr(list(found.nodes.values())) == repr(list(wanted.nodes.values()))
    for ours, theirs in zip(*(g.run(g.nodes, {"x": [[1, 2]]}) for g in (found, wanted)), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_all_is_kept(path):
    varied().save(path)
    assert_same(graph.load(path), varied())


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_what_any_release_saved_still_opens(sample):
    if "pb" in sample.suffix:
        needs("google.protobuf")
    assert_same(graph.load(sample), varied())


def test_the_current_version_has_samples():
    assert {path.suffix for path in SAMPLES if path.parent.name == f"graphs-{json_format.FORMAT_VERSION}"} == {
        *SUFFIXES
    }


def test_a_loaded_graph_can_grow(path):
    varied().save(path)
    g = graph.load(path)
    assert g.run([g["steps"] * 2 + 1]) == [2**41 + 1]


@pytest.mark.parametrize("path", [".graphml", ".json", ".pbtxt"], indirect=True)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(path, encoding):
    varied().save(path)
    text = path.read_text("utf-8").replace("utf-8", encoding.removesuffix("-sig"))
    path.write_text(text, encoding, newline="\r\n")
    assert_same(graph.load(path), varied())


def test_networkx_reads_graphml_and_what_it_writes_loads(tmp_path):
    networkx, g = needs("networkx"), varied()
    g.constant(1, name=f"{TEXTS[0]} نیم\u200cفاصله")
    g.save(tmp_path / "g.graphml")
    theirs = networkx.read_graphml(tmp_path / "g.graphml")
    assert dict(theirs.nodes(data="op")) == {name: node.op for name, node in g.nodes.items()}
    assert theirs.number_of_edges("x", "Mul") == 2
    networkx.set_node_attributes(theirs, 1.5, "size")
    networkx.write_graphml(theirs, tmp_path / "again.graphml")
    assert_same(graph.load(tmp_path / "again.graphml"), g)


def test_a_chain_of_100_000_nodes(tmp_path):
    first = {"name": "0", "op": "Placeholder"}
    rest = [{"name": str(i), "op": "Neg", "inputs": [str(i - 1)]} for i in range(1, 100_000)]
    (tmp_path / "chain.json").write_text(saved(*reversed(rest), first))
    assert graph.load(tmp_path / "chain.json").gradients("99999", ["0"], {"0": 3}) == [-1]


def saved(*nodes, **header):
    return json.dumps({"format": "s2s-graph", "format_version": 1, "nodes": nodes} | header)


def tensor(**fields):
    value = {"type": "float32", "shape": [2], "values": [1, 2]} | fields
    return {"name": "c", "op": "Const", "attributes": {"value": value}}


def graphml(body, prologue=""):
    keys = "".join(f'<key id="{key}" attr.name="{key}"/>' for key in ("format", "format_version", "op", "input"))
    header = '<data key="format">s2s-graph</data><data key="format_version">1</data>'
    return (
        f'{prologue}<graphml>{keys}<graph>{header}<node id="a"><data key="op">Neg</data></node>{body}</graph></graphml>'
    )


RING = [{"name": f"n{i}", "op": "Neg", "inputs": [f"n{(i - 1) % 9}"]} for i in range(9)]


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        (".txt", "{}", "not named as a graph file"),
        (".json", "", "empty"),
        (".json", '{"output": "run"}', "does not declare the format"),
        (".json", saved()[:-3], "line 1 column"),
        (".json", "[" * 100_000, "nested too deeply"),
        (".json", saved(format_version=2), "version 2.*Upgrade"),
        (".json", saved(*RING), r"cycle: n1 -> n2 -> n3 -> n4 -> n5 -> \.\.\. -> n1"),
        (".json", saved(RING[1]), "'n1' needs 'n0'"),
        (".json", saved(tensor(), tensor()), "'c' is given to two nodes"),
        (".json", saved({"name": "a"}), r"node 1 \('a'\).*`op`"),
        (".json", saved({"name": "a", "op": "Neg", "input": []}), "'input' is not known"),
        (".json", saved(tensor(shape=[3])), r"shape \[3\] has 2 values"),
        (".json", saved(tensor(shape=[10**6, 10**6])), "limit of 250,000,000 elements"),
        (".json", saved({"name": "x", "op": "P", "attributes": {"shape": {"shape": ["n/a"]}}}), "shape is impossible"),
        (".json", saved(tensor(type="object")), "`type`"),
        (".json", saved(tensor() | {"value": tensor()["attributes"]["value"]}), "value saved for 'c'"),
        (".json", saved(tensor(shape=[0, 2**70], values=[])), "impossible shape"),
        (".json", saved(tensor(values=[[1], [1, 2]])), "not all of one shape"),
        (".json", saved(tensor(values=None, base64="é")), "not base64"),
        (".json", saved(tensor(values=None, base64="AAAA")), "cannot have 3 bytes"),
        (".json", saved({"name": "a", "op": "P", "attributes": {"x": {"float": "a"}}}), "not an attribute"),
        (".graphml", graphml("")[:-3], "not well-formed"),
        (".graphml", "<graphml><graph/></graphml>", "does not declare the format"),
        (".graphml", graphml('<edge source="a" target="a"><data key="input">0</data></edge>'), "cycle: a -> a"),
        (".graphml", graphml('<edge source="a" target="a"><data key="input">1</data></edge>'), "not numbered"),
        (".graphml", graphml('<edge source="a" target="b"><data key="input">0</data></edge>'), "edge on line 1"),
        (".graphml", graphml("&e;", '<!DOCTYPE graphml [<!ENTITY e SYSTEM "notes.txt">]>'), "entities"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(tmp_path, suffix, text, message):
    (tmp_path / f"g{suffix}").write_text(text)
    with pytest.raises(InputError, match=f"g{suffix}.*{message}"):
        graph.load(tmp_path / f"g{suffix}")


@pytest.mark.parametrize(
    ("value", "message"),
    [("type: 99999999999", "out of range"), ("tensor { dtype: DT_INT8 int_val: 300 }", "'a'.*cannot hold")],
)
def test_numbers_out_of_range_in_a_graphdef(tmp_path, value, message):
    needs("google.protobuf")
    (tmp_path / "g.pbtxt").write_text('node { name: "a" op: "Const" attr { key: "value" value { ' + value + " } } }")
    with pytest.raises(InputError, match=message):
        graph.load(tmp_path / "g.pbtxt")


@pytest.mark.parametrize("error", [ValueError, OverflowError])
def test_a_fault_of_ours_is_not_blamed_on_the_file(path, monkeypatch, error):
    varied().save(path)
    monkeypatch.setattr(contents.ElementBudget, "spend", Mock(side_effect=error))
    with pytest.raises(error) as raised:
        graph.load(path)
    assert not isinstance(raised.value, InputError)


def test_limits(path, monkeypatch):
    varied().save(path)
    monkeypatch.setattr(contents, "MAX_NODES", 5)
    with pytest.raises(InputError, match="limit of 5 nodes"):
        graph.load(path)
    with path.open("r+b") as file:
        file.truncate(300 * 10**6)
    with pytest.raises(InputError, match="limit of 256 MB"):
        graph.load(path)


@pytest.mark.filterwarnings("ignore:invalid.* escape sequence")
def test_a_damaged_file_runs_or_is_refused(path):
    varied().save(path)
    content, chance, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(100):
        start, other = chance.randrange(len(content)), chance.randrange(len(content))
        path.write_bytes(content[:start] + content[other : other + 2] + content[start + 2 :])
        refused += 1
        with suppress(InputError):
            g = graph.load(path)
            g.run(g.nodes, {"x": [[1, 2]]})
            refused -= 1
    assert 0 < refused < 100


def test_a_failed_save_leaves_the_old_file(tmp_path):
    needs("google.protobuf")
    (tmp_path / "g.pb").write_bytes(b"old")
    g = graph.Graph()
    g.constant(1, name="two words")
    with pytest.raises(InputError, match="cannot have a node named 'two words'"):
        g.save(tmp_path / "g.pb")
    with pytest.raises(InputError, match="Cannot write"):
        g.save(tmp_path / "g.pb/g.json")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
