"""Turning a graph into a diagram of nested boxes, captions and arrows. dot.py and explorer.py both draw it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from seq2seq.errors import InputError
from seq2seq.graph.contents import Contents
from seq2seq.graph.node import VARIABLE_OPS, Node, declared_shape, is_trainable, split_reference

MAX_NODES = 200_000
MAX_SHOWN = 1500  # Laying out more boxes than this at once takes minutes.
_SCREEN_ROWS, _SCREEN_BOXES = 12, 40  # About this many rows and boxes fit on a screen.
_MAX_NESTING = 12  # Further slashes in a node's name open no more scopes.

Role = Literal["input", "trainable", "plain"]


@dataclass(eq=False)
class Box:
    """One operation, or a scope such as `encoder/` that has other boxes inside it."""

    name: str
    title: str
    kind: str = ""  # the name of its op, or of its module's class
    shape: str = ""  # the shape of its result
    notes: list[str] = field(default_factory=list)
    parameters: int = 0  # the number of parameters that are counted here, for one of its repeats
    shared_parameters: int = 0  # the number of parameters that it uses, but that are counted in another box
    is_input: bool = False
    repeats: int = 1  # the number of identical layers that it stands for
    children: list["Box"] = field(default_factory=list)

    @property
    def role(self) -> Role:
        return "trainable" if self.parameters or self.shared_parameters else "input" if self.is_input else "plain"

    @property
    def heading(self) -> str:
        return f"{self.title}  × {self.repeats}" if self.repeats > 1 else self.title

    @property
    def counts(self) -> list[str]:
        """The lines that state its number of parameters. The counts of a box's children add up to its own."""
        if not self.parameters:
            return [f"shares {self.shared_parameters:,} parameters"] if self.shared_parameters and self.children else []
        count = f"{self.parameters:,} parameters" if self.parameters > 1 else "1 parameter"
        return [f"{count} each", f"{self.parameters * self.repeats:,} in all"] if self.repeats > 1 else [count]

    def lines(self) -> list[str]:
        """Return the lines that stand below its heading while it is closed."""
        first = " → ".join(filter(None, (self.kind, self.shape)))
        return list(filter(None, [first, *self.notes, *self.counts]))

    def walk(self) -> Iterator["Box"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Arrow(NamedTuple):
    source: Box
    target: Box
    kind: Literal["data", "control", "recurrent"]


@dataclass
class Diagram:
    root: Box
    arrows: list[Arrow]  # Each joins two single operations.
    letters: Mapping[str, str]  # the meaning of each letter in the shapes, such as S for the source tokens

    def depths(self) -> range:
        return range(1, max(_height(self.root), 1) + 1)

    def opening_depths(self) -> dict[Box, int]:
        """Return the depth at which each scope opens. One that holds only operations opens at the last depth."""
        found, level, last = {self.root: 0}, self.root.children, self.depths()[-1]
        for depth in range(2, last + 1):
            found |= {box: depth if _height(box) > 1 else last for box in level if box.children}
            level = [child for box in level for child in box.children]
        return found

    def shown(self, depth: int) -> dict[Box, Box]:
        """Map each operation to the box that is visible in its place at this depth."""
        opens_at, boxes = self.opening_depths(), [self.root]
        for _ in self.depths():
            boxes = [
                part for box in boxes for part in (box.children if opens_at.get(box, depth + 1) <= depth else [box])
            ]
        return {inner: box for box in boxes for inner in box.walk() if not inner.children}

    def arrows_at(self, depth: int) -> list[Arrow]:
        shown = self.shown(depth)
        arrows = dict.fromkeys(Arrow(shown[source], shown[target], kind) for source, target, kind in self.arrows)
        return [arrow for arrow in arrows if arrow.source is not arrow.target or arrow.kind == "recurrent"]

    def overview_depth(self) -> int:
        """Return the greatest depth at which the diagram fits on a screen."""

        def fits(depth: int) -> bool:
            last_row = max(ranks(self.arrows_at(depth), self.root).values(), default=0)
            return last_row < _SCREEN_ROWS and len(set(self.shown(depth).values())) <= _SCREEN_BOXES

        return max(filter(fits, self.depths()), default=1)

    def legend(self) -> list[str]:
        """Return short lines that explain the colours, letters and arrows that this diagram has."""
        kinds = {arrow.kind for arrow in self.arrows}
        keys = [f"{letter}: {meaning}." for letter, meaning in self.letters.items()]
        arrows = {
            "recurrent": "Dashed arrows lead to the next time step.",
            "control": "Dotted arrows only set the order.",
        }
        lines = [" ".join(["Yellow: trainable.", *keys] if self.root.parameters else keys)]
        if any(box.shared_parameters for box in self.root.children):
            lines.append("A shared weight counts once.")
        lines += [text for kind, text in arrows.items() if kind in kinds]
        return [line for line in lines if line]


def make_diagram(graph: Contents, title: str, fold: bool) -> Diagram:
    """Build the diagram of a graph. With `fold`, a sequence of identical layers becomes one box with a count.

    `title` is used unless the graph is the trace of a model, which has a title of its own.
    """
    if len(graph.nodes) > MAX_NODES:
        raise InputError(f"The graph has {len(graph.nodes):,} nodes, past the limit of {MAX_NODES:,} for a picture.")
    trace = graph.about.get("trace")
    traced = isinstance(trace, dict)
    about: dict[str, Any] = trace if isinstance(trace, dict) else {}
    nodes = {node.name: node for node in graph.nodes}
    leaves = _operations(nodes, traced)
    root = Box("", str(about.get("title", title)))
    _nest(root, leaves, _texts(about.get("boxes")))
    arrows = [
        Arrow(leaves[source], leaves[name], kind)
        for name in leaves
        for kind, references in _links(nodes[name])
        for source, _ in map(split_reference, references)
        if source in leaves
    ]
    order = {box: index for index, box in enumerate(leaves.values())}
    root.children = [_summarise(child, order, traced) for child in root.children]
    root.parameters = sum(child.parameters for child in root.children)
    for box in itertools.islice(root.walk(), 1, None) if traced else ():
        _retitle(box)
    if fold:
        arrows = _fold(root, arrows)
    return Diagram(root, list(dict.fromkeys(arrows)), _texts(about.get("letters")))


def ranks(arrows: list[Arrow], root: Box) -> Counter[Box]:
    """Estimate the row of each box in the layout, as the length of the longest chain of arrows that leads to it."""
    order, found = {box: number for number, box in enumerate(root.walk())}, Counter[Box]()
    for source, target, kind in sorted(arrows, key=lambda arrow: order[arrow.target]):
        if kind != "recurrent":
            found[target] = max(found[target], found[source] + 1)
    return found


def _height(box: Box) -> int:
    """Count the levels of boxes inside this one."""
    return 1 + max(map(_height, box.children), default=-1)


def _texts(mapping: object) -> dict[str, str]:
    return {key: str(value) for key, value in mapping.items()} if isinstance(mapping, dict) else {}


def _links(node: Node) -> list[tuple[Any, list[str]]]:
    """Return the references that lead into a node, for each kind of arrow."""
    carried = node.attributes.get("_from_last_step")
    earlier = [str(reference) for reference in carried] if isinstance(carried, list) else []
    return [("data", list(node.inputs)), ("control", list(node.after)), ("recurrent", earlier)]


def _operations(nodes: Mapping[str, Node], traced: bool) -> dict[str, Box]:
    """Make a box for each node. A constant or a model's weight gets none, and is a note in the boxes that use it."""
    used = {split_reference(reference)[0] for node in nodes.values() for reference in node.inputs}
    inline = {name for name in used if nodes[name].op in (VARIABLE_OPS if traced else ("Const",))}
    boxes, counted = {}, set()
    for name, node in nodes.items():
        if name in inline:
            continue
        shape = declared_shape(node)
        box = boxes[name] = Box(name, "", _kind(node, traced), "" if shape.sizes is None else str(shape))
        box.is_input = node.op == "Placeholder"
        if is_trainable(node):
            box.parameters = shape.elements
        elif node.op == "Const":
            box.notes.append(_constant(node))
        for source in (nodes[source] for source, _ in map(split_reference, node.inputs) if source in inline):
            if source.op == "Const":
                box.notes.append(_constant(source))
                continue
            size, first = declared_shape(source), source.name not in counted
            counted.add(source.name)
            if first:
                box.parameters += size.elements
            else:
                box.shared_parameters += size.elements
            label = str(source.attributes.get("_parameter", source.name)).rpartition(".")[2].replace("_", " ")
            box.notes.append(f"{'' if first else 'shared '}{label} {size}")
    return boxes


def _kind(node: Node, traced: bool) -> str:
    """Name a node's op. A model's op also lists its options, as in "self attention, 4 heads, causal"."""
    if not traced:
        return node.op
    if node.op == "Placeholder":
        return "token ids"
    options = [
        key if value is True else f"{value} {key.removesuffix('s') if value == 1 else key}"
        for key, value in node.attributes.items()
        if type(value) in (int, bool)
    ]
    if "_from_last_step" in node.attributes:
        options.append("one step")
    return ", ".join([node.op.replace("_", " "), *options])


def _constant(node: Node) -> str:
    value = node.attributes.get("value")
    if not isinstance(value, np.ndarray) or value.size > 4:
        return f"constant {declared_shape(node)}"
    texts = (f"{item:.4g}" if isinstance(item, float) else repr(item) for item in value.ravel().tolist())
    items = ", ".join(text if len(text) <= 24 else f"{text[:23]}…" for text in texts)
    return f"constant [{items}]" if value.ndim else f"constant {items}"


def _nest(root: Box, leaves: Mapping[str, Box], kinds: Mapping[str, str]) -> None:
    """Put the operations into scopes, by the slashes in their names.

    In TensorFlow's graphs, a node may have the same name as a scope. It then goes inside that scope.
    """
    paths = {name: tuple(name.split("/", _MAX_NESTING)) for name in leaves}
    needed = {path[:length] for path in paths.values() for length in range(1, len(path))}
    scopes: dict[tuple[str, ...], Box] = {(): root}
    for name, path in paths.items():
        home = path if path in needed else path[:-1]
        for scope in (home[:length] for length in range(1, len(home) + 1)):
            if scope not in scopes:
                scopes[scope] = Box("/".join(scope), scope[-1], kinds.get("/".join(scope), ""))
                scopes[scope[:-1]].children.append(scopes[scope])
        leaves[name].title = path[-1]
        scopes[home].children.append(leaves[name])


def _summarise(box: Box, order: dict[Box, int], traced: bool) -> Box:
    """Sort a box's children and add up their parameters. A scope with a single operation is replaced by that one."""
    box.children = sorted((_summarise(child, order, traced) for child in box.children), key=order.__getitem__)
    if len(box.children) == 1 and not (only := box.children[0]).children:
        only.title = box.title if traced else f"{box.title}/{only.title}"
        return only
    if box.children:
        box.parameters = sum(child.parameters for child in box.children)
        box.shared_parameters = sum(child.shared_parameters for child in box.children)
        box.shape = box.children[-1].shape if traced else ""
        order[box] = order[box.children[-1]]
    return box


def _retitle(box: Box) -> None:
    """Turn the name of a model's attribute into words, and drop the box's kind if that would only repeat them."""
    box.title = re.sub(r"s?\.(?=\d)|[._]", " ", box.title)  # "layers.0" becomes "layer 0".
    op, _, options = box.kind.partition(", ")
    if not box.children and re.fullmatch(rf"{re.escape(op)}( \d+)?", box.title):
        box.title, box.kind = op, options
    elif box.children and box.kind.lower() in box.title.replace(" ", ""):
        box.kind = ""


def _fold(root: Box, arrows: list[Arrow]) -> list[Arrow]:
    """Replace each chain of identical numbered layers by its first layer, with a count. Return the arrows that stay."""
    # This maps each box within a chain to its counterpart in the first layer, and to the layer that it is in.
    stand_in: dict[Box, tuple[Box, Box]] = {}

    def signature(box: Box) -> object:
        """Return a value that is equal for layers that differ only in their number."""
        numbered = re.fullmatch(r"(.*\D)\d+", box.title)
        inside = [(part.kind, part.shape, part.notes, part.parameters, len(part.children)) for part in box.walk()]
        return (numbered[1], inside) if numbered and box.parameters else box

    users: dict[Box, set[Box]] = {}
    for arrow in arrows:
        users.setdefault(arrow.source, set()).add(arrow.target)

    def feeds(earlier: Box, later: Box) -> bool:
        """Tell whether `earlier` feeds only `later`. Otherwise a folded box would hide which layer an arrow leaves."""
        fed = {user for part in earlier.walk() for user in users.get(part, ())}.difference(earlier.walk())
        return bool(fed) and fed.issubset(later.walk())

    waiting = [root]
    while waiting:
        parent = waiting.pop()
        chains: list[list[Box]] = []
        for _, alike in itertools.groupby(parent.children, signature):
            for index, box in enumerate(alike):
                if index and feeds(chains[-1][-1], box):
                    chains[-1].append(box)
                else:
                    chains.append([box])
        parent.children = [chain[0] for chain in chains]
        for first, *rest in chains:
            if not rest:
                waiting.append(first)
                continue
            for box in (first, *rest):
                stand_in |= {part: (twin, box) for part, twin in zip(box.walk(), first.walk(), strict=True)}
            first.title = re.sub(r" ?(\d+)$", r"s \1" if " " in first.title else r"\g<0>", first.title)
            first.title += "–" + re.split(r"\D", rest[-1].title)[-1]
            first.repeats = 1 + len(rest)

    def folded(arrow: Arrow) -> Iterator[Arrow]:
        (source, source_layer), (target, target_layer) = (stand_in.get(end, (end, None)) for end in arrow[:2])
        in_one_chain = source_layer and target_layer and stand_in[source_layer][0] is stand_in[target_layer][0]
        if not in_one_chain or source_layer is target_layer:  # An arrow from one repeat to the next is dropped.
            yield Arrow(source, target, arrow.kind)

    return [one for arrow in arrows for one in folded(arrow)]
