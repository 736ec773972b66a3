"""The record of a forward pass, and the walk back along it. The tape knows no ops."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from seq2seq import kernels
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tensor import Tensor, Variable, wrap
from seq2seq.kernels import Array

# backward(*grads, *gradients) takes the grad of each output, and adds to the Gradient of each input, which is None
# where none is needed. It owns the grads, and may change them or hand them on.
Backward = Callable[..., None]
Observer = Callable[[str, Sequence[Tensor | None], Sequence[Tensor]], None]  # an op's name, inputs and outputs


class _Node(NamedTuple):
    outputs: list[Gradient]
    inputs: list[Gradient | None]
    backward: Backward


class _ThreadState(threading.local):
    tape: Tape | None = None
    observer: Observer | None = None


_thread = _ThreadState()


class Tape:
    """Records the operations that this thread applies to variables inside a `with` block.

    A tape gives gradients once: each operation's memory is freed as the backward pass leaves it.
    """

    def __init__(self) -> None:
        self._recording = object()
        self._nodes: list[_Node] = []
        self._variables: dict[Variable, Gradient] = {}
        self._updates: dict[Variable, int] = {}
        self._buffers: Mapping[Variable, Array] | None = None  # if given, all other variables are constants
        self._spent = False

    def __enter__(self) -> Tape:
        if _thread.tape is not None:
            raise RuntimeError("This thread is already recording; tapes do not nest.")
        _thread.tape = self
        return self

    def __exit__(self, *exception: object) -> None:
        _thread.tape = None

    def gradients(self, output: Tensor, variables: Sequence[Variable]) -> list[Array]:
        """The gradient of the single number `output` against each variable; zeros where it has no effect."""
        if not all(isinstance(variable, Variable) for variable in variables):
            raise TypeError("Gradients are taken against Variables; a plain Tensor is a constant.")
        if not isinstance(output, Tensor):
            raise TypeError(f"Gradients are of a Tensor, not of {type(output).__name__}.")
        self._backward(output)
        gradients = [self._gradient_of_variable(variable).buffer() for variable in variables]
        self._variables, self._updates = {}, {}
        return gradients

    def _backward(self, output: Tensor) -> None:
        if self._spent:
            raise RuntimeError("This tape has already given its gradients; record a new one.")
        if any(variable._updates != updates for variable, updates in self._updates.items()):
            raise RuntimeError("An optimizer has changed a variable since this tape used it. Take all gradients first.")
        if output._data.size != 1:
            raise ValueError(f"Gradients are of a single number, not of shape {output.shape}; take a sum or a mean.")
        seed = self._gradient_of(output)
        if seed is None:
            raise ValueError("The output was not computed from any Variable inside this tape's `with` block.")
        self._spent = True
        seed.buffer()[...] += 1
        while self._nodes:
            outputs, inputs, backward = self._nodes.pop()
            if any(gradient.value is not None for gradient in outputs):
                backward(*[gradient.release() for gradient in outputs], *inputs)

    def _gradient_of(self, tensor: Tensor | None) -> Gradient | None:
        if isinstance(tensor, Variable):
            return self._gradient_of_variable(tensor) if self._buffers is None or tensor in self._buffers else None
        if tensor is None or tensor._gradient is None or tensor._gradient.recording is not self._recording:
            return None
        return tensor._gradient

    def _gradient_of_variable(self, variable: Variable) -> Gradient:
        # Kept by the tape and not by the variable, so that threads can share variables.
        if variable not in self._variables:
            self._updates[variable] = variable._updates
            buffer = None if self._buffers is None else self._buffers[variable]
            self._variables[variable] = Gradient(variable._data, self._recording, buffer)
        return self._variables[variable]


def recording() -> bool:
    return _thread.tape is not None


def is_recorded(tape: Tape, tensor: Tensor | None) -> bool:
    """Return whether the tensor is a variable that this tape differentiates against, or was computed from one on it."""
    return tape._gradient_of(tensor) is not None


def needs_gradient(tensor: Tensor | None) -> bool:
    """Return whether this thread's tape will ask for the tensor's gradient. It will not for a frozen weight."""
    return _thread.tape is not None and is_recorded(_thread.tape, tensor)


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Show `observer` each op that this thread applies, with or without a tape."""
    before, _thread.observer = _thread.observer, observer
    try:
        yield
    finally:
        _thread.observer = before


def record(op: str, result: Array, inputs: Sequence[Tensor | None], backward: Backward) -> Tensor:
    """Make an op's result a tensor, and note how to go back through it if a tape is recording."""
    if _thread.tape is None and _thread.observer is None:  # as at every op of a search
        return wrap(result)
    return record_several(op, (result,), inputs, backward)[0]


def record_several(
    op: str, results: Sequence[Array], inputs: Sequence[Tensor | None], backward: Backward
) -> list[Tensor]:
    """`record` for an op with several results. One that has no effect on the loss gets a grad of zeros."""
    outputs, tape = [wrap(result) for result in results], _thread.tape
    if tape is not None:
        gradients = [tape._gradient_of(tensor) for tensor in inputs]
        if any(gradients):
            own = [Gradient(result, tape._recording) for result in results]
            for output, gradient in zip(outputs, own, strict=True):
                output._gradient = gradient
            tape._nodes.append(_Node(own, gradients, backward))
    if _thread.observer is not None:
        _thread.observer(op, inputs, outputs)
    return outputs


def derive(op: str, result: Array, *inputs: tuple[Tensor, Callable[[Array], Array]]) -> Tensor:
    """`record` for a small op: each input comes with a function from the result's gradient to its own."""
    place = kernels.of(result).asarray
    derivatives = [derivative for _, derivative in inputs]

    def backward(grad: Array, *gradients: Gradient | None) -> None:
        for gradient, derivative in zip(gradients, derivatives, strict=True):
            if gradient:
                gradient.add(place(derivative(grad)))

    return record(op, place(result), [tensor for tensor, _ in inputs], backward)


def accumulate(loss: Callable[[], Tensor], buffers: Mapping[Variable, Array]) -> Any:
    """Compute a loss, add its gradients to the buffers of these variables, and return it as the kernels' `scalar`."""
    with Tape() as tape:
        tape._buffers = buffers
        value = loss()
    tape._backward(value)
    return kernels.of(value._data).scalar(value._data)
