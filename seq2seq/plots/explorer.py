"""Writing a diagram as an HTML page whose boxes open and close. A script lays it out, so it needs no Graphviz."""

from typing import Any

from seq2seq.errors import InputError
from seq2seq.plots.diagram import MAX_SHOWN, Box, Diagram
from seq2seq.plots.markup import data_script, page, tag


def explorer(diagram: Diagram, depth: int) -> bytes:
    """Return the page, which at first shows the diagram at this depth."""
    root = diagram.root
    if (most := max(len(box.children) for box in root.walk())) > MAX_SHOWN:
        raise InputError(f"The graph has {most:,} boxes side by side, past the limit of {MAX_SHOWN:,}. Write .dot.")
    opening_depths = diagram.opening_depths()
    ids = {box: number for number, box in enumerate(root.walk())}

    def described(box: Box) -> dict[str, Any]:
        text = {"name": box.name, "heading": box.heading, "counts": box.counts, "lines": box.lines()}
        return text | {
            "id": ids[box],
            "role": box.role,
            "opens": opening_depths.get(box),
            "children": [*map(described, box.children)],
        }

    arrows = [(ids[source], ids[target], kind) for source, target, kind in diagram.arrows]
    legend = [*(f"{count}." for count in root.counts), *diagram.legend()]
    header = tag(
        "header",
        tag("div", tag("h1", root.title), tag("p", " ".join(legend))),
        tag(
            "nav",
            tag("span", "Click a heading to open or close its box."),
            tag("span", "Depth", [tag("button", str(level), data_depth=level) for level in diagram.depths()]),
        ),
    )
    data = data_script("diagram", {"root": described(root), "arrows": arrows, "depth": depth})
    view = tag("main", tag("div", tag("svg", id="picture"), id="sheet"), tabindex="-1")
    return page(root.title, [header, view, data], "explorer.css", "layout.js", "view.js", "explorer.js")
