"""What `s2s visualize` writes, by the suffix of its output."""

import base64
import json
from pathlib import Path

from seq2seq.errors import needs_extra
from seq2seq.files import write_output
from seq2seq.graph import Graph
from seq2seq.graph.storage import FORMATS
from seq2seq.plots import dot
from seq2seq.plots.attention import attention_of
from seq2seq.plots.diagram import diagram
from seq2seq.plots.explorer import explorer
from seq2seq.plots.markup import page, tag
from seq2seq.storage.loaded_model import LoadedModel

_IMAGES = (".svg", ".png", ".pdf")
GRAPH_SUFFIXES = (".html", *_IMAGES, ".dot", *FORMATS)
ATTENTION_SUFFIXES = (*_IMAGES, ".html", ".json")


def write_graph(graph: Graph, title: str, path: Path, depth: int | None, fold: bool) -> None:
    """With no depth, as much as fits on a screen."""
    suffix = path.suffix.lower()
    if suffix in FORMATS:
        graph.save(path)
        return
    drawn = diagram(graph, title, fold)
    depth = min(depth or drawn.overview_depth(), drawn.depths()[-1])
    if suffix == ".html":
        write_output(path, explorer(drawn, depth))
    else:
        write_output(
            path, dot.source(drawn, depth).encode() if suffix == ".dot" else dot.picture(drawn, depth, suffix[1:])
        )


def write_attention(loaded: LoadedModel, sentence: str, path: Path) -> str:
    """Returns the translation."""
    attention, suffix = attention_of(loaded, sentence), path.suffix.lower()
    if suffix == ".json":
        content = attention._asdict() | {"weights": attention.weights.astype(float).round(6).tolist()}
        write_output(path, json.dumps(content, ensure_ascii=False).encode() + b"\n")
        return attention.translation
    with needs_extra("plots", "Drawing attention"):
        from seq2seq.plots.heatmap import heatmap
    figure = heatmap(attention, "svg" if suffix == ".html" else suffix[1:])
    if suffix == ".html":
        image = tag("img", src=f"data:image/svg+xml;base64,{base64.b64encode(figure).decode()}", alt="The attention")
        header = tag("header", tag("h1", attention.sentence, dir="auto"), tag("p", attention.translation, dir="auto"))
        figure = page(attention.sentence, tag("main", header, image, class_="figure"))
    write_output(path, figure)
    return attention.translation
