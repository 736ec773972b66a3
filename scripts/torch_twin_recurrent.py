"""The recurrent stacks of torch_twin.py. They use PyTorch's own fused layers wherever it has one."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from seq2seq.config.model import ModelConfig

State = tuple[Tensor, Tensor]


def _parameter(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * (3 * shape[-1]) ** -0.5)


class Recurrent(nn.Module):
    def __init__(self, kind: str, inputs: int, width: int, norm: bool) -> None:
        super().__init__()
        self.kind, self.width, gates = kind, width, {"lstm": 4, "gru": 3, "rnn": 1}[kind] * width
        self.input = nn.Linear(inputs, gates, bias=False)
        self.weight, self.bias = _parameter(gates, width), nn.Parameter(torch.zeros(gates))
        self.gain = nn.Parameter(torch.ones(5 * width)) if norm and kind == "lstm" else None
        self.forget = torch.eye(4)[1].repeat_interleave(width) if kind == "lstm" else torch.zeros(gates)

    def forward(self, x: Tensor) -> Tensor:
        """[sentences, time, inputs], padded at the end"""
        zeros = x.new_zeros(len(x), self.width)
        if self.gain is None:
            fused: Any = getattr(torch, self.kind.replace("rnn", "rnn_tanh"))
            weights = [self.input.weight, self.weight, self.bias, self.forget.to(x.dtype)]
            initial = (zeros[None], zeros[None]) if self.kind == "lstm" else zeros[None]
            y: Tensor = fused(x, initial, weights, True, 1, 0.0, self.training, False, True)[0]
            return y
        state, outputs = (zeros, zeros), []
        for given in self.input(x).unbind(1):
            state = self.step(torch.addmm(given, state[0], self.weight.T), state[1])
            outputs.append(state[0])
        return torch.stack(outputs, 1)

    def step(self, gates: Tensor, memory: Tensor) -> State:
        if self.gain is not None:
            gates = functional.layer_norm(gates, [4 * self.width], self.gain[: 4 * self.width])
        input, forget, candidate, output = (gates + (self.bias + self.forget)).chunk(4, 1)
        shown = memory = forget.sigmoid() * memory + input.sigmoid() * candidate.tanh()
        if self.gain is not None:
            shown = functional.layer_norm(memory, [self.width], self.gain[4 * self.width :])
        return output.sigmoid() * shown.tanh(), memory


class BiLSTMEncoder(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float, norm: nn.Module) -> None:
        super().__init__()
        directions = ("forwards", "backwards")
        self.layers: Any = nn.ModuleList(
            nn.ModuleDict(
                {name: Recurrent("lstm", config.dim, config.dim // 2, config.layer_norm) for name in directions}
            )
            for _ in range(config.encoder_layers)
        )
        self.norm, self.dropout = norm, nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        # Each sentence reversed in place, which is faster than PyTorch's packed sequences.
        flipped = torch.arange(len(x))[:, None], (mask.sum(3).view(-1, 1) - 1 - torch.arange(x.shape[1])) % x.shape[1]
        for depth, layer in enumerate(self.layers):
            both = self.dropout(torch.cat([layer["forwards"](x), layer["backwards"](x[flipped])[flipped]], 2))
            x = x + both if depth else both
        y: Tensor = self.norm(x)
        return y


class Attention(nn.Module):
    def __init__(self, dim: int, coverage: bool) -> None:
        super().__init__()
        self.key, self.query, self.score = nn.Linear(dim, dim), _parameter(dim, dim), _parameter(dim)
        self.coverage = nn.Parameter(torch.zeros(dim)) if coverage else None

    def forward(self, state: Tensor, keys: Tensor, covered: Tensor, blocked: Tensor) -> Tensor:
        sums = keys + functional.linear(state, self.query)[:, None]
        if self.coverage is not None:
            sums = torch.addcmul(sums, covered[:, :, None], self.coverage)
        return (sums.tanh() @ self.score).masked_fill(blocked, -torch.inf).softmax(1)


class AttentionLSTM(Recurrent):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__("lstm", config.dim, config.dim, config.layer_norm)
        self.context_weight, self.attention = (
            _parameter(4 * config.dim, config.dim),
            Attention(config.dim, config.coverage),
        )

    def attend(self, x: Tensor, source: Tensor, blocked: Tensor) -> State:
        hidden = memory = context = x.new_zeros(len(x), self.width)
        keys, covered, steps = self.attention.key(source), x.new_zeros(blocked.shape), []
        both = torch.cat([self.weight, self.context_weight], 1).T
        for given in self.input(x).unbind(1):
            hidden, memory = self.step(torch.addmm(given, torch.cat([hidden, context], 1), both), memory)
            weights = self.attention(hidden, keys, covered, blocked)
            context, covered = (weights[:, None] @ source)[:, 0], covered + weights
            steps.append((hidden, context))
        return torch.stack([step[0] for step in steps], 1), torch.stack([step[1] for step in steps], 1)


class AttentionLSTMDecoder(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float, norm: nn.Module) -> None:
        super().__init__()
        dim, upper = config.dim, range(config.decoder_layers - 1)
        self.attending = AttentionLSTM(config)
        self.layers = nn.ModuleList(Recurrent("lstm", 2 * dim, dim, config.layer_norm) for _ in upper)
        self.output, self.norm, self.dropout = nn.Linear(2 * dim, dim, bias=False), norm, nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
        x, context = self.attending.attend(x, source, ~mask[:, 0, 0])
        x = self.dropout(x)
        for layer in self.layers:
            x = x + self.dropout(layer(torch.cat([x, context], 2)))
        y: Tensor = self.norm(self.dropout(self.output(torch.cat([x, context], 2))))
        return y


class RecurrentStack(nn.Module):
    def __init__(self, config: ModelConfig, dropout: float, norm: nn.Module) -> None:
        super().__init__()
        depths = range(config.decoder_layers)
        self.layers = nn.ModuleList(
            Recurrent(config.decoder, config.dim, config.dim, config.layer_norm) for _ in depths
        )
        self.norm, self.dropout = norm, nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor, source: None) -> Tensor:
        for depth, layer in enumerate(self.layers):
            x = self.dropout(layer(x)) + (x if depth else 0)
        y: Tensor = self.norm(x)
        return y
