"""`Graph`, which adds nodes, runs them and saves them, and `Output`, which stands for a node's result."""

from __future__ import annotations

import difflib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, TypeAlias, cast

import numpy as np

from seq2seq.arguments import as_path, is_iterable
from seq2seq.autodiff import Tape, Tensor, Variable
from seq2seq.autodiff.tape import is_recorded
from seq2seq.errors import ArgumentTypeError, InputError
from seq2seq.graph import storage
from seq2seq.graph.contents import Contents, check_node_count
from seq2seq.graph.errors import InvalidArgumentError
from seq2seq.graph.node import (
    VARIABLE_OPS,
    Node,
    Shape,
    check_new_node,
    declared_shape,
    join_reference,
    split_reference,
)
from seq2seq.graph.running import RUNNABLE, ExecutionPlan, Result, result_count, unknown_operation
from seq2seq.graph.signatures import as_attribute, bind_types, result_type
from seq2seq.graph.state import VariableState
from seq2seq.graph.values import TYPES, Array, Value, as_type, convert, to_numpy, to_value

_MAX_CACHED_PLANS = 16


def _operators(op: str) -> tuple[Callable[[Output, Any], Output], Callable[[Output, Any], Output]]:
    """Return the methods for `output + other` and `other + output`, where `op` is "Add"."""

    def forward(self: Output, other: Any) -> Output:
        return self.graph.op(op, self, other)

    def reflected(self: Output, other: Any) -> Output:
        return self.graph.op(op, other, self)

    return forward, reflected


