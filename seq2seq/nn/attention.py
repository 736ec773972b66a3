"""Multi-head attention layers."""

from typing import NamedTuple

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.attend import KeyValueCache, rotary
from seq2seq.autodiff.checks import Offsets
from seq2seq.kernels import Ids
from seq2seq.nn.layers import Linear, Sinusoids
from seq2seq.nn.module import Module


class Past(NamedTuple):
    """What the hypotheses of a search have seen so far in one layer."""

    cache: KeyValueCache
    history: (
        Ids | None
    )  # [hypotheses, steps]: rows of the cache, the current step's included. None: a prompt comes first


class Memory(NamedTuple):
    """The source sentences as one layer attends to them."""

    key_value: Tensor  # [source tokens, 2 * dim]
    offsets: Offsets


class SelfAttention(Module):
    def __init__(self, dim: int, heads: int, bias: bool, causal: bool, rotary: bool) -> None:
        self.query_key_value = Linear(dim, 3 * dim, bias)
        self.output = Linear(dim, dim, bias)
        self.heads, self.causal = heads, causal
        self._sinusoids = Sinusoids(dim // heads) if rotary else None

    def __call__(self, x: Tensor, offsets: Offsets, past: Past | None = None) -> Tensor:
        """x holds whole sentences; or, given a history, the newest token of each hypothesis."""
        projected, history = self.query_key_value(x), past.history if past else None
        if self._sinusoids:
            positions = offsets.positions if history is None else np.full(len(x), history.shape[1] - 1, np.int32)
            projected = rotary(projected, self._sinusoids.reaching(positions, x), positions)
        if past and history is not None:
            return self.output(past.cache.attend(projected, history, self.heads))
        if past:
            past.cache.add(projected)
        return self.output(autodiff.self_attention(projected, offsets, heads=self.heads, causal=self.causal))


class CrossAttention(Module):
    def __init__(self, dim: int, heads: int, bias: bool) -> None:
        self.query = Linear(dim, dim, bias)
        self.key_value = Linear(dim, 2 * dim, bias)
        self.output = Linear(dim, dim, bias)
        self.heads = heads

    def remember(self, encoded: Tensor, offsets: Offsets) -> Memory:
        return Memory(self.key_value(encoded), offsets)

    def __call__(self, x: Tensor, offsets: Offsets, memory: Memory) -> Tensor:
        """`offsets` groups the rows of x by source sentence, be they a target's tokens or a beam's hypotheses."""
        mixed = autodiff.attention(self.query(x), memory.key_value, offsets, memory.offsets, heads=self.heads)
        return self.output(mixed)
