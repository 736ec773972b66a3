"""The ordinary layers. They work on matrices of [tokens, width], with one row for each token and no padding."""

import functools
import hashlib
from typing import get_args

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.layers import exact_gelu
from seq2seq.autodiff.tensor import kernels_of, wrap
from seq2seq.config.model import Activation, NormKind
from seq2seq.errors import InputError
from seq2seq.kernels import Ids
from seq2seq.nn.module import Module, Parameter

_ACTIVATIONS = {"gelu": exact_gelu, "gelu_tanh": autodiff.gelu, "silu": autodiff.silu}


class Linear(Module):
    """x @ weight.T + bias, for a weight of [outputs, inputs].

    The weight starts with the standard deviation gain / sqrt(inputs), and the bias at zero.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool = True, *, gain: float = 3**-0.5) -> None:
        self.weight = Parameter(outputs, inputs, std=gain * inputs**-0.5)
        self.bias = Parameter(outputs) if bias else None

    def __call__(self, x: Tensor, relu: bool = False) -> Tensor:
        return autodiff.linear(x, self.weight, self.bias, relu=relu)


class Norm(Module):
    """RMSNorm, or with the kind "layer", LayerNorm. The gain starts at one, and only LayerNorm has a bias."""

    def __init__(self, dim: int, kind: NormKind = "rms") -> None:
        _check_choice("The kind of a Norm", kind, get_args(NormKind))
        self.gain = Parameter(dim, fill=1.0)
        self.bias = Parameter(dim) if kind == "layer" else None

    def __call__(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return autodiff.rms_norm(x, self.gain)
        return autodiff.layer_norm(x, self.gain, self.bias)


class FeedForward(Module):
    """down(activation(up(x))), where `up` widens x from `dim` to `hidden` and `down` narrows it again.

    With `gated`, it is down(activation(gate(x)) * up(x)).
    """

    def __init__(
        self, dim: int, hidden: int, activation: Activation = "relu", bias: bool = True, *, gated: bool = False
    ) -> None:
        _check_choice("The activation of a FeedForward", activation, get_args(Activation))
        self.gate = Linear(dim, hidden, bias) if gated else None
        self.up = Linear(dim, hidden, bias)
        self.down = Linear(hidden, dim, bias)
        self.activation = activation

    def __call__(self, x: Tensor) -> Tensor:
        return self.down(self._activated(self.gate, x) * self.up(x) if self.gate else self._activated(self.up, x))

    def _activated(self, layer: Linear, x: Tensor) -> Tensor:
        if self.activation == "relu":  # The matrix product applies a ReLU itself, which saves a pass over memory.
            return layer(x, relu=True)
        return _ACTIVATIONS[self.activation](layer(x))


def lookup_table(rows: int, width: int) -> Parameter:
    """Return a weight with one row for each token or position, which starts with the deviation 1 / sqrt(width)."""
    return Parameter(rows, width, std=width**-0.5, table=True)


class Sinusoids:
    """A table of [positions, width] that grows as needed. A row has all its sines first, and then its cosines.

    The wavelengths run from 2 pi to nearly 10,000 times that (Vaswani et al., 2017).
    """

    def __init__(self, width: int) -> None:
        self._table = Tensor(np.empty((0, width)))

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Sinusoids, (self._table.shape[1],)  # A copy starts empty, since it may be meant for another device.

    def table_for(self, positions: Ids, like: Tensor) -> Tensor:
        """Return a table that has a row for each of the positions, on the device of `like`."""
        table, width, kernels = self._table, self._table.shape[1], kernels_of(like)
        last = max(int(positions.max()), kernels.least_positions - 1)
        if last >= len(table) or kernels_of(table) is not kernels:
            angles = np.arange(2 * last + 64)[:, None] * 10_000.0 ** (-np.arange(0, width, 2) / width)
            table = self._table = wrap(kernels.asarray(np.hstack([np.sin(angles), np.cos(angles)])[:, :width]))
        return table


class Embedding(Module):
    """weight[ids] * sqrt(dim), plus an encoding of the positions if they are given.

    With a `width` other than `dim`, the table has that width and its rows are projected to `dim`. Positions are
    encoded by sinusoids, or by a learned table with `learned_positions` rows.
    """

    def __init__(
        self,
        vocab_size: int,
        dim: int,
        *,
        width: int | None = None,
        scaled: bool = True,
        learned_positions: int | None = None,
    ) -> None:
        width = width or dim
        self.weight = lookup_table(vocab_size, width)
        self.projection = Linear(width, dim, bias=False, gain=1.0) if width != dim else None
        self.positions = lookup_table(learned_positions, dim) if learned_positions else None
        self._sinusoids = Sinusoids(dim)
        self._scale = width**0.5 if scaled else 1.0

    def __call__(self, ids: Ids, positions: Ids | None = None) -> Tensor:
        encoded_positions = None
        if positions is not None:
            table = self._sinusoids.table_for(positions, self.weight) if self.positions is None else self.positions
            encoded_positions = autodiff.embedding(table, positions)
        if self.projection is None:
            return autodiff.embedding(self.weight, ids, scale=self._scale, residual=encoded_positions)
        projected = self.projection(autodiff.embedding(self.weight, ids, scale=self._scale))
        return autodiff.dropout(projected, 0.0, seed=0, residual=encoded_positions)  # At the rate 0, this only adds.


class Dropout:
    """The dropout of one forward pass over the source or the target. `Dropout()` drops nothing.

    Each call draws a new mask. A mask depends only on `seed`, on the number of calls before it, and on each token's
    row in the whole batch, where this part of the batch begins at `first_row`. So a batch that is split among threads
    or ranks has the same gradient as the whole one.
    """

    def __init__(self, *, rate: float = 0.0, seed: str = "", first_row: int = 0) -> None:
        self._rate, self._seed, self._first_row = rate, seed, first_row
        self._calls = 0

    def __call__(self, x: Tensor, residual: Tensor | None = None, rate: float | None = None) -> Tensor:
        """Return dropout(x) + residual."""
        key, rate = 0, self._rate if rate is None else rate
        if rate:
            self._calls += 1
            key = dropout_key(self._seed, self._calls)
        return autodiff.dropout(x, rate, seed=key, first_row=self._first_row, residual=residual)


@functools.lru_cache(1024)  # Every shard of a batch asks for the same keys.
def dropout_key(seed: str, call: int) -> int:
    return int.from_bytes(hashlib.blake2s(f"{seed}/{call}".encode(), digest_size=4).digest())


def _check_choice(what: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{what} must be one of {', '.join(choices)}, not {value!r}.")
