"""Recurrent layers, and the additive attention of an LSTM decoder."""

from typing import NamedTuple

import numpy as np

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.recurrent import (
    GATES,
    CellKind,
    CellState,
    Source,
    StepWeight,
    TimeMajorIndex,
    additive_attention,
    cell,
)
from seq2seq.autodiff.tensor import array_of, kernels_of, wrap
from seq2seq.kernels import Ids
from seq2seq.nn.encoded_source import EncodedSource
from seq2seq.nn.layers import Linear
from seq2seq.nn.module import Module, Parameter


class Recurrent(Module):
    """An LSTM, GRU or plain RNN in one direction. Its gates are input(x) + hidden @ weight.T + bias.

    input(x) is computed for all steps in one product. `norm` puts LayerNorm on an LSTM's gates and on its memory.
    """

    def __init__(self, kind: CellKind, inputs: int, width: int, norm: bool) -> None:
        gates = GATES[kind] * width
        self.kind, self.width = kind, width
        self.input = Linear(inputs, gates, bias=False)
        self.weight = Parameter(gates, width, std=(3 * width) ** -0.5)
        self.bias = Parameter(gates)
        self.gain = Parameter(gates + width, fill=1.0) if norm and kind == "lstm" else None
        # For the backward pass, the layer keeps its input in time order, both terms of the gates, its state and output.
        self.floats_per_token = inputs + 2 * gates + 3 * width

    def initial_state(self, sentences: int) -> CellState:
        zeros = _zeros(self.weight, sentences, self.width)
        return CellState(zeros, zeros if self.kind == "lstm" else None)

    def __call__(self, x: Tensor, steps: TimeMajorIndex, state: CellState) -> tuple[Tensor, CellState]:
        """Return the output for each token, and the state after the last step."""
        gates, weight, outputs = self.input(steps.by_time(x)), StepWeight(self.weight), []
        for rows in steps.slices:
            state = cell(self.kind, gates, rows, state, [(state.hidden, weight)], self.bias, self.gain)
            outputs.append(state.hidden)
        return steps.by_sentence(outputs), state


class AdditiveMemory(NamedTuple):
    """The source sentences, with the keys that additive attention has computed from them."""

    keys_and_values: Source
    source: EncodedSource


class AdditiveAttention(Module):
    """Source token j gets the score: score . tanh(key(h_j) + query(s) + c_j * coverage) (Bahdanau et al., 2015).

    h_j is the token's state, s the decoder's, and c_j the attention that the token has had so far (See et al., 2017).
    """

    def __init__(self, dim: int, coverage: bool) -> None:
        self.key = Linear(dim, dim, bias=True)
        self.query = Parameter(dim, dim, std=(3 * dim) ** -0.5)
        self.score = Parameter(dim, std=dim**-0.5)
        self.coverage = Parameter(dim) if coverage else None

    def start(self, source: EncodedSource) -> AdditiveMemory:
        return AdditiveMemory(Source(self.key(source.states), source.states, source.offsets), source)

    def __call__(
        self, state: Tensor, query: StepWeight, memory: AdditiveMemory, sentences: Ids, coverage: Tensor | None
    ) -> list[Tensor]:
        """Return the context, and the weights of [rows, longest source]. Given a coverage, they are added to it."""
        return additive_attention(state, query, memory.keys_and_values, sentences, self.score, coverage, self.coverage)


class AttentionCellState(NamedTuple):
    """The state of an AttentionLSTM. It has one row for each sentence or hypothesis."""

    cell: CellState
    context: Tensor
    coverage: Tensor | None
    sentences: Ids  # the source sentence of each row

    def select(self, rows: Ids) -> "AttentionCellState":
        coverage = None if self.coverage is None else _rows(self.coverage, rows)
        return AttentionCellState(
            select_rows(self.cell, rows), _rows(self.context, rows), coverage, self.sentences[rows]
        )


class AttentionLSTM(Recurrent):
    """An LSTM that attends to the source after each step, and gets that context as an input of its next step."""

    def __init__(self, dim: int, norm: bool, coverage: bool) -> None:
        super().__init__("lstm", dim, dim, norm)
        self.context_weight = Parameter(4 * dim, dim, std=(3 * dim) ** -0.5)
        self.attention = AdditiveAttention(dim, coverage)
        self.floats_per_token += 3 * dim  # It also keeps the query, and the context in time order and by sentence.

    def start(self, source: EncodedSource) -> AttentionCellState:
        count = len(source.offsets.lengths)
        coverage = None if self.attention.coverage is None else _zeros(self.weight, count, source.offsets.longest)
        context = _zeros(self.weight, count, self.width)
        return AttentionCellState(self.initial_state(count), context, coverage, np.arange(count, dtype=np.int32))

    def attend(
        self, x: Tensor, steps: TimeMajorIndex, memory: AdditiveMemory, state: AttentionCellState
    ) -> tuple[Tensor, Tensor, AttentionCellState]:
        """Return the output and the context for each token, and the state after the last step."""
        gates, (lstm, context, coverage, _) = self.input(steps.by_time(x)), state
        weight, context_weight, query = map(StepWeight, (self.weight, self.context_weight, self.attention.query))
        sentences = state.sentences[steps.sentences]  # The longest come first, so each step uses the first rows.
        recorded = memory.source.attention
        outputs, contexts, weights = [], [], []
        for rows in steps.slices:
            feeds = [(lstm.hidden, weight), (context, context_weight)]
            lstm = cell("lstm", gates, rows, lstm, feeds, self.bias, self.gain)
            count = len(lstm.hidden)
            context, total = self.attention(lstm.hidden, query, memory, sentences[:count], coverage)
            if recorded is not None:
                weights.append(total if coverage is None else total - wrap(array_of(coverage)[:count]))
            if coverage is not None:
                coverage = total
            outputs.append(lstm.hidden)
            contexts.append(context)
        if recorded is not None:
            recorded.append(steps.by_sentence(weights).reshape(len(x), 1, -1))
        last = AttentionCellState(lstm, context, coverage, sentences)
        return steps.by_sentence(outputs), steps.by_sentence(contexts), last


def select_rows(state: CellState, rows: Ids) -> CellState:
    return CellState(_rows(state.hidden, rows), None if state.memory is None else _rows(state.memory, rows))


def _zeros(like: Tensor, rows: int, width: int) -> Tensor:
    """Return a matrix of zeros on the device of `like`."""
    return wrap(kernels_of(like).zeros((rows, width)))


def _rows(x: Tensor, rows: Ids) -> Tensor:
    return wrap(array_of(x)[rows])
