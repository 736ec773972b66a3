"""Our Transformer in plain PyTorch, padded: the tests' oracle and the benchmark's peer.

Its parameters have our names, so our weights load into it as they are.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2seq.config.architecture import Architecture

PADDING = -100  # which cross_entropy ignores


def pad(sentences: Sequence[Sequence[int]]) -> Tensor:
    return nn.utils.rnn.pad_sequence([torch.tensor(ids) for ids in sentences], True, PADDING)


class Norm(nn.Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(shape.dim))
        self.bias = nn.Parameter(torch.zeros(shape.dim)) if shape.norm == "layer" else None

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return functional.rms_norm(x, list(self.gain.shape), self.gain, 1e-6)
        return functional.layer_norm(x, self.gain.shape, self.gain, self.bias)


class Residual(nn.Module):
    def __init__(self, shape: Architecture, dropout: float) -> None:
        super().__init__()
        self.norm, self.dropout, self.pre_norm = Norm(shape), nn.Dropout(dropout), shape.pre_norm

    def forward(self, x: Tensor, f: Callable[[Tensor], Tensor]) -> Tensor:
        y: Tensor = x + self.dropout(f(self.norm(x))) if self.pre_norm else self.norm(x + self.dropout(f(x)))
        return y


def _linears(shape: Architecture, **sizes: tuple[int, int]) -> nn.ModuleDict:
    return nn.ModuleDict({name: nn.Linear(*size, bias=shape.bias) for name, size in sizes.items()})


class Layer(nn.Module):
    def __init__(self, shape: Architecture, dropout: float, decoder: bool) -> None:
        super().__init__()
        self.shape, dim = shape, shape.dim
        self.self_attention = _linears(shape, query_key_value=(dim, 3 * dim), output=(dim, dim))
        self.self_attention_residual = Residual(shape, dropout)
        if decoder:
            self.cross_attention = _linears(shape, query=(dim, dim), key_value=(dim, 2 * dim), output=(dim, dim))
            self.cross_attention_residual = Residual(shape, dropout)
        self.feed_forward = _linears(shape, up=(dim, shape.ffn_dim), down=(shape.ffn_dim, dim))
        self.feed_forward_residual = Residual(shape, dropout)

    def forward(self, x: Tensor, source_mask: Tensor, memory: Tensor | None) -> Tensor:
        def attend_to_self(y: Tensor) -> Tensor:
            parts = self.self_attention["query_key_value"](y).chunk(3, -1)
            return self._attend(self.self_attention, parts, source_mask if memory is None else None)

        def attend_to_source(y: Tensor) -> Tensor:
            parts = self.cross_attention["query"](y), *self.cross_attention["key_value"](memory).chunk(2, -1)
            return self._attend(self.cross_attention, parts, source_mask)

        x = self.self_attention_residual(x, attend_to_self)
        if memory is not None:
            x = self.cross_attention_residual(x, attend_to_source)
        y: Tensor = self.feed_forward_residual(x, self._feed_forward)
        return y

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
    def __init__(self, shape: Architecture, depth: int, dropout: float, decoder: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(shape, dropout, decoder) for _ in range(depth))
        self.norm = Norm(shape) if shape.pre_norm else nn.Identity()

    def forward(self, x: Tensor, source_mask: Tensor, memory: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            x = layer(x, source_mask, memory)
        y: Tensor = self.norm(x)
        return y


class Twin(nn.Module):
    def __init__(self, shape: Architecture, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape, self.dropout = shape, nn.Dropout(dropout)
        self.embedding = nn.Embedding(shape.vocab_size, shape.dim)
        self.source_embedding = nn.Embedding(shape.source_vocab_size, shape.dim) if shape.source_vocab_size else None
        nn.init.normal_(self.embedding.weight, std=shape.dim**-0.5)
        self.encoder = Stack(shape, shape.encoder_layers, dropout, decoder=False)
        self.decoder = Stack(shape, shape.decoder_layers, dropout, decoder=True)
        frequencies = torch.exp(torch.arange(shape.dim // 2) * (-2 * math.log(10_000) / shape.dim))
        angles = torch.outer(torch.arange(1024), frequencies)
        self.sinusoids = torch.hstack([angles.sin(), angles.cos()])

    def forward(self, source: Tensor, target: Tensor, smoothing: float) -> Tensor:
        """The loss, summed over the target tokens."""
        mask, real = (source != PADDING)[:, None, None, :], target != PADDING
        before = functional.pad(target[:, :-1], (1, 0), value=self.shape.start_token)
        memory = self.encoder(self._embed(self.source_embedding or self.embedding, source), mask)
        hidden = self.decoder(self._embed(self.embedding, before), mask, memory)
        logits = functional.linear(hidden[real], self.embedding.weight)
        return functional.cross_entropy(logits, target[real], reduction="sum", label_smoothing=smoothing)

    def _embed(self, table: nn.Embedding, ids: Tensor) -> Tensor:
        x: Tensor = self.dropout(table(ids.clamp(0)) * self.shape.dim**0.5 + self.sinusoids[: ids.shape[1]])
        return x
