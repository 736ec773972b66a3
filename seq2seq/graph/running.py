"""Running a graph: finding the nodes that a run needs, ordering them, and computing each in turn."""

import difflib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.errors import InputError
from seq2seq.graph.definition import Operation
from seq2seq.graph.errors import InvalidArgumentError
from seq2seq.graph.node import VARIABLE_OPS, Node, split_reference, topological_order
from seq2seq.graph.operations import OPERATIONS
from seq2seq.graph.state import UPDATES, VariableState
from seq2seq.graph.values import Value, to_value

RUNNABLE = OPERATIONS | UPDATES
_CHECKPOINT_OPS = ("Save", "SaveV2", "SaveSlices", "Restore", "RestoreV2", "RestoreSlice", "MergeV2Checkpoints")

Result = tuple[str, int]  # A node's name, and the number of one of its results.


class _Step(NamedTuple):
    node: Node
    operation: Operation
    inputs: list[Result]
    last_uses: list[Result]  # No later step needs these results, so their memory is freed.


class ExecutionPlan:
    """The steps of one run.

    The whole plan is made before any step runs, so a missing feed or an unknown operation changes no variable.
    """

    def __init__(
        self, nodes: Mapping[str, Node], fetches: Sequence[Result], targets: Sequence[str], fed: Collection[Result]
    ) -> None:
        def needs(name: str) -> list[str]:
            node = nodes[name]
            results = [*map(split_reference, node.inputs), *((source, 0) for source in node.after)]
            return [source for source, number in results if (source, number) not in fed]

        # Fetches come first, so a loss that is fetched along with an update is the loss before that update.
        wanted = [
            name for name, result in (*fetches, *((target, 0) for target in targets)) if (name, result) not in fed
        ]
        needed = [nodes[name] for name in topological_order(wanted, needs)]
        self._fetches = fetches
        self._variables = [node.name for node in needed if node.op in VARIABLE_OPS]
        self._steps = [_plan_step(node, nodes) for node in needed if node.op not in VARIABLE_OPS]
        last_use = {result: step for step in self._steps for result in step.inputs}
        for result in last_use.keys() - fetches:
            last_use[result].last_uses.append(result)

    def run(self, states: Mapping[str, VariableState], feeds: Mapping[Result, Value]) -> list[Value]:
        values: dict[Result, Value | VariableState] = {(name, 0): states[name] for name in self._variables}
        values.update(feeds)
        with np.errstate(all="ignore"):  # Infinity and NaN are values like any other.
            for node, operation, inputs, last_uses in self._steps:
                arguments = [values[result] for result in inputs]
                for number, result in enumerate(_apply(node, operation, arguments)):
                    values.setdefault((node.name, number), result)  # A value that was fed is not replaced.
                for unneeded in last_uses:
                    del values[unneeded]
        return [_read(values[fetch]) for fetch in self._fetches]


def result_count(node: Node) -> int | None:
    """Return the number of a node's results, or None if its operation is not known."""
    if node.op in RUNNABLE:
        return len(RUNNABLE[node.op].gives.split())
    return 1 if node.op in (*VARIABLE_OPS, "Placeholder") else None


def unknown_operation(op: str) -> str:
    """Return the message for an operation that cannot be run."""
    if op in _CHECKPOINT_OPS:
        return f"{op} is never run: the graph's `save` and `load` keep its variables."
    near = difflib.get_close_matches(op, RUNNABLE, 1, 0.8)
    return f"The operation {op} is not one that s2s can run." + (f" The nearest is {near[0]}." if near else "")


def _plan_step(node: Node, nodes: Mapping[str, Node]) -> _Step:
    if node.op == "Placeholder":
        raise InputError(f"This run needs a value for the placeholder '{node.name}'. Give one in `feeds`.")
    if node.op not in RUNNABLE:
        raise InputError(f"This run needs the node '{node.name}'. {unknown_operation(node.op)}")
    inputs = [split_reference(reference) for reference in node.inputs]
    try:
        RUNNABLE[node.op].input_types(len(inputs))
    except InvalidArgumentError as error:
        raise InputError(f"The node '{node.name}' ({node.op}) cannot run: {error}.") from None
    for name, result in inputs:
        if (count := result_count(nodes[name])) is not None and result >= count:
            raise InputError(f"The node '{node.name}' takes result {result} of '{name}', which has no such result.")
    return _Step(node, RUNNABLE[node.op], inputs, [])


def _apply(node: Node, operation: Operation, arguments: list[Value | VariableState]) -> list[Value | VariableState]:
    """Compute one node, and return its results."""
    is_update = node.op in UPDATES
    inputs = [_read(argument) for argument in (arguments[1:] if is_update else arguments)]
    try:
        if is_update:
            operation.check_types(inputs, skipped=1)
            if not isinstance(arguments[0], VariableState):
                raise InvalidArgumentError("its first input is not a variable")
            return [operation.compute(node.attributes, arguments[0], *inputs)]
        operation.check_types(inputs)
        results = operation.compute(node.attributes, *inputs)
    except InvalidArgumentError as error:
        shapes = " and ".join(str(value.shape) for value in inputs)
        given = f" on inputs of shape {shapes}" if inputs else ""
        raise InputError(f"The node '{node.name}' ({node.op}) cannot run{given}: {error}.") from error
    return [to_value(result) for result in (results if isinstance(results, tuple) else (results,))]


def _read(value: Value | VariableState) -> Value:
    return value.read() if isinstance(value, VariableState) else value
