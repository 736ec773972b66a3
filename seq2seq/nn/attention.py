"""Multi-head attention layers."""

from typing import NamedTuple

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.attend import KeyValueCache
from seq2seq.autodiff.checks import Offsets
from seq2seq.kernels import Ids
from seq2seq.nn.layers import Linear
from seq2seq.nn.module import Module


class Past(NamedTuple):
    """What the hypotheses of a search have seen so far in one layer."""

    cache: KeyValueCache
    history: Ids  # [hypotheses, steps]: rows of the cache, the current step's included


class Memory(NamedTuple):
    """The source sentences as one layer attends to them."""

    key_value: Tensor  # [source tokens, 2 * dim]
    offsets: Offsets


class SelfAttention(Module):
    def __init__(self, dim: int, heads: int, bias: bool, causal: bool) -> None:
        self.query_key_value = Linear(dim, 3 * dim, bias)
        self.output = Linear(dim, dim, bias)
        self.heads, self.causal = heads, causal

    def __call__(self, x: Tensor, offsets: Offsets, past: Past | None = None) -> Tensor:
        """x holds whole sentences; or, given a past, the newest token of each hypothesis."""
        projected = self.query_key_value(x)
        if past is None:
            return self.output(autodiff.self_attention(projected, offsets, heads=self.heads, causal=self.causal))
        return self.output(past.cache.attend(projected, past.history, self.heads))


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
