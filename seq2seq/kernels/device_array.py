"""A wrapper that gives a PyTorch tensor the part of NumPy's interface that the ops and the reference kernels use.

It refuses to be combined with a host array of floats or converted to one, so no transfer can happen unnoticed.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

Axes = int | tuple[int, ...] | None


def _with_numbers(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    """Let a PyTorch function of two tensors take a number for either of them, as NumPy's does."""

    def call(a: Any, b: Any) -> torch.Tensor:
        like = a if isinstance(a, torch.Tensor) else b
        return function(*(x if isinstance(x, torch.Tensor) else like.new_full((), x) for x in (a, b)))

    return call


_UFUNCS: dict[Any, Callable[..., torch.Tensor]] = {
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.divide: lambda a, b: a / b,
    np.power: lambda a, b: a**b,
    np.greater: lambda a, b: a > b,
    np.equal: lambda a, b: a == b,
    np.maximum: _with_numbers(torch.maximum),
    np.logaddexp: _with_numbers(torch.logaddexp),
    np.matmul: torch.matmul,
    np.invert: torch.bitwise_not,
    np.sign: torch.sign,
    np.positive: torch.clone,
    np.negative: torch.neg,
    np.absolute: torch.abs,
    np.exp: torch.exp,
    np.log: torch.log,
    np.sqrt: torch.sqrt,
    np.tanh: torch.tanh,
}
_IN_PLACE = {np.add: "add_", np.subtract: "sub_", np.multiply: "mul_", np.divide: "div_"}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.clip: torch.clamp,
    np.concatenate: torch.cat,
    np.hstack: torch.hstack,
    np.nan_to_num: torch.nan_to_num,
    np.split: lambda x, cuts, axis=0: list(torch.tensor_split(x, cuts, axis)),
    np.where: torch.where,
    np.zeros_like: torch.zeros_like,
}


class DeviceKernels(Protocol):
    """What an array needs of the kernel set that it belongs to."""

    name: str

    def unwrap(self, value: Any) -> Any: ...


def _method(name: str) -> Callable[..., Any]:
    """Make a method that forwards to the tensor's method of this name."""
    return lambda self, *arguments, **options: self._call(getattr(self.tensor, name), *arguments, **options)


def _differs_in_pytorch(key: Any) -> bool:
    """Return whether PyTorch would refuse this index (a negative step), or might give the axes another order."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, slice) and (part.step or 1) < 0 for part in parts):
        return True
    has_number = any(isinstance(part, int | np.integer) for part in parts)
    return has_number and any(isinstance(part, list | np.ndarray) for part in parts)


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A float32 array on a device. `kernels` is the set that computes on it."""

    __slots__ = ("_views", "kernels", "tensor")
    dtype = np.dtype(np.float32)

    def __init__(self, tensor: torch.Tensor, kernels: DeviceKernels) -> None:
        self.tensor, self.kernels = tensor, kernels
        self._views: dict[str, Any] = {}  # Each step asks for the same views of the weights and of their gradients.

    shape = property(lambda self: tuple(self.tensor.shape))
    ndim = property(lambda self: self.tensor.ndim)
    size = property(lambda self: self.tensor.numel())
    T = property(lambda self: self._view("t"))
    mT = property(lambda self: DeviceArray(self.tensor.mT, self.kernels))
    fill, __setitem__ = _method("fill_"), _method("__setitem__")

    def reshape(self, *shape: Any) -> Any:
        return self._view("reshape", *shape) if self.tensor.is_contiguous() else self._call(self.tensor.reshape, *shape)

    def sum(self, axis: Axes = None, keepdims: bool = False) -> Any:
        return self._reduce(torch.sum, axis, keepdims)

    def mean(self, axis: Axes = None, keepdims: bool = False) -> Any:
        return self._reduce(torch.mean, axis, keepdims)

    def max(self, axis: Axes = None, keepdims: bool = False) -> Any:
        return self._reduce(torch.amax, axis, keepdims)

    def squeeze(self, axis: Axes = None) -> Any:
        return self._call(self.tensor.squeeze) if axis is None else self._call(self.tensor.squeeze, axis)

    def transpose(self, axes: Sequence[int] | None = None) -> Any:
        return self._call(self.tensor.permute, list(reversed(range(self.ndim))) if axes is None else axes)

    def copy(self) -> Any:
        return self._call(self.tensor.clone, memory_format=torch.contiguous_format)

    def __getitem__(self, key: Any) -> Any:
        if _differs_in_pytorch(key):
            return self._call(self.tensor.take, self._flat_indices(key))
        if isinstance(key, slice | int):
            return self._view("__getitem__", key)
        return self._call(self.tensor.__getitem__, key)

    def __len__(self) -> int:
        return len(self.tensor)

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()

    def __array__(self, *arguments: object, **options: object) -> Any:
        raise TypeError(f"An array on {self.kernels.name} has strayed into code for the host.")

    __bool__ = __array__  # Testing a value would fetch it, too.

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: tuple[Any, ...] = ()) -> Any:
        if ufunc is np.add and method == "at":
            _, key, values = inputs
            self._call(self.tensor.view(-1).index_add_, 0, self._flat_indices(key).ravel(), values.reshape(-1))
            return None
        if method != "__call__" or ufunc not in _UFUNCS:
            raise self._unsupported(ufunc.__name__)
        if out and out[0] is inputs[0] is self and ufunc in _IN_PLACE:  # as in `x += y`
            self._call(getattr(self.tensor, _IN_PLACE[ufunc]), inputs[1])
            return self
        result = self._call(_UFUNCS[ufunc], *inputs)
        if not out:
            return result
        self.kernels.unwrap(out[0]).copy_(result.tensor)
        return out[0]

    def __array_function__(self, function: Any, types: object, arguments: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            raise self._unsupported(function.__name__)
        return self._call(_FUNCTIONS[function], *arguments, **options)

    def _view(self, method: str, *arguments: Any) -> Any:
        if (name := f"{method}{arguments}") not in self._views:
            self._views[name] = self._call(getattr(self.tensor, method), *arguments)
        return self._views[name]

    def _unsupported(self, name: str) -> TypeError:
        return TypeError(
            f"This op needs numpy.{name}, which is not available on {self.kernels.name}. Use the device cpu."
        )

    def _reduce(self, function: Callable[..., torch.Tensor], axis: Axes, keepdims: bool) -> Any:
        if axis == ():  # NumPy then reduces no axis, but PyTorch would reduce them all.
            return self.copy()
        return self._call(function, self.tensor, tuple(range(self.ndim)) if axis is None else axis, keepdims)

    def _flat_indices(self, key: Any) -> NDArray[np.int64]:
        """Return the index in the flattened array of each element of self[key]. NumPy works them out on the host."""
        return np.asarray(np.arange(self.size).reshape(self.shape)[key])

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call a PyTorch function on the unwrapped arguments, and wrap the tensors that it returns."""
        result = function(*map(self.kernels.unwrap, arguments), **options)
        if isinstance(result, list):
            return [DeviceArray(one, self.kernels) for one in result]
        return None if result is None else DeviceArray(result, self.kernels)
