"""Tracing the networks, and drawing them."""

import json
import re
import subprocess
from collections import Counter

import pytest
from lxml import etree

from helpers import needs, s2s, small_network, snapshot
from seq2seq import InputError, graph
from seq2seq.graph.node import Shape, dependencies
from seq2seq.plots import diagram as diagrams
from seq2seq.plots.diagram import make_diagram
from seq2seq.plots.network import graph_of, network_of

SMALL = {"encoder_layers": 3, "decoder_layers": 3, "dim": 8, "ffn_dim": 12, "heads": 2}
LSTM = {"encoder": "bilstm", "decoder": "lstm"}
KINDS = {
    "transformer": {},
    "rotary": {"positions": "rotary", "activation": "silu"},
    "lstm": LSTM | {"coverage": True, "layer_norm": True},
    "mixed": {"decoder": "lstm", "embedding_dim": 6},
    "language": {"task": "lm", "positions": "learned"},
    "gru": {"task": "lm", "decoder": "gru"},
}
AWKWARD = ['<b>&amp;"', "back\\N\\", "</script><img src=x>", "猫 {|}"]


def config(kind):
    model = SMALL | KINDS[kind]
    return {"task": model.pop("task", "translation"), "model": model, "data": {"tokenizer": {"vocab_size": 50}}}


def drawn(tmp_path, kind, name, *options):
    (tmp_path / "config.json").write_text(json.dumps(config(kind)))
    s2s("visualize", "--config", tmp_path / "config.json", "--output", tmp_path / name, *options)
    return tmp_path / name


def nodes_of(network):
    return {node.name: node for node in graph_of(network).nodes}


def texts(svg):
    return [element.text.replace("\xa0", " ") for element in etree.fromstring(svg).iter("{*}text")]


def awkward_graph(path):
    g = graph.Graph()
    for name in AWKWARD:
        g.op("Neg", g.op("Neg", 1, name=f"{name}/first"), name=f"{name}/{name.replace('/', '|')}")
    g.save(path)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_a_trace_has_every_weight_once_and_all_leads_to_the_logits(kind):
    network = network_of(config(kind))
    g, nodes = graph_of(network), nodes_of(network)
    weights = [
        (n.attributes["_parameter"], n.attributes["shape"].sizes) for n in nodes.values() if n.op == "VariableV2"
    ]
    assert sorted(weights) == sorted((name, parameter.shape) for name, parameter in network.parameters().items())
    assert nodes.keys() - {source for node in nodes.values() for source in dependencies(node)} == {"logits"}
    assert nodes["logits"].attributes["_output_shapes"] == [Shape(("T", 50))]

    total = sum(parameter.numpy().size for parameter in network.parameters().values())
    for fold in (False, True):
        root = make_diagram(g, "", fold).root
        assert root.parameters == total
        assert all(
            box.parameters == sum(part.parameters * part.repeats for part in box.children)
            for box in root.walk()
            if box.children
        )


def test_a_network_as_others_build_it():
    """With norms after the sums, and a bias on the logits."""
    network = small_network(pre_norm=False, norm="layer", bias=True, output_bias=True, tied_output=False)
    whole = make_diagram(graph_of(network), "", True)
    assert whole.root.parameters == sum(parameter.numpy().size for parameter in network.parameters().values())
    first = next(box for box in whole.root.walk() if box.title == "self attention residual")
    assert [box.title for box in first.children] == ["self attention", "add", "norm"]
    assert whole.root.children[-1].notes == ["output 37 × 24", "output bias 37"]


def test_a_transformer_s_boxes_and_ops():
    network = network_of(config("transformer"))
    nodes = nodes_of(network)
    box = "decoder/layers.2/cross_attention_residual/cross_attention/"
    assert nodes[box + "attention"].inputs == (box + "query/linear", box + "key_value/linear")
    assert nodes[box + "key_value/linear"].inputs == ("encoder/norm/rms_norm", box + "key_value/weight")
    assert nodes[box + "key_value/linear"].attributes == {"_output_shapes": [Shape(("S", 16))]}
    assert nodes["encoder/layers.0/feed_forward_residual/feed_forward/up/linear"].attributes["relu"] is True
    assert nodes["target_embedding/tokens"].inputs[:2] == ("target", "source_embedding/weight")
    traced, counted = Counter(node.op for node in nodes.values()), network.operations()
    assert all(traced[op] == counted[op] > 0 for op in ("self_attention", "attention", "rms_norm", "add", "embedding"))


def test_a_recurrent_decoder_shows_one_step():
    nodes = nodes_of(network_of(config("lstm")))
    assert Counter(node.op for node in nodes.values() if node.name.startswith("decoder"))["lstm_cell"] == 3
    cell = "decoder/attending/lstm_cell"
    assert set(nodes[cell].attributes["_from_last_step"]) == {
        cell,
        f"{cell}:1",
        "decoder/attending/attention/additive_attention",
    }


