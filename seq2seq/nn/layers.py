"""The ordinary layers. Each maps [tokens, width] to [tokens, width]."""

import hashlib
from typing import Literal

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.kernels import Array, Ids
from seq2seq.nn.module import Module, Parameter


class Linear(Module):
    """x @ weight.T + bias. The weight starts with deviation `gain / sqrt(inputs)`, the bias at zero."""

    def __init__(self, inputs: int, outputs: int, bias: bool, gain: float = 3**-0.5) -> None:
        self.weight = Parameter(outputs, inputs, deviation=gain * inputs**-0.5)
        self.bias = Parameter(outputs) if bias else None

    def __call__(self, x: Tensor, relu: bool = False) -> Tensor:
        return autodiff.linear(x, self.weight, self.bias, relu=relu)


class Norm(Module):
    """LayerNorm, with a bias, or RMSNorm, without. The gain starts at one."""

    def __init__(self, dim: int, kind: Literal["layer", "rms"]) -> None:
        self.gain = Parameter(dim, fill=1.0)
        self.bias = Parameter(dim) if kind == "layer" else None

    def __call__(self, x: Tensor) -> Tensor:
        return autodiff.rms_norm(x, self.gain) if self.bias is None else autodiff.layer_norm(x, self.gain, self.bias)


class FeedForward(Module):
    """down(activation(up(x)))"""

    def __init__(self, dim: int, hidden: int, activation: Literal["relu", "gelu_tanh", "silu"], bias: bool) -> None:
        self.up = Linear(dim, hidden, bias)
        self.down = Linear(hidden, dim, bias)
        self.activation = activation

    def __call__(self, x: Tensor) -> Tensor:
        if self.activation == "relu":
            return self.down(self.up(x, relu=True))
        return self.down((autodiff.silu if self.activation == "silu" else autodiff.gelu)(self.up(x)))


class Embedding(Module):
    """weight[ids] * sqrt(dim) + sinusoids[positions]. The weight starts with deviation 1 / sqrt(dim)."""

    def __init__(self, vocab_size: int, dim: int) -> None:
        self.weight = Parameter(vocab_size, dim, deviation=dim**-0.5)
        self._sinusoids = Tensor(np.empty((0, dim)))

    def __call__(self, ids: Ids, positions: Ids) -> Tensor:
        table, dim = self._sinusoids, self.weight.shape[1]
        if (last := int(positions.max())) >= len(table):
            table = self._sinusoids = Tensor(sinusoids(2 * last + 64, dim), self.weight.dtype)
        return autodiff.embedding(self.weight, ids, scale=dim**0.5, residual=autodiff.embedding(table, positions))


def sinusoids(length: int, dim: int) -> Array:
    """[length, dim]: all the sines, then all the cosines, with wavelengths from 2 pi to nearly 10,000 times that."""
    angles = np.arange(length)[:, None] * 10_000.0 ** (-np.arange(0, dim, 2) / dim)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1)[:, :dim]


class Dropout:
    """The dropout of one forward pass over one side of a shard. Each call is a new site, with a mask of its own.

    `seed` names the step and the side, and `first_row` is where the shard begins in the whole batch.
    """

    def __init__(self, rate: float = 0.0, seed: str = "", first_row: int = 0) -> None:
        self._rate, self._seed, self._first_row = rate, seed, first_row
        self._site = 0

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        key = 0
        if self._rate:
            self._site += 1
            key = int.from_bytes(hashlib.blake2s(f"{self._seed}/{self._site}".encode(), digest_size=4).digest())
        return autodiff.dropout(x, self._rate, seed=key, first_row=self._first_row, residual=residual)
