"""One time step of a recurrent cell, and of additive attention.

A cell's gates are the sum of `x`, which is computed for all steps at once, and `mixed`, which is the product of the
previous state with its weights. Each cell's backward kernel replaces `mixed` by its gradient, and adds to the other
gradients.
"""

import numpy as np

from seq2seq.kernels.reference.arrays import Array, Ids
from seq2seq.kernels.reference.elementwise import ElementwiseKernels, sigmoid, split_columns
from seq2seq.kernels.reference.norm import NormKernels, standardize
from seq2seq.kernels.reference.softmax import log_softmax

_CELL_EPSILON = 1e-5  # of the LayerNorm inside an LSTM


class RecurrentKernels(ElementwiseKernels, NormKernels):
    def lstm(
        self, x: Array, mixed: Array, previous: Array, bias: Array, gain: Array | None, hidden: Array, memory: Array
    ) -> None:
        """Run one LSTM step from the memory `previous`, and write the new `hidden` and `memory`.

        x + mixed holds the input, forget, candidate and output gates side by side, and 1 is added to the forget gate.
        If a `gain` of [5 * width] is given, LayerNorm is applied to the gates and to the memory.
        """
        (*_, output), new_memory, shown = _lstm(x, mixed, previous, bias, gain)
        memory[:] = new_memory
        hidden[:] = output * shown

    def lstm_backward(
        self,
        x: Array,
        mixed: Array,
        previous: Array,
        bias: Array,
        gain: Array | None,
        dhidden: Array,
        dx: Array,
        dprevious: Array,
        dbias: Array,
        dmemory: Array,
        dgain: Array | None,
    ) -> None:
        """Go back through one step. `dmemory` holds the gradient of the new memory, and is used as working space."""
        (input, forget, candidate, output), memory, shown = _lstm(x, mixed, previous, bias, gain)

        def through_norm(values: Array, part: slice, grad: Array, total: Array) -> None:
            if gain is None or dgain is None:
                total += grad
            else:
                self.norm_backward(values, gain[part], True, _CELL_EPSILON, grad, total, dgain[part])

        through_norm(memory, slice(len(bias), None), dhidden * output * (1 - shown * shown), dmemory)
        dgates = np.hstack(
            [
                dmemory * candidate * input * (1 - input),
                dmemory * previous * forget * (1 - forget),
                dmemory * input * (1 - candidate * candidate),
                dhidden * shown * output * (1 - output),
            ]
        )
        dprevious += dmemory * forget
        dbias += dgates.sum(0)
        sums = x + mixed
        mixed[:] = 0
        through_norm(sums, slice(len(bias)), dgates, mixed)
        dx += mixed

    def gru(self, x: Array, mixed: Array, previous: Array, bias: Array, hidden: Array) -> None:
        """Run one GRU step from the hidden state `previous`.

        x and `mixed` hold the reset, update and candidate gates side by side. The reset gate scales only the
        candidate's part of `mixed`.
        """
        _, update, _, candidate = _gru(x, mixed, bias)
        hidden[:] = candidate + update * (previous - candidate)

    def gru_backward(
        self,
        x: Array,
        mixed: Array,
        previous: Array,
        bias: Array,
        dhidden: Array,
        dx: Array,
        dprevious: Array,
        dbias: Array,
    ) -> None:
        reset, update, recalled, candidate = _gru(x, mixed, bias)
        dcandidate = dhidden * (1 - update) * (1 - candidate * candidate)
        dreset = dcandidate * recalled * reset * (1 - reset)
        dupdate = dhidden * (previous - candidate) * update * (1 - update)
        dgates = np.hstack([dreset, dupdate, dcandidate])
        mixed[:] = np.hstack([dreset, dupdate, dcandidate * reset])
        dx += dgates
        dbias += dgates.sum(0)
        dprevious += dhidden * update

    def rnn(self, x: Array, mixed: Array, previous: Array, bias: Array, hidden: Array) -> None:
        """Run one step of a plain RNN. It takes `previous` only to have the same arguments as the other cells."""
        hidden[:] = np.tanh(x + mixed + bias)

    def rnn_backward(
        self,
        x: Array,
        mixed: Array,
        previous: Array,
        bias: Array,
        dhidden: Array,
        dx: Array,
        dprevious: Array,
        dbias: Array,
    ) -> None:
        mixed[:] = dhidden * (1 - np.tanh(x + mixed + bias) ** 2)
        dx += mixed
        dbias += mixed.sum(0)

    def additive_attention(
        self,
        query: Array,
        key: Array,
        value: Array,
        sentences: Ids,
        key_offsets: Ids,
        score_weight: Array,
        coverage: Array | None,
        coverage_weight: Array | None,
        weights: Array,
        context: Array,
    ) -> None:
        """Let each query attend to the keys of the sentence that `sentences` names for it.

        A key's score is score_weight . tanh(key + query + coverage * coverage_weight). `coverage` and `weights` are
        [queries, longest sentence], and the weights past a sentence's end are zero.
        """
        rows, real = _padded_rows(sentences, key_offsets, weights.shape[1])
        scores = _matches(query, key[rows], coverage, coverage_weight) @ score_weight
        weights[:] = np.exp(log_softmax(np.where(real, scores, -np.inf)))
        context[:] = (weights[:, None] @ value[rows])[:, 0]

    def additive_attention_backward(
        self,
        query: Array,
        key: Array,
        value: Array,
        sentences: Ids,
        key_offsets: Ids,
        score_weight: Array,
        coverage: Array | None,
        coverage_weight: Array | None,
        weights: Array,
        dcontext: Array,
        dquery: Array,
        dkey: Array,
        dvalue: Array,
        dcoverage: Array,
        dscore_weight: Array,
        dcoverage_weight: Array,
    ) -> None:
        """Overwrite `dquery`, and add to the other gradients.

        On entry, `dcoverage` holds the gradient of the new coverage, which is coverage + weights.
        """
        rows, _ = _padded_rows(sentences, key_offsets, weights.shape[1])
        matches = _matches(query, key[rows], coverage, coverage_weight)  # [queries, longest, width]
        dweights = dcoverage + (value[rows] @ dcontext[:, :, None])[:, :, 0]
        dscores = (weights * (dweights - (weights * dweights).sum(1, keepdims=True)))[:, :, None]
        dsums = dscores * score_weight * (1 - matches * matches)
        dquery[:] = dsums.sum(1)
        dscore_weight += (dscores * matches).sum((0, 1))
        for total, parts in ((dkey, dsums), (dvalue, weights[:, :, None] * dcontext[:, None])):
            self.scatter_rows(parts.reshape(-1, total.shape[1]), rows.reshape(-1), 1.0, total)
        if coverage is not None and coverage_weight is not None:
            dcoverage_weight += (dsums * coverage[:, :, None]).sum((0, 1))
            dcoverage += dsums @ coverage_weight


