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


class SelfAttentionState:
    """The past of each hypothesis in a search, for one self-attention layer or for all those of a decoder.

    The caches only grow. To follow the beam, `select` reorders each hypothesis's list of its rows, and not the rows.
    """

    def __init__(self, layers: int, sentences: int) -> None:
        self._caches = [KeyValueCache() for _ in range(layers)]
        self._history: Ids = np.empty((sentences, 0), np.int32)  # [hypotheses, steps]
        self._cached_rows = 0

    def advance(self) -> list[Past]:
        """Give each hypothesis a new row in the caches, and return each layer's past."""
        rows = np.arange(self._cached_rows, self._cached_rows + len(self._history), dtype=np.int32)
        self._history = np.column_stack([self._history, rows])
        self._cached_rows += len(rows)
        return [Past(cache, self._history) for cache in self._caches]

    def prompt(self, tokens: int) -> list[Past]:
        """Give a single hypothesis a row for each token of its prompt, and return each layer's past."""
        self._history, self._cached_rows = np.arange(tokens, dtype=np.int32)[None], tokens
        return [Past(cache, None) for cache in self._caches]

    @property
    def is_new(self) -> bool:
        return not self._cached_rows

    def select(self, hypotheses: Ids) -> None:
        self._history = self._history[hypotheses]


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
        self, x: Tensor, offsets: Offsets, position_bias: Tensor | None = None, *, past: Past | None = None
    ) -> Tensor:
        """Attend within whole sentences. The built-in decoder also passes `past`, which all its layers advance at once.

        `position_bias` is [2R + 1, heads]. Its row R + d is added to the score of a key that lies d tokens after the
        query, where d is clipped to the range from -R to R.
        """
        if past and past.history is not None:
            return self._attend_to_past(x, past.cache, past.history, position_bias)
        projected = self.query_key_value(x)
        if self._sinusoids:
            projected = rotary(projected, self._sinusoids.table_for(offsets.positions, x), offsets.positions)
        if past:
            past.cache.add(projected)
        context = autodiff.self_attention(
            projected, offsets, heads=self.heads, causal=self.causal, scale=self.scale, position_bias=position_bias
        )
        return self.output(context)

    def start(self, source: EncodedSource) -> SelfAttentionState:
        """Return the state for `step`, with an empty past for each sentence."""
        return SelfAttentionState(1, len(source.offsets.lengths))

    def step(self, x: Tensor, state: SelfAttentionState, position_bias: Tensor | None = None) -> Tensor:
        """Attend from the newest token of each hypothesis to itself and to its past, and add it to that past."""
        ((cache, history),) = state.advance()
        assert history is not None
        return self._attend_to_past(x, cache, history, position_bias)

    def _attend_to_past(self, x: Tensor, cache: KeyValueCache, history: Ids, position_bias: Tensor | None) -> Tensor:
        projected = self.query_key_value(x)
        if self._sinusoids:
            positions = np.full(len(x), history.shape[1] - 1, np.int32)
            projected = rotary(projected, self._sinusoids.table_for(positions, x), positions)
        return self.output(cache.attend(projected, history, self.heads, scale=self.scale, position_bias=position_bias))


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
