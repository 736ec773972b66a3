"""A graph's variables, and the operations that change them."""

from typing import Any

import numpy as np

from seq2seq import optim
from seq2seq.autodiff import Tensor, Variable
from seq2seq.errors import InputError
from seq2seq.graph.definition import ANY_TYPE, NO_BOOL, Attributes, Operation
from seq2seq.graph.node import STRING, MalformedError, Node, Values, declared_shape, type_name
from seq2seq.graph.values import Value, array_of, convert


class Cell:
    """Where a variable's value is kept. It is read when an operation needs it, so assignments are seen in order."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.value: Variable | Values | None = None  # floats stay in one Variable, which optimizers may hold

    def stored(self) -> Variable | Values:
        if self.value is None:
            raise InputError(
                f"The variable '{self._node.name}' has no value yet. "
                'First run the node that initialises it, often with run(targets=["init"]).'
            )
        return self.value

    def read(self) -> Value:
        value = self.stored()
        return value.reshape(value.shape) if isinstance(value, Tensor) else value  # a copy, which no update can change

    def write(self, value: Value) -> "Cell":
        dtype, shape = self._node.attributes.get("dtype"), declared_shape(self._node)
        if not isinstance(dtype, np.dtype) or dtype != value.dtype or not shape.admits(value.shape):
            raise MalformedError(f"'{self._node.name}' cannot hold {type_name(value.dtype)} of shape {value.shape}")
        if isinstance(self.value, Variable):
            if self.value.shape != value.shape:
                raise MalformedError(f"'{self._node.name}' has shape {self.value.shape}, which never changes")
            self.value.assign(value)
        else:
            self.value = Variable(value) if dtype.kind == "f" else convert(array_of(value), dtype)
        return self


def _add(_: Attributes, cell: Cell, change: Any) -> Cell:
    if change.dtype != cell.stored().dtype and STRING in (change.dtype, cell.stored().dtype):
        raise MalformedError("it cannot add strings and numbers")
    return cell.write(np.asarray(array_of(cell.stored()) + array_of(change), change.dtype))


def _descend(_: Attributes, cell: Cell, rate: Value, gradient: Value) -> Cell:
    if not isinstance(variable := cell.stored(), Variable):
        raise MalformedError("its variable does not hold floats")
    if array_of(rate).size != 1 or not array_of(rate).item() >= 0:
        raise MalformedError("its learning rate is not one number of at least 0")
    if gradient.shape != variable.shape:
        raise MalformedError(f"its gradient does not have the variable's shape, {variable.shape}")
    optim.SGD([variable], array_of(rate).item()).step([array_of(gradient)])
    return cell


# Each takes a variable itself as its first input, and gives it again.
UPDATES = {
    "Assign": Operation("T T", "T", lambda _, cell, value: cell.write(value), ANY_TYPE),
    "AssignAdd": Operation("T T", "T", _add, ANY_TYPE),
    "AssignSub": Operation("T T", "T", lambda attributes, cell, change: _add(attributes, cell, -change), NO_BOOL),
    "ApplyGradientDescent": Operation("T T T", "T", _descend),
}
