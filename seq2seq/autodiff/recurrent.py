"""The ops of recurrent layers. Each computes one time step of a batch without padding.

The sentences are sorted by length, longest first. Those that have not ended at a step are therefore the first rows of
the step before, and an op takes just as many rows of a state as it needs.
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
from seq2seq.kernels import Array, Ids, KernelSet, Packed

CellKind = Literal["lstm", "gru", "rnn"]
GATES = {"lstm": 4, "gru": 3, "rnn": 1}

_GATHERED_ROWS = 128  # With this many rows, the product that gives a weight's gradient runs at full speed.


class TimeMajorIndex:
    """The order of a batch's tokens by time: the first token of every sentence, then the second, and so on.

    `sentences` lists the sentences from the longest to the shortest, and `slices` gives the rows of each time step.
    With `backwards`, each sentence is read from its end.
    """

    def __init__(self, offsets: Offsets, backwards: bool = False) -> None:
        lengths = offsets.lengths
        self.sentences: Ids = np.argsort(-lengths, kind="stable").astype(np.int32)
        time, rank = np.nonzero(np.arange(lengths.max())[:, None] < lengths[self.sentences])
        sentence = self.sentences[rank]
        ends = np.cumsum(np.bincount(time)).tolist()
        self.slices = [slice(start, end) for start, end in pairwise([0, *ends])]
        position = lengths[sentence] - 1 - time if backwards else time
        self._rows = (offsets.bounds[sentence] + position).astype(np.int32)  # the batch's rows in the order of time
        self._inverse = np.argsort(self._rows).astype(np.int32)

    def by_time(self, x: Tensor) -> Tensor:
        """Reorder rows that come sentence after sentence, so that they come step after step."""
        if len(self.slices) == 1:
            return x

        def backward(grad: Array, dx: Gradient) -> None:
            dx.take(_gather(grad, self._inverse))

        return record("by_time", _gather(x._data, self._rows), (x,), backward)

    def by_sentence(self, steps: Sequence[Tensor]) -> Tensor:
        """Join one tensor for each step into a single one, whose rows come sentence after sentence."""
        if len(self.slices) == 1:
            return steps[0]

        def backward(grad: Array, *gradients: Gradient | None) -> None:
            by_time = _gather(grad, self._rows)
            for gradient, rows in zip(gradients, self.slices, strict=True):
                if gradient:  # With a frozen decoder, the first step may depend on nothing that is trained.
                    gradient.take(by_time[rows])

        stacked = _stack([step._data for step in steps])
        return record("by_sentence", _gather(stacked, self._inverse), steps, backward)


class StepWeight:
    """A weight of [outputs, inputs] that every step of one pass multiplies by.

    A step has few rows. So the weight is packed only once, and its gradient is computed for many steps together.
    """

    def __init__(self, weight: Tensor) -> None:
        self.tensor, self._kernels = weight, kernels.of(weight._data)
        self._forward = weight._transposed(training=False)
        self._backward: Packed | None = None
        self._uses = 0
        self._inputs: list[Array] = []
        self._grads: list[Array] = []

    def multiply(self, x: Array, out: Array, accumulate: bool = False) -> bool:
        """Compute out = x @ weight.T for as many rows as `out` has, or add it to `out`.

        Return whether this is the first step. The backward pass reaches that step last.
        """
        self._kernels.matmul(x[: len(out)], self._forward, out, accumulate)
        self._uses += 1
        return self._uses == 1

    def backward(self, x: Array, grad: Array, first: bool, dx: Gradient | None, dweight: Gradient | None) -> None:
        """Go back through one `multiply`, which returned `first`.

        The step's share of `dweight` is put off until enough rows have come together, or until the first step.
        """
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
    memory: Tensor | None  # Only an LSTM has one.


def cell(
    kind: CellKind,
    x: Tensor,
    rows: slice,
    state: CellState,
    feeds: Sequence[tuple[Tensor, StepWeight]],
    bias: Tensor,
    gain: Tensor | None,
) -> CellState:
    """Run one step of a cell, and return its new state.

    The gates' inputs are x[rows] plus the product of each tensor in `feeds` with its weight. `gain` turns on an LSTM's
    LayerNorm. kernels/reference/recurrent.py has the formulas.
    """
    k, inputs = kernels.of(x._data), x._data[rows]
    count, mixed = len(inputs), k.empty(inputs.shape)
    products = []
    for i, (fed, weight) in enumerate(feeds):
        first = weight.multiply(fed._data, mixed, accumulate=i > 0)
        products.append((fed._data, weight, first))
    before = state.hidden if state.memory is None else state.memory
    previous, state_shape = before._data[:count], before.shape
    problem = (inputs, mixed, previous, bias._data)
    gains = None if gain is None else gain._data
    if kind == "lstm":
        results = [k.empty(previous.shape), k.empty(previous.shape)]
        k.lstm(*problem, gains, results[0], results[1])
    else:
        results = [k.empty(previous.shape)]
        getattr(k, kind)(*problem, results[0])

    def backward(dhidden: Array, dmemory: Array | None, *gradients: Gradient | None) -> None:
        dx, dbefore, dbias, dgain, *dfeeds = gradients
        dinputs = dx.buffer()[rows] if dx else k.zeros(inputs.shape)
        dprevious = _buffer(k, dbefore, state_shape)[:count]
        dbiases = _buffer(k, dbias, bias.shape)
        if dmemory is None:
            getattr(k, f"{kind}_backward")(*problem, dhidden, dinputs, dprevious, dbiases)
        else:
            dgains = None if gains is None else _buffer(k, dgain, gains.shape)
            k.lstm_backward(*problem, gains, dhidden, dinputs, dprevious, dbiases, dmemory, dgains)
        # The kernel has replaced `mixed` by its gradient.
        for (values, weight, first), dvalues, dweight in zip(products, dfeeds[::2], dfeeds[1::2], strict=True):
            weight.backward(values, mixed, first, dvalues, dweight)

    def backward_without_memory(dhidden: Array, *gradients: Gradient | None) -> None:
        backward(dhidden, None, *gradients)

    operands = [x, before, bias, gain]
    for fed, weight in feeds:
        operands += [fed, weight.tensor]
    if kind == "lstm":
        return CellState(*record_several("lstm_cell", results, operands, backward))
    return CellState(record(f"{kind}_cell", results[0], operands, backward_without_memory), None)


class Source(NamedTuple):
    """The encoded source sentences, as additive attention needs them."""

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
    """Let each row of `state` attend to the source sentence that `sentences` names for it.

    Return the context and the attention weights, which are [rows, longest source]. If `coverage` is given, the second
    result is the new coverage instead: coverage + weights.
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
        dstate, dquery_weight, dcoverage, dkey, dvalue, dscore_weight, dcoverage_weight = gradients
        dquery = k.empty(query.shape)
        k.additive_attention_backward(
            *problem,
            dcontext,
            dquery,
            _buffer(k, dkey, source.key.shape),
            _buffer(k, dvalue, source.value.shape),
            dtotal,  # The kernel turns it into the gradient of the old coverage.
            _buffer(k, dscore_weight, score_weight.shape),
            _buffer(k, dcoverage_weight, score_weight.shape),
        )
        query_weight.backward(states, dquery, first, dstate, dquery_weight)
        if dcoverage:
            dcoverage.buffer()[:count] += dtotal

    operands = state, query_weight.tensor, coverage, source.key, source.value, score_weight, coverage_weight
    total = weights if covered is None else covered + weights
    return record_several("additive_attention", (context, total), operands, backward)


def _buffer(k: KernelSet, gradient: Gradient | None, shape: tuple[int, ...]) -> Array:
    """Return the array for a kernel to add a gradient to. If nobody needs that gradient, it is a throwaway one."""
    return gradient.buffer() if gradient else k.zeros(shape)


def _gather(x: Array, rows: Ids) -> Array:
    k = kernels.of(x)
    out = k.empty((len(rows), x.shape[1]))
    k.gather_rows(x, rows, 1.0, None, out)
    return out


def _stack(parts: Sequence[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    out = kernels.of(parts[0]).empty((sum(map(len, parts)), parts[0].shape[1]))
    start = 0
    for part in parts:
        out[start : start + len(part)] = part
        start += len(part)
    return out
