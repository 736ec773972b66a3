"""The files that `s2s visualize` writes. A file's suffix picks its format."""

import base64
import json
from pathlib import Path

from seq2seq.errors import needs_extra
from seq2seq.files import write_output
from seq2seq.graph import storage
from seq2seq.graph.contents import Contents
from seq2seq.plots import dot
from seq2seq.plots.attention import Attention
from seq2seq.plots.diagram import make_diagram
from seq2seq.plots.explorer import explorer
from seq2seq.plots.markup import page, tag

_IMAGES = (".svg", ".png", ".pdf")
GRAPH_SUFFIXES = (".html", *_IMAGES, ".dot", *storage.SUFFIXES)
ATTENTION_SUFFIXES = (*_IMAGES, ".html", ".json")


def write_graph(graph: Contents, title: str, path: Path, depth: int | None, fold: bool) -> None:
    """Draw a graph, or save it as a graph file. With no `depth`, a picture shows as much as fits on a screen."""
    suffix = path.suffix.lower()
    if suffix in storage.SUFFIXES:
        storage.write(path, graph)
        return
    diagram = make_diagram(graph, title, fold)
    depth = min(depth or diagram.overview_depth(), diagram.depths()[-1])
    if suffix == ".html":
        content = explorer(diagram, depth)
    elif suffix == ".dot":
        content = dot.source(diagram, depth).encode()
    else:
        content = dot.picture(diagram, depth, suffix[1:])
    write_output(path, content)


def write_attention(attention: Attention, path: Path) -> None:
    """Draw attention weights as a heat map, or save them as JSON."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        record = attention._asdict() | {"weights": attention.weights.astype(float).round(6).tolist()}
        content = json.dumps(record, ensure_ascii=False).encode() + b"\n"
    elif suffix == ".html":
        content = _attention_page(attention)
    else:
        content = _heatmap(attention, suffix[1:])
    write_output(path, content)


def _attention_page(attention: Attention) -> bytes:
    svg = base64.b64encode(_heatmap(attention, "svg")).decode()
    image = tag("img", src=f"data:image/svg+xml;base64,{svg}", alt="The attention")
    header = tag("header", tag("h1", attention.sentence, dir="auto"), tag("p", attention.translation, dir="auto"))
    return page(attention.sentence, tag("main", header, image, class_="figure"))


def _heatmap(attention: Attention, image_format: str) -> bytes:
    with needs_extra("plots", "Drawing attention"):
        from seq2seq.plots.heatmap import heatmap
    return heatmap(attention, image_format)
