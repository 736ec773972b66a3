"""Elementwise ops and the matrix product. They broadcast as NumPy's do."""

import numpy as np
from numpy.typing import ArrayLike

from seq2seq.autodiff.tape import derive
from seq2seq.autodiff.tensor import Operand, Tensor, as_tensors


def add(a: Operand, b: Operand) -> Tensor:
    a, b = as_tensors(a, b)
    return derive("add", a._data + b._data, (a, np.positive), (b, np.positive))


def subtract(a: Operand, b: Operand) -> Tensor:
    a, b = as_tensors(a, b)
    return derive("subtract", a._data - b._data, (a, np.positive), (b, np.negative))


def multiply(a: Operand, b: Operand) -> Tensor:
    a, b = as_tensors(a, b)
    x, y = a._data, b._data
    return derive("multiply", x * y, (a, lambda grad: grad * y), (b, lambda grad: grad * x))


def divide(a: Operand, b: Operand) -> Tensor:
    a, b = as_tensors(a, b)
    y = b._data
    quotient = a._data / y
    return derive("divide", quotient, (a, lambda grad: grad / y), (b, lambda grad: -grad * quotient / y))


def maximum(a: Operand, b: Operand) -> Tensor:
    """Return the larger of each two elements. Where they are equal, the gradient goes to `b`."""
    a, b = as_tensors(a, b)
    first = a._data > b._data
    return derive("maximum", np.maximum(a._data, b._data), (a, lambda grad: grad * first), (b, lambda g: g * ~first))


def where(condition: ArrayLike, a: Operand, b: Operand) -> Tensor:
    """Take the elements of `a` where `condition` is true, and those of `b` elsewhere."""
    a, b = as_tensors(a, b)
    first = np.array(condition, bool)
    return derive("where", np.where(first, a._data, b._data), (a, lambda grad: grad * first), (b, lambda g: g * ~first))


def matmul(a: Operand, b: Operand) -> Tensor:
    a, b = as_tensors(a, b)
    x, y = a._data, b._data
    if x.ndim == 1:
        product = matmul(a[None], b)
        return product[0] if y.ndim == 1 else product[..., 0, :]
    if y.ndim == 1:
        return matmul(a, b[:, None])[..., 0]
    return derive("matmul", x @ y, (a, lambda grad: grad @ y.mT), (b, lambda grad: x.mT @ grad))


def negative(a: Operand) -> Tensor:
    (a,) = as_tensors(a)
    return derive("negative", -a._data, (a, np.negative))


def absolute(a: Operand) -> Tensor:
    (a,) = as_tensors(a)
    x = a._data
    return derive("absolute", np.abs(x), (a, lambda grad: grad * np.sign(x)))


def power(a: Operand, exponent: float) -> Tensor:
    if isinstance(exponent, Tensor):
        raise TypeError("The exponent must be a number; for a tensor, write exp(exponent * log(base)).")
    (a,) = as_tensors(a)
    x, n = a._data, float(exponent)
    lowered = n - 1 if n else 0  # For n = 0, x ** -1 would turn the zero gradient into NaN at x = 0.
    return derive("power", x**n, (a, lambda grad: grad * n * x**lowered))


def sqrt(a: Operand) -> Tensor:
    (a,) = as_tensors(a)
    y = np.sqrt(a._data)
    return derive("sqrt", y, (a, lambda grad: grad / (2 * y)))


def exp(a: Operand) -> Tensor:
    (a,) = as_tensors(a)
    y = np.exp(a._data)
    return derive("exp", y, (a, lambda grad: grad * y))


def log(a: Operand) -> Tensor:
    (a,) = as_tensors(a)
    x = a._data
    return derive("log", np.log(x), (a, lambda grad: grad / x))


def tanh(a: Operand) -> Tensor:
    (a,) = as_tensors(a)
    y = np.tanh(a._data)
    return derive("tanh", y, (a, lambda grad: grad * (1 - y * y)))


def sigmoid(a: Operand) -> Tensor:
    (a,) = as_tensors(a)
    y = np.exp(-np.logaddexp(0, -a._data))  # This form neither overflows nor loses the small values.
    return derive("sigmoid", y, (a, lambda grad: grad * y * (1 - y)))


def relu(a: Operand) -> Tensor:
    return maximum(a, 0)
