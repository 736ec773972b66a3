"""Tracing a model's forward pass into a graph. A node's name is the path of its modules, such as encoder/norm/add."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tape import observing
from seq2seq.graph.contents import Contents
from seq2seq.graph.node import Node, Shape, join_reference
from seq2seq.graph.values import TYPES
from seq2seq.nn.module import Module, walk


class Tokens(NamedTuple):
    """One of a model's inputs.

    Token ids are not tensors, so the trace cannot follow them. It recognises the op that reads them by its embedding
    table and by the number of rows that it returns.
    """

    name: str
    length: int
    embedding: Module
    table: Tensor

    @property
    def letter(self) -> str:
        return self.name[0].upper()


class Call(NamedTuple):
    """The modules from which an op was called, and its options."""

    modules: list[Module]  # the modules whose methods were running, outermost first
    options: dict[str, int]  # the op's keyword arguments that are integers or True, such as `heads`


def current_call(op: str) -> Call:
    """Find the call of this op on the Python stack. Since only an observer does this, it costs training nothing."""
    modules: list[Module] = []
    options: dict[str, int] = {}
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        code = frame.f_code
        if code.co_name == op and not modules:
            keywords = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
            options = {key: value for key in keywords if isinstance(value := frame.f_locals[key], int) and value}
        if code.co_varnames[:1] == ("self",) and isinstance(owner := frame.f_locals.get("self"), Module):
            modules.append(owner)
    return Call(list(dict.fromkeys(reversed(modules))), options)


@dataclass(eq=False)
class _Op:
    op: str
    call: Call
    inputs: list[Tensor]
    outputs: Sequence[Tensor]
    carried: list[Tensor] = field(default_factory=list)  # the inputs of its later steps, if it is in a loop


def trace(model: Module, forward: Callable[[], object], inputs: Sequence[Tokens], title: str) -> Contents:
    """Call `forward`, and return the graph of the ops that it applies. A recurrent layer's step is kept only once."""
    ops: dict[object, _Op] = {}
    makers: dict[Tensor, tuple[_Op, int]] = {}
    parameters = {parameter: name for name, parameter in model.parameters().items()}

    def observe(op: str, given: Sequence[Tensor | None], outputs: Sequence[Tensor]) -> None:
        tensors = [tensor for tensor in given if tensor is not None]
        weights = tuple(tensor for tensor in tensors if tensor in parameters)
        # An op that applies the same weights again and again to a single row is a step of a loop over time.
        key = (op, weights) if weights and outputs[0].shape[:1] == (1,) else len(ops)
        if key in ops:
            ops[key].carried += tensors
        else:
            ops[key] = _Op(op, current_call(op), tensors, outputs)
        makers.update({output: (ops[key], result) for result, output in enumerate(outputs)})

    with observing(observe):
        forward()
    return _Writer(model, list(ops.values()), makers, inputs).contents(title)


