"""The kernels in plain NumPy: their definition, their fallback and their test oracle.

A kernel writes into arrays that its caller made. Matrices are [rows, width] with contiguous rows, and indices are
int32. Sentence s of a batch is the rows `offsets[s] : offsets[s + 1]`.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Ids = NDArray[np.int32]
Packed = Any  # a matrix in whatever form the kernel set that packed it multiplies best


class KernelSet:
    """The reference kernels for one floating-point type. Faster sets replace these methods."""

    name = "reference"
    uses_blas = True

    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self.dtype = np.dtype(dtype)

    def empty(self, shape: tuple[int, ...]) -> Array:
        return np.empty(shape, self.dtype)

    def zeros(self, shape: tuple[int, ...]) -> Array:
        array = self.empty(shape)
        array.fill(0)
        return array

    def pack(self, b: Array) -> Packed:
        """Prepare the right factor of several products."""
        return b

    def matmul(
        self,
        a: Array,
        b: Array | Packed,
        out: Array,
        accumulate: bool = False,
        bias: Array | None = None,
        relu: bool = False,
    ) -> None:
        """out = a @ b, plus the old `out` if `accumulate`, plus `bias`, through a ReLU. Factors may be transposed."""
        if accumulate:
            out += np.matmul(a, b, out=self.empty(out.shape))
        else:
            np.matmul(a, b, out=out)
        if bias is not None:
            out += bias
        if relu:
            np.maximum(out, 0, out=out)

    def add_scaled(self, x: Array, scale: float, total: Array) -> None:
        total += scale * x

    def add_column_sums(self, x: Array, total: Array) -> None:
        total += x.sum(0)

    def squared_norm(self, x: Array) -> float:
        return float(np.einsum("i,i", x, x, dtype=np.float64))

    def relu_backward(self, y: Array, grad: Array) -> None:
        """Turn the gradient of a ReLU's output `y` into that of its input, in place."""
        grad *= y > 0

    def swish(self, x: Array, slope: float, cubic: float, out: Array) -> None:
        """out = x * sigmoid(slope * x + cubic * x^3), which covers both SiLU and the tanh form of GELU."""
        out[:] = x * _swish_gate(x, slope, cubic)

    def swish_backward(self, x: Array, slope: float, cubic: float, grad: Array) -> None:
        gate = _swish_gate(x, slope, cubic)
        grad *= gate + x * gate * (1 - gate) * (slope + 3 * cubic * x * x)

    def dropout(self, x: Array, residual: Array | None, rate: float, key: int, first_row: int, out: Array) -> None:
        """out = residual + x, with a share `rate` of x zeroed and the rest scaled up.

        The mask is a hash of `key` and the element's place in the whole batch, in which x begins at `first_row`.
        So it need not be stored, and does not depend on how the batch was split.
        """
        if rate:
            bits = np.arange(x.size, dtype=np.uint32).reshape(x.shape) + np.uint32(first_row * x.shape[1] % 2**32)
            bits = bits * np.uint32(0x9E3779B1) + np.uint32(key)
            bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)  # the multipliers of MurmurHash3's finaliser
            bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
            x = x * (bits >= int(rate * 2**32)) * (1 / (1 - rate))
        out[:] = x if residual is None else x + residual

    def gather_rows(self, table: Array, ids: Ids, scale: float, residual: Array | None, out: Array) -> None:
        out[:] = table[ids] * scale + (0 if residual is None else residual)

    def scatter_rows(self, x: Array, ids: Ids, scale: float, table: Array) -> None:
        np.add.at(table, ids, x * scale)

    def adam(
        self,
        weights: Array,
        gradient: Array,
        mean: Array,
        variance: Array,
        scale: float,
        limit: float,
        rate: float,
        beta1: float,
        beta2: float,
        epsilon: float,
        keep: float,
    ) -> None:
        """One update of flat arrays. `rate` and `epsilon` include the bias correction; `keep` is the weight decay."""
        clipped = np.clip(gradient * scale, -limit, limit)
        mean[:] = beta1 * mean + (1 - beta1) * clipped
        variance[:] = beta2 * variance + (1 - beta2) * clipped * clipped
        weights[:] = keep * weights - rate * mean / (np.sqrt(variance) + epsilon)

    def norm(self, x: Array, gain: Array, bias: Array | None, center: bool, epsilon: float, out: Array) -> None:
        """LayerNorm of each row if `center`, and otherwise RMSNorm."""
        unit, _ = _standardize(x, center, epsilon)
        out[:] = unit * gain + (0 if bias is None else bias)

    def norm_backward(
        self, x: Array, gain: Array, center: bool, epsilon: float, grad: Array, dx: Array, dgain: Array
    ) -> None:
        """Add to `dx` and `dgain`."""
        unit, deviation = _standardize(x, center, epsilon)
        dgain += (grad * unit).sum(0)
        dunit = grad * gain
        shift = dunit.mean(1, keepdims=True) if center else 0
        dx += (dunit - shift - unit * (dunit * unit).mean(1, keepdims=True)) / deviation

    def attention(
        self,
        query: Array,
        key: Array,
        value: Array,
        query_offsets: Ids,
        key_offsets: Ids,
        heads: int,
        causal: bool,
        out: Array,
    ) -> None:
        """Scaled dot-product attention of each sentence's queries to its keys. A sentence may have no queries."""
        for queries, keys in _sentences(query_offsets, key_offsets):
            weights = _attention_weights(_by_head(query[queries], heads), _by_head(key[keys], heads), causal)
            out[queries] = _by_row(weights @ _by_head(value[keys], heads))

    def attention_backward(
        self,
        query: Array,
        key: Array,
        value: Array,
        query_offsets: Ids,
        key_offsets: Ids,
        heads: int,
        causal: bool,
        grad: Array,
        dquery: Array,
        dkey: Array,
        dvalue: Array,
    ) -> None:
        """Overwrite `dquery`, `dkey` and `dvalue`."""
        dkey[:] = dvalue[:] = 0
        for queries, keys in _sentences(query_offsets, key_offsets):
            q, k, v, g = (_by_head(x, heads) for x in (query[queries], key[keys], value[keys], grad[queries]))
            weights = _attention_weights(q, k, causal)  # [heads, queries, keys]
            dweights = g @ v.mT
            dscores = weights * (dweights - (weights * dweights).sum(2, keepdims=True)) / math.sqrt(q.shape[2])
            dquery[queries] = _by_row(dscores @ k)
            dkey[keys] = _by_row(dscores.mT @ q)
            dvalue[keys] = _by_row(weights.mT @ g)

    def cached_attention(self, query: Array, key: Array, value: Array, history: Ids, heads: int, out: Array) -> None:
        """Attention of one query per hypothesis to the rows of the cache that `history` [hypotheses, steps] lists."""
        q, k, v = (_by_head(x, heads) for x in (query[:, None], key[history], value[history]))
        out[:] = (_attention_weights(q, k, causal=False) @ v).reshape(out.shape)

    def cross_entropy(self, logits: Array, targets: Ids, smoothing: float, gradient: bool, losses: Array) -> None:
        """Each row's label-smoothed loss. If `gradient`, the logits are replaced by their gradient."""
        chosen = np.arange(len(logits)), targets
        log_probs = _log_softmax(logits)
        losses[:] = -(1 - smoothing) * log_probs[chosen] - smoothing * log_probs.mean(1)
        if gradient:
            np.exp(log_probs, out=logits)
            logits -= smoothing / logits.shape[1]
            logits[chosen] -= 1 - smoothing

    def top_tokens(self, logits: Array, masks: Array, mask_of_row: Ids, log_probs: Array, tokens: Ids) -> None:
        """Each row's likeliest tokens, best first, among those at which its mask is 0 and not -inf.

        The probabilities are those of the unmasked softmax. Ranks that no token fills get token 0 at -inf.
        """
        scores = _log_softmax(logits) + masks[mask_of_row]
        k = min(tokens.shape[1], scores.shape[1])
        best = np.sort(np.argpartition(-scores, k - 1, axis=1)[:, :k], axis=1)
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1, kind="stable"), 1)
        log_probs[:, k:] = -np.inf
        log_probs[:, :k], tokens[:, :k] = np.take_along_axis(scores, best, 1), best
        tokens[log_probs == -np.inf] = 0


