"""The graph itself: adding nodes, running them, differentiating, saving."""

import difflib
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeAlias, cast

import numpy as np

from seq2seq.arguments import as_path, is_iterable
from seq2seq.autodiff import Tape, Tensor, Variable
from seq2seq.errors import ArgumentTypeError, InputError
from seq2seq.graph import storage
from seq2seq.graph.node import (
    TYPES,
    VARIABLE_OPS,
    Contents,
    MalformedError,
    Node,
    Shape,
    Values,
    check_count,
    check_names,
    declared_shape,
    in_order,
    join,
    sources,
    split,
)
from seq2seq.graph.output import Output
from seq2seq.graph.running import RUNNABLE, Plan, Result, result_count, unknown_operation
from seq2seq.graph.signatures import as_attribute, bind_types, result_type
from seq2seq.graph.state import Cell
from seq2seq.graph.values import Value, array_of, as_type, convert, value_of

Reference: TypeAlias = str | Output
Feeds: TypeAlias = Mapping[Any, Any]  # by Reference

_PLANS_KEPT = 16


class Graph:
    """Nodes by name, and the current values of those that are variables. Nodes are only ever added."""

    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}
        self._cells: dict[str, Cell] = {}
        self._about: Mapping[str, Any] = {}
        self._numbers: Counter[str] = Counter()  # for the names that are not given
        self._plans: dict[object, Plan] = {}

    @property
    def nodes(self) -> Mapping[str, Node]:
        """Each operation's definition, in the order of their making."""
        return MappingProxyType(self._nodes)

    @property
    def variables(self) -> Mapping[str, Variable]:
        """The variables that hold floats, once they have a value. An optimizer takes them as they are."""
        return MappingProxyType({n: cell.value for n, cell in self._cells.items() if isinstance(cell.value, Variable)})

    def __getitem__(self, name: str) -> Output:
        return Output(self, join(*self._find(name)))

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    __iter__ = None  # otherwise Python would try __getitem__ with numbers; `nodes` is what to iterate

    def __repr__(self) -> str:
        return f"<Graph of {len(self._nodes):,} nodes>"

    def placeholder(self, name: str, shape: Sequence[int | None] | None = None, dtype: Any = "float32") -> Output:
        """An input, fed at each run. None is any size, or any shape."""
        attributes = {"dtype": as_attribute("dtype", dtype), "shape": as_attribute("shape", shape)}
        return self._add(Node(name, "Placeholder", attributes=attributes))

    def constant(self, value: Any, dtype: Any = None, *, name: str | None = None) -> Output:
        """An array keeps its type, and Python's numbers become float32, unless `dtype` says otherwise."""
        return self._constant(_converted(value, dtype, "The constant"), name)

    def variable(self, name: str, value: Any, dtype: Any = None) -> Output:
        """It has this value from the start."""
        array = _converted(value, dtype, f"The value of '{name}'")
        output = self._add(Node(name, "VariableV2", attributes={"dtype": array.dtype, "shape": Shape(array.shape)}))
        self._cells[name].write(array)
        return output

    def op(
        self, op: str, /, *inputs: Any, name: str | None = None, after: Iterable[Reference] = (), **attributes: Any
    ) -> Output:
        """Add an operation, and give its first result. Inputs that are not Outputs become constants."""
        if not isinstance(op, str):
            raise ArgumentTypeError(f"An operation is given by its name, such as 'Add', not as {type(op).__name__}.")
        if op not in RUNNABLE or op == "Const":
            own = op in ("Const", "Placeholder", *VARIABLE_OPS)
            raise InputError(
                f"For {op}, call `constant`, `placeholder` or `variable`." if own else unknown_operation(op)
            )
        known = [self._type(self._result(x)) if isinstance(x, Output) else None for x in inputs]
        first = tuple(self._find(reference)[0] for reference in _several(after))
        attributes = {key: as_attribute(key, value) for key, value in attributes.items()}
        try:
            attributes, arrays = bind_types(RUNNABLE[op], inputs, known, attributes)
        except MalformedError as error:
            raise InputError(f"{op} cannot be added: {error}.") from None
        names = [
            x.name if array is None else self._constant(array).name for x, array in zip(inputs, arrays, strict=True)
        ]
        return self._add(Node(self._free_name(op) if name is None else name, op, tuple(names), first, attributes))

    def run(
        self, fetches: Iterable[Reference] = (), feeds: Feeds | None = None, targets: Iterable[Reference] = ()
    ) -> list[Any]:
        """The value of each fetch, as a NumPy array or scalar. Targets are run for their effect alone."""
        values = self._evaluate(_several(fetches), self._fed(feeds), _several(targets))
        return [array_of(value).copy()[()] for value in values]

    def gradients(
        self, of: Reference, against: Iterable[Reference] | None = None, feeds: Feeds | None = None
    ) -> list[Values]:
        """The gradient of one number against each variable or feed named; by default, against all of `variables`."""
        fed, variables = self._fed(feeds), []
        for reference in self.variables if against is None else _several(against):
            name, _ = result = self._result(reference)
            if isinstance(feed := fed.get(result), Tensor) and not isinstance(feed, Variable):
                fed[result] = Variable(feed)
            variable = fed.get(result) if result in fed or name not in self._cells else self._cells[name].stored()
            if not isinstance(variable, Variable):
                raise InputError(f"Gradients are against variables and feeds of floats, and '{name}' is neither.")
            variables.append(variable)
        with Tape() as tape:
            (value,) = self._evaluate([of], fed, [])
        name = join(*self._result(of))
        if array_of(value).size != 1:
            raise InputError(
                f"Gradients are of one number, but '{name}' has shape {value.shape}. Take a sum or a mean."
            )
        if not isinstance(value, Tensor) or tape._gradient_of(value) is None:
            raise InputError(f"'{name}' has no gradient, since it does not vary smoothly with any variable.")
        with np.errstate(all="ignore"):
            return tape.gradients(value, variables)

    def save(self, path: str | os.PathLike[str]) -> None:
        """With the variables' current values. The suffix picks the format: .graphml, .json, .pb or .pbtxt."""
        values = {name: array_of(cell.value) for name, cell in self._cells.items() if cell.value is not None}
        storage.write(as_path(path), Contents(list(self._nodes.values()), values, self._about))

    def _add(self, node: Node) -> Output:
        if not isinstance(node.name, str):
            raise ArgumentTypeError(f"A node's name must be a string, not {type(node.name).__name__}.")
        check_names(node)
        check_count(len(self._nodes) + 1)
        if node.name in self._nodes:
            raise InputError(f"The name '{node.name}' is given to two nodes.")
        self._nodes[node.name] = node
        if node.op in VARIABLE_OPS:
            self._cells[node.name] = Cell(node)
        return Output(self, node.name)

    def _constant(self, array: Values, name: str | None = None) -> Output:
        attributes = {"dtype": array.dtype, "value": array}
        return self._add(Node(self._free_name("Const") if name is None else name, "Const", attributes=attributes))

    def _free_name(self, op: str) -> str:
        while (name := f"{op}_{self._numbers[op]}" if self._numbers[op] else op) in self._nodes:
            self._numbers[op] += 1
        return name

    def _find(self, reference: Reference) -> Result:
        if not isinstance(reference, str | Output):
            raise ArgumentTypeError(f"A node is given by its name or as an Output, not as {type(reference).__name__}.")
        if isinstance(reference, Output) and reference.graph is not self:
            raise InputError(f"'{reference.name}' belongs to another graph. Give its name, to mean this graph's node.")
        name, result = split(reference if isinstance(reference, str) else reference.name)
        if name not in self._nodes:
            near = difflib.get_close_matches(name, self._nodes, 1)
            raise InputError(f"The graph has no node '{name}'." + (f" Did you mean '{near[0]}'?" if near else ""))
        return name, result

    def _result(self, reference: Reference) -> Result:
        name, result = self._find(reference)
        count = result_count(self._nodes[name])
        if count is not None and result >= count:
            raise InputError(
                f"'{name}' has no result {result}." if count else f"'{name}' has no result: make it a target."
            )
        return name, result

    def _type(self, result: Result) -> np.dtype[Any]:
        return result_type(self._nodes[result[0]], result[1]) or TYPES["float32"]

    def _fed(self, feeds: Feeds | None) -> dict[Result, Value]:
        if feeds and not isinstance(feeds, Mapping):
            raise ArgumentTypeError(f"feeds must be a mapping from nodes to values, not {type(feeds).__name__}.")
        fed = {}
        for reference, given in (feeds or {}).items():
            name, number = result = self._result(reference)
            node = self._nodes[name]
            array = _converted(given, result_type(node, number), f"The feed for '{name}'")
            if not number and node.op != "Const" and not declared_shape(node).admits(array.shape):
                raise InputError(
                    f"The feed for '{name}' has shape {array.shape}, but {declared_shape(node)} is needed."
                )
            fed[result] = value_of(array)
        return fed

    def _evaluate(self, fetches: list[Reference], fed: dict[Result, Value], targets: list[Reference]) -> list[Value]:
        if "trace" in self._about:
            raise InputError("This graph is a picture of a model, with no weights. To run the model, use seq2seq.load.")
        wanted = tuple(map(self._result, fetches)), tuple(self._find(target)[0] for target in targets), frozenset(fed)
        if (plan := self._plans.get(wanted)) is None:
            if len(self._plans) >= _PLANS_KEPT:
                self._plans.clear()
            plan = self._plans[wanted] = Plan(self._nodes, *wanted)
        return plan.run(self._cells, fed)


