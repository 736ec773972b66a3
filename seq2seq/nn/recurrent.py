"""Recurrent layers."""

from typing import NamedTuple

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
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
from seq2seq.nn.layers import Linear
from seq2seq.nn.module import Module, Parameter


class Recurrent(Module):
    """An LSTM, GRU or plain RNN in one direction. Its gates are input(x) + hidden @ weight.T + bias.

    The input's part is one product for all steps. `norm` puts LayerNorm on an LSTM's gates and memory.
    """

    def __init__(self, kind: CellKind, inputs: int, width: int, norm: bool) -> None:
        gates = GATES[kind] * width
        self.kind, self.width = kind, width
        self.input = Linear(inputs, gates, bias=False)
        self.weight = Parameter(gates, width, deviation=(3 * width) ** -0.5)
        self.bias = Parameter(gates)
        self.gain = Parameter(gates + width, fill=1.0) if norm and kind == "lstm" else None
        # Kept for the backward pass: the input by time, both parts of the gates, the state, the output by sentence.
        self.floats_per_token = inputs + 2 * gates + 3 * width

    def start(self, sentences: int) -> CellState:
        zeros = zeros_like(self.weight, sentences, self.width)
        return CellState(zeros, zeros if self.kind == "lstm" else None)

    def __call__(self, x: Tensor, steps: TimeMajorIndex, state: CellState) -> tuple[Tensor, CellState]:
        """The output for each token, and the state after the last step."""
        gates, weight, outputs = self.input(steps.by_time(x)), StepWeight(self.weight), []
        for rows in steps.slices:
            state = cell(self.kind, gates, rows, state, [(state.hidden, weight)], self.bias, self.gain)
            outputs.append(state.hidden)
        return steps.by_sentence(outputs), state


class AdditiveAttention(Module):
    """Scores source position j by score . tanh(key(h_j) + query(s) + coverage_j * coverage) (Bahdanau et al., 2015).

    A position's coverage is the attention that it has had so far (See et al., 2017).
    """

    def __init__(self, dim: int, coverage: bool) -> None:
        self.key = Linear(dim, dim, bias=True)
        self.query = Parameter(dim, dim, deviation=(3 * dim) ** -0.5)
        self.score = Parameter(dim, deviation=dim**-0.5)
        self.coverage = Parameter(dim) if coverage else None

    def remember(self, encoded: Tensor, offsets: Offsets) -> Source:
        return Source(self.key(encoded), encoded, offsets)

    def __call__(
        self, state: Tensor, query: StepWeight, source: Source, sentences: Ids, coverage: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """The context, and the new coverage."""
        context, total = additive_attention(state, query, source, sentences, self.score, coverage, self.coverage)
        return context, None if coverage is None else total


class Attending(NamedTuple):
    """The state of an AttentionLSTM, with one row for each sentence or hypothesis."""

    cell: CellState
    context: Tensor
    coverage: Tensor | None
    sentences: Ids  # of the source

    def select(self, rows: Ids) -> "Attending":
        coverage = None if self.coverage is None else _rows(self.coverage, rows)
        return Attending(select(self.cell, rows), _rows(self.context, rows), coverage, self.sentences[rows])


class AttentionLSTM(Recurrent):
    """An LSTM that attends to the source after each step, and takes that context in at the next."""

    def __init__(self, dim: int, norm: bool, coverage: bool) -> None:
        super().__init__("lstm", dim, dim, norm)
        self.context_weight = Parameter(4 * dim, dim, deviation=(3 * dim) ** -0.5)
        self.attention = AdditiveAttention(dim, coverage)
        self.floats_per_token += 3 * dim  # the query, and the context by time and by sentence

    def begin(self, source: Source, sentences: Ids) -> Attending:
        count, longest = len(sentences), source.offsets.longest
        coverage = None if self.attention.coverage is None else zeros_like(self.weight, count, longest)
        return Attending(self.start(count), zeros_like(self.weight, count, self.width), coverage, sentences)

    def attend(
        self, x: Tensor, steps: TimeMajorIndex, source: Source, state: Attending
    ) -> tuple[Tensor, Tensor, Attending]:
        """The output and the context for each token, and the state after the last step."""
        gates, (inner, context, coverage, _) = self.input(steps.by_time(x)), state
        weight, context_weight, query = map(StepWeight, (self.weight, self.context_weight, self.attention.query))
        ranked, outputs, contexts = state.sentences[steps.sentences], [], []
        for rows in steps.slices:
            feeds = [(inner.hidden, weight), (context, context_weight)]
            inner = cell("lstm", gates, rows, inner, feeds, self.bias, self.gain)
            context, coverage = self.attention(inner.hidden, query, source, ranked[: len(inner.hidden)], coverage)
            outputs.append(inner.hidden)
            contexts.append(context)
        return steps.by_sentence(outputs), steps.by_sentence(contexts), Attending(inner, context, coverage, ranked)


def select(state: CellState, rows: Ids) -> CellState:
    return CellState(_rows(state.hidden, rows), None if state.memory is None else _rows(state.memory, rows))


def zeros_like(weight: Tensor, rows: int, width: int) -> Tensor:
    return wrap(kernels_of(weight).zeros((rows, width)))


def _rows(x: Tensor, rows: Ids) -> Tensor:
    return wrap(array_of(x)[rows])