class _Writer:
    """Names the ops and the weights, and makes nodes of them."""

    def __init__(
        self, model: Module, ops: list[_Op], makers: dict[Tensor, tuple[_Op, int]], inputs: Sequence[Tokens]
    ) -> None:
        self._model, self._ops, self._makers, self._inputs = model, ops, makers, inputs
        self._parameters: dict[Tensor, str] = {parameter: name for name, parameter in model.parameters().items()}
        # A module that is shared keeps the first of its paths.
        self._paths = {module: path for path, module in reversed(list(walk(model)))}
        # A module's box lies inside the box of its caller. A module may also be called from further out, as when
        # cross-attention computes its keys ahead of time. Its longest chain of callers decides where it is drawn.
        self._callers: dict[Module, list[Module]] = {}
        for op in ops:
            modules = [module for module in op.call.modules if module is not model]
            for depth, module in enumerate(modules):
                self._callers[module] = max(self._callers.get(module, []), modules[:depth], key=len)
        self._nodes: dict[str, Node] = {}
        self._names: dict[_Op | Tensor, str] = {}
        self._kinds: dict[str, str] = {}  # each box's class
        self._used: Counter[str] = Counter()

    def contents(self, title: str) -> Contents:
        for tokens in self._inputs:
            attributes = {"dtype": TYPES["int32"], "shape": Shape((tokens.letter,))}
            self._nodes[tokens.name] = Node(tokens.name, "Placeholder", attributes=attributes)
        *inner, logits = self._ops
        boxes = {op: self._box(op) for op in inner} | {logits: ""}  # The output is outside all boxes, like the inputs.
        self._move_into_layers(boxes)
        self._used.update(self._kinds.keys())
        for op, box in boxes.items():
            self._names[op] = self._free_name(box + self._own_name(op))
        for op, box in boxes.items():
            self._add(op, box)
        letters = {tokens.letter: f"{tokens.name} tokens" for tokens in self._inputs}
        return Contents(
            list(self._nodes.values()), {}, {"trace": {"title": title, "letters": letters, "boxes": self._kinds}}
        )

    def _move_into_layers(self, boxes: dict[_Op, str]) -> None:
        """Move the concatenation before a numbered layer, and the residual sum after it, into that layer's box."""

        def is_layer(inner: str, outer: str) -> bool:
            return re.fullmatch(rf"{re.escape(outer)}[^/]*\.\d+/", inner) is not None

        def layer_of(op: _Op, outer: str) -> str:
            return outer + boxes[op].removeprefix(outer).partition("/")[0] + "/"

        for op in self._ops:
            if op.inputs and op.inputs[0] in self._makers:
                maker = self._makers[op.inputs[0]][0]
                if op.op == "add" and is_layer(layer := layer_of(maker, boxes[op]), boxes[op]):
                    boxes[op] = layer
                elif maker.op == "concatenate" and is_layer(layer := layer_of(op, boxes[maker]), boxes[maker]):
                    boxes[maker] = layer

    def _add(self, op: _Op, box: str) -> None:
        tokens = self._tokens(op)
        inputs = [tokens.name] if tokens and tokens.table in op.inputs else []
        for tensor in op.inputs:
            if tensor in self._parameters:
                inputs.append(self._variable(tensor, box))
            elif tensor in self._makers:  # Any other tensor is a constant, such as a state's first zeros.
                inputs.append(self._reference(tensor))
        attributes: dict[str, Any] = op.call.options | {"_output_shapes": [self._shape(one) for one in op.outputs]}
        later = dict.fromkeys(self._reference(tensor) for tensor in op.carried if tensor in self._makers)
        if op.carried:
            attributes["_from_last_step"] = [reference for reference in later if reference not in inputs]
        name = self._names[op]
        self._nodes[name] = Node(name, op.op, tuple(dict.fromkeys(inputs)), (), attributes)

    def _variable(self, parameter: Tensor, box: str) -> str:
        if parameter not in self._names:
            path = self._parameters[parameter]
            name = self._names[parameter] = self._free_name(box + path.rpartition(".")[2])
            attributes = {"dtype": parameter.dtype, "shape": Shape(parameter.shape), "_parameter": path}
            self._nodes[name] = Node(name, "VariableV2", attributes=attributes)
        return self._names[parameter]

    def _reference(self, tensor: Tensor) -> str:
        maker, result = self._makers[tensor]
        return join_reference(self._names[maker], result)

    def _shape(self, tensor: Tensor) -> Shape:
        letters = {tokens.length: tokens.letter for tokens in self._inputs}
        return Shape(tuple(letters.get(size, size) for size in tensor.shape))

    def _tokens(self, op: _Op) -> Tokens | None:
        """Return the input that this op helps to embed, if any. A module that embeds both sides is drawn twice."""
        inside = (tokens for tokens in self._inputs if tokens.embedding in op.call.modules)
        return next((tokens for tokens in inside if tokens.length == len(op.outputs[0])), None)

    def _own_name(self, op: _Op) -> str:
        if (tokens := self._tokens(op)) and op.op == "embedding":
            return "tokens" if tokens.table in op.inputs else "positions"
        return "logits" if op is self._ops[-1] else op.op

    def _box(self, op: _Op) -> str:
        """Return the path of the box that holds this op, such as "encoder/layers.0/"."""
        chain = [module for module in op.call.modules if module is not self._model][-1:]
        while chain and self._callers[chain[0]]:
            chain.insert(0, self._callers[chain[0]][-1])
        box, tokens = "", self._tokens(op)
        for depth, module in enumerate(chain):
            path = self._paths[module]
            name = min([path, *(path.removeprefix(f"{self._paths[outer]}.") for outer in chain[:depth])], key=len)
            box += f"{tokens.name}_embedding" if tokens and module is tokens.embedding else name
            self._kinds[box] = type(module).__name__
            box += "/"
        return box

    def _free_name(self, name: str) -> str:
        self._used[name] += 1
        return name if self._used[name] == 1 else f"{name}_{self._used[name]}"
