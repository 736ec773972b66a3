"""Pictures and listings of models that users write."""

import json

import numpy as np
import pytest
from lxml import etree

import seq2seq
from helpers import ROOT, s2s, small_network, toy_config
from seq2seq import autodiff, graph, nn, plugins
from seq2seq.graph.node import Shape, dependencies
from seq2seq.plots.network import graph_of

POINTER = ROOT / "configs/plugins/pointer.py"


@pytest.fixture(scope="module")
def pointer(tmp_path_factory):
    plugins.load_file(POINTER)
    folder = tmp_path_factory.mktemp("pointer")
    return seq2seq.train(toy_config(folder, model__type="pointer", model__copy_heads=4, train__max_steps=1)).path


def visualize(model, output, *options):
    s2s("visualize", "--model", model, "--plugin", POINTER, "--output", output, *options)
    return output


def test_the_trace_has_the_ops_of_the_head(pointer, tmp_path):
    nodes = graph.load(visualize(pointer, tmp_path / "g.json")).nodes
    assert nodes.keys() - {source for node in nodes.values() for source in dependencies(node)} == {"logits"}
    assert {"head/scatter_add", "head/gate/linear", "head/generator/linear"} <= nodes.keys()
    # The number of heads must not be mistaken for a sentence's length.
    assert nodes["head/attention/attention_weights"].attributes["_output_shapes"] == [Shape(("T", 4, "S"))]


def test_the_image_and_the_listing_count_the_same_parameters(pointer, tmp_path, graphviz):
    rows = dict(line.split(maxsplit=1) for line in s2s("inspect", pointer, "--plugin", POINTER).stdout.splitlines())
    assert (rows["type"], rows["copy_heads"], rows["head.gate.weight"]) == ("pointer", "4", "1 x 64")
    texts = [text.text for text in etree.parse(visualize(pointer, tmp_path / "g.svg")).iter("{*}text")]
    assert {"head", f"{rows['parameters']} parameters"} <= set(texts)


def test_the_head_opens_in_the_page(pointer, tmp_path, open_page):
    page = open_page(visualize(pointer, tmp_path / "g.html", "--depth", 1))
    assert "gate" not in page.locator(".heading").all_text_contents()
    page.locator(".heading", has_text="head").click()
    assert "gate" in page.locator(".heading").all_text_contents()


def test_the_attention_of_the_head_is_the_last_layer(pointer, tmp_path):
    found = json.loads(visualize(pointer, tmp_path / "a.json", "--attention", "one two").read_text("utf-8"))
    weights = np.array(found["weights"])
    assert weights.shape == (2, 4, len(found["target"]), 3)
    np.testing.assert_allclose(weights.sum(3), 1, atol=1e-4)


class Experts(nn.Module):
    """Keeps its layers in a dict and a tuple, refers back to its model, and has a weight with no axes."""

    def __init__(self, model):
        dim = model.config.dim
        self.model, self.encoder = model, model.encoder
        self.named, self.pair = {"left": nn.Linear(dim, dim)}, (nn.Linear(dim, dim),)
        self.mix = nn.Parameter()

    def __call__(self, x, offsets, dropout):
        x = self.encoder(x, offsets, dropout)
        return autodiff.sigmoid(self.mix) * self.named["left"](x) + self.pair[0](x)


def test_modules_may_be_held_in_any_container():
    network = small_network()
    network.encoder = Experts(network)
    network.initialize(0)
    nodes = graph_of(network).nodes
    assert {"encoder/named.left/linear", "encoder/pair.0/linear", "encoder/sigmoid"} <= {node.name for node in nodes}
    assert {node.attributes["_parameter"] for node in nodes if node.op == "VariableV2"} == network.parameters().keys()
