"""The Transformer's encoder and decoder (Vaswani et al., 2017)."""

from collections.abc import Callable, Sequence

import numpy as np

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.attend import KeyValueCache
from seq2seq.autodiff.checks import Offsets
from seq2seq.config.model import ModelConfig
from seq2seq.kernels import Ids
from seq2seq.nn.attention import CrossAttention, Memory, Past, SelfAttention
from seq2seq.nn.layers import Dropout, FeedForward, Norm
from seq2seq.nn.module import Module


class Residual(Module):
    """x + dropout(f(x)), with a norm before f or after the sum."""

    def __init__(self, shape: ModelConfig) -> None:
        self.norm = Norm(shape.dim, shape.norm)
        self.pre_norm = shape.pre_norm

    def __call__(self, x: Tensor, f: Callable[[Tensor], Tensor], dropout: Dropout) -> Tensor:
        return dropout(f(self.norm(x)), x) if self.pre_norm else self.norm(dropout(f(x), x))


class EncoderLayer(Module):
    def __init__(self, shape: ModelConfig) -> None:
        self.self_attention = _self_attention(shape, causal=False)
        self.self_attention_residual = Residual(shape)
        self.feed_forward = FeedForward(shape.dim, shape.ffn_dim, shape.activation, shape.bias)
        self.feed_forward_residual = Residual(shape)

    def __call__(self, x: Tensor, offsets: Offsets, dropout: Dropout) -> Tensor:
        x = self.self_attention_residual(x, lambda y: self.self_attention(y, offsets), dropout)
        return self.feed_forward_residual(x, self.feed_forward, dropout)


class DecoderLayer(Module):
    def __init__(self, shape: ModelConfig) -> None:
        self.self_attention = _self_attention(shape, causal=True)
        self.self_attention_residual = Residual(shape)
        if shape.encoder:
            self.cross_attention = CrossAttention(shape.dim, shape.heads, shape.bias)
            self.cross_attention_residual = Residual(shape)
        self.feed_forward = FeedForward(shape.dim, shape.ffn_dim, shape.activation, shape.bias)
        self.feed_forward_residual = Residual(shape)

    def __call__(
        self, x: Tensor, offsets: Offsets, memory: Memory | None, past: Past | None, dropout: Dropout
    ) -> Tensor:
        x = self.self_attention_residual(x, lambda y: self.self_attention(y, offsets, past), dropout)
        if memory:
            x = self.cross_attention_residual(x, lambda y: self.cross_attention(y, offsets, memory), dropout)
        return self.feed_forward_residual(x, self.feed_forward, dropout)


class TransformerEncoder(Module):
    def __init__(self, shape: ModelConfig) -> None:
        self.layers = [EncoderLayer(shape) for _ in range(shape.encoder_layers)]
        self.norm = Norm(shape.dim, shape.norm) if shape.pre_norm else None
        # Kept for the backward pass, by layer: 2 sums and their norms, query, key, value, their mix, the hidden layer.
        self.floats_per_token = shape.encoder_layers * (8 * shape.dim + _hidden_floats(shape))

    def __call__(self, x: Tensor, offsets: Offsets, dropout: Dropout) -> Tensor:
        for layer in self.layers:
            x = layer(x, offsets, dropout)
        return self.norm(x) if self.norm else x


class TransformerState:
    """The decoder's side of a search. The source is kept once for each sentence, the past for each hypothesis."""

    def __init__(self, memories: Sequence[Memory | None], sentences: int) -> None:
        self.memories = memories
        self._caches = [KeyValueCache() for _ in memories]
        self._history: Ids = np.empty((sentences, 0), np.int32)
        self._cached_rows = 0

    def advance(self) -> list[Past]:
        """Give each hypothesis the next row of the caches."""
        rows = np.arange(self._cached_rows, self._cached_rows + len(self._history), dtype=np.int32)
        self._history = np.column_stack([self._history, rows])
        self._cached_rows += len(rows)
        return [Past(cache, self._history) for cache in self._caches]

    def prompt(self, tokens: int) -> list[Past]:
        """Give a lone hypothesis its first rows."""
        self._history, self._cached_rows = np.arange(tokens, dtype=np.int32)[None], tokens
        return [Past(cache, None) for cache in self._caches]

    @property
    def is_new(self) -> bool:
        return not self._cached_rows

    def select(self, hypotheses: Ids) -> None:
        self._history = self._history[hypotheses]


class TransformerDecoder(Module):
    def __init__(self, shape: ModelConfig) -> None:
        self.layers = [DecoderLayer(shape) for _ in range(shape.decoder_layers)]
        self.norm = Norm(shape.dim, shape.norm) if shape.pre_norm else None
        # As in the encoder, and a third sum, its norm, a query and its mix; for the source, a key and a value.
        self.floats_per_token = shape.decoder_layers * (
            (12 if shape.encoder else 8) * shape.dim + _hidden_floats(shape)
        )
        self.floats_per_source_token = shape.decoder_layers * 2 * shape.dim

    def start(self, encoded: Tensor, offsets: Offsets) -> TransformerState:
        memories = [layer.cross_attention.remember(encoded, offsets) for layer in self.layers]
        return TransformerState(memories, len(offsets.lengths))

    def begin(self, texts: int) -> TransformerState:
        """`start`, with no source."""
        return TransformerState([None] * len(self.layers), texts)

    def __call__(self, x: Tensor, offsets: Offsets, state: TransformerState, dropout: Dropout) -> Tensor:
        """All positions of whole targets at once."""
        return self._run(x, offsets, state.memories, [None] * len(self.layers), dropout)

    def step(self, x: Tensor, offsets: Offsets, state: TransformerState) -> Tensor:
        """One more position of each hypothesis."""
        return self._run(x, offsets, state.memories, state.advance(), Dropout())

    def extend(self, x: Tensor, state: TransformerState) -> Tensor:
        """The prompt of a lone text, or later one more position."""
        pasts = state.prompt(len(x)) if state.is_new else state.advance()
        return self._run(x, Offsets([0, len(x)]), state.memories, pasts, Dropout())

    def _run(
        self,
        x: Tensor,
        offsets: Offsets,
        memories: Sequence[Memory | None],
        pasts: Sequence[Past | None],
        dropout: Dropout,
    ) -> Tensor:
        for layer, memory, past in zip(self.layers, memories, pasts, strict=True):
            x = layer(x, offsets, memory, past, dropout)
        return self.norm(x) if self.norm else x


def _self_attention(shape: ModelConfig, causal: bool) -> SelfAttention:
    return SelfAttention(shape.dim, shape.heads, shape.bias, causal, rotary=shape.positions == "rotary")


def _hidden_floats(shape: ModelConfig) -> int:
    return shape.ffn_dim * (1 if shape.activation == "relu" else 2)  # the ReLU is fused, and needs no input
