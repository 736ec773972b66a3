"""What a graph is made of, whichever file it came from."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seq2seq.errors import InputError

MAX_NODES = 1_000_000
MAX_ELEMENTS = 250_000_000  # of all a file's tensors, which a few bytes can declare to be of any size
VARIABLE_OPS = ("VariableV2", "Variable")

Values = NDArray[Any]
STRING = np.dtype(object)  # of Python strings. Bytes that are not UTF-8 are kept as surrogates
_NUMBERS = ("float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool")
TYPES: dict[str, np.dtype[Any]] = {name: np.dtype(name) for name in _NUMBERS} | {"string": STRING}

_MAX_RANK = 32
_NUMBERED = re.compile(r"(.*):([0-9]{1,9})", re.S)
NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")  # what XML cannot hold, or a terminal obeys


class MalformedError(ValueError):
    """A check has found a fault in a graph, or in a value given to it.

    The message is a clause. Whoever knows the file or the node completes it, and raises an InputError. No other error
    is reported in that way, since any other is a fault of ours.
    """


@dataclass(frozen=True)
class Shape:
    """Each size is a number, None if any will do, or a letter that stands for a length. No sizes: any rank."""

    sizes: tuple[int | str | None, ...] | None

    def __post_init__(self) -> None:
        sizes = [size for size in self.sizes or () if size is not None]
        valid = (0 <= size < 2**63 if isinstance(size, int) else len(size) == 1 and size.isalpha() for size in sizes)
        if len(self.sizes or ()) > _MAX_RANK or not all(valid):
            raise MalformedError("a shape is impossible")

    def admits(self, shape: tuple[int, ...]) -> bool:
        if self.sizes is None:
            return True
        return len(shape) == len(self.sizes) and all(
            size == n or not isinstance(size, int) for size, n in zip(self.sizes, shape, strict=True)
        )

    @property
    def elements(self) -> int:
        """0 if not known."""
        return 0 if self.sizes is None else math.prod(size if isinstance(size, int) else 0 for size in self.sizes)

    def __str__(self) -> str:
        if self.sizes is None:
            return "any shape"
        return " × ".join("?" if size is None else str(size) for size in self.sizes) or "scalar"


@dataclass(frozen=True)
class Foreign:
    """An attribute of a TensorFlow node that has no meaning here, kept as its bytes so that it can be written back."""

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


class Contents(NamedTuple):
    """All that a graph's file holds."""

    nodes: Sequence[Node]
    values: Mapping[str, Values]  # of the variables that have one
    about: Mapping[str, Any]  # plain JSON: where the graph came from, and how to draw it


def type_name(dtype: np.dtype[Any]) -> str:
    return "string" if dtype == STRING else dtype.name


def split(reference: str) -> tuple[str, int]:
    """The node that an input names, and which of its results."""
    numbered = _NUMBERED.fullmatch(reference) if ":" in reference else None
    return (numbered[1], int(numbered[2])) if numbered else (reference, 0)


def join(name: str, result: int) -> str:
    return f"{name}:{result}" if result else name


def sources(node: Node) -> list[str]:
    """The nodes that have to run before this one."""
    return [*(split(reference)[0] for reference in node.inputs), *node.after]


def declared_shape(node: Node) -> Shape:
    """Of a node's first result, as far as its attributes say."""
    value, shapes = node.attributes.get("value"), node.attributes.get("_output_shapes")
    if node.op == "Const" and isinstance(value, np.ndarray):
        return Shape(value.shape)
    shape = shapes[0] if isinstance(shapes, list) and shapes else node.attributes.get("shape")
    return shape if isinstance(shape, Shape) else Shape(None)


def is_trainable(node: Node) -> bool:
    dtype = node.attributes.get("dtype")
    return node.op in VARIABLE_OPS and isinstance(dtype, np.dtype) and dtype.kind == "f"


def check_names(node: Node) -> None:
    if not node.name or NOT_TEXT.search(node.name) or node.name[0] == "^" or split(node.name)[0] != node.name:
        raise InputError(
            f"{node.name[:200]!r} cannot name a node: a name has no control characters, no ^ first and no :N last."
        )
    if not node.op or NOT_TEXT.search(node.op):
        raise InputError(f"The node '{node.name}' does not name its operation.")


def check_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise InputError(f"The graph has more than the limit of {MAX_NODES:,} nodes.")


class Allowance:
    """Counts the elements of a file's tensors, before any memory is spent on them."""

    def __init__(self) -> None:
        self._left = MAX_ELEMENTS

    def spend(self, shape: Sequence[int]) -> int:
        # NumPy cannot make even an empty array if its other sizes multiply to more bytes than it can count.
        if len(shape) > _MAX_RANK or any(size < 0 for size in shape) or math.prod(filter(None, shape)) >= 2**60:
            raise MalformedError("a tensor has an impossible shape")
        self._left -= math.prod(shape)
        if self._left < 0:
            raise InputError(f"The graph's tensors have more than the limit of {MAX_ELEMENTS:,} elements.")
        return math.prod(shape)


def in_order(wanted: Iterable[str], sources_of: Callable[[str], Iterable[str]]) -> list[str]:
    """The wanted nodes and all that they need, each after its sources. Not recursive, so any depth will do."""
    done: dict[str, None] = {}
    for root in wanted:
        path = {} if root in done else {root: iter(sources_of(root))}
        while path:
            waiting = next(reversed(path.values()))
            source = next((source for source in waiting if source not in done), None)
            if source is None:
                done[path.popitem()[0]] = None
            elif source in path:
                raise _cycle([*path][[*path].index(source) :][::-1])
            else:
                path[source] = iter(sources_of(source))
    return list(done)


def _cycle(names: list[str]) -> InputError:
    shown = names if len(names) <= 6 else [*names[:5], "..."]
    return InputError(f"The graph has a cycle: {' -> '.join([*shown, names[0]])}. Loops are not supported.")
