"""What a picture of a graph shows, whatever draws it: boxes within boxes, their captions, and the arrows."""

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
MAX_SHOWN = 1500  # boxes at once, past which laying them out takes minutes
_SCREEN_ROWS, _SCREEN_BOXES = 12, 40
_DEEPEST = 12  # slashes in a name, after which the rest is one title

Role = Literal["input", "trainable", "plain"]


@dataclass(eq=False)
class Box:
    """An operation, or a scope of names with boxes inside it."""

    name: str
    title: str
    kind: str = ""  # its operation or class
    shape: str = ""  # of what it gives
    notes: list[str] = field(default_factory=list)
    own: int = 0  # parameters, in one of its repeats
    shared: int = 0  # parameters that are counted in another box
    is_input: bool = False
    repeats: int = 1
    children: list["Box"] = field(default_factory=list)

    @property
    def role(self) -> Role:
        return "trainable" if self.own or self.shared else "input" if self.is_input else "plain"

    @property
    def heading(self) -> str:
        return f"{self.title}  × {self.repeats}" if self.repeats > 1 else self.title

    @property
    def counts(self) -> list[str]:
        """The lines that give its parameters. The counts of the boxes inside a box add up to that box's own."""
        if not self.own:
            return [f"shares {self.shared:,} parameters"] if self.shared and self.children else []
        count = f"{self.own:,} parameters" if self.own > 1 else "1 parameter"
        return [f"{count} each", f"{self.own * self.repeats:,} in all"] if self.repeats > 1 else [count]

    def lines(self) -> list[str]:
        """Below its heading, when it is closed."""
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
    arrows: list[Arrow]  # between operations
    letters: Mapping[str, str]

    def depths(self) -> range:
        return range(1, max(_height(self.root), 1) + 1)

    def openings(self) -> dict[Box, int]:
        """The depth at which each box opens. Those that hold single operations wait for the last."""
        found, level, last = {self.root: 0}, self.root.children, self.depths()[-1]
        for depth in range(2, last + 1):
            found |= {box: depth if _height(box) > 1 else last for box in level if box.children}
            level = [child for box in level for child in box.children]
        return found

    def shown(self, depth: int) -> dict[Box, Box]:
        """For each operation, the box that stands for it at this depth."""
        openings, boxes = self.openings(), [self.root]
        for _ in self.depths():
            boxes = [
                part for box in boxes for part in (box.children if openings.get(box, depth + 1) <= depth else [box])
            ]
        return {inner: box for box in boxes for inner in box.walk() if not inner.children}

    def arrows_at(self, depth: int) -> list[Arrow]:
        shown = self.shown(depth)
        arrows = dict.fromkeys(Arrow(shown[source], shown[target], kind) for source, target, kind in self.arrows)
        return [arrow for arrow in arrows if arrow.source is not arrow.target or arrow.kind == "recurrent"]

    def overview_depth(self) -> int:
        """The deepest that fits on a screen."""

        def fits(depth: int) -> bool:
            last_row = max(rows(self.arrows_at(depth), self.root).values(), default=0)
            return last_row < _SCREEN_ROWS and len(set(self.shown(depth).values())) <= _SCREEN_BOXES

        return max(filter(fits, self.depths()), default=1)

    def legend(self) -> list[str]:
        """In short lines."""
        kinds = {arrow.kind for arrow in self.arrows}
        keys = [f"{letter}: {meaning}." for letter, meaning in self.letters.items()]
        arrows = {
            "recurrent": "Dashed arrows lead to the next time step.",
            "control": "Dotted arrows only set the order.",
        }
        lines = [" ".join(["Yellow: trainable.", *keys] if self.root.own else keys)]
        if any(box.shared for box in self.root.children):
            lines.append("A shared weight counts once.")
        lines += [text for kind, text in arrows.items() if kind in kinds]
        return [line for line in lines if line]


def make_diagram(graph: Contents, title: str, fold: bool) -> Diagram:
    """`title` serves if the graph has none of its own."""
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
    order = {box: place for place, box in enumerate(leaves.values())}
    root.children = [_summarise(child, order, traced) for child in root.children]
    root.own = sum(child.own for child in root.children)
    for box in itertools.islice(root.walk(), 1, None) if traced else ():
        _retitle(box)
    if fold:
        arrows = _fold(root, arrows)
    return Diagram(root, list(dict.fromkeys(arrows)), _texts(about.get("letters")))


def rows(arrows: list[Arrow], root: Box) -> Counter[Box]:
    """About how many boxes stand above each."""
    place, found = {box: number for number, box in enumerate(root.walk())}, Counter[Box]()
    for source, target, kind in sorted(arrows, key=lambda arrow: place[arrow.target]):
        if kind != "recurrent":
            found[target] = max(found[target], found[source] + 1)
    return found


def _height(box: Box) -> int:
    return 1 + max(map(_height, box.children), default=-1)


def _texts(mapping: object) -> dict[str, str]:
    return {key: str(value) for key, value in mapping.items()} if isinstance(mapping, dict) else {}


def _links(node: Node) -> list[tuple[Any, list[str]]]:
    carried = node.attributes.get("_from_last_step")
    earlier = [str(reference) for reference in carried] if isinstance(carried, list) else []
    return [("data", list(node.inputs)), ("control", list(node.after)), ("recurrent", earlier)]


