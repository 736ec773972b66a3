"""Kernels that make one pass over their arrays: sums, activations, dropout, embeddings and Adam."""

from typing import Any

import numpy as np

from seq2seq.kernels.reference.arrays import Array, ArrayKernels, Ids


class ElementwiseKernels(ArrayKernels):
    def add_scaled(self, x: Array, scale: float, total: Array) -> None:
        total += scale * x

    def add_column_sums(self, x: Array, total: Array) -> None:
        total += x.sum(0)

    def total(self, x: Array) -> Array:
        """Return the sum of all elements as an array with no axes."""
        return np.array(x.sum(dtype=np.float64), self.dtype)

    def squared_norm(self, x: Array) -> Any:
        """Return the sum of a vector's squares, in the form that `scalar` gives."""
        return float(np.einsum("i,i", x, x, dtype=np.float64))

    def fill(self, value: float, out: Array) -> None:
        """Set each element of a vector. A recording calls this for an array's own `fill`."""
        out.fill(value)

    def multiply(self, x: Array, factors: Array, out: Array) -> None:
        """Multiply element by element. `factors` has the shape of x, or a single row that serves for all."""
        np.multiply(x, factors, out=out)

    def relu_backward(self, y: Array, grad: Array) -> None:
        """Turn the gradient of a ReLU's output `y` into that of its input, in place."""
        grad *= y > 0

    def swish(self, x: Array, slope: float, cubic: float, out: Array) -> None:
        """Compute out = x * sigmoid(slope * x + cubic * x^3), which covers both SiLU and the tanh form of GELU."""
        out[:] = x * _swish_gate(x, slope, cubic)

    def swish_backward(self, x: Array, slope: float, cubic: float, grad: Array) -> None:
        """Turn the gradient of the output into that of `x`, in place."""
        gate = _swish_gate(x, slope, cubic)
        grad *= gate + x * gate * (1 - gate) * (slope + 3 * cubic * x * x)

    def exact_gelu(self, x: Array, out: Array) -> None:
        """Compute out = x * P(Z <= x) for a standard normal Z."""
        out[:] = x * _normal(x)[1]

    def exact_gelu_backward(self, x: Array, grad: Array) -> None:
        """Turn the gradient of the output into that of `x`, in place."""
        density, integral = _normal(x)
        grad *= integral + x * density

    def rotate(self, x: Array, sinusoids: Array, positions: Ids, sign: float) -> None:
        """Apply rotary positions to each head of x, in place. A `sign` of -1 undoes the rotation.

        Elements i and i + head width / 2 are rotated together, by the ith angle of the row's position. `sinusoids` is
        [positions, head width], and holds the sines and then the cosines.
        """
        sine, cosine = split_columns(sinusoids[positions], 2)
        for head in split_columns(x, x.shape[1] // sinusoids.shape[1]):
            a, b = split_columns(head, 2)
            a[:], b[:] = a * cosine - sign * b * sine, b * cosine + sign * a * sine

    def dropout(self, x: Array, residual: Array | None, rate: float, key: int, first_row: int, out: Array) -> None:
        """Compute out = residual + x, with a share `rate` of x set to zero and the rest divided by 1 - rate.

        The mask is a hash of `key` and of the element's index in the whole batch, in which x begins at `first_row`. So
        the mask need not be stored, and it does not depend on how the batch was split.
        """
        if rate:
            bits = np.arange(x.size, dtype=np.uint32).reshape(x.shape) + np.uint32(first_row * x.shape[1] % 2**32)
            bits = bits * np.uint32(0x9E3779B1) + np.uint32(key)
            bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)  # the multipliers of MurmurHash3's finaliser
            bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
            x = x * (bits >= int(rate * 2**32)) * (1 / (1 - rate))
        out[:] = x if residual is None else x + residual

    def copy(self, x: Array, out: Array) -> None:
        out[...] = x

    def gather_rows(self, table: Array, ids: Ids, scale: float, residual: Array | None, out: Array) -> None:
        """Compute out = table[ids] * scale + residual."""
        out[:] = table[ids] * scale + (0 if residual is None else residual)

    def scatter_rows(self, x: Array, ids: Ids, scale: float, table: Array) -> None:
        """Add x * scale to table[ids]. An index that occurs twice is added to twice."""
        np.add.at(table, ids, x * scale)

    def adam(
        self,
        weights: Array,
        gradient: Array,
        mean: Array,
        variance: Array,
        scale: float,
        limit: float,
        rate: float,
        beta1: float,
        beta2: float,
        epsilon: float,
        decay_factor: float,
    ) -> None:
        """Apply one Adam update to flat arrays, with the gradient multiplied by `scale` and clipped to +-`limit`.

        `rate` and `epsilon` already include the bias correction. Weight decay multiplies the weights by `decay_factor`.
        """
        clipped = np.clip(gradient * scale, -limit, limit)
        mean[:] = beta1 * mean + (1 - beta1) * clipped
        variance[:] = beta2 * variance + (1 - beta2) * clipped * clipped
        weights[:] = decay_factor * weights - rate * mean / (np.sqrt(variance) + epsilon)


def split_columns(x: Array, count: int) -> list[Array]:
    """Split the columns into `count` views of equal width."""
    width = x.shape[1] // count
    return [x[:, part * width : (part + 1) * width] for part in range(count)]


def sigmoid(x: Array) -> Array:
    y: Array = 0.5 + 0.5 * np.tanh(0.5 * x)  # Unlike 1 / (1 + exp(-x)), this cannot overflow.
    return y


def _swish_gate(x: Array, slope: float, cubic: float) -> Array:
    return sigmoid(x * (slope + cubic * x * x))


def _normal(x: Array) -> tuple[Array, Array]:
    """Return the standard normal density at x, and its integral up to x.

    NumPy has no erf, so the integral comes from a polynomial that is accurate to 1e-7.
    """
    density, t = np.exp(-0.5 * x * x) * 0.39894228, 1 / (1 + 0.2316419 * abs(x))
    tail = density * t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    return density, np.where(x > 0, 1 - tail, tail)
