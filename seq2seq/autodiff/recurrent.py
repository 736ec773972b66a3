"""The ops of recurrent layers, one time step each, without padding.

Sentences are ranked by length, longest first, so those that are still going at a step are the first rows of the step
before. An op takes as many rows of a state as it needs.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from seq2seq import kernels
from seq2seq.autodiff.checks import Offsets
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tape import record, record_several
from seq2seq.autodiff.tensor import Tensor
from seq2seq.kernels import Array, Ids, Packed

CellKind = Literal["lstm", "gru", "rnn"]
GATES = {"lstm": 4, "gru": 3, "rnn": 1}

_GATHERED_ROWS = 128  # enough for a weight's gradient to be found at full speed


class TimeMajorIndex:
    """A batch's tokens in the order of time: the first of each sentence, then the second, and so on."""

    def __init__(self, offsets: Offsets, backwards: bool = False) -> None:
        lengths = offsets.lengths
        self.sentences: Ids = np.argsort(-lengths, kind="stable").astype(np.int32)  # by rank
        time, rank = np.nonzero(np.arange(lengths.max())[:, None] < lengths[self.sentences])
        sentence = self.sentences[rank]
        self.slices = [slice(*bounds) for bounds in pairwise([0, *np.cumsum(np.bincount(time)).tolist()])]
        self._rows = (offsets.bounds[sentence] + (lengths[sentence] - 1 - time if backwards else time)).astype(np.int32)
        self._places = np.argsort(self._rows).astype(np.int32)

    def by_time(self, x: Tensor) -> Tensor:
        """From sentence after sentence to step after step."""
        if len(self.slices) == 1:
            return x

        def backward(grad: Array, dx: Gradient) -> None:
            dx.take(_gather(grad, self._places))

        return record("by_time", _gather(x._data, self._rows), (x,), backward)

    def by_sentence(self, steps: Sequence[Tensor]) -> Tensor:
        """From one tensor for each step to sentence after sentence."""
        if len(self.slices) == 1:
            return steps[0]

        def backward(grad: Array, *gradients: Gradient) -> None:
            by_time = _gather(grad, self._rows)
            for gradient, rows in zip(gradients, self.slices, strict=True):
                gradient.take(by_time[rows])

        return record("by_sentence", _gather(_stack([step._data for step in steps]), self._places), steps, backward)


class StepWeight:
    """A weight of [outputs, inputs] that every step of one pass multiplies by.

    A step has few rows, so the weight is packed only once, and its gradient is found for many steps together.
    """

    def __init__(self, weight: Tensor) -> None:
        self.tensor, self._kernels = weight, kernels.of(weight._data)
        self._forward = weight._transposed(training=False)
        self._backward: Packed | None = None
        self._uses = 0
        self._inputs: list[Array] = []
        self._grads: list[Array] = []

    def multiply(self, x: Array, out: Array, accumulate: bool = False) -> bool:
        """Returns whether this is the first step, which the backward pass meets last."""
        self._kernels.matmul(x[: len(out)], self._forward, out, accumulate)
        self._uses += 1
        return self._uses == 1

    def backward(self, x: Array, grad: Array, first: bool, dx: Gradient | None, dweight: Gradient | None) -> None:
        if dx:
            if self._backward is None:
                self._backward = self._kernels.pack(self.tensor._data)
            self._kernels.matmul(grad, self._backward, dx.buffer()[: len(grad)], True)
        if dweight:
            self._inputs.append(x[: len(grad)])
            self._grads.append(grad)
            if first or sum(map(len, self._grads)) >= _GATHERED_ROWS:
                dweight.add_product(_stack(self._grads).T, _stack(self._inputs))
                self._inputs, self._grads = [], []


class CellState(NamedTuple):
    hidden: Tensor
    memory: Tensor | None  # an LSTM's


