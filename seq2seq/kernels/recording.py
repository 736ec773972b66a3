"""A kernel set that computes nothing, and writes down the calls that it gets. replay.py runs them without Python.

The model's own layers run once on a small made-up batch, the probe. Its arrays have shapes but no values, so nothing
can depend on a value unnoticed. Each of the probe's sizes differs from all the others and from the model's, so a size
or an array of indices tells which input it is.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from seq2seq.kernels.reference import Array, KernelSet, Packed
from seq2seq.kernels.reference.arrays import GrowingMatrix
from seq2seq.kernels.sets import NativeKernelSet, substituting

_RUN_AT_ONCE = ("empty", "pack", "allow_bfloat16", "bfloat16_is_faster")  # the methods that are not recorded
_LARGEST_CONSTANT = 2**16  # A kernel's argument that is a larger whole number is an input, such as a dropout key.


@dataclass(eq=False)
class Slot:
    """A number or an array that is known only when the program runs. An input has a name."""

    shape: tuple[int, ...] = ()  # in the probe
    name: str | None = None


class Form(IntEnum):
    PLAIN, TRANSPOSED, FLAT = range(3)


class Operand(NamedTuple):
    """Some columns of a slot. A `stop` of -1 stands for the last one."""

    slot: Slot
    start: int = 0
    stop: int = -1
    form: Form = Form.PLAIN


class Call(NamedTuple):
    instruction: str  # a kernel's name, or "empty" or "append"
    operands: tuple[Any, ...]  # Those that are no `Operand` are constants.


class Recorder(KernelSet):
    def __init__(self, kernels: NativeKernelSet, positions: int = 0) -> None:
        """The program will run on `kernels`, and serve sentences of up to `positions` tokens."""
        super().__init__()
        self.name, self.least_positions, self._kernels = kernels.name, positions, kernels
        self._calls: list[Call] = []
        self._inputs: dict[str, Slot] = {}
        self._sizes: dict[int, Slot] = {}
        self._arrays: dict[str, Array] = {}
        self.summed = Slot()  # the array that `total` was last asked to sum
        for kernel in dir(kernels.compiled):
            if not kernel.startswith("_") and kernel not in _RUN_AT_ONCE:
                setattr(self, kernel, functools.partial(Recorder.add_call, weakref.proxy(self), kernel))  # no cycle

    @contextmanager
    def recording(self) -> Iterator[list[Call]]:
        """Yield the list that gets the calls which this thread makes inside the `with` block."""
        with substituting(self):
            yield self._calls
        self._calls = []

    def declare(self, **inputs: int | Array) -> None:
        """Name the whole numbers and the host's arrays that are inputs. A name may get a new value for each step."""
        for name, value in inputs.items():
            slot = self._inputs.setdefault(name, Slot(name=name))
            if isinstance(value, np.ndarray):
                self._arrays[name] = value
            elif self._sizes.setdefault(value, slot) is not slot:
                raise ValueError(f"The probe's {name} is {value}, as another of its sizes is.")

    def input(self, name: str, shape: tuple[int, ...]) -> Array:
        """Return an array of floats that the program will be given."""
        return self._array(self._inputs.setdefault(name, Slot(shape, name)))

    def add_call(self, instruction: str, *arguments: Any) -> None:
        if instruction == "matmul" and isinstance(arguments[1], self._kernels.native.Packed):
            instruction = "matmul_packed"
        self._calls.append(Call(instruction, tuple(map(self._operand, arguments))))

    def empty(self, shape: tuple[int, ...]) -> Array:
        if not shape:  # This is the gradient of a loss, which is a constant.
            return super().empty(shape)
        slot = Slot(tuple(shape))
        extents = (Operand(self._sizes[size]) if size in self._sizes else size for size in shape)
        self._calls.append(Call("empty", (Operand(slot), *extents)))
        return self._array(slot)

    def total(self, x: Array) -> Array:
        """The program leaves x, for its caller to sum."""
        self.summed = slot_of(x)
        return np.zeros((), self.dtype)

    def growing_matrix(self) -> GrowingMatrix:
        return _RecordedGrowingMatrix(self)

    def asarray(self, array: Any) -> Array:
        return cast(Array, array) if isinstance(array, RecordedArray) else super().asarray(array)

    def pack(self, b: Array, int8: bool = False) -> Packed:
        return self._kernels.pack(b, int8)

    def _array(self, slot: Slot) -> Array:
        return cast(Array, RecordedArray(self, Operand(slot)))

    def _operand(self, argument: Any) -> Any:
        if isinstance(argument, RecordedArray):
            return argument.operand
        if isinstance(argument, np.ndarray):
            for name, values in self._arrays.items():
                if values.shape == argument.shape and np.array_equal(values, argument):
                    return Operand(self._inputs[name])
            if len(argument) in self._sizes or (argument.dtype.kind == "i" and len(argument) - 1 in self._sizes):
                raise TypeError("This array depends on the batch, but is none of the program's inputs.")
        elif isinstance(argument, int) and argument > _LARGEST_CONSTANT:
            return Operand(self._sizes[argument])
        return argument.item() if isinstance(argument, np.generic) else argument


