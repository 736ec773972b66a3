"""Ops that rearrange. Each copies, since an optimizer changes its variables in place."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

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
    (a,) = as_tensors(a)
    result = a._data.transpose(axes).copy()
    inverse = None if axes is None else np.argsort([axis % result.ndim for axis in axes]).tolist()
    return derive("transpose", result, (a, lambda grad: grad.transpose(inverse)))


def index(a: Tensor, key: Any) -> Tensor:
    key = copy.deepcopy(key)  # the caller may reuse an array of indices before the backward pass

    def backward(grad: Array, da: Gradient) -> None:
        np.add.at(da.buffer(), key, grad)  # unlike +=, this counts an index that is repeated

    return record("index", np.array(a._data[key], order="C"), [a], backward)


def concatenate(operands: Sequence[Operand], axis: int = 0) -> Tensor:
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
    return concatenate([reshape(a, np.expand_dims(a._data, axis).shape) for a in as_tensors(*operands)], axis)