@pytest.mark.parametrize(
    ("kind", "folded"),
    [
        ("transformer", ["layers 0–2  × 3"] * 2),
        ("lstm", ["layers 1–2  × 2", "layers 0–1  × 2"]),
        ("gru", ["layers 1–2  × 2"]),
    ],
)
def test_only_layers_that_are_alike_are_folded(kind, folded):
    """The first recurrent layer has no residual sum."""
    g = graph_of(network_of(config(kind)))
    assert [box.heading for box in make_diagram(g, "", True).root.walk() if box.repeats > 1] == folded
    assert all(box.repeats == 1 for box in make_diagram(g, "", False).root.walk())


@pytest.mark.parametrize("kind", ["transformer", "lstm", "language"])
def test_graphviz_opens_every_depth_and_each_shows_more(kind, tmp_path, graphviz):
    shown = []
    for options in (["--depth", 1], ["--depth", 2], ["--depth", "all"], ["--depth", "all", "--unfold"]):
        done = subprocess.run([graphviz, "-Tsvg", drawn(tmp_path, kind, "g.dot", *options)], capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        shown.append(texts(done.stdout))
    assert len(shown[0]) < len(shown[1]) < len(shown[2]) < len(shown[3])
    assert ("decoder" in shown[0], "norm" in shown[0], "norm" in shown[1]) == (True, False, True)


def test_images(tmp_path, graphviz):
    assert drawn(tmp_path, "lstm", "g.PNG").read_bytes().startswith(b"\x89PNG")
    assert drawn(tmp_path, "lstm", "g.pdf").read_bytes().startswith(b"%PDF")
    assert "shared weight 50 × 8" in texts(drawn(tmp_path, "lstm", "new folder/g.svg").read_bytes())


def test_without_graphviz(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert all(drawn(tmp_path, "gru", f"g.{suffix}").stat().st_size for suffix in ("dot", "html", "json", "graphml"))
    result = s2s("visualize", "--set", "model.dim=8", "--output", tmp_path / "g.svg", status=2)
    assert "apt install graphviz" in result.stderr
    assert not (tmp_path / "g.svg").exists()


def test_a_model_s_graph_file_opens_again(untrained, tmp_path):
    s2s("visualize", "--model", untrained, "--output", tmp_path / "g.graphml")
    assert needs("networkx").has_path(needs("networkx").read_graphml(tmp_path / "g.graphml"), "source", "logits")
    for model, name in ((untrained, "direct.dot"), (tmp_path / "g.graphml", "again.dot")):
        s2s("visualize", "--model", model, "--output", tmp_path / name)
    assert (tmp_path / "direct.dot").read_bytes() == (tmp_path / "again.dot").read_bytes()
    counts = [
        re.search(r"\nparameters +(\S+)", s2s("inspect", path).stdout)[1]
        for path in (untrained, tmp_path / "g.graphml")
    ]
    assert counts[0] == counts[1]
    with pytest.raises(InputError, match="no weights"):
        graph.load(tmp_path / "g.graphml").run(["logits"])


def test_inspecting_a_graph(tmp_path):
    needs("google.protobuf")
    g = graph.Graph()
    g.op("Add", g.placeholder("x", [None, 3]), g.variable("w", [1, 2, 3]), name="y")
    g.save(tmp_path / "g.pbtxt")
    with (tmp_path / "g.pbtxt").open("a") as file:
        file.write('node { name: "odd" op: "Erf" input: "y" }')
    assert [" ".join(line.split()) for line in s2s("inspect", tmp_path / "g.pbtxt").stdout.splitlines()[1:]] == [
        "nodes 4",
        "operations Placeholder x1, VariableV2 x1, Add x1, Erf x1",
        "cannot run Erf",
        "ends odd",
        "inputs 1",
        "x ? x 3",
        "parameters 3",
        "w 3",
    ]
    assert "MetaGraph" in s2s("inspect", tmp_path / "model.meta", status=2).stderr


def test_a_seq2seqsharp_config_names_the_picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    theirs = {"ModelFilePath": "m.model", "VisualizeNNFilePath": "net.dot", "HiddenSize": 16, "WordVectorSize": 16}
    (tmp_path / "c.json").write_text(json.dumps(theirs | {"SrcLang": "A", "TgtLang": "B", "TrainCorpusPath": "absent"}))
    s2s("visualize", "--config", "c.json")
    assert "BiLSTM to LSTM" in (tmp_path / "net.dot").read_text("utf-8")


def test_names_stay_text_in_graphviz(tmp_path, graphviz):
    s2s("visualize", "--model", awkward_graph(tmp_path / "g.json"), "--depth", "all", "--output", tmp_path / "g.svg")
    assert {name.replace("/", "|") for name in AWKWARD} <= set(texts((tmp_path / "g.svg").read_bytes()))


def test_names_stay_text_in_the_page(tmp_path, open_page):
    path = awkward_graph(tmp_path / "<i>.json")
    s2s("visualize", "--model", path, "--depth", "all", "--output", tmp_path / "g.html")
    page = open_page(tmp_path / "g.html")
    assert {name.replace("/", "|") for name in AWKWARD} <= set(page.locator(".heading").all_text_contents())
    assert (page.title(), page.locator("img, i, b").count()) == ("<i>.json", 0)


def test_boxes_open_and_close(tmp_path, open_page):
    page = open_page(drawn(tmp_path, "transformer", "g.html", "--depth", 1))
    closed = page.locator(".heading").all_text_contents()
    assert sorted(closed) == [
        "decoder",
        "encoder",
        "logits",
        "source",
        "source embedding",
        "target",
        "target embedding",
    ]
    page.get_by_text("encoder", exact=True).first.evaluate("element => element.parentElement.focus()")
    page.keyboard.press("Enter")
    assert set(page.locator(".heading").all_text_contents()) - set(closed) == {"layers 0–2  × 3", "norm"}
    page.locator(".heading", has_text="layers").click()
    assert page.locator(".heading", has_text="feed forward").count() == 1
    page.locator(".heading", has_text="encoder").click()
    assert page.locator(".heading").all_text_contents() == closed


_FAULTS = """() => {
  const leaves = [...document.querySelectorAll(".box:not(.open) > rect")].map(rect => rect.getBoundingClientRect());
  const origin = document.getElementById("picture").getBoundingClientRect();
  const holds = (box, x, y) => x > box.left + 1 && x < box.right - 1 && y > box.top + 1 && y < box.bottom - 1;
  const overlaps = leaves.filter(a => leaves.some(b =>
    a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom));
  const crossing = [...document.querySelectorAll("path.data")].filter(path => [...Array(20).keys()].some(i => {
    const {x, y} = path.getPointAtLength(path.getTotalLength() * i / 20);
    return leaves.some(box => holds(box, origin.left + x, origin.top + y));
  }));
  return [leaves.length, overlaps.length, crossing.length];
}"""


@pytest.mark.parametrize("kind", ["transformer", "lstm", "language"])
def test_no_box_in_the_page_lies_on_another_or_under_an_arrow(kind, tmp_path, open_page):
    page = open_page(drawn(tmp_path, kind, "g.html", "--unfold"))
    whole = make_diagram(graph_of(network_of(config(kind))), "", False)
    for depth in whole.depths():
        page.locator(f"[data-depth='{depth}']").click()
        assert page.evaluate(_FAULTS) == [len(set(whole.shown(depth).values())), 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output g.svg", "either --model"),
        ("--model RUN", "Give --output"),
        ("--model RUN --output g.jpg", ".svg"),
        ("--model RUN --output g.svg --depth 0", "from 1"),
        ("--model RUN --output g.json --depth 2", "holds all"),
        ("--model RUN --output g.pb", "cannot be a GraphDef"),
        ("--model RUN --output RUN/model/config.json", "would be lost"),
        ("--config c.json --output c.json", "would be lost"),
        ("--model c.json --output g.dot", "not a graph"),
        ("--model absent --output g.dot", "does not exist"),
        ("--set model.dim=100000 --output g.dot", "limit of 500,000,000"),
        ("--set model.dmi=8 --output g.dot", "model.dim"),
    ],
)
def test_refusals_change_nothing(options, message, untrained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.json").write_text("{}")
    before = snapshot(tmp_path), snapshot(untrained / "model")
    assert (
        message in s2s("visualize", *(word.replace("RUN", str(untrained)) for word in options.split()), status=2).stderr
    )
    assert (snapshot(tmp_path), snapshot(untrained / "model")) == before


def test_a_graph_too_large_to_draw_is_refused(tmp_path, monkeypatch):
    g = graph.Graph()
    for number in range(1501):
        g.placeholder(f"x{number}")
    g.save(tmp_path / "g.json")
    for name in ("g.html", "g.png"):
        assert (
            "limit of 1,500"
            in s2s("visualize", "--model", tmp_path / "g.json", "--output", tmp_path / name, status=2).stderr
        )
    monkeypatch.setattr(diagrams, "MAX_NODES", 1000)
    assert (
        "limit of 1,000"
        in s2s("visualize", "--model", tmp_path / "g.json", "--output", tmp_path / "g.dot", status=2).stderr
    )