def _swish_gate(x: Array, slope: float, cubic: float) -> Array:
    gate: Array = 0.5 + 0.5 * np.tanh(0.5 * x * (slope + cubic * x * x))  # a sigmoid that cannot overflow
    return gate


def _standardize(x: Array, center: bool, epsilon: float) -> tuple[Array, Array]:
    if center:
        x = x - x.mean(1, keepdims=True)
    deviation = np.sqrt((x * x).mean(1, keepdims=True) + epsilon)
    return x / deviation, deviation


def _log_softmax(x: Array) -> Array:
    shifted: Array = x - x.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted


def _sentences(query_offsets: Ids, key_offsets: Ids) -> Iterator[tuple[slice, slice]]:
    for queries, keys in zip(pairwise(query_offsets), pairwise(key_offsets), strict=True):
        if queries[0] < queries[1]:
            yield slice(*queries), slice(*keys)


def _by_head(x: Array, heads: int) -> Array:
    """[..., rows, width] to [..., heads, rows, width / heads]"""
    return x.reshape(*x.shape[:-1], heads, x.shape[-1] // heads).swapaxes(-2, -3)


def _by_row(x: Array) -> Array:
    """[heads, rows, width / heads] to [rows, width]"""
    return x.swapaxes(0, 1).reshape(x.shape[1], -1)


def _attention_weights(query: Array, key: Array, causal: bool) -> Array:
    scores = query @ key.mT / math.sqrt(query.shape[-1])
    if causal:
        scores = np.where(np.tri(scores.shape[-1], dtype=bool), scores, -np.inf)
    weights: Array = np.exp(_log_softmax(scores))
    return weights