def cell(
    kind: CellKind,
    x: Tensor,
    rows: slice,
    state: CellState,
    feeds: Sequence[tuple[Tensor, StepWeight]],
    bias: Tensor,
    gain: Tensor | None,
) -> CellState:
    """One step. Its gates are x[rows], plus each tensor of `feeds` times its weight; the kernels define the rest."""
    k, inputs = kernels.of(x._data), x._data[rows]
    count, mixed = len(inputs), k.empty(inputs.shape)
    fed = [(one._data, weight, weight.multiply(one._data, mixed, i > 0)) for i, (one, weight) in enumerate(feeds)]
    before = state.hidden if state.memory is None else state.memory
    previous, gains, shape = before._data[:count], None if gain is None else gain._data, before.shape
    problem = (inputs, mixed, previous, bias._data, *([gains] if kind == "lstm" else []))
    results = [k.empty(previous.shape) for _ in range(2 if kind == "lstm" else 1)]
    getattr(k, kind)(*problem, *results)

    def backward(dhidden: Array, *rest: Gradient | None) -> None:
        dmemory, (dx, dbefore, dbias, dgain, *dfeeds) = rest[: kind == "lstm"], rest[kind == "lstm" :]
        dinputs = dx.buffer()[rows] if dx else k.zeros(inputs.shape)
        dprevious = (dbefore.buffer() if dbefore else k.zeros(shape))[:count]
        dbiases = dbias.buffer() if dbias else k.zeros(bias.shape)
        more = (*dmemory, None if gains is None else dgain.buffer() if dgain else k.zeros(gains.shape))
        getattr(k, f"{kind}_backward")(*problem, dhidden, dinputs, dprevious, dbiases, *(more if dmemory else ()))
        for (values, weight, first), dvalues, dweight in zip(fed, dfeeds[::2], dfeeds[1::2], strict=True):
            weight.backward(values, mixed, first, dvalues, dweight)

    operands = [x, before, bias, gain, *(tensor for one, weight in feeds for tensor in (one, weight.tensor))]
    hidden, *memory = record_several(f"{kind}_cell", results, operands, backward)
    return CellState(hidden, memory[0] if memory else None)


class Source(NamedTuple):
    """The source sentences as additive attention sees them."""

    key: Tensor  # [source tokens, width]
    value: Tensor
    offsets: Offsets


def additive_attention(
    state: Tensor,
    query_weight: StepWeight,
    source: Source,
    sentences: Ids,
    score_weight: Tensor,
    coverage: Tensor | None,
    coverage_weight: Tensor | None,
) -> list[Tensor]:
    """Each row of `state` attends to the source sentence that `sentences` names for it.

    Gives the context, and the attention weights [rows, longest source]; with `coverage`, the weights added to it.
    """
    k, states, count = kernels.of(state._data), state._data, len(state)
    query = k.empty((count, source.key.shape[1]))
    first = query_weight.multiply(states, query)
    covered = None if coverage is None else coverage._data[:count]
    given = source.key._data, source.value._data, sentences, source.offsets.bounds, score_weight._data
    weights, context = k.empty((count, source.offsets.longest)), k.empty((count, source.value.shape[1]))
    problem = query, *given, covered, None if coverage_weight is None else coverage_weight._data, weights
    k.additive_attention(*problem, context)

    def backward(dcontext: Array, dtotal: Array, *gradients: Gradient | None) -> None:
        dstate, dquery_weight, dcoverage, *others = gradients
        dkey, dvalue, dscore_weight, dcoverage_weight = (
            gradient.buffer() if gradient else k.zeros(like.shape)
            for gradient, like in zip(others, (source.key, source.value, score_weight, score_weight), strict=True)
        )
        dquery = k.empty(query.shape)
        k.additive_attention_backward(*problem, dcontext, dquery, dkey, dvalue, dtotal, dscore_weight, dcoverage_weight)
        query_weight.backward(states, dquery, first, dstate, dquery_weight)
        if dcoverage:
            dcoverage.buffer()[:count] += dtotal

    operands = state, query_weight.tensor, coverage, source.key, source.value, score_weight, coverage_weight
    total = weights if covered is None else covered + weights
    return record_several("additive_attention", (context, total), operands, backward)


def _gather(x: Array, rows: Ids) -> Array:
    k = kernels.of(x)
    out = k.empty((len(rows), x.shape[1]))
    k.gather_rows(x, rows, 1.0, None, out)
    return out


def _stack(parts: Sequence[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    out, start = kernels.of(parts[0]).empty((sum(map(len, parts)), parts[0].shape[1])), 0
    for part in parts:
        out[start : start + len(part)] = part
        start += len(part)
    return out
