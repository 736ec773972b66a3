"""A graph's variables, and the operations that change them."""

from typing import Any

import numpy as np

from seq2seq import optim
from seq2seq.autodiff import Tensor, Variable
from seq2seq.errors import InputError
from seq2seq.graph.checks import check_broadcast
from seq2seq.graph.definition import ANY_TYPE, NO_BOOL, Attributes, Operation
from seq2seq.graph.errors import InvalidArgumentError
from seq2seq.graph.node import Node, check_holds
from seq2seq.graph.values import STRING, Array, Value, convert, to_numpy


class VariableState:
    """Holds a variable's value. An operation reads it only when it runs, and so sees the assignments before it."""

    def __init__(self, node: Node) -> None:
        self._node = node
        # Floats always stay in the same Variable, because an optimizer may hold it.
        self.value: Variable | Array | None = None

    def stored(self) -> Variable | Array:
        """Return the value itself, and refuse a variable that has not been initialised."""
        if self.value is None:
            raise InputError(
                f"The variable '{self._node.name}' has no value yet. "
                'First run the node that initialises it, often with run(targets=["init"]).'
            )
        return self.value

    def read(self) -> Value:
        """Return a value that no later update can change. Reshaping copies a Tensor, and keeps its gradient."""
        value = self.stored()
        return value.reshape(value.shape) if isinstance(value, Tensor) else value

    def write(self, value: Value) -> "VariableState":
        check_holds(self._node, value)
        if isinstance(self.value, Variable):
            if self.value.shape != value.shape:
                raise InvalidArgumentError(f"'{self._node.name}' has shape {self.value.shape}, which never changes")
            self.value.assign(value)
        else:
            self.value = Variable(value) if value.dtype.kind == "f" else convert(to_numpy(value), value.dtype)
        return self


def _assign_add(_: Attributes, state: VariableState, change: Any) -> VariableState:
    if change.dtype != state.stored().dtype and STRING in (change.dtype, state.stored().dtype):
        raise InvalidArgumentError("it cannot add strings and numbers")
    check_broadcast(state.stored(), change)
    return state.write(np.asarray(to_numpy(state.stored()) + to_numpy(change), change.dtype))


def _assign_sub(attributes: Attributes, state: VariableState, change: Any) -> VariableState:
    return _assign_add(attributes, state, -change)


def _apply_gradient_descent(_: Attributes, state: VariableState, rate: Value, gradient: Value) -> VariableState:
    if not isinstance(variable := state.stored(), Variable):
        raise InvalidArgumentError("its variable does not hold floats")
    if to_numpy(rate).size != 1 or not to_numpy(rate).item() >= 0:
        raise InvalidArgumentError("its learning rate is not one number of at least 0")
    if gradient.shape != variable.shape:
        raise InvalidArgumentError(f"its gradient does not have the variable's shape, {variable.shape}")
    optim.SGD([variable], to_numpy(rate).item()).step([to_numpy(gradient)])
    return state


# The first input of each of these is a VariableState and not a value, and so is its result.
UPDATES = {
    "Assign": Operation("T T", "T", lambda _, state, value: state.write(value), ANY_TYPE),
    "AssignAdd": Operation("T T", "T", _assign_add, ANY_TYPE),
    "AssignSub": Operation("T T", "T", _assign_sub, NO_BOOL),
    "ApplyGradientDescent": Operation("T T T", "T", _apply_gradient_descent),
}
