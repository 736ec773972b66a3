"""The fused ops of a network's layers. They take matrices of [rows, width], with one row for each token."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from seq2seq.autodiff.checks import as_ids, check_tensors, kernels_for
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tape import record, recording
from seq2seq.autodiff.tensor import Tensor, Variable
from seq2seq.kernels import Array, Ids


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    """Return x @ weight.T + bias, followed by a ReLU if `relu`. The weight is [outputs, inputs]."""
    check_tensors("linear", x, weight)
    inputs, weights = x._data, weight._data
    outputs = len(weights)
    k = kernels_for("linear", x, weight=(weight, (outputs, *x.shape[-1:])), bias=(bias, (outputs,)))
    out = k.empty((len(inputs), outputs))
    training = recording()
    left, right = weight._left_factor(inputs, training), weight._transposed(training)
    k.matmul(left, right, out, False, None if bias is None else bias._data, relu)
    rectified = out if relu else None  # Without a ReLU, `backward` must not keep the output alive.

    def backward(grad: Array, dx: Gradient | None, dweight: Gradient | None, dbias: Gradient | None) -> None:
        if rectified is not None:
            k.relu_backward(rectified, grad)
        if dbias:
            k.add_column_sums(grad, dbias.buffer())
        if dweight:
            dweight.add_product(grad.T, inputs)
        if dx:
            dx.add_product(grad, weights)

    return record("linear", out, (x, weight, bias), backward)


def layer_norm(x: Tensor, gain: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-5) -> Tensor:
    """Return (x - mean) / sqrt(variance + epsilon) * gain + bias, with the mean and variance of each row."""
    return _norm("layer_norm", x, gain, bias, True, epsilon)


def rms_norm(x: Tensor, gain: Tensor, *, epsilon: float = 1e-6) -> Tensor:
    """Return x / sqrt(mean(x^2) + epsilon) * gain, with the mean of each row."""
    return _norm("rms_norm", x, gain, None, False, epsilon)


def _norm(op: str, x: Tensor, gain: Tensor, bias: Tensor | None, center: bool, epsilon: float) -> Tensor:
    check_tensors(op, x, gain)
    k = kernels_for(op, x, gain=(gain, x.shape[1:]), bias=(bias, x.shape[1:]))
    inputs, gains, out = x._data, gain._data, k.empty(x.shape)
    k.norm(inputs, gains, None if bias is None else bias._data, center, epsilon, out)

    def backward(grad: Array, dx: Gradient | None, dgain: Gradient | None, dbias: Gradient | None) -> None:
        if dbias:
            k.add_column_sums(grad, dbias.buffer())
        dinputs = dx.buffer() if dx else k.zeros(inputs.shape)
        dgains = dgain.buffer() if dgain else k.zeros(gains.shape)
        k.norm_backward(inputs, gains, center, epsilon, grad, dinputs, dgains)

    return record(op, out, (x, gain, bias), backward)


def gelu(x: Tensor) -> Tensor:
    """Return GELU in its tanh form: x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))) / 2."""
    slope = 2 * math.sqrt(2 / math.pi)  # since (1 + tanh(u)) / 2 = sigmoid(2u)
    return _activation("gelu", x, "swish", slope, slope * 0.044715)


def exact_gelu(x: Tensor) -> Tensor:
    """Return GELU in its exact form: x * P(Z <= x) for a standard normal Z."""
    return _activation("exact_gelu", x, "exact_gelu")


def silu(x: Tensor) -> Tensor:
    """Return x * sigmoid(x)."""
    return _activation("silu", x, "swish", 1.0, 0.0)


def _activation(op: str, x: Tensor, kernel: str, *constants: float) -> Tensor:
    """Apply the kernel of this name, whose gradient comes from the kernel with the suffix `_backward`."""
    k = kernels_for(op, x)
    inputs, out = x._data, k.empty(x.shape)
    getattr(k, kernel)(inputs, *constants, out)

    def backward(grad: Array, dx: Gradient) -> None:
        getattr(k, f"{kernel}_backward")(inputs, *constants, grad)
        dx.take(grad)

    return record(op, out, (x,), backward)


def dropout(x: Tensor, rate: float, *, seed: int, first_row: int = 0, residual: Tensor | None = None) -> Tensor:
    """Return residual + x, with a share `rate` of x set to zero and the rest divided by 1 - rate.

    The mask depends only on `seed` and on each element's index in the whole batch, in which x begins at `first_row`. So
    splitting a batch does not change it.
    """
    check_tensors("dropout", x)
    k = kernels_for("dropout", x, residual=(residual, x.shape))
    if not 0 <= rate < 1 or first_row < 0:
        raise ValueError("dropout takes a rate of at least 0 and below 1, and a first row of at least 0.")
    if not rate and residual is None and not isinstance(x, Variable):
        return x  # A variable is copied instead, since its values can change later.
    key, out = seed % 2**32, k.empty(x.shape)
    k.dropout(x._data, None if residual is None else residual._data, rate, key, first_row, out)

    def backward(grad: Array, dx: Gradient | None, dresidual: Gradient | None) -> None:
        if dx:
            masked = k.empty(grad.shape)
            k.dropout(grad, None, rate, key, first_row, masked)
            dx.take(masked)
        if dresidual:
            dresidual.take(grad)

    return record("dropout" if rate else "add", out, (x, residual), backward)


def embedding(table: Tensor, ids: ArrayLike, *, scale: float = 1.0, residual: Tensor | None = None) -> Tensor:
    """Return table[ids] * scale + residual."""
    check_tensors("embedding", table)
    rows = as_ids("embedding", ids, len(table))
    shape = (len(rows), *table.shape[1:])
    k = kernels_for("embedding", table, residual=(residual, shape))
    out = k.empty(shape)
    k.gather_rows(table._data, rows, scale, None if residual is None else residual._data, out)

    def backward(grad: Array, dtable: Gradient | None, dresidual: Gradient | None) -> None:
        if dtable:
            dtable.add_rows(grad, rows, scale)
        if dresidual:
            dresidual.take(grad)

    return record("embedding", out, (table, residual), backward)


def interleave(parts: Sequence[Tensor]) -> Tensor:
    """Join matrices of one shape, so that all their first rows come first, then their second rows, and so on."""
    if len(parts) == 1:
        return parts[0]
    k, (rows, width) = kernels_for("interleave", parts[0]), parts[0].shape
    places, out = interleaved_rows(rows, len(parts)), k.zeros((rows * len(parts), width))
    for part, own in zip(parts, places, strict=True):
        k.scatter_rows(part._data, own, 1.0, out)

    def backward(grad: Array, *gradients: Gradient | None) -> None:
        for gradient, own in zip(gradients, places, strict=True):
            if gradient:
                k.gather_rows(grad, own, 1.0, None, share := k.empty((rows, width)))
                gradient.take(share)

    return record("interleave", out, parts, backward)


def interleaved_rows(rows: int, parts: int) -> list[Ids]:
    """Return the rows that each part has in the result of `interleave`."""
    return [np.arange(part, rows * parts, parts, dtype=np.int32) for part in range(parts)]