def _operations(nodes: Mapping[str, Node], traced: bool) -> dict[str, Box]:
    """Constants, and a model's weights, are written in the operations that use them."""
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
            box.own = shape.elements
        elif node.op == "Const":
            box.notes.append(_constant(node))
        for source in (nodes[source] for source, _ in map(split_reference, node.inputs) if source in inline):
            if source.op == "Const":
                box.notes.append(_constant(source))
                continue
            size, first = declared_shape(source), source.name not in counted
            counted.add(source.name)
            box.own, box.shared = box.own + size.elements * first, box.shared + size.elements * (not first)
            label = str(source.attributes.get("_parameter", source.name)).rpartition(".")[2].replace("_", " ")
            box.notes.append(f"{'' if first else 'shared '}{label} {size}")
    return boxes


def _kind(node: Node, traced: bool) -> str:
    if not traced:
        return node.op
    if node.op == "Placeholder":
        return "token ids"
    options = [
        key if value is True else f"{value} {key}"
        for key, value in node.attributes.items()
        if type(value) in (int, bool)
    ]
    return ", ".join([node.op.replace("_", " "), *options, *["one step"] * ("_from_last_step" in node.attributes)])


def _constant(node: Node) -> str:
    value = node.attributes.get("value")
    if not isinstance(value, np.ndarray) or value.size > 4:
        return f"constant {declared_shape(node)}"
    texts = (f"{item:.4g}" if isinstance(item, float) else repr(item) for item in value.ravel().tolist())
    items = ", ".join(text if len(text) <= 24 else f"{text[:23]}…" for text in texts)
    return f"constant [{items}]" if value.ndim else f"constant {items}"


def _nest(root: Box, leaves: Mapping[str, Box], kinds: Mapping[str, str]) -> None:
    """A slash in a name opens a scope. A node with a scope's own name, as TensorFlow has, goes inside that scope."""
    paths = {name: tuple(name.split("/", _DEEPEST)) for name in leaves}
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
    """Add up what a box holds. One that holds a single operation is replaced by it."""
    box.children = sorted((_summarise(child, order, traced) for child in box.children), key=order.__getitem__)
    if len(box.children) == 1 and not (only := box.children[0]).children:
        only.title = box.title if traced else f"{box.title}/{only.title}"
        return only
    if box.children:
        box.own = sum(child.own for child in box.children)
        box.shared = sum(child.shared for child in box.children)
        box.shape = box.children[-1].shape if traced else ""
        order[box] = order[box.children[-1]]
    return box


def _retitle(box: Box) -> None:
    """From a model's attribute names to words, with nothing said twice."""
    box.title = re.sub(r"s?\.(?=\d)|[._]", " ", box.title)  # layers.0 is layer 0
    op, _, options = box.kind.partition(", ")
    if not box.children and re.fullmatch(rf"{re.escape(op)}( \d+)?", box.title):
        box.title, box.kind = op, options
    elif box.children and box.kind.lower() in box.title.replace(" ", ""):
        box.kind = ""


def _fold(root: Box, arrows: list[Arrow]) -> list[Arrow]:
    """Draw a run of numbered boxes that are alike, each of which feeds the next, as its first with a count."""
    stand_in: dict[Box, tuple[Box, Box]] = {}  # for each operation in a run: its twin in the first box, and its own box

    def likeness(box: Box) -> object:
        numbered = re.fullmatch(r"(.*\D)\d+", box.title)
        inside = [(part.kind, part.shape, part.notes, part.own, len(part.children)) for part in box.walk()]
        return (numbered[1], inside) if numbered and box.own else box

    users: dict[Box, set[Box]] = {}
    for arrow in arrows:
        users.setdefault(arrow.source, set()).add(arrow.target)

    def feeds(earlier: Box, later: Box) -> bool:
        """And nothing else, or the picture would not say from which repeat an arrow leaves."""
        fed = {user for part in earlier.walk() for user in users.get(part, ())}.difference(earlier.walk())
        return bool(fed) and fed.issubset(later.walk())

    waiting = [root]
    while waiting:
        parent = waiting.pop()
        runs: list[list[Box]] = []
        for _, alike in itertools.groupby(parent.children, likeness):
            for place, box in enumerate(alike):
                if place and feeds(runs[-1][-1], box):
                    runs[-1].append(box)
                else:
                    runs.append([box])
        parent.children = [run[0] for run in runs]
        for first, *rest in runs:
            if not rest:
                waiting.append(first)
                continue
            for box in (first, *rest):
                stand_in |= {part: (twin, box) for part, twin in zip(box.walk(), first.walk(), strict=True)}
            first.title = re.sub(r" ?(\d+)$", r"s \1" if " " in first.title else r"\g<0>", first.title)
            first.title += "–" + re.split(r"\D", rest[-1].title)[-1]
            first.repeats = 1 + len(rest)

    def folded(arrow: Arrow) -> Iterator[Arrow]:
        (source, giver), (target, taker) = (stand_in.get(end, (end, None)) for end in arrow[:2])
        between_repeats = giver and taker and giver is not taker and stand_in[giver][0] is stand_in[taker][0]
        if not between_repeats:
            yield Arrow(source, target, arrow.kind)

    return [one for arrow in arrows for one in folded(arrow)]