@dataclass(frozen=True)
class Output:
    """A node's result, which has no value until the graph is run. Its operators add nodes to the graph.

    `Graph.run` and `Graph.gradients` accept its `name` in its place.
    """

    graph: Graph
    name: str

    __array_ufunc__ = None  # This makes NumPy leave `array * output` to __rmul__.

    __add__, __radd__ = _operators("Add")
    __sub__, __rsub__ = _operators("Sub")
    __mul__, __rmul__ = _operators("Mul")
    __truediv__, __rtruediv__ = _operators("RealDiv")
    __pow__, __rpow__ = _operators("Pow")
    __matmul__, __rmatmul__ = _operators("MatMul")

    def __neg__(self) -> Output:
        return self.graph.op("Neg", self)

    def __abs__(self) -> Output:
        return self.graph.op("Abs", self)

    def __bool__(self) -> bool:
        raise TypeError(f"'{self.name}' is neither true nor false until the graph is run.")

    def sum(self, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Output:
        return self.graph.op("Sum", self, self._axes(axis), keep_dims=keepdims)

    def mean(self, axis: int | Sequence[int] | None = None, keepdims: bool = False) -> Output:
        return self.graph.op("Mean", self, self._axes(axis), keep_dims=keepdims)

    def named(self, name: str) -> Output:
        """Return the same result under a name of your choice, by which you can find it in a saved graph."""
        return self.graph.op("Identity", self, name=name)

    def _axes(self, axis: int | Sequence[int] | None) -> int | Sequence[int] | Output:
        """Return the axes to reduce. None means all of them, which are only known when the graph is run."""
        return self.graph.op("Range", 0, self.graph.op("Rank", self), 1) if axis is None else axis


Reference: TypeAlias = str | Output
Feeds: TypeAlias = Mapping[Any, Any]  # The keys are References.


class Graph:
    """A computation that is built first and run later. It holds its variables' values. No node is ever removed."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._states: dict[str, VariableState] = {}
        self._about: Mapping[str, Any] = {}
        self._numbers: Counter[str] = Counter()  # The next number for a generated name, such as Add_2.
        self._plans: dict[object, ExecutionPlan] = {}

    @property
    def nodes(self) -> Mapping[str, Node]:
        """Return each node by its name, in the order in which they were added."""
        return MappingProxyType(self._nodes)

    @property
    def variables(self) -> Mapping[str, Variable]:
        """Return the float variables that have a value, by name. An optimizer can update them directly."""
        values = {name: state.value for name, state in self._states.items() if isinstance(state.value, Variable)}
        return MappingProxyType(values)

    def __getitem__(self, name: str) -> Output:
        return Output(self, join_reference(*self._find(name)))

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    __iter__ = None  # Otherwise Python would call __getitem__ with numbers. Iterate over `nodes` instead.

    def __repr__(self) -> str:
        return f"<Graph of {len(self._nodes):,} nodes>"

    def placeholder(self, name: str, shape: Sequence[int | None] | None = None, dtype: Any = "float32") -> Output:
        """Add an input that is fed at each run. A size of None admits any size, and a shape of None any shape."""
        attributes = {"dtype": as_attribute("dtype", dtype), "shape": as_attribute("shape", shape)}
        return self._add(Node(name, "Placeholder", attributes=attributes))

    def constant(self, value: Any, dtype: Any = None, *, name: str | None = None) -> Output:
        """Add a constant. With no `dtype`, an array keeps its type and Python's numbers become float32."""
        return self._constant(_convert(value, dtype, "The constant"), name)

    def variable(self, name: str, value: Any, dtype: Any = None) -> Output:
        """Add a variable that starts with this value. Its type is chosen as a constant's is."""
        array = _convert(value, dtype, f"The value of '{name}'")
        output = self._add(Node(name, "VariableV2", attributes={"dtype": array.dtype, "shape": Shape(array.shape)}))
        self._states[name].write(array)
        return output

    def op(
        self, op: str, /, *inputs: Any, name: str | None = None, after: Iterable[Reference] = (), **attributes: Any
    ) -> Output:
        """Add an operation, and return its first result. Inputs that are not Outputs become constants."""
        if not isinstance(op, str):
            raise ArgumentTypeError(f"An operation is given by its name, such as 'Add', not as {type(op).__name__}.")
        if op in ("Const", "Placeholder", *VARIABLE_OPS):
            raise InputError(f"For {op}, call `constant`, `placeholder` or `variable`.")
        if op not in RUNNABLE:
            raise InputError(unknown_operation(op))
        known = [self._type(self._result(x)) if isinstance(x, Output) else None for x in inputs]
        control_inputs = tuple(self._find(reference)[0] for reference in _as_list(after))
        attributes = {key: as_attribute(key, value) for key, value in attributes.items()}
        try:
            attributes, arrays = bind_types(RUNNABLE[op], inputs, known, attributes)
        except InvalidArgumentError as error:
            raise InputError(f"{op} cannot be added: {error}.") from None
        names = [
            x.name if array is None else self._constant(array).name for x, array in zip(inputs, arrays, strict=True)
        ]
        name = self._free_name(op) if name is None else name
        return self._add(Node(name, op, tuple(names), control_inputs, attributes))

    def run(
        self, fetches: Iterable[Reference] = (), feeds: Feeds | None = None, targets: Iterable[Reference] = ()
    ) -> list[Any]:
        """Return the value of each fetch, as a NumPy array or scalar. Targets are run only for their effects."""
        values = self._evaluate(_as_list(fetches), self._convert_feeds(feeds), _as_list(targets))
        return [to_numpy(value).copy()[()] for value in values]

    def gradients(
        self, of: Reference, against: Iterable[Reference] | None = None, feeds: Feeds | None = None
    ) -> list[Array]:
        """Return the gradient of the scalar `of` against each variable or feed in `against`, or all of `variables`."""
        fed, variables = self._convert_feeds(feeds), []
        for reference in self.variables if against is None else _as_list(against):
            name, _ = result = self._result(reference)
            if isinstance(feed := fed.get(result), Tensor) and not isinstance(feed, Variable):
                fed[result] = Variable(feed)
            variable = fed.get(result)
            if variable is None and name in self._states:
                variable = self._states[name].stored()
            if not isinstance(variable, Variable):
                raise InputError(f"Gradients are against variables and feeds of floats, and '{name}' is neither.")
            variables.append(variable)
        with Tape() as tape:
            (value,) = self._evaluate([of], fed, [])
        name = join_reference(*self._result(of))
        if to_numpy(value).size != 1:
            raise InputError(
                f"Gradients are of one number, but '{name}' has shape {value.shape}. Take a sum or a mean."
            )
        if not isinstance(value, Tensor) or not is_recorded(tape, value):
            raise InputError(f"'{name}' has no gradient, since it does not vary smoothly with any variable.")
        with np.errstate(all="ignore"):
            return tape.gradients(value, variables)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the graph with its variables' values. The suffix picks the format: .graphml, .json, .pb or .pbtxt."""
        values = {name: to_numpy(state.value) for name, state in self._states.items() if state.value is not None}
        storage.write(as_path(path), Contents(list(self._nodes.values()), values, self._about))

    def _add(self, node: Node) -> Output:
        if not isinstance(node.name, str):
            raise ArgumentTypeError(f"A node's name must be a string, not {type(node.name).__name__}.")
        check_new_node(node, self._nodes)
        check_node_count(len(self._nodes) + 1)
        self._nodes[node.name] = node
        if node.op in VARIABLE_OPS:
            self._states[node.name] = VariableState(node)
        return Output(self, node.name)

    def _constant(self, array: Array, name: str | None = None) -> Output:
        attributes = {"dtype": array.dtype, "value": array}
        return self._add(Node(self._free_name("Const") if name is None else name, "Const", attributes=attributes))

    def _free_name(self, op: str) -> str:
        while (name := f"{op}_{self._numbers[op]}" if self._numbers[op] else op) in self._nodes:
            self._numbers[op] += 1
        return name

    def _find(self, reference: Reference) -> Result:
        """Return the node and the result that a reference names. The node has to exist, but may have no result."""
        if not isinstance(reference, str | Output):
            raise ArgumentTypeError(f"A node is given by its name or as an Output, not as {type(reference).__name__}.")
        if isinstance(reference, Output) and reference.graph is not self:
            raise InputError(f"'{reference.name}' belongs to another graph. Give its name, to mean this graph's node.")
        name, result = split_reference(reference if isinstance(reference, str) else reference.name)
        if name not in self._nodes:
            near = difflib.get_close_matches(name, self._nodes, 1)
            raise InputError(f"The graph has no node '{name}'." + (f" Did you mean '{near[0]}'?" if near else ""))
        return name, result

    def _result(self, reference: Reference) -> Result:
        """Do as `_find`, and refuse a result that the node does not have."""
        name, result = self._find(reference)
        count = result_count(self._nodes[name])
        if count is not None and result >= count:
            raise InputError(
                f"'{name}' has no result {result}." if count else f"'{name}' has no result: make it a target."
            )
        return name, result

    def _type(self, result: Result) -> np.dtype[Any]:
        return result_type(self._nodes[result[0]], result[1]) or TYPES["float32"]

    def _convert_feeds(self, feeds: Feeds | None) -> dict[Result, Value]:
        """Return the feeds, converted to the types of the results that they replace."""
        if feeds and not isinstance(feeds, Mapping):
            raise ArgumentTypeError(f"feeds must be a mapping from nodes to values, not {type(feeds).__name__}.")
        fed = {}
        for reference, given in (feeds or {}).items():
            name, number = result = self._result(reference)
            node = self._nodes[name]
            array = _convert(given, result_type(node, number), f"The feed for '{name}'")
            if not number and node.op != "Const" and not declared_shape(node).admits(array.shape):
                raise InputError(
                    f"The feed for '{name}' has shape {array.shape}, but {declared_shape(node)} is needed."
                )
            fed[result] = to_value(array)
        return fed

    def _evaluate(self, fetches: list[Reference], fed: dict[Result, Value], targets: list[Reference]) -> list[Value]:
        if "trace" in self._about:
            raise InputError("This graph is a picture of a model, with no weights. To run the model, use seq2seq.load.")
        wanted = tuple(map(self._result, fetches)), tuple(self._find(target)[0] for target in targets), frozenset(fed)
        if (plan := self._plans.get(wanted)) is None:
            if len(self._plans) >= _MAX_CACHED_PLANS:
                self._plans.clear()
            plan = self._plans[wanted] = ExecutionPlan(self._nodes, *wanted)
        return plan.run(self._states, fed)


class _LoadedGraph(Graph):
    """A graph that starts with the checked contents of a file."""

    def __init__(self, contents: Contents) -> None:
        super().__init__()
        self._about = contents.about
        for node in contents.nodes:
            self._add(node)
        for name, value in contents.values.items():
            self._states[name].write(value)


def load(path: str | os.PathLike[str]) -> Graph:
    """Open a .graphml or .json file that `save` or `s2s visualize` wrote, or a TensorFlow GraphDef (.pb, .pbtxt)."""
    return _LoadedGraph(storage.read(as_path(path)))


def _as_list(references: Iterable[Reference]) -> list[Reference]:
    """Return the references as a list. A single reference is accepted in place of a list."""
    if isinstance(references, str | Output) or not is_iterable(references):
        return [cast(Reference, references)]
    return list(references)


def _convert(value: Any, dtype: Any, what: str) -> Array:
    try:
        return convert(value, None if dtype is None else as_type(dtype))
    except InvalidArgumentError as error:
        raise InputError(f"{what} cannot be used: {str(error).rstrip('.')}.") from None