def load(path: str | os.PathLike[str]) -> Graph:
    """Open a .graphml or .json file that `save` or `s2s visualize` wrote, or a TensorFlow GraphDef (.pb, .pbtxt)."""
    path = as_path(path)
    contents = storage.read(path)
    try:
        return assemble(contents)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def assemble(contents: Contents) -> Graph:
    """A graph of nodes that come in any order."""
    graph = Graph()
    graph._about = contents.about
    for node in contents.nodes:
        graph._add(node)
    for node in contents.nodes:
        for source in sources(node):
            if source not in graph:
                raise InputError(f"The node '{node.name}' needs {source!r}, which is not in the graph.")
    in_order(graph._nodes, lambda name: sources(graph._nodes[name]))
    for name, value in contents.values.items():
        if name not in graph._cells:
            raise InputError(f"The value saved for '{name}' belongs to no variable.")
        try:
            graph._cells[name].write(value)
        except MalformedError as error:
            raise InputError(f"The value saved for '{name}' does not suit its variable: {error}.") from None
    return graph


def _several(references: Iterable[Reference]) -> list[Reference]:
    if isinstance(references, str | Output) or not is_iterable(references):
        return [cast(Reference, references)]
    return list(references)


def _converted(value: Any, dtype: Any, what: str) -> Values:
    try:
        return convert(value, None if dtype is None else as_type(dtype))
    except MalformedError as error:
        raise InputError(f"{what} cannot be used: {str(error).rstrip('.')}.") from None
