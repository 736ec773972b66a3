"""What a graph file holds, whatever its format, and the checks and limits that apply to it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from seq2seq.errors import InputError, MalformedFileError
from seq2seq.graph.errors import InvalidArgumentError
from seq2seq.graph.node import (
    MAX_RANK,
    VARIABLE_OPS,
    Node,
    check_holds,
    check_new_node,
    dependencies,
    topological_order,
)
from seq2seq.graph.values import Array

MAX_NODES = 1_000_000
MAX_ELEMENTS = 250_000_000  # This limits all of a file's tensors together, since a few bytes can declare any size.


class Contents(NamedTuple):
    """A graph as plain data, which can be saved and drawn. A `Graph` is needed to run it."""

    nodes: Sequence[Node]  # in any order
    values: Mapping[str, Array]  # of the variables that have a value, by name
    about: Mapping[str, Any]  # plain JSON that says where the graph came from and how to draw it


def check_contents(contents: Contents) -> None:
    """Refuse bad names, references to missing nodes, cycles, and values that do not suit their variables."""
    nodes: dict[str, Node] = {}
    for node in contents.nodes:
        check_new_node(node, nodes)
        nodes[node.name] = node
    for node in contents.nodes:
        for name in dependencies(node):
            if name not in nodes:
                raise InputError(f"The node '{node.name}' needs {name!r}, which is not in the graph.")
    topological_order(nodes, lambda name: dependencies(nodes[name]))
    for name, value in contents.values.items():
        if name not in nodes or nodes[name].op not in VARIABLE_OPS:
            raise InputError(f"The value saved for '{name}' belongs to no variable.")
        try:
            check_holds(nodes[name], value)
        except InvalidArgumentError as error:
            raise InputError(f"The value saved for '{name}' does not suit its variable: {error}.") from None


def check_node_count(count: int) -> None:
    if count > MAX_NODES:
        raise InputError(f"The graph has more than the limit of {MAX_NODES:,} nodes.")


class ElementBudget:
    """Counts the elements of a file's tensors against MAX_ELEMENTS, before any memory is allocated for them."""

    def __init__(self) -> None:
        self._left = MAX_ELEMENTS

    def spend(self, shape: Sequence[int]) -> int:
        """Count a tensor of this shape, and return its number of elements."""
        # NumPy cannot make even an empty array if its other sizes multiply to more bytes than it can count.
        if len(shape) > MAX_RANK or any(size < 0 for size in shape) or math.prod(filter(None, shape)) >= 2**60:
            raise MalformedFileError("a tensor has an impossible shape")
        self._left -= math.prod(shape)
        if self._left < 0:
            raise InputError(f"The graph's tensors have more than the limit of {MAX_ELEMENTS:,} elements.")
        return math.prod(shape)
