"""The ordinary layers. Each maps [tokens, width] to [tokens, width]."""

import hashlib
from typing import Literal

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.layers import exact_gelu
from seq2seq.autodiff.tensor import kernels_of, wrap
from seq2seq.config.model import Activation
from seq2seq.kernels import Ids
from seq2seq.nn.module import Module, Parameter

_ACTIVATIONS = {"gelu": exact_gelu, "gelu_tanh": autodiff.gelu, "silu": autodiff.silu}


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
    """down(activation(up(x)))."""

    def __init__(self, dim: int, hidden: int, activation: Activation, bias: bool) -> None:
        self.up = Linear(dim, hidden, bias)
        self.down = Linear(hidden, dim, bias)
        self.activation = activation

    def __call__(self, x: Tensor) -> Tensor:
        if self.activation == "relu":
            return self.down(self.up(x, relu=True))
        return self.down(_ACTIVATIONS[self.activation](self.up(x)))


class Table(Parameter):
    """A weight with one row for each token or position. It starts with deviation 1 / sqrt(width)."""

    __slots__ = ()

    def __init__(self, rows: int, width: int) -> None:
        super().__init__(rows, width, deviation=width**-0.5)


class Sinusoids:
    """[positions, width]: all sines, then all cosines, with wavelengths from 2 pi to nearly 10,000 times that."""

    def __init__(self, width: int) -> None:
        self._table = Tensor(np.empty((0, width)))

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Sinusoids, (self._table.shape[1],)  # a copy may be for another device

    def reaching(self, positions: Ids, like: Tensor) -> Tensor:
        table, width = self._table, self._table.shape[1]
        k = kernels_of(like)
        if (last := int(positions.max())) >= len(table) or kernels_of(table) is not k:
            angles = np.arange(2 * last + 64)[:, None] * 10_000.0 ** (-np.arange(0, width, 2) / width)
            table = self._table = wrap(k.asarray(np.hstack([np.sin(angles), np.cos(angles)])[:, :width]))
        return table


class Embedding(Module):
    """weight[ids] * sqrt(width), projected to `dim` if that differs; plus sinusoids or learned rows of positions."""

    def __init__(self, vocab_size: int, width: int, dim: int, scaled: bool, learned_positions: int | None) -> None:
        self.weight = Table(vocab_size, width)
        self.projection = Linear(width, dim, bias=False, gain=1.0) if width != dim else None
        self.positions = Table(learned_positions, dim) if learned_positions else None
        self._sinusoids, self._scale = Sinusoids(dim), width**0.5 if scaled else 1.0

    def __call__(self, ids: Ids, positions: Ids | None) -> Tensor:
        placed = None
        if positions is not None:
            table = self._sinusoids.reaching(positions, self.weight) if self.positions is None else self.positions
            placed = autodiff.embedding(table, positions)
        if self.projection is None:
            return autodiff.embedding(self.weight, ids, scale=self._scale, residual=placed)
        projected = self.projection(autodiff.embedding(self.weight, ids, scale=self._scale))
        return autodiff.dropout(projected, 0.0, seed=0, residual=placed)


class Dropout:
    """The dropout of one forward pass over one side of a shard. Each call is a new site, with a mask of its own.

    `seed` names the step and the side, and `first_row` is where the shard begins in the whole batch.
    """

    def __init__(self, rate: float = 0.0, seed: str = "", first_row: int = 0) -> None:
        self._rate, self._seed, self._first_row = rate, seed, first_row
        self._site = 0

    def __call__(self, x: Tensor, residual: Tensor | None = None, rate: float | None = None) -> Tensor:
        key, rate = 0, self._rate if rate is None else rate
        if rate:
            self._site += 1
            key = int.from_bytes(hashlib.blake2s(f"{self._seed}/{self._site}".encode(), digest_size=4).digest())
        return autodiff.dropout(x, rate, seed=key, first_row=self._first_row, residual=residual)
