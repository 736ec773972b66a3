"""Recurrent encoders and decoders. Above the first layer, each adds its output to its input."""

from dataclasses import dataclass

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
from seq2seq.autodiff.recurrent import CellKind, CellState, Source, TimeMajorIndex
from seq2seq.autodiff.tensor import array_of, kernels_of, wrap
from seq2seq.config.model import ModelConfig
from seq2seq.kernels import Array, Ids
from seq2seq.nn.layers import Dropout, Linear, Norm
from seq2seq.nn.module import Module
from seq2seq.nn.recurrent import Attending, AttentionLSTM, Recurrent, select


class BiLSTMLayer(Module):
    """One LSTM in each direction, each of half the width, side by side."""

    def __init__(self, shape: ModelConfig) -> None:
        self.forwards = Recurrent("lstm", shape.dim, shape.dim // 2, shape.layer_norm)
        self.backwards = Recurrent("lstm", shape.dim, shape.dim // 2, shape.layer_norm)

    def __call__(self, x: Tensor, directions: tuple[TimeMajorIndex, TimeMajorIndex]) -> Tensor:
        halves = zip((self.forwards, self.backwards), directions, strict=True)
        return autodiff.concatenate([lstm(x, steps, lstm.start(len(steps.sentences)))[0] for lstm, steps in halves], 1)


class BiLSTMEncoder(Module):
    def __init__(self, shape: ModelConfig) -> None:
        self.layers = [BiLSTMLayer(shape) for _ in range(shape.encoder_layers)]
        self.norm = Norm(shape.dim, shape.norm)
        self.floats_per_token = sum(2 * layer.forwards.floats_per_token for layer in self.layers)

    def __call__(self, x: Tensor, offsets: Offsets, dropout: Dropout) -> Tensor:
        directions = TimeMajorIndex(offsets), TimeMajorIndex(offsets, backwards=True)
        for depth, layer in enumerate(self.layers):
            x = dropout(layer(x, directions), x if depth else None)
        return self.norm(x)


@dataclass
class AttentionLSTMState:
    source: Source
    first: Attending
    upper: list[CellState]

    def select(self, hypotheses: Ids) -> None:
        self.first = self.first.select(hypotheses)
        self.upper = [select(state, hypotheses) for state in self.upper]


class AttentionLSTMDecoder(Module):
    """The first layer attends, and every layer takes its context in (Wu et al., 2016).

    So the upper layers need not wait for each other at every step, and their inputs are one product for all steps.
    """

    def __init__(self, shape: ModelConfig) -> None:
        dim = shape.dim
        self.attending = AttentionLSTM(dim, shape.layer_norm, shape.coverage)
        self.layers = [Recurrent("lstm", 2 * dim, dim, shape.layer_norm) for _ in range(shape.decoder_layers - 1)]
        self.output = Linear(2 * dim, dim, bias=False)
        self.norm = Norm(dim, shape.norm)
        self.floats_per_token = sum(layer.floats_per_token for layer in (self.attending, *self.layers)) + 3 * dim
        self.floats_per_source_token = 3 * dim  # the key, and the gradients of key and value

    def start(self, encoded: Tensor, offsets: Offsets) -> AttentionLSTMState:
        source, count = self.attending.attention.remember(encoded, offsets), len(offsets.lengths)
        first = self.attending.begin(source, np.arange(count, dtype=np.int32))
        return AttentionLSTMState(source, first, [layer.start(count) for layer in self.layers])

    def __call__(self, x: Tensor, offsets: Offsets, state: AttentionLSTMState, dropout: Dropout) -> Tensor:
        """Whole targets from a new state; or as many more tokens of each hypothesis."""
        steps = TimeMajorIndex(offsets)
        x, context, state.first = self.attending.attend(x, steps, state.source, state.first)
        x = dropout(x)
        for depth, layer in enumerate(self.layers):
            y, state.upper[depth] = layer(autodiff.concatenate([x, context], 1), steps, state.upper[depth])
            x = dropout(y, x)
        return self.norm(dropout(self.output(autodiff.concatenate([x, context], 1))))

    def step(self, x: Tensor, offsets: Offsets, state: AttentionLSTMState) -> Tensor:
        return self(x, Offsets(np.arange(len(x) + 1)), state, Dropout())


class RecurrentStack(Module):
    """A language model's decoder. Its state is that of each layer, and goes on from one window to the next."""

    def __init__(self, shape: ModelConfig, kind: CellKind) -> None:
        self.layers = [Recurrent(kind, shape.dim, shape.dim, shape.layer_norm) for _ in range(shape.decoder_layers)]
        self.norm = Norm(shape.dim, shape.norm)
        self.floats_per_token = sum(layer.floats_per_token for layer in self.layers)
        self.floats_per_source_token = 0
        self._parts = 2 if kind == "lstm" else 1
        self.state_floats = self._parts * shape.decoder_layers * shape.dim

    def begin(self, texts: int) -> list[CellState]:
        return [layer.start(texts) for layer in self.layers]

    def __call__(self, x: Tensor, offsets: Offsets, state: list[CellState], dropout: Dropout) -> Tensor:
        """The state is left as it is after the last token, which makes sense if all windows are equally long."""
        steps = TimeMajorIndex(offsets)
        for depth, layer in enumerate(self.layers):
            y, state[depth] = layer(x, steps, state[depth])
            x = dropout(y, x if depth else None)
        return self.norm(x)

    def extend(self, x: Tensor, state: list[CellState]) -> Tensor:
        return self(x, Offsets([0, len(x)]), state, Dropout())

    def unpack(self, rows: Array) -> list[CellState]:
        """From [windows, state_floats]."""
        k = kernels_of(self.norm.gain)
        parts = [wrap(part.copy()) for part in np.split(k.asarray(rows), self._parts * len(self.layers), 1)]
        return [
            CellState(parts[i], parts[i + 1] if self._parts == 2 else None) for i in range(0, len(parts), self._parts)
        ]

    def pack(self, state: list[CellState]) -> Array:
        return np.hstack([array_of(part) for layer in state for part in layer if part is not None])
