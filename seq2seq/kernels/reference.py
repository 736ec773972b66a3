"""The kernels in plain NumPy: their definition, their fallback and their test oracle.

A kernel writes into arrays that its caller made. Matrices are [rows, width] with contiguous rows, and indices are
int32. Sentence s of a batch is the rows `offsets[s] : offsets[s + 1]`.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Ids = NDArray[np.int32]
Packed = Any  # a matrix in whatever form the kernel set that packed it multiplies best

_CELL_EPSILON = 1e-5


class _Quantized(NamedTuple):
    values: Array


class KernelSet:
    """The reference kernels for one floating-point type. Faster sets replace these methods."""

    name = "reference"
    uses_blas = True
    on_host = True  # The arrays are NumPy's, and several threads share the work. One thread drives a device instead.
    threads_per_worker = 1  # When a model is sized for its time limit, one worker counts as this many CPU threads.
    logit_rows = 256  # at a time: enough for the products to run at full speed
    update_piece = 1 << 17  # elements: small enough to share out evenly and stay in cache, large enough to hide Python

    def __init__(self, dtype: DTypeLike = np.float32) -> None:
        self.dtype = np.dtype(dtype)

    @property
    def kind(self) -> str:
        """The name without a device number, such as "avx2" or "cuda"."""
        return self.name.partition(":")[0]

    def empty(self, shape: tuple[int, ...]) -> Array:
        return np.empty(shape, self.dtype)

    def zeros(self, shape: tuple[int, ...]) -> Array:
        array = self.empty(shape)
        array.fill(0)
        return array

    def asarray(self, array: Any) -> Array:
        """As a contiguous array of this set, wherever it was. It is copied only if need be."""
        return np.asarray(array if isinstance(array, np.ndarray | np.generic) else _fetched(array), self.dtype, "C")

    def to_host(self, array: Array) -> Array:
        return array

    def scalar(self, array: Array) -> Any:
        """Its one element, to compute with: a float; or on a device, an array that stays there."""
        return float(array.item())

    def to_floats(self, *scalars: Any) -> list[float]:
        """In one transfer."""
        return list(scalars)

    def free_memory(self) -> int | None:
        """In bytes, if the set's arrays have a memory of their own."""
        return None

    def allow_bfloat16(self, allowed: bool) -> None:
        """From now on, this thread's products may round their factors to bfloat16. A set without it need not."""

    def bfloat16_is_faster(self) -> bool:
        return False

    def pack(self, b: Array, int8: bool = False) -> Packed:
        """Prepare the right factor of several products.

        With `int8`, each column is rounded to 255 levels about zero, and each row of a left factor will be rounded to
        128 levels between its extremes.
        """
        return _Quantized(_rounded(b, 0, abs(b).max(0))) if int8 else b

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
        if isinstance(b, _Quantized):
            a, b = _rounded(a, a.min(1, keepdims=True), a.max(1, keepdims=True)), b.values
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

    def total(self, x: Array) -> Array:
        return np.array(x.sum(dtype=np.float64), self.dtype)

    def squared_norm(self, x: Array) -> Any:
        """As a `scalar`."""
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

    def exact_gelu(self, x: Array, out: Array) -> None:
        """out = x * the normal distribution's integral up to x"""
        out[:] = x * _normal(x)[1]

    def exact_gelu_backward(self, x: Array, grad: Array) -> None:
        density, integral = _normal(x)
        grad *= integral + x * density

    def rotate(self, x: Array, sinusoids: Array, positions: Ids, sign: float) -> None:
        """Turn each head of x, in place, by its row's angles. Element i and element i + half of a head form a plane.

        `sinusoids` is [positions, head width]: the sines, then the cosines.
        """
        sine, cosine = _parts(sinusoids[positions], 2)
        for head in _parts(x, x.shape[1] // sinusoids.shape[1]):
            a, b = _parts(head, 2)
            a[:], b[:] = a * cosine - sign * b * sine, b * cosine + sign * a * sine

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

    def copy(self, x: Array, out: Array) -> None:
        """As a kernel, beside which other threads can run."""
        self.dropout(x, None, 0.0, 0, 0, out)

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

    def lstm(
        self, x: Array, mixed: Array, previous: Array, bias: Array, gain: Array | None, hidden: Array, memory: Array
    ) -> None:
        """One step. x + mixed is the input, forget, candidate and output gates side by side; `previous` is the memory.

        One is added to the forget gate. A `gain` of [5 * width] asks for LayerNorm on the gates and on the memory.
        """
        (*_, output), memory[:], shown = _lstm(x, mixed, previous, bias, gain)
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
        """As in every cell's backward kernel, `mixed` is replaced by its gradient, and the others are added to."""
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
        sums, mixed[:] = x + mixed, 0
        through_norm(sums, slice(len(bias)), dgates, mixed)
        dx += mixed

    def gru(self, x: Array, mixed: Array, previous: Array, bias: Array, hidden: Array) -> None:
        """One step. The reset, update and candidate gates stand side by side; the reset gate scales only `mixed`."""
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
        dgates, mixed[:] = np.hstack([dreset, dupdate, dcandidate]), np.hstack([dreset, dupdate, dcandidate * reset])
        dx += dgates
        dbias += dgates.sum(0)
        dprevious += dhidden * update

    def rnn(self, x: Array, mixed: Array, previous: Array, bias: Array, hidden: Array) -> None:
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
        """Each query attends to the keys of its sentence, by score_weight . tanh(key + query + coverage * its weight).

        `coverage` and `weights` are [queries, longest sentence]; the weights past a sentence's end are zero.
        """
        rows, real = _places(sentences, key_offsets, weights.shape[1])
        scores = _matches(query, key[rows], coverage, coverage_weight) @ score_weight
        weights[:] = np.exp(_log_softmax(np.where(real, scores, -np.inf)))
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
        """Overwrite `dquery`, and add to the rest. `dcoverage` comes in as the gradient of coverage + weights."""
        rows, _ = _places(sentences, key_offsets, weights.shape[1])
        matches = _matches(query, key[rows], coverage, coverage_weight)  # [queries, places, width]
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

    def paired_cross_entropy(
        self, logits: Array, targets: Ids, smoothing: float, consistency: float, losses: Array
    ) -> None:
        """`cross_entropy` with its gradient, for rows in pairs.

        The loss of a pair's first row also has `consistency` times the divergences (KL) of each from the other.
        """
        log_probs = _log_softmax(logits)
        p, q, gaps = np.exp(log_probs[::2]), np.exp(log_probs[1::2]), log_probs[::2] - log_probs[1::2]
        mean_p, mean_q = (p * gaps).sum(1, keepdims=True), (q * gaps).sum(1, keepdims=True)
        self.cross_entropy(logits, targets, smoothing, True, losses)
        losses[::2] += consistency * (mean_p - mean_q)[:, 0]
        logits[::2] += consistency * (p * (gaps - mean_p) + p - q)
        logits[1::2] += consistency * (q * (mean_q - gaps) + q - p)

    def cross_entropy(self, logits: Array, targets: Ids, smoothing: float, gradient: bool, losses: Array) -> None:
        """Each row's label-smoothed loss. If `gradient`, the logits are replaced by their gradient."""
        chosen = np.arange(len(logits)), targets
        log_probs = _log_softmax(logits)
        losses[:] = -(1 - smoothing) * log_probs[chosen] - smoothing * log_probs.mean(1)
        if gradient:
            np.exp(log_probs, out=logits)
            logits -= smoothing / logits.shape[1]
            logits[chosen] -= 1 - smoothing

    def mix_distributions(self, logits: Sequence[Array]) -> Array:
        """Logits of the mean of the softmaxes. The arguments are overwritten."""
        for one in logits:
            one -= one.max(1, keepdims=True)
            np.exp(one, out=one)
            one /= one.sum(1, keepdims=True)
        mixed: Array = np.log(sum(logits[1:], logits[0]) + 1e-37)
        return mixed

    def top_tokens(
        self, logits: Array, masks: Array, mask_of_row: Ids, log_probs: Array, tokens: Ids, normalizers: Array
    ) -> None:
        """Each row's likeliest tokens, best first, among those at which its mask is 0 and not -inf.

        All but the logits are on the host. A log-probability is a logit less its row's normalizer, which takes no
        account of the mask. Ranks that no token fills get token 0 at -inf.
        """
        scores = _log_softmax(logits)
        normalizers[:] = logits.max(1) - scores.max(1)
        scores += masks[mask_of_row]
        k = min(tokens.shape[1], scores.shape[1])
        best = np.sort(np.argpartition(-scores, k - 1, axis=1)[:, :k], axis=1)
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1, kind="stable"), 1)
        log_probs[:, k:] = -np.inf
        log_probs[:, :k], tokens[:, :k] = np.take_along_axis(scores, best, 1), best
        tokens[log_probs == -np.inf] = 0


