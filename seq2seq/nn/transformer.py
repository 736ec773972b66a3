"""The Transformer's encoder and decoder (Vaswani et al., 2017)."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
from seq2seq.config.model import ModelConfig
from seq2seq.nn.attention import CrossAttention, Memory, Past, SelfAttention, SelfAttentionState
from seq2seq.nn.encoded_source import EncodedSource
from seq2seq.nn.layers import Dropout, FeedForward, Norm
from seq2seq.nn.module import Module
from seq2seq.nn.relative_positions import RelativePositions


class Residual(Module):
    """A residual connection: x + dropout(f(norm(x))) with `pre_norm`, and otherwise norm(x + dropout(f(x)))."""

    def __init__(self, config: ModelConfig) -> None:
        self.norm = Norm(config.dim, config.norm)
        self.pre_norm = config.pre_norm

    def __call__(self, x: Tensor, f: Callable[[Tensor], Tensor], dropout: Dropout) -> Tensor:
        if self.pre_norm:
            return dropout(f(self.norm(x)), residual=x)
        return self.norm(dropout(f(x), residual=x))


class EncoderLayer(Module):
    def __init__(self, config: ModelConfig) -> None:
        self.self_attention = _self_attention(config, causal=False)
        self.self_attention_residual = Residual(config)
        self.feed_forward = _feed_forward(config)
        self.feed_forward_residual = Residual(config)

    def __call__(self, x: Tensor, offsets: Offsets, dropout: Dropout, position_bias: Tensor | None = None) -> Tensor:
        x = self.self_attention_residual(x, lambda y: self.self_attention(y, offsets, position_bias), dropout)
        return self.feed_forward_residual(x, self.feed_forward, dropout)


class DecoderLayer(Module):
    def __init__(self, config: ModelConfig, cross_attention: bool) -> None:
        self.self_attention = _self_attention(config, causal=True)
        self.self_attention_residual = Residual(config)
        if cross_attention:
            self.cross_attention = CrossAttention(config.dim, config.heads, **_attention_options(config))
            self.cross_attention_residual = Residual(config)
        self.feed_forward = _feed_forward(config)
        self.feed_forward_residual = Residual(config)

    def __call__(
        self,
        x: Tensor,
        offsets: Offsets,
        memory: Memory | None,
        past: Past | None,
        dropout: Dropout,
        position_bias: Tensor | None = None,
    ) -> Tensor:
        attend = functools.partial(self.self_attention, offsets=offsets, position_bias=position_bias, past=past)
        x = self.self_attention_residual(x, attend, dropout)
        if memory:
            x = self.cross_attention_residual(x, lambda y: self.cross_attention(y, offsets, memory), dropout)
        return self.feed_forward_residual(x, self.feed_forward, dropout)


class TransformerEncoder(Module):
    def __init__(self, config: ModelConfig) -> None:
        self.positions = _relative_positions(config, causal=False)
        self.layers = [EncoderLayer(config) for _ in range(config.encoder_layers)]
        self.norm = Norm(config.dim, config.norm) if config.pre_norm else None
        # For the backward pass, each layer keeps two residual sums and their norms, the query, key, value and context,
        # and the feed-forward layer's hidden values.
        self.floats_per_token = config.encoder_layers * (8 * config.dim + _hidden_floats(config))

    def __call__(self, x: Tensor, offsets: Offsets, dropout: Dropout) -> Tensor:
        position_bias = self.positions() if self.positions else None
        for layer in self.layers:
            x = layer(x, offsets, dropout, position_bias)
        return self.norm(x) if self.norm else x


class TransformerState(SelfAttentionState):
    """The decoder's state in a search. It keeps the source once for each sentence, and a past for each hypothesis."""

    def __init__(self, memories: Sequence[Memory | None], sentences: int) -> None:
        super().__init__(len(memories), sentences)
        self.memories = memories


class TransformerDecoder(Module):
    """The decoder of a translation model, or without `cross_attention`, that of a language model."""

    bptt_floats = 0  # A Transformer carries no state from one window of a text to the next.

    def __init__(self, config: ModelConfig, cross_attention: bool = True) -> None:
        self.positions = _relative_positions(config, causal=True)
        self.layers = [DecoderLayer(config, cross_attention) for _ in range(config.decoder_layers)]
        self.norm = Norm(config.dim, config.norm) if config.pre_norm else None
        self._output_scale = config.dim**-0.5 if config.scale_output else None
        # A layer keeps what an encoder layer keeps. Cross-attention adds a residual sum, its norm, a query and a
        # context for each target token, and a key and a value for each source token.
        vectors = 12 if cross_attention else 8
        self.floats_per_token = config.decoder_layers * (vectors * config.dim + _hidden_floats(config))
        self.floats_per_source_token = config.decoder_layers * 2 * config.dim

    def start(self, source: EncodedSource) -> TransformerState:
        memories = [layer.cross_attention.start(source) for layer in self.layers]
        return TransformerState(memories, len(source.offsets.lengths))

    def initial_state(self, texts: int) -> TransformerState:
        """Return a language model's state before the first token of so many texts."""
        return TransformerState([None] * len(self.layers), texts)

    def __call__(self, x: Tensor, offsets: Offsets, state: TransformerState, dropout: Dropout) -> Tensor:
        """Decode all positions of whole targets at once."""
        return self._run(x, offsets, state.memories, [None] * len(self.layers), dropout)

    def step(self, x: Tensor, offsets: Offsets, state: TransformerState) -> Tensor:
        """Decode one more position of each hypothesis."""
        return self._run(x, offsets, state.memories, state.advance(), Dropout())

    def extend(self, x: Tensor, state: TransformerState) -> Tensor:
        """Read more of a single text: its whole prompt at first, and after that one token at a time."""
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
        position_bias = self.positions() if self.positions else None
        for layer, memory, past in zip(self.layers, memories, pasts, strict=True):
            x = layer(x, offsets, memory, past, dropout, position_bias)
        x = self.norm(x) if self.norm else x
        return x * self._output_scale if self._output_scale else x


def _self_attention(config: ModelConfig, causal: bool) -> SelfAttention:
    rotary = config.positions == "rotary"
    return SelfAttention(config.dim, config.heads, causal=causal, rotary=rotary, **_attention_options(config))


def _attention_options(config: ModelConfig) -> dict[str, Any]:
    return {"bias": config.bias, "head_dim": config.head_dim, "scale": None if config.scale_attention else 1.0}


def _feed_forward(config: ModelConfig) -> FeedForward:
    return FeedForward(config.dim, config.ffn_dim, config.activation, config.bias, gated=config.gated)


def _relative_positions(config: ModelConfig, causal: bool) -> RelativePositions | None:
    if config.positions != "relative":
        return None
    return RelativePositions(config.heads, config.position_buckets, config.max_distance, causal)


def _hidden_floats(config: ModelConfig) -> int:
    """The gradient of a ReLU needs only its output. Other activations keep their input too, and a gate adds two."""
    return config.ffn_dim * ((1 if config.activation == "relu" else 2) + 2 * config.gated)
