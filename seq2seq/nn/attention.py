"""Multi-head attention layers (Vaswani et al., 2017)."""

from typing import NamedTuple

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.attend import KeyValueCache, rotary
from seq2seq.autodiff.attention_weights import attention_weights
from seq2seq.autodiff.checks import Offsets
from seq2seq.errors import InputError
from seq2seq.kernels import Ids
from seq2seq.nn.encoded_source import EncodedSource
from seq2seq.nn.layers import Linear, Sinusoids
from seq2seq.nn.module import Module


class Past(NamedTuple):
    """The keys and values that one self-attention layer has computed in a search so far."""

    cache: KeyValueCache
    # [hypotheses, steps] has each hypothesis's rows of the cache, the current step's included. It is None for a
    # language model's prompt, which fills an empty cache in one pass.
    history: Ids | None


class Memory(NamedTuple):
    """The source sentences, with the keys and values that one cross-attention layer has computed from them."""

    key_value: Tensor  # [source tokens, 2 * heads * head_dim]
    source: EncodedSource


class SelfAttention(Module):
    """Each token attends to the tokens of its own sentence; if `causal`, only to itself and those before it.

    Each head has the width `head_dim`, by default dim / heads. Scores are multiplied by `scale`, by default
    1 / sqrt(head_dim). With `rotary`, queries and keys are rotated by their positions (Su et al., 2021).
    """

    def __init__(
        self,
        dim: int,
        heads: int,
        *,
        bias: bool = False,
        causal: bool = False,
        rotary: bool = False,
        head_dim: int | None = None,
        scale: float | None = None,
    ) -> None:
        width = _width(dim, heads, head_dim)
        self.query_key_value = Linear(dim, 3 * width, bias)
        self.output = Linear(width, dim, bias)
        self.heads, self.causal, self.scale = heads, causal, scale
        self._sinusoids = Sinusoids(width // heads) if rotary else None

    def __call__(
        self, x: Tensor, offsets: Offsets, past: Past | None = None, *, position_bias: Tensor | None = None
    ) -> Tensor:
        """Attend within whole sentences; or, given a history, from the newest token of each hypothesis.

        `position_bias` is [2R + 1, heads]. Its row R + d is added to the score of a key that lies d tokens after the
        query, where d is clipped to the range from -R to R.
        """
        projected, history = self.query_key_value(x), past.history if past else None
        if self._sinusoids:
            positions = offsets.positions if history is None else np.full(len(x), history.shape[1] - 1, np.int32)
            projected = rotary(projected, self._sinusoids.table_for(positions, x), positions)
        if past and history is not None:
            context = past.cache.attend(projected, history, self.heads, scale=self.scale, position_bias=position_bias)
            return self.output(context)
        if past:
            past.cache.add(projected)
        context = autodiff.self_attention(
            projected, offsets, heads=self.heads, causal=self.causal, scale=self.scale, position_bias=position_bias
        )
        return self.output(context)


class CrossAttention(Module):
    """Each target token attends to the tokens of its source sentence.

    `offsets` groups the rows of x by source sentence. The rows of a group are the tokens of one target in training,
    and the newest tokens of its hypotheses in a search. `head_dim` and `scale` are as in SelfAttention.
    """

    def __init__(
        self, dim: int, heads: int, *, bias: bool = False, head_dim: int | None = None, scale: float | None = None
    ) -> None:
        width = _width(dim, heads, head_dim)
        self.query = Linear(dim, width, bias)
        self.key_value = Linear(dim, 2 * width, bias)
        self.output = Linear(width, dim, bias)
        self.heads, self.scale = heads, scale

    def start(self, source: EncodedSource) -> Memory:
        """Compute the keys and values, which every step of a search then uses."""
        return Memory(self.key_value(source.states), source)

    def __call__(self, x: Tensor, offsets: Offsets, memory: Memory) -> Tensor:
        if memory.source.attention is not None:
            return self.with_weights(x, offsets, memory)[0]
        return self._attend(self.query(x), offsets, memory)

    def with_weights(self, x: Tensor, offsets: Offsets, memory: Memory) -> tuple[Tensor, Tensor]:
        """Return the output, and the weights as [rows, heads, longest source], which are zero past a sentence's end."""
        query, source = self.query(x), memory.source
        weights = attention_weights(
            query, memory.key_value, offsets, source.offsets, heads=self.heads, scale=self.scale
        )
        if source.attention is not None:
            source.attention.append(weights)
        return self._attend(query, offsets, memory), weights

    def _attend(self, query: Tensor, offsets: Offsets, memory: Memory) -> Tensor:
        context = autodiff.attention(
            query, memory.key_value, offsets, memory.source.offsets, heads=self.heads, scale=self.scale
        )
        return self.output(context)


def _width(dim: int, heads: int, head_dim: int | None) -> int:
    """Return the width of all heads together."""
    if heads < 1 or (head_dim is None and dim % heads):
        raise InputError(f"A width of {dim} cannot be divided among {heads} heads. Give head_dim, or other sizes.")
    return heads * head_dim if head_dim else dim
