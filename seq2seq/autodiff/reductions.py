"""Ops that sum, compare or normalise along axes."""

import numpy as np

from seq2seq.autodiff.tape import derive
from seq2seq.autodiff.tensor import Axes, Operand, Tensor, as_tensors
from seq2seq.kernels import Array


def sum(a: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    (a,) = as_tensors(a)
    total = a._data.sum(axis, keepdims=True)
    return derive("sum", total if keepdims else total.squeeze(axis), (a, lambda grad: grad.reshape(total.shape)))


def mean(a: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    (a,) = as_tensors(a)
    total = sum(a, axis, keepdims)
    return total / (a._data.size // (total._data.size or 1))


def max(a: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Return the largest element along `axis`. Elements that tie share the gradient equally."""
    (a,) = as_tensors(a)
    x = a._data
    top = x.max(axis, keepdims=True)

    def derivative(grad: Array) -> Array:
        is_top = x == top
        shares: Array = grad.reshape(top.shape) * is_top / is_top.sum(axis, keepdims=True)
        return shares

    return derive("max", top if keepdims else top.squeeze(axis), (a, derivative))


def log_softmax(a: Operand, axis: int = -1) -> Tensor:
    (a,) = as_tensors(a)
    shifted = a._data - a._data.max(axis, keepdims=True)
    y = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    return derive("log_softmax", y, (a, lambda grad: grad - np.exp(y) * grad.sum(axis, keepdims=True)))


def softmax(a: Operand, axis: int = -1) -> Tensor:
    (a,) = as_tensors(a)
    y = np.exp(a._data - a._data.max(axis, keepdims=True))
    y /= y.sum(axis, keepdims=True)
    return derive("softmax", y, (a, lambda grad: y * (grad - (grad * y).sum(axis, keepdims=True))))