def _lstm(x: Array, mixed: Array, previous: Array, bias: Array, gain: Array | None) -> tuple[list[Array], Array, Array]:
    """Return the four activated gates, the new memory, and the tanh of that memory (after its LayerNorm, if any)."""

    def normed(values: Array, part: slice) -> Array:
        return values if gain is None else standardize(values, True, _CELL_EPSILON)[0] * gain[part]

    i, f, c, o = split_columns(normed(x + mixed, slice(len(bias))) + bias, 4)
    gates = [sigmoid(i), sigmoid(f + 1), np.tanh(c), sigmoid(o)]
    input, forget, candidate, _ = gates
    memory = forget * previous + input * candidate
    return gates, memory, np.tanh(normed(memory, slice(len(bias), None)))


def _gru(x: Array, mixed: Array, bias: Array) -> tuple[Array, Array, Array, Array]:
    """Return the reset gate, the update gate, the candidate's part of `mixed`, and the candidate."""
    given, recalled = split_columns(x + bias, 3), split_columns(mixed, 3)
    reset, update = sigmoid(given[0] + recalled[0]), sigmoid(given[1] + recalled[1])
    return reset, update, recalled[2], np.tanh(given[2] + reset * recalled[2])


def _padded_rows(sentences: Ids, offsets: Ids, longest: int) -> tuple[Array, Array]:
    """Return the rows of each query's sentence, padded with row 0, and a mask of the real ones: [queries, longest]."""
    rows = offsets[sentences][:, None] + np.arange(longest, dtype=np.int32)
    real = rows < offsets[sentences + 1][:, None]
    return rows * real, real


def _matches(query: Array, keys: Array, coverage: Array | None, coverage_weight: Array | None) -> Array:
    """Return tanh(key + query + coverage * coverage_weight), as [queries, longest, width]."""
    covered = 0 if coverage is None or coverage_weight is None else coverage[:, :, None] * coverage_weight
    matches: Array = np.tanh(keys + query[:, None] + covered)
    return matches
