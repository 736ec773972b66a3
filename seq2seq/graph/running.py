"""One run of a graph: which nodes it needs, in which order, and the loop over them."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.errors import InputError
from seq2seq.graph.definition import Operation
from seq2seq.graph.node import VARIABLE_OPS, MalformedError, Node, in_order, split
from seq2seq.graph.operations import OPERATIONS
from seq2seq.graph.state import UPDATES, Cell
from seq2seq.graph.values import Value, value_of

RUNNABLE = OPERATIONS | UPDATES
_CHECKPOINT_OPS = ("Save", "SaveV2", "SaveSlices", "Restore", "RestoreV2", "RestoreSlice", "MergeV2Checkpoints")

Result = tuple[str, int]  # a node, and which of its results


class _Step(NamedTuple):
    node: Node
    operation: Operation
    inputs: list[Result]
    spent: list[Result]  # what no later step needs


class Plan:
    """It is made before anything runs, so a missing feed or an unknown operation changes no variable."""

    def __init__(
        self, nodes: Mapping[str, Node], fetches: Sequence[Result], targets: Sequence[str], fed: Collection[Result]
    ) -> None:
        def needs(name: str) -> list[str]:
            inputs = [source for source, result in map(split, nodes[name].inputs) if (source, result) not in fed]
            return inputs + [source for source in nodes[name].after if (source, 0) not in fed]

        # Fetches come first, so that a loss is that from before the update which is run along with it.
        wanted = [
            name for name, result in (*fetches, *((target, 0) for target in targets)) if (name, result) not in fed
        ]
        needed = [nodes[name] for name in in_order(wanted, needs)]
        self._fetches = fetches
        self._variables = [node.name for node in needed if node.op in VARIABLE_OPS]
        self._steps = [_step(node, nodes) for node in needed if node.op not in VARIABLE_OPS]
        last_use = {result: step for step in self._steps for result in step.inputs}
        for result in last_use.keys() - fetches:
            last_use[result].spent.append(result)

    def run(self, cells: Mapping[str, Cell], feeds: Mapping[Result, Value]) -> list[Value]:
        values: dict[Result, Value | Cell] = {(name, 0): cells[name] for name in self._variables}
        values.update(feeds)
        with np.errstate(all="ignore"):  # infinity and NaN are values like any other
            for node, operation, inputs, spent in self._steps:
                arguments = [values[result] for result in inputs]
                for number, result in enumerate(_apply(node, operation, arguments)):
                    values.setdefault((node.name, number), result)  # a feed stands
                for result_spent in spent:
                    del values[result_spent]
        return [_read(values[fetch]) for fetch in self._fetches]


def result_count(node: Node) -> int | None:
    """None for an operation that is not known."""
    if node.op in RUNNABLE:
        return len(RUNNABLE[node.op].gives.split())
    return 1 if node.op in (*VARIABLE_OPS, "Placeholder") else None


def unknown_operation(op: str) -> str:
    if op in _CHECKPOINT_OPS:
        return f"{op} is never run: the graph's `save` and `load` keep its variables."
    near = difflib.get_close_matches(op, RUNNABLE, 1, 0.8)
    return f"The operation {op} is not one that s2s can run." + (f" The nearest is {near[0]}." if near else "")


def _step(node: Node, nodes: Mapping[str, Node]) -> _Step:
    if node.op == "Placeholder":
        raise InputError(f"This run needs a value for the placeholder '{node.name}'. Give one in `feeds`.")
    if node.op not in RUNNABLE:
        raise InputError(f"This run needs the node '{node.name}'. {unknown_operation(node.op)}")
    inputs = [split(reference) for reference in node.inputs]
    try:
        RUNNABLE[node.op].input_types(len(inputs))
    except MalformedError as error:
        raise InputError(f"The node '{node.name}' ({node.op}) cannot run: {error}.") from None
    for name, result in inputs:
        if (count := result_count(nodes[name])) is not None and result >= count:
            raise InputError(f"The node '{node.name}' takes result {result} of '{name}', which has no such result.")
    return _Step(node, RUNNABLE[node.op], inputs, [])


def _apply(node: Node, operation: Operation, arguments: list[Value | Cell]) -> list[Value | Cell]:
    updates = node.op in UPDATES
    inputs = [_read(argument) for argument in arguments[updates:]]
    try:
        operation.check_types(inputs, skipped=int(updates))
        if not updates:
            results = operation.compute(node.attributes, *inputs)
            return [value_of(result) for result in (results if isinstance(results, tuple) else (results,))]
        if not isinstance(arguments[0], Cell):
            raise MalformedError("its first input is not a variable")
        return [operation.compute(node.attributes, arguments[0], *inputs)]
    except InputError:
        raise
    except ValueError as error:
        # Types and attributes have been checked. This is also how NumPy and the core refuse shapes and axes.
        problem = str(error).rstrip(". ")
        shapes = " and ".join(str(value.shape) for value in inputs)
        given = f" on inputs of shape {shapes}" if inputs else ""
        raise InputError(f"The node '{node.name}' ({node.op}) cannot run{given}: {problem}.") from error


def _read(value: Value | Cell) -> Value:
    return value.read() if isinstance(value, Cell) else value
