"""The nodes of a graph, the references between them, and the order in which they can run."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seq2seq.errors import InputError
from seq2seq.graph.errors import InvalidArgumentError
from seq2seq.graph.values import Value, type_name

VARIABLE_OPS = ("VariableV2", "Variable")
MAX_RANK = 32
# XML cannot hold these characters, or a terminal would obey them.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")

_NUMBERED_REFERENCE = re.compile(r"(.*):([0-9]{1,9})", re.S)


@dataclass(frozen=True)
class Shape:
    """A shape that may be known only in part.

    Each size is a number, None if any size will do, or a letter that stands for a length (S for the source's).
    If `sizes` itself is None, any rank will do.
    """

    sizes: tuple[int | str | None, ...] | None

    def __post_init__(self) -> None:
        sizes = self.sizes or ()
        if len(sizes) > MAX_RANK or not all(map(_is_size, sizes)):
            raise InvalidArgumentError("a shape is impossible")

    def admits(self, shape: tuple[int, ...]) -> bool:
        """Return whether an array of this shape fits."""
        if self.sizes is None:
            return True
        return len(shape) == len(self.sizes) and all(
            size == n or not isinstance(size, int) for size, n in zip(self.sizes, shape, strict=True)
        )

    @property
    def elements(self) -> int:
        """Return the number of elements, or 0 if it is not known."""
        return 0 if self.sizes is None else math.prod(size if isinstance(size, int) else 0 for size in self.sizes)

    def __str__(self) -> str:
        if self.sizes is None:
            return "any shape"
        return " × ".join("?" if size is None else str(size) for size in self.sizes) or "scalar"


def _is_size(size: int | str | None) -> bool:
    if isinstance(size, int):
        return 0 <= size < 2**63
    return size is None or (len(size) == 1 and size.isalpha())


@dataclass(frozen=True)
class Foreign:
    """An attribute of a TensorFlow node that has no meaning here. Its bytes are kept, to be written back."""

    content: bytes


@dataclass(frozen=True, slots=True)
class Node:
    """The definition of one operation.

    An input is a node's name, with ":1" added for its second result, and so on. The nodes in `after` run first.
    """

    name: str
    op: str
    inputs: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)


def split_reference(reference: str) -> tuple[str, int]:
    """Return the node and the result that a reference names: "a:1" gives ("a", 1), and "a" gives ("a", 0)."""
    numbered = _NUMBERED_REFERENCE.fullmatch(reference) if ":" in reference else None
    return (numbered[1], int(numbered[2])) if numbered else (reference, 0)


def join_reference(name: str, result: int) -> str:
    return f"{name}:{result}" if result else name


def dependencies(node: Node) -> list[str]:
    """Return the names of the nodes that have to run before this one."""
    return [*(split_reference(reference)[0] for reference in node.inputs), *node.after]


def declared_shape(node: Node) -> Shape:
    """Return the shape of a node's first result, as far as its attributes state it."""
    value, shapes = node.attributes.get("value"), node.attributes.get("_output_shapes")
    if node.op == "Const" and isinstance(value, np.ndarray):
        return Shape(value.shape)
    shape = shapes[0] if isinstance(shapes, list) and shapes else node.attributes.get("shape")
    return shape if isinstance(shape, Shape) else Shape(None)


def is_trainable(node: Node) -> bool:
    dtype = node.attributes.get("dtype")
    return node.op in VARIABLE_OPS and isinstance(dtype, np.dtype) and dtype.kind == "f"


def check_holds(variable: Node, value: Value) -> None:
    """Refuse a value that does not have the type and the shape that the variable declares."""
    dtype = variable.attributes.get("dtype")
    if not isinstance(dtype, np.dtype) or dtype != value.dtype or not declared_shape(variable).admits(value.shape):
        raise InvalidArgumentError(f"'{variable.name}' cannot hold {type_name(value.dtype)} of shape {value.shape}")


def check_new_node(node: Node, nodes: Mapping[str, Node]) -> None:
    """Refuse a node that cannot be added to `nodes`, because of its name or that of its operation."""
    name = node.name
    if not name or CONTROL_CHARACTERS.search(name) or name[0] == "^" or split_reference(name)[0] != name:
        raise InputError(
            f"{name[:200]!r} cannot name a node: a name has no control characters, no ^ first and no :N last."
        )
    if not node.op or CONTROL_CHARACTERS.search(node.op):
        raise InputError(f"The node '{name}' does not name its operation.")
    if name in nodes:
        raise InputError(f"The name '{name}' is given to two nodes.")


def topological_order(wanted: Iterable[str], dependencies_of: Callable[[str], Iterable[str]]) -> list[str]:
    """Return the wanted nodes and all that they depend on, each after its dependencies. Refuse a cycle.

    The depth-first search keeps its own stack, so a graph of any depth will do.
    """
    done: dict[str, None] = {}
    for root in wanted:
        # The nodes from the root to the current one, each with the dependencies that are still to be visited.
        path = {} if root in done else {root: iter(dependencies_of(root))}
        while path:
            unvisited = next(reversed(path.values()))
            dependency = next((name for name in unvisited if name not in done), None)
            if dependency is None:
                finished, _ = path.popitem()
                done[finished] = None
            elif dependency in path:
                names = list(path)
                raise _cycle_error(names[names.index(dependency) :][::-1])
            else:
                path[dependency] = iter(dependencies_of(dependency))
    return list(done)


def _cycle_error(names: list[str]) -> InputError:
    shown = names if len(names) <= 6 else [*names[:5], "..."]
    return InputError(f"The graph has a cycle: {' -> '.join([*shown, names[0]])}. Loops are not supported.")
