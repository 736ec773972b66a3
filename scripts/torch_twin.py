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
    def __init__(self, shape: ModelConfig) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(shape.dim))
        self.bias = nn.Parameter(torch.zeros(shape.dim)) if shape.norm == "layer" else None

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return functional.rms_norm(x, list(self.gain.shape), self.gain, 1e-6)
        return functional.layer_norm(x, self.gain.shape, self.gain, self.bias)


class Residual(nn.Module):
    def __init__(self, shape: ModelConfig, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout, self.pre_norm = Norm(shape), nn.Dropout(dropout), shape.pre_norm

    def forward(self, x: Tensor, f: Callable[[Tensor], Tensor]) -> Tensor:
        y: Tensor = x + self.dropout(f(self.norm(x))) if self.pre_norm else self.norm(x + self.dropout(f(x)))
        return y


def _linears(shape: ModelConfig, **sizes: tuple[int, int]) -> nn.ModuleDict:
    return nn.ModuleDict({name: nn.Linear(*size, bias=shape.bias) for name, size in sizes.items()})


class Layer(nn.Module):
    def __init__(self, shape: ModelConfig, dropout: float, decoder: bool) -> None:
        super().__init__()
        self.shape, self.causal, dim = shape, decoder, shape.dim
        self.self_attention = _linears(shape, query_key_value=(dim, 3 * dim), output=(dim, dim))
        self.self_attention_residual = Residual(shape, dropout)
        if decoder and shape.encoder:
            self.cross_attention = _linears(shape, query=(dim, dim), key_value=(dim, 2 * dim), output=(dim, dim))
            self.cross_attention_residual = Residual(shape, dropout)
        self.feed_forward = _linears(shape, up=(dim, shape.ffn_dim), down=(shape.ffn_dim, dim))
        self.feed_forward_residual = Residual(shape, dropout)

    def forward(self, x: Tensor, source_mask: Tensor, memory: Tensor | None) -> Tensor:
        def attend_to_self(y: Tensor) -> Tensor:
            query, key, value = self.self_attention["query_key_value"](y).chunk(3, -1)
            if self.shape.positions == "rotary":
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
        sine, cosine = sinusoids(x.shape[1], self.shape.dim // self.shape.heads)[:, None].chunk(2, -1)
        a, b = x.view(*x.shape[:2], self.shape.heads, -1).chunk(2, -1)
        return torch.cat([a * cosine - b * sine, b * cosine + a * sine], -1).flatten(2)

    def _attend(self, linears: nn.ModuleDict, parts: Sequence[Tensor], mask: Tensor | None) -> Tensor:
        q, k, v = (part.view(*part.shape[:2], self.shape.heads, -1).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)
        y: Tensor = linears["output"](mixed.transpose(1, 2).flatten(2))
        return y

    def _feed_forward(self, x: Tensor) -> Tensor:
        x = self.feed_forward["up"](x)
        if self.shape.activation == "gelu_tanh":
            x = functional.gelu(x, approximate="tanh")
        else:
            x = getattr(functional, self.shape.activation)(x)
        y: Tensor = self.feed_forward["down"](x)
        return y


class Stack(nn.Module):
    def __init__(self, shape: ModelConfig, depth: int, dropout: float, decoder: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(shape, dropout, decoder) for _ in range(depth))
        self.norm = Norm(shape) if shape.pre_norm else nn.Identity()

    def forward(self, x: Tensor, source_mask: Tensor, memory: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, source_mask, memory)
        y: Tensor = self.norm(x)
        return y


class Embedding(nn.Embedding):
    def __init__(self, shape: ModelConfig, vocab_size: int, width: int) -> None:
        super().__init__(vocab_size, width)
        nn.init.normal_(self.weight, std=width**-0.5)
        self.projection = nn.Linear(width, shape.dim, bias=False) if width != shape.dim else nn.Identity()


class Twin(nn.Module):
    def __init__(self, shape: ModelConfig, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape, self.dropout = shape, nn.Dropout(dropout)
        self.embedding = Embedding(shape, shape.vocab_size, shape.embedding_dim or shape.dim)
        size, width = shape.source_vocab_size, shape.source_embedding_dim or shape.dim
        self.source_embedding = Embedding(shape, size, width) if size else None
        self.output = None if shape.tied_output else nn.Parameter(torch.zeros(shape.vocab_size, shape.dim))
        self.output_bias = nn.Parameter(torch.zeros(shape.vocab_size)) if shape.output_bias else None
        self.encoder: nn.Module
        self.decoder: nn.Module
        if shape.encoder == "bilstm":
            self.encoder = BiLSTMEncoder(shape, dropout, Norm(shape))
        elif shape.encoder:
            self.encoder = Stack(shape, shape.encoder_layers, dropout, decoder=False)
        if shape.decoder == "transformer":
            self.decoder = Stack(shape, shape.decoder_layers, dropout, decoder=True)
        else:
            self.decoder = (AttentionLSTMDecoder if shape.encoder else RecurrentStack)(shape, dropout, Norm(shape))

    def forward(self, source: Tensor, target: Tensor, smoothing: float) -> Tensor:
        """The loss, summed over the target tokens. A language model's source is the token before each of them."""
        shape, mask, real = self.shape, (source != PADDING)[:, None, None, :], target != PADDING
        before, memory = source, None
        if shape.encoder:
            before = functional.pad(target[:, :-1], (1, 0), value=shape.start_token)
            memory = self.encoder(self._embed(self.source_embedding or self.embedding, source, shape.encoder), mask)
        hidden = self.decoder(self._embed(self.embedding, before, shape.decoder), mask, memory)
        logits = functional.linear(
            hidden[real], self.embedding.weight if self.output is None else self.output, self.output_bias
        )
        return functional.cross_entropy(logits, target[real], reduction="sum", label_smoothing=smoothing)

    def _embed(self, table: Embedding, ids: Tensor, stack: str) -> Tensor:
        x: Tensor = table.projection(table(ids.clamp(0)) * table.embedding_dim**0.5)
        if stack == "transformer" and self.shape.positions == "sinusoidal":
            x = x + sinusoids(ids.shape[1], self.shape.dim)
        y: Tensor = self.dropout(x)
        return y
