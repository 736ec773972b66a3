"""Recurrent encoders and decoders. Each layer above the first has a residual connection."""

from dataclasses import dataclass

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
from seq2seq.autodiff.recurrent import CellKind, CellState, TimeMajorIndex
from seq2seq.autodiff.tensor import array_of, kernels_of, wrap
from seq2seq.config.model import ModelConfig
from seq2seq.kernels import Array, Ids
from seq2seq.nn.encoded_source import EncodedSource
from seq2seq.nn.layers import Dropout, Linear, Norm
from seq2seq.nn.module import Module
from seq2seq.nn.recurrent import AdditiveMemory, AttentionCellState, AttentionLSTM, Recurrent, select_rows


class BiLSTMLayer(Module):
    """Two LSTMs of half the width, which read the sentence in opposite directions. Their outputs are concatenated."""

    def __init__(self, config: ModelConfig) -> None:
        self.forwards = Recurrent("lstm", config.dim, config.dim // 2, config.layer_norm)
        self.backwards = Recurrent("lstm", config.dim, config.dim // 2, config.layer_norm)

    def __call__(self, x: Tensor, directions: tuple[TimeMajorIndex, TimeMajorIndex]) -> Tensor:
        outputs = []
        for lstm, steps in zip((self.forwards, self.backwards), directions, strict=True):
            output, _ = lstm(x, steps, lstm.initial_state(len(steps.sentences)))
            outputs.append(output)
        return autodiff.concatenate(outputs, 1)


class BiLSTMEncoder(Module):
    def __init__(self, config: ModelConfig) -> None:
        self.layers = [BiLSTMLayer(config) for _ in range(config.encoder_layers)]
        self.norm = Norm(config.dim, config.norm)
        self.floats_per_token = sum(2 * layer.forwards.floats_per_token for layer in self.layers)

    def __call__(self, x: Tensor, offsets: Offsets, dropout: Dropout) -> Tensor:
        directions = TimeMajorIndex(offsets), TimeMajorIndex(offsets, backwards=True)
        for depth, layer in enumerate(self.layers):
            x = dropout(layer(x, directions), residual=x if depth else None)
        return self.norm(x)


@dataclass
class AttentionLSTMState:
    """The decoder's state in a search: that of its first layer, which attends, and those of the layers above."""

    memory: AdditiveMemory
    first: AttentionCellState
    upper: list[CellState]

    def select(self, hypotheses: Ids) -> None:
        self.first = self.first.select(hypotheses)
        self.upper = [select_rows(state, hypotheses) for state in self.upper]


class AttentionLSTMDecoder(Module):
    """An LSTM decoder in which only the first layer attends, and every layer gets its context (Wu et al., 2016).

    So each upper layer can run over the whole target after the one below it, and project its inputs in one product.
    """

    def __init__(self, config: ModelConfig) -> None:
        dim = config.dim
        self.attending = AttentionLSTM(dim, config.layer_norm, config.coverage)
        self.layers = [Recurrent("lstm", 2 * dim, dim, config.layer_norm) for _ in range(config.decoder_layers - 1)]
        self.output = Linear(2 * dim, dim, bias=False)
        self.norm = Norm(dim, config.norm)
        self.floats_per_token = sum(layer.floats_per_token for layer in (self.attending, *self.layers)) + 3 * dim
        self.floats_per_source_token = 3 * dim  # These are the key, and the gradients of the key and the value.

    def start(self, source: EncodedSource) -> AttentionLSTMState:
        upper = [layer.initial_state(len(source.offsets.lengths)) for layer in self.layers]
        return AttentionLSTMState(self.attending.attention.start(source), self.attending.start(source), upper)

    def __call__(self, x: Tensor, offsets: Offsets, state: AttentionLSTMState, dropout: Dropout) -> Tensor:
        """Decode whole targets from a new state, or equally many more tokens of each hypothesis."""
        steps = TimeMajorIndex(offsets)
        x, context, state.first = self.attending.attend(x, steps, state.memory, state.first)
        x = dropout(x)
        for depth, layer in enumerate(self.layers):
            y, state.upper[depth] = layer(autodiff.concatenate([x, context], 1), steps, state.upper[depth])
            x = dropout(y, residual=x)
        return self.norm(dropout(self.output(autodiff.concatenate([x, context], 1))))

    def step(self, x: Tensor, offsets: Offsets, state: AttentionLSTMState) -> Tensor:
        return self(x, Offsets(np.arange(len(x) + 1)), state, Dropout())


class RecurrentStack(Module):
    """A recurrent language model's decoder. Its state goes on from one window to the next (truncated BPTT)."""

    def __init__(self, config: ModelConfig, kind: CellKind) -> None:
        self.layers = [Recurrent(kind, config.dim, config.dim, config.layer_norm) for _ in range(config.decoder_layers)]
        self.norm = Norm(config.dim, config.norm)
        self.floats_per_token = sum(layer.floats_per_token for layer in self.layers)
        self._vectors_per_layer = 2 if kind == "lstm" else 1  # An LSTM has a memory beside its hidden state.
        self.bptt_floats = self._vectors_per_layer * config.decoder_layers * config.dim

    def initial_state(self, texts: int) -> list[CellState]:
        return [layer.initial_state(texts) for layer in self.layers]

    def __call__(self, x: Tensor, offsets: Offsets, state: list[CellState], dropout: Dropout) -> Tensor:
        """Read windows of equal length, and update `state` to the state after their last token."""
        steps = TimeMajorIndex(offsets)
        for depth, layer in enumerate(self.layers):
            y, state[depth] = layer(x, steps, state[depth])
            x = dropout(y, residual=x if depth else None)
        return self.norm(x)

    def extend(self, x: Tensor, state: list[CellState]) -> Tensor:
        return self(x, Offsets([0, len(x)]), state, Dropout())

    def unpack(self, rows: Array) -> list[CellState]:
        """Return each layer's state, from the [windows, bptt_floats] that `pack` has made."""
        k = kernels_of(self.norm.gain)
        vectors = [
            wrap(part.copy()) for part in np.split(k.asarray(rows), self._vectors_per_layer * len(self.layers), 1)
        ]
        if self._vectors_per_layer == 1:
            return [CellState(hidden, None) for hidden in vectors]
        return [CellState(hidden, memory) for hidden, memory in zip(vectors[::2], vectors[1::2], strict=True)]

    def pack(self, state: list[CellState]) -> Array:
        return np.hstack([array_of(part) for layer in state for part in layer if part is not None])
