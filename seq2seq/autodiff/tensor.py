"""Tensors and variables: the arrays on which a tape can record operations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

# The ops return tensors, and a tensor's operators call the ops. So each operator looks its op up when it is called.
from seq2seq import autodiff, kernels
from seq2seq.autodiff.gradient import Gradient
from seq2seq.kernels import Array, KernelSet, Packed

Operand: TypeAlias = "Tensor | ArrayLike"
Axes: TypeAlias = int | tuple[int, ...] | None


class Tensor:
    """A constant that holds a copy of `value`. It is float32, unless `dtype` or the given array is float64."""

    __slots__ = ("_data", "_gradient")
    __array_ufunc__ = None  # This makes NumPy leave `array * tensor` to __rmul__.

    def __init__(self, value: Operand, dtype: DTypeLike | None = None) -> None:
        if isinstance(value, Tensor):
            value = kernels.to_host(value._data)
        if dtype is None:
            dtype = np.float64 if isinstance(value, np.ndarray) and value.dtype == np.float64 else np.float32
        if np.dtype(dtype) not in (np.float32, np.float64):
            raise TypeError(f"A tensor holds float32 or float64, not {np.dtype(dtype)}.")
        self._data: Array = np.array(value, dtype, order="C")
        self._gradient: Gradient | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self._data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._data.dtype

    @property
    def T(self) -> Tensor:
        return autodiff.transpose(self)

    def numpy(self) -> Array:
        """Return a copy of the values."""
        return np.array(kernels.to_host(self._data))

    def reshape(self, shape: int | Sequence[int], *more: int) -> Tensor:
        return autodiff.reshape(self, shape if isinstance(shape, Sequence) else (shape, *more))

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return autodiff.sum(self, axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return autodiff.mean(self, axis, keepdims)

    def _transposed(self, training: bool) -> Array | Packed:
        """Return this matrix's transpose, in a form that `matmul` takes as its right factor."""
        return self._data.T

    def _left_factor(self, rows: Array, training: bool) -> Array:
        """Return these rows in the form that goes with `_transposed`."""
        return rows

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(kernels.to_host(self._data), dtype)

    def __float__(self) -> float:
        return float(kernels.to_host(self._data).item())

    def __bool__(self) -> bool:
        return bool(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({np.array2string(self.numpy(), separator=', ')}, {self.dtype})"

    def __getitem__(self, key: Any) -> Tensor:
        return autodiff.shapes.index(self, key)

    def __neg__(self) -> Tensor:
        return autodiff.negative(self)

    def __abs__(self) -> Tensor:
        return autodiff.absolute(self)

    def __pow__(self, exponent: float) -> Tensor:
        return autodiff.power(self, exponent)

    def __add__(self, other: Operand) -> Tensor:
        return autodiff.add(self, other)

    def __radd__(self, other: Operand) -> Tensor:
        return autodiff.add(other, self)

    def __sub__(self, other: Operand) -> Tensor:
        return autodiff.subtract(self, other)

    def __rsub__(self, other: Operand) -> Tensor:
        return autodiff.subtract(other, self)

    def __mul__(self, other: Operand) -> Tensor:
        return autodiff.multiply(self, other)

    def __rmul__(self, other: Operand) -> Tensor:
        return autodiff.multiply(other, self)

    def __truediv__(self, other: Operand) -> Tensor:
        return autodiff.divide(self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return autodiff.divide(other, self)

    def __matmul__(self, other: Operand) -> Tensor:
        return autodiff.matmul(self, other)

    def __rmatmul__(self, other: Operand) -> Tensor:
        return autodiff.matmul(other, self)


class Variable(Tensor):
    """A tensor that gradients can be taken with respect to, and that `assign` or an optimizer can change."""

    __slots__ = ("_int8", "_packed", "_smoothing", "_updates")

    def __init__(self, value: Operand, dtype: DTypeLike | None = None) -> None:
        super().__init__(value, dtype)
        self._packed: Packed | None = None  # the transpose, as `KernelSet.pack` prepared it
        self._int8 = False  # whether it is packed in 8 bits
        self._smoothing: Array | None = None  # Its columns are multiplied by these as they are packed.
        self._updates = 0  # This counts changes in place, so that a tape can tell that its values are out of date.

    def __getstate__(self) -> object:
        _, slots = cast(tuple[None, dict[str, object]], super().__getstate__())
        return None, slots | {"_packed": None}

    def assign(self, value: Operand) -> None:
        """Replace the values by a copy of `value`, which must have the same shape."""
        data = Tensor(value, self.dtype)._data
        if data.shape != self.shape:
            raise ValueError(f"A value of shape {data.shape} cannot be assigned to a variable of shape {self.shape}.")
        self._data, self._packed = kernels.of(self._data).asarray(data), None

    def _transposed(self, training: bool) -> Array | Packed:
        # Decoding multiplies a few rows by the same weights many times, so it pays to pack them once. In training it
        # does not, since the weights change after one use.
        if training:
            return self._data.T
        if self._packed is None:
            values = self._data if self._smoothing is None else self._data * self._smoothing
            self._packed = kernels.of(self._data).pack(values.T, self._int8)
        return self._packed

    def _left_factor(self, rows: Array, training: bool) -> Array:
        return rows if training or self._smoothing is None else rows * (1 / self._smoothing)


# The functions below are how other packages reach a tensor's storage. As methods, they would be public promises.


def array_of(tensor: Tensor) -> Array:
    """Return the tensor's own array, on its device and with no copy. The caller must not change it."""
    return tensor._data


def kernels_of(tensor: Tensor) -> KernelSet:
    """Return the kernels of the device that the tensor is on."""
    return kernels.of(tensor._data)


def array_to_update(variable: Variable) -> Array:
    """Return the variable's values as a flat view, for the caller to change in place."""
    variable._packed, variable._updates = None, variable._updates + 1
    return variable._data.reshape(-1)


def set_array(variable: Variable, array: Array) -> None:
    """Make this very array the variable's value. Unlike `assign`, this may change its shape and its device."""
    variable._data, variable._packed = array, None


def quantize(variable: Variable) -> None:
    """From now on, multiply by an 8-bit copy of this matrix wherever no gradient is taken."""
    variable._int8, variable._packed = True, None


def smooth(variable: Variable, factors: Array) -> None:
    """Have products divide each input feature by its factor, and multiply its weights by it, before they round."""
    variable._smoothing, variable._packed = factors, None


def packed_transpose(variable: Variable) -> Packed:
    """Return the matrix's transpose as the right factor of a product that needs no gradient."""
    return variable._transposed(training=False)


def is_unchanged(variables: Sequence[Variable]) -> Callable[[], bool]:
    """Return a test of whether the variables still have the arrays that they have now, and the same packed copies."""
    before = [(variable, variable._data, variable._packed) for variable in variables]
    return lambda: all(one._data is data and (packed is None or one._packed is packed) for one, data, packed in before)


def is_quantized(variable: Variable) -> bool:
    return variable._int8


def wrap(data: Array) -> Tensor:
    """Make a constant of this very array, with no copy. It must be contiguous and must not change afterwards."""
    tensor = Tensor.__new__(Tensor)
    tensor._data, tensor._gradient = data, None
    return tensor


def as_tensors(*operands: Operand) -> list[Tensor]:
    """Convert numbers and arrays to constants, with the dtype and the device of the first operand that is a tensor."""
    like = next((operand for operand in operands if isinstance(operand, Tensor)), None)
    if like is None:
        return [Tensor(operand) for operand in operands]
    place = kernels.of(like._data).asarray
    return [one if isinstance(one, Tensor) else wrap(place(Tensor(one, like.dtype)._data)) for one in operands]