class _RecordedGrowingMatrix(GrowingMatrix):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._slot = recorder, Slot()

    def append(self, rows: Array) -> Array:
        self._slot.shape = (sum(self._slot.shape[:1]) + len(rows), rows.shape[1])
        whole = RecordedArray(self._recorder, Operand(self._slot))
        self._recorder.add_call("append", rows, whole)
        return cast(Array, whole)


@dataclass(eq=False)
class RecordedArray:
    """It has the part of NumPy's interface that the built-in layers use, and raises TypeError for the rest."""

    kernels: Recorder
    operand: Operand

    dtype = np.dtype(np.float32)
    __array_ufunc__ = None  # This makes NumPy leave `array * recorded` to __rmul__.

    @property
    def shape(self) -> tuple[int, ...]:
        slot, start, stop, form = self.operand
        shape = (*slot.shape[:-1], (slot.shape[-1] if stop < 0 else stop) - start)
        return (int(np.prod(shape)),) if form is Form.FLAT else shape[::-1] if form is Form.TRANSPOSED else shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> RecordedArray:
        return self._in_form(Form.TRANSPOSED)

    def reshape(self, size: Literal[-1]) -> RecordedArray:
        if size != -1:
            raise TypeError("A recorded array can be made flat, but given no other shape.")
        return self._in_form(Form.FLAT)

    def __len__(self) -> int:
        return self.shape[0]

    def fill(self, value: float) -> None:
        self.kernels.add_call("fill", value, self.reshape(-1))

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(key, np.ndarray) and key.dtype == np.int32:
            return self._computed("gather_rows", self, key, 1.0, None, rows=len(key))
        takes_all_rows = isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1)
        if not (takes_all_rows and self.operand.form is Form.PLAIN and self.ndim == 2 and columns.step is None):
            raise TypeError(f"The index {key} cannot be recorded.")
        start, stop, _ = columns.indices(self.shape[1])
        offset = self.operand.start
        stop = self.operand.stop if stop == self.shape[1] else offset + stop
        return replace(self, operand=self.operand._replace(start=offset + start, stop=stop))

    def __add__(self, other: Array) -> Array:
        return self._computed("dropout", self, other, 0.0, 0, 0)

    def __mul__(self, other: Array) -> Array:
        if isinstance(other, np.ndarray):  # a number, or one for each column
            other = np.broadcast_to(other, (1, self.shape[1])).astype(np.float32)
        return self._computed("multiply", self, other)

    __rmul__ = __mul__

    def __array__(self, *arguments: object, **options: object) -> Array:
        raise TypeError("A recorded array has no values.")

    def __array_function__(self, function: Callable[..., Any], types: object, arguments: Any, options: Any) -> Array:
        if function is not np.concatenate or arguments[1:] != (1,):
            raise TypeError(f"This call of numpy.{function.__name__} cannot be recorded.")
        parts: Sequence[Array] = arguments[0]
        out, start = self.kernels.empty((len(self), sum(part.shape[1] for part in parts))), 0
        for part in parts:
            self.kernels.copy(part, out[:, start : start + part.shape[1]])
            start += part.shape[1]
        return out

    def _in_form(self, form: Form) -> RecordedArray:
        if self.operand.form is not Form.PLAIN:
            raise TypeError("A view of a view cannot be recorded.")
        return replace(self, operand=self.operand._replace(form=form))

    def _computed(self, kernel: str, *arguments: Any, rows: int | None = None) -> Array:
        """Record a kernel whose last argument is its result, which is as wide as this array."""
        out = self.kernels.empty((len(self) if rows is None else rows, self.shape[1]))
        self.kernels.add_call(kernel, *arguments, out)
        return out


def slot_of(array: Array) -> Slot:
    """Return the slot that a whole recorded array fills."""
    return cast(RecordedArray, array).operand.slot