def _fetched(value: Any) -> Any:
    return value.kernels.to_host(value) if hasattr(value, "kernels") else value


def _rounded(x: Array, low: Array | int, high: Array) -> Array:
    """To steps of which 127 lead from `low` to `high`."""
    step = np.maximum(high - low, 1e-30) / 127
    rounded: Array = low + np.floor((x - low) / step + 0.5) * step
    return rounded


def _parts(x: Array, count: int) -> list[Array]:
    """Views of so many equal runs of columns."""
    width = x.shape[1] // count
    return [x[:, part * width : (part + 1) * width] for part in range(count)]


def _sigmoid(x: Array) -> Array:
    y: Array = 0.5 + 0.5 * np.tanh(0.5 * x)  # in this form it cannot overflow
    return y


def _swish_gate(x: Array, slope: float, cubic: float) -> Array:
    return _sigmoid(x * (slope + cubic * x * x))


def _normal(x: Array) -> tuple[Array, Array]:
    """The density, and the integral to within 1e-7 by a polynomial, since NumPy has no erf."""
    density, t = np.exp(-0.5 * x * x) * 0.39894228, 1 / (1 + 0.2316419 * abs(x))
    tail = density * t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    return density, np.where(x > 0, 1 - tail, tail)


def _lstm(x: Array, mixed: Array, previous: Array, bias: Array, gain: Array | None) -> tuple[list[Array], Array, Array]:
    """The gates, the new memory, and the tanh of what the memory shows."""

    def normed(values: Array, part: slice) -> Array:
        return values if gain is None else _standardize(values, True, _CELL_EPSILON)[0] * gain[part]

    i, f, c, o = _parts(normed(x + mixed, slice(len(bias))) + bias, 4)
    input, forget, candidate, _ = gates = [_sigmoid(i), _sigmoid(f + 1), np.tanh(c), _sigmoid(o)]
    memory = forget * previous + input * candidate
    return gates, memory, np.tanh(normed(memory, slice(len(bias), None)))


def _gru(x: Array, mixed: Array, bias: Array) -> tuple[Array, Array, Array, Array]:
    given, recalled = _parts(x + bias, 3), _parts(mixed, 3)
    reset, update = _sigmoid(given[0] + recalled[0]), _sigmoid(given[1] + recalled[1])
    return reset, update, recalled[2], np.tanh(given[2] + reset * recalled[2])


def _places(sentences: Ids, offsets: Ids, longest: int) -> tuple[Array, Array]:
    """[queries, longest]: the rows of each query's sentence, filled up with row 0, and which of them are real."""
    rows = offsets[sentences][:, None] + np.arange(longest, dtype=np.int32)
    real = rows < offsets[sentences + 1][:, None]
    return rows * real, real


def _matches(query: Array, keys: Array, coverage: Array | None, coverage_weight: Array | None) -> Array:
    covered = 0 if coverage is None or coverage_weight is None else coverage[:, :, None] * coverage_weight
    matches: Array = np.tanh(keys + query[:, None] + covered)
    return matches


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
