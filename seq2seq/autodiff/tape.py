"""The tape, which records the ops of a forward pass and walks back through them. It knows no particular op."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from seq2seq import kernels
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tensor import Tensor, Variable, wrap
from seq2seq.kernels import Array

# An op's backward function is called with one array for each output, which is that output's gradient, and then with one
# `Gradient` for each input, which is None if the input needs none. It adds to the `Gradient`s. It owns the arrays, so
# it may change them or hand them on.
Backward = Callable[..., None]
# An observer is called with an op's name, its inputs and its outputs.
Observer = Callable[[str, Sequence[Tensor | None], Sequence[Tensor]], None]


class _Node(NamedTuple):
    outputs: list[Gradient]
    inputs: list[Gradient | None]
    backward: Backward


class _ThreadState(threading.local):
    tape: Tape | None = None
    observer: Observer | None = None


_thread = _ThreadState()


class Tape:
    """A record of the operations that this thread applies to variables inside a `with` block.

    A tape gives its gradients only once, because the backward pass frees each operation's memory as it goes.
    """

    def __init__(self) -> None:
        self._recording = object()  # a token that marks the gradients of this tape
        self._nodes: list[_Node] = []
        self._variables: dict[Variable, Gradient] = {}
        self._updates: dict[Variable, int] = {}  # each variable's count of updates when it was first used
        # If this is set, all other variables are constants.
        self._buffers: Mapping[Variable, Array | Gradient] | None = None
        self._spent = False

    def __enter__(self) -> Tape:
        if _thread.tape is not None:
            raise RuntimeError("This thread is already recording; tapes do not nest.")
        _thread.tape = self
        return self

    def __exit__(self, *exception: object) -> None:
        _thread.tape = None

    def gradients(self, output: Tensor, variables: Sequence[Variable]) -> list[Array]:
        """Return the gradient of the single number `output` with respect to each variable.

        A variable that has no effect on the output gets zeros.
        """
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
        """Return the sum that collects the tensor's gradient, or None if the tensor is a constant to this tape."""
        if isinstance(tensor, Variable):
            frozen = self._buffers is not None and tensor not in self._buffers
            return None if frozen else self._gradient_of_variable(tensor)
        if tensor is None or tensor._gradient is None or tensor._gradient.recording is not self._recording:
            return None
        return tensor._gradient

    def _gradient_of_variable(self, variable: Variable) -> Gradient:
        # The tape holds this gradient and the variable does not, so that several threads can share a variable.
        if variable not in self._variables:
            self._updates[variable] = variable._updates
            buffer = None if self._buffers is None else self._buffers[variable]
            own = buffer if isinstance(buffer, Gradient) else Gradient(variable._data, self._recording, buffer)
            self._variables[variable] = own
        return self._variables[variable]


def recording() -> bool:
    """Return whether this thread is inside a tape's `with` block."""
    return _thread.tape is not None


def is_recorded(tape: Tape, tensor: Tensor | None) -> bool:
    """Return whether the tensor is a variable that this tape differentiates against, or was computed from one on it."""
    return tape._gradient_of(tensor) is not None


def needs_gradient(tensor: Tensor | None) -> bool:
    """Return whether this thread's tape will ask for the tensor's gradient. It will not for a frozen weight."""
    return _thread.tape is not None and is_recorded(_thread.tape, tensor)


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Call `observer` for each op that this thread applies inside the `with` block, with or without a tape."""
    before, _thread.observer = _thread.observer, observer
    try:
        yield
    finally:
        _thread.observer = before


def record(op: str, result: Array, inputs: Sequence[Tensor | None], backward: Backward) -> Tensor:
    """Wrap an op's result in a tensor. If a tape is recording, also give it the op's `backward`."""
    if _thread.tape is None and _thread.observer is None:  # This is the fast path that a search takes.
        return wrap(result)
    return record_several(op, (result,), inputs, backward)[0]


def record_several(
    op: str, results: Sequence[Array], inputs: Sequence[Tensor | None], backward: Backward
) -> list[Tensor]:
    """Do what `record` does, for an op with several results.

    If only some of them affect the loss, `backward` gets zeros as the gradient of the others.
    """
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
    """Record a small op, without writing a `backward`.

    Each input comes with a function that turns the result's gradient into that input's gradient. Broadcasting is undone
    afterwards, so the function need not do it.
    """
    place = kernels.of(result).asarray
    derivatives = [derivative for _, derivative in inputs]

    def backward(grad: Array, *gradients: Gradient | None) -> None:
        for gradient, derivative in zip(gradients, derivatives, strict=True):
            if gradient:
                gradient.add(place(derivative(grad)))

    return record(op, place(result), [tensor for tensor, _ in inputs], backward)


def accumulate(loss: Callable[[], Tensor], buffers: Mapping[Variable, Array | Gradient]) -> Any:
    """Compute a loss and add each variable's gradient to its buffer. Variables without a buffer are constants.

    Return the loss in the form that `KernelSet.scalar` gives, so that it can stay on a device.
    """
    with Tape() as tape:
        tape._buffers = buffers
        value = loss()
    tape._backward(value)
    return kernels.of(value._data).scalar(value._data)
