"""Multi-head attention. A batch has no padding: sentence s is the rows `offsets[s] : offsets[s + 1]`."""

import math
from numbers import Real

from numpy.typing import ArrayLike

from seq2seq import kernels
from seq2seq.autodiff.checks import Offsets, check_tensors, kernels_for
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tape import record
from seq2seq.autodiff.tensor import Tensor, wrap
from seq2seq.kernels import Array, Ids
from seq2seq.kernels.reference.arrays import GrowingMatrix


def self_attention(
    query_key_value: Tensor,
    offsets: Offsets | ArrayLike,
    *,
    heads: int,
    causal: bool = False,
    scale: float | None = None,
    position_bias: Tensor | None = None,
) -> Tensor:
    """Let each token attend to the tokens of its own sentence, and return [rows, width].

    `query_key_value` is [rows, 3 * width], with the queries, keys and values side by side. With `causal`, a token does
    not see those after it. A score is scale * (query . key), and the default `scale` is 1 / sqrt(width / heads).

    `position_bias` is [2 R + 1, heads]. Its row R + d is added to the score of a key that stands d tokens after the
    query, where d is clipped to +-R. To share rows among distances, as T5's buckets do, gather it with `embedding`.
    """
    k = kernels_for("self_attention", query_key_value)
    inputs = query_key_value._data
    _check_heads(inputs, 3, heads)
    scale = _checked_scale("self_attention", scale)
    bias = _checked_position_bias("self_attention", position_bias, query_key_value, heads)
    bounds = Offsets.of(offsets, len(inputs)).bounds
    problem = (*_thirds(inputs), bounds, bounds, heads, causal)
    out = k.empty((len(inputs), inputs.shape[1] // 3))
    k.attention(*problem, out, scale, bias)

    def backward(grad: Array, dinputs: Gradient | None, dbias: Gradient | None) -> None:
        together = k.empty(inputs.shape)
        k.attention_backward(*problem, grad, *_thirds(together), scale, bias, dbias.buffer() if dbias else None)
        if dinputs:
            dinputs.take(together)

    return record("self_attention", out, (query_key_value, position_bias), backward)


def attention(
    query: Tensor,
    key_value: Tensor,
    query_offsets: Offsets | ArrayLike,
    key_offsets: Offsets | ArrayLike,
    *,
    heads: int,
    scale: float | None = None,
) -> Tensor:
    """Let each sentence of `query` attend to the same sentence of `key_value`, and return [rows, width].

    `query` is [rows, width]. `key_value` is [other rows, 2 * width], with the keys and values side by side. A score is
    scale * (query . key), and the default `scale` is 1 / sqrt(width / heads).
    """
    check_tensors("attention", query, key_value)
    k = kernels_for("attention", query, key_value=(key_value, (None, 2 * query.shape[-1])))
    queries, memory = query._data, key_value._data
    _check_heads(queries, 1, heads)
    scale = _checked_scale("attention", scale)
    query_offsets, key_offsets = Offsets.of(query_offsets, len(queries)), Offsets.of(key_offsets, len(memory))
    if len(query_offsets.lengths) != len(key_offsets.lengths) or not key_offsets.lengths.all():
        raise ValueError("attention needs as many sentences of keys as of queries, and a key in each.")
    problem = (queries, *_halves(memory), query_offsets.bounds, key_offsets.bounds, heads, False)
    out = k.empty(queries.shape)
    k.attention(*problem, out, scale)

    def backward(grad: Array, dquery: Gradient | None, dkey_value: Gradient | None) -> None:
        dqueries, dmemory = k.empty(queries.shape), k.empty(memory.shape)
        k.attention_backward(*problem, grad, dqueries, *_halves(dmemory), scale)
        if dquery:
            dquery.take(dqueries)
        if dkey_value:
            dkey_value.take(dmemory)

    return record("attention", out, (query, key_value), backward)


def rotary(query_key_value: Tensor, sinusoids: Tensor, positions: Ids) -> Tensor:
    """Rotate the queries and keys by their positions, so that their products depend on distance (Su et al., 2021)."""
    k = kernels_for("rotary", query_key_value)
    out, rotated = k.empty(query_key_value.shape), query_key_value.shape[1] // 3 * 2
    k.copy(query_key_value._data, out)
    k.rotate(out[:, :rotated], sinusoids._data, positions, 1.0)

    def backward(grad: Array, dinputs: Gradient) -> None:
        k.rotate(grad[:, :rotated], sinusoids._data, positions, -1.0)
        dinputs.take(grad)

    return record("rotary", out, (query_key_value,), backward)


class KeyValueCache:
    """Every key and value that one self-attention layer has computed in a search, in the order of arrival.

    Reordering the beam moves no rows. Instead, each hypothesis has a history that lists the rows which belong to it.
    """

    def __init__(self) -> None:
        self._rows: GrowingMatrix | None = None  # [rows, 2 * width]

    def add(self, query_key_value: Tensor) -> Array:
        """Append the keys and values of [rows, 3 * width], and return all the rows of the cache."""
        inputs = query_key_value._data
        self._rows = self._rows or kernels.of(inputs).growing_matrix()
        return self._rows.append(inputs[:, inputs.shape[1] // 3 :])

    def attend(
        self,
        query_key_value: Tensor,
        history: Ids,
        heads: int,
        *,
        scale: float | None = None,
        position_bias: Tensor | None = None,
    ) -> Tensor:
        """Add one token for each hypothesis, and return its causal `self_attention`. No gradient is recorded.

        `history` is [hypotheses, steps], and its last column lists the rows that this call adds.
        """
        k = kernels.of(query_key_value._data)
        query, _, _ = _thirds(query_key_value._data)
        scale = _checked_scale("attend", scale)
        bias = _checked_position_bias("attend", position_bias, query_key_value, heads)
        out = k.empty(query.shape)
        k.cached_attention(query, *_halves(self.add(query_key_value)), history, heads, out, scale, bias)
        return wrap(out)


def _check_heads(x: Array, parts: int, heads: int) -> None:
    if heads < 1 or not x.shape[1] or x.shape[1] % (parts * heads):
        raise ValueError(f"A width of {x.shape[1]} cannot be split into {parts} x {heads} heads.")


def _checked_scale(op: str, scale: float | None) -> float | None:
    if scale is None:
        return None
    if not isinstance(scale, Real):
        raise TypeError(f"{op}: scale must be a number or None, not {type(scale).__name__}.")
    if not math.isfinite(scale):
        raise ValueError(f"{op}: scale must be finite, not {scale}.")
    return float(scale)


def _checked_position_bias(op: str, position_bias: Tensor | None, x: Tensor, heads: int) -> Array | None:
    if position_bias is None:
        return None
    kernels_for(op, x, position_bias=(position_bias, (None, heads)))
    if len(position_bias) % 2 == 0:
        raise ValueError(
            f"{op}: position_bias has {len(position_bias)} rows, but needs an odd number: "
            "one for each distance from -R to R."
        )
    return position_bias._data


def _halves(x: Array) -> tuple[Array, Array]:
    width = x.shape[1] // 2
    return x[:, :width], x[:, width:]


def _thirds(x: Array) -> tuple[Array, Array, Array]:
    width = x.shape[1] // 3
    return x[:, :width], x[:, width : 2 * width], x[:, 2 * width :]
