"""A wrapper that gives a PyTorch tensor the part of NumPy's interface that the ops and the reference kernels use.

It refuses to be combined with a host array of floats or converted to one, so no transfer can happen unnoticed.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch

_UFUNCS: dict[Any, Callable[..., torch.Tensor]] = {
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.divide: lambda a, b: a / b,
    np.power: lambda a, b: a**b,
    np.greater: lambda a, b: a > b,
    np.matmul: torch.matmul,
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


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A float32 array on a device. `kernels` is the set that computes on it."""

    __slots__ = ("kernels", "tensor")
    dtype = np.dtype(np.float32)

    def __init__(self, tensor: torch.Tensor, kernels: DeviceKernels) -> None:
        self.tensor, self.kernels = tensor, kernels

    shape = property(lambda self: tuple(self.tensor.shape))
    ndim = property(lambda self: self.tensor.ndim)
    size = property(lambda self: self.tensor.numel())
    T = property(lambda self: DeviceArray(self.tensor.T, self.kernels))
    reshape, sum, mean, fill = _method("reshape"), _method("sum"), _method("mean"), _method("fill_")
    __getitem__, __setitem__ = _method("__getitem__"), _method("__setitem__")

    def max(self, axis: int, keepdims: bool = False) -> Any:
        return self._call(self.tensor.amax, axis, keepdims)

    def copy(self) -> Any:
        return self._call(self.tensor.clone, memory_format=torch.contiguous_format)

    def __len__(self) -> int:
        return len(self.tensor)

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy()

    def __array__(self, *arguments: object, **options: object) -> Any:
        raise TypeError(f"An array on {self.kernels.name} has strayed into code for the host.")

    __bool__ = __array__  # Testing a value would fetch it, too.

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: tuple[Any, ...] = ()) -> Any:
        if out and out[0] is inputs[0] is self and ufunc in _IN_PLACE:  # as in `x += y`
            self._call(getattr(self.tensor, _IN_PLACE[ufunc]), inputs[1])
            return self
        result = self._call(_UFUNCS[ufunc], *inputs)
        if not out:
            return result
        self.kernels.unwrap(out[0]).copy_(result.tensor)
        return out[0]

    def __array_function__(self, function: Any, types: object, arguments: Any, options: Any) -> Any:
        return self._call(_FUNCTIONS[function], *arguments, **options)

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call a PyTorch function on the unwrapped arguments, and wrap the tensors that it returns."""
        result = function(*map(self.kernels.unwrap, arguments), **options)
        if isinstance(result, list):
            return [DeviceArray(one, self.kernels) for one in result]
        return None if result is None else DeviceArray(result, self.kernels)
