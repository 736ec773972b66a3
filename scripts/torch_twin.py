"""Our networks in plain PyTorch, padded: the tests' oracle and the benchmark's peer.

Their parameters have our names, so our weights load into them as they are.
"""

import functools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2seq.config.model import ModelConfig
from torch_twin_recurrent import AttentionLSTMDecoder, BiLSTMEncoder, RecurrentStack

PADDING = -100  # which cross_entropy ignores


def pad(sentences: Sequence[Sequence[int]]) -> Tensor:
    return nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in sentences], True, PADDING)


@functools.cache
def sinusoids(length: int, width: int) -> Tensor:
    angles = torch.outer(torch.arange(length), torch.exp(torch.arange(width // 2) * (-2 * math.log(10_000) / width)))
    return torch.hstack([angles.sin(), angles.cos()])


class Norm(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(config.dim))
        self.bias = nn.Parameter(torch.zeros(config.dim)) if config.norm == "layer" else None

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return functional.rms_norm(x, list(self.gain.shape), self.gain, 1e-6)
        return functional.layer_norm(x, self.gain.shape, self.gain, self.bias)


class Residual(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout, self.pre_norm = Norm(config), nn.Dropout(dropout), config.pre_norm

    def forward(self, x: Tensor, f: Callable[[Tensor], Tensor]) -> Tensor:
        y: Tensor = x + self.dropout(f(self.norm(x))) if self.pre_norm else self.norm(x + self.dropout(f(x)))
        return y


def _linears(config: ModelConfig, **sizes: tuple[int, int]) -> nn.ModuleDict:
    return nn.ModuleDict({name: nn.Linear(*size, bias=config.bias) for name, size in sizes.items()})


class Layer(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float, decoder: bool) -> None:
        super().__init__()
        self.config, self.causal, dim = config, decoder, config.dim
        self.self_attention = _linears(config, query_key_value=(dim, 3 * dim), output=(dim, dim))
        self.self_attention_residual = Residual(config, dropout)
        if decoder and config.encoder:
            self.cross_attention = _linears(config, query=(dim, dim), key_value=(dim, 2 * dim), output=(dim, dim))
            self.cross_attention_residual = Residual(config, dropout)
        self.feed_forward = _linears(config, up=(dim, config.ffn_dim), down=(config.ffn_dim, dim))
        self.feed_forward_residual = Residual(config, dropout)

    def forward(self, x: Tensor, source_mask: Tensor, memory: Tensor | None) -> Tensor:
        def attend_to_self(y: Tensor) -> Tensor:
            query, key, value = self.self_attention["query_key_value"](y).chunk(3, -1)
            if self.config.positions == "rotary":
                query, key = self._rotate(query), self._rotate(key)
            return self._attend(self.self_attention, (query, key, value), None if self.causal else source_mask)

        def attend_to_source(y: Tensor) -> Tensor:
            parts = self.cross_attention["query"](y), *self.cross_attention["key_value"](memory).chunk(2, -1)
            return self._attend(self.cross_attention, parts, source_mask)

        x = self.self_attention_residual(x, attend_to_self)
        if memory is not None:
            x = self.cross_attention_residual(x, attend_to_source)
        y: Tensor = self.feed_forward_residual(x, self._feed_forward)
        return y

    def _rotate(self, x: Tensor) -> Tensor:
        sine, cosine = sinusoids(x.shape[1], self.config.dim // self.config.heads)[:, None].chunk(2, -1)
        a, b = x.view(*x.shape[:2], self.config.heads, -1).chunk(2, -1)
        return torch.cat([a * cosine - b * sine, b * cosine + a * sine], -1).flatten(2)

    def _attend(self, linears: nn.ModuleDict, parts: Sequence[Tensor], mask: Tensor | None) -> Tensor:
        q, k, v = (part.view(*part.shape[:2], self.config.heads, -1).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        y: Tensor = linears["output"](mixed.transpose(1, 2).flatten(2))
        return y

    def _feed_forward(self, x: Tensor) -> Tensor:
        x = self.feed_forward["up"](x)
        if self.config.activation == "gelu_tanh":
            x = functional.gelu(x, approximate="tanh")
        else:
            x = getattr(functional, self.config.activation)(x)
        y: Tensor = self.feed_forward["down"](x)
        return y


class Stack(nn.Module):
    def __init__(self, config: ModelConfig, depth: int, dropout: float, decoder: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(config, dropout, decoder) for _ in range(depth))
        self.norm = Norm(config) if config.pre_norm else nn.Identity()

    def forward(self, x: Tensor, source_mask: Tensor, memory: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, source_mask, memory)
        y: Tensor = self.norm(x)
        return y


class Embedding(nn.Embedding):
    def __init__(self, config: ModelConfig, vocab_size: int, width: int) -> None:
        super().__init__(vocab_size, width)
        nn.init.normal_(self.weight, std=width**-0.5)
        self.projection = nn.Linear(width, config.dim, bias=False) if width != config.dim else nn.Identity()


class Twin(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float = 0.0) -> None:
        super().__init__()
        self.config, self.dropout = config, nn.Dropout(dropout)
        self.embedding = Embedding(config, config.vocab_size, config.embedding_dim or config.dim)
        size, width = config.source_vocab_size, config.source_embedding_dim or config.dim
        self.source_embedding = Embedding(config, size, width) if size else None
        self.output = None if config.tied_output else nn.Parameter(torch.zeros(config.vocab_size, config.dim))
        self.output_bias = nn.Parameter(torch.zeros(config.vocab_size)) if config.output_bias else None
        self.encoder: nn.Module
        self.decoder: nn.Module
        if config.encoder == "bilstm":
            self.encoder = BiLSTMEncoder(config, dropout, Norm(config))
        elif config.encoder:
            self.encoder = Stack(config, config.encoder_layers, dropout, decoder=False)
        if config.decoder == "transformer":
            self.decoder = Stack(config, config.decoder_layers, dropout, decoder=True)
        else:
            self.decoder = (AttentionLSTMDecoder if config.encoder else RecurrentStack)(config, dropout, Norm(config))

    def forward(self, source: Tensor, target: Tensor, smoothing: float) -> Tensor:
        """The loss, summed over the target tokens. A language model's source is the token before each of them."""
        config, mask, real = self.config, (source != PADDING)[:, None, None, :], target != PADDING
        before, memory = source, None
        if config.encoder:
            before = functional.pad(target[:, :-1], (1, 0), value=config.start_token)
            memory = self.encoder(self._embed(self.source_embedding or self.embedding, source, config.encoder), mask)
        hidden = self.decoder(self._embed(self.embedding, before, config.decoder), mask, memory)
        logits = functional.linear(
            hidden[real], self.embedding.weight if self.output is None else self.output, self.output_bias
        )
        return functional.cross_entropy(logits, target[real], reduction="sum", label_smoothing=smoothing)

    def _embed(self, table: Embedding, ids: Tensor, stack: str) -> Tensor:
        x: Tensor = table.projection(table(ids.clamp(0)) * table.embedding_dim**0.5)
        if stack == "transformer" and self.config.positions == "sinusoidal":
            x = x + sinusoids(ids.shape[1], self.config.dim)
        y: Tensor = self.dropout(x)
        return y
