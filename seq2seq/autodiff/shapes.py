"""Ops that rearrange a tensor. Each returns a copy and not a view, since an optimizer changes variables in place."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from seq2seq import kernels
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tape import derive, record
from seq2seq.autodiff.tensor import Operand, Tensor, as_tensors
from seq2seq.kernels import Array


def reshape(a: Operand, shape: Sequence[int]) -> Tensor:
    (a,) = as_tensors(a)
    before = a.shape
    return derive("reshape", a._data.reshape(shape).copy(), (a, lambda grad: grad.reshape(before)))


def transpose(a: Operand, axes: Sequence[int] | None = None) -> Tensor:
    """Put the axes in the order `axes`, or reverse them."""
    (a,) = as_tensors(a)
    result = a._data.transpose(axes).copy()
    inverse = None if axes is None else np.argsort([axis % result.ndim for axis in axes]).tolist()
    return derive("transpose", result, (a, lambda grad: grad.transpose(inverse)))


def index(a: Tensor, key: Any) -> Tensor:
    """Return a[key], for any index that NumPy takes."""
    key = copy.deepcopy(key)  # The caller may reuse an array of indices before the backward pass.

    def backward(grad: Array, da: Gradient) -> None:
        np.add.at(da.buffer(), key, grad)  # Unlike +=, this adds twice for an index that occurs twice.

    return record("index", kernels.of(a._data).asarray(a._data[key].copy()), [a], backward)


def concatenate(operands: Sequence[Operand], axis: int = 0) -> Tensor:
    """Join the operands along an axis that they have."""
    tensors = as_tensors(*operands)
    joined = np.concatenate([tensor._data for tensor in tensors], axis)
    result = kernels.of(joined).asarray(joined)
    cuts = np.cumsum([tensor.shape[axis] for tensor in tensors[:-1]], dtype=int).tolist()

    def backward(grad: Array, *gradients: Gradient | None) -> None:
        for gradient, part in zip(gradients, np.split(grad, cuts, axis), strict=True):
            if gradient:
                gradient.add(part)

    return record("concatenate", result, tensors, backward)


def stack(operands: Sequence[Operand], axis: int = 0) -> Tensor:
    """Join operands of one shape along a new axis."""
    return concatenate([_with_new_axis(a, axis) for a in as_tensors(*operands)], axis)


def _with_new_axis(a: Tensor, axis: int) -> Tensor:
    axis = normalize_axis_index(axis, len(a.shape) + 1)
    return reshape(a, (*a.shape[:axis], 1, *a.shape[axis:]))
