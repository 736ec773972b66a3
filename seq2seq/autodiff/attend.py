"""Multi-head attention without padding: sentence s of a batch is the rows `offsets[s] : offsets[s + 1]`."""

from numpy.typing import ArrayLike

from seq2seq import kernels
from seq2seq.autodiff.checks import Offsets, check_tensors, kernels_for
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tape import record
from seq2seq.autodiff.tensor import Tensor, wrap
from seq2seq.kernels import Array, Ids


def self_attention(
    query_key_value: Tensor, offsets: Offsets | ArrayLike, *, heads: int, causal: bool = False
) -> Tensor:
    """Each sentence attends to itself. Queries, keys and values stand side by side, as [rows, 3 * width]."""
    k = kernels_for("self_attention", query_key_value)
    inputs = query_key_value._data
    _check_heads(inputs, 3, heads)
    bounds = Offsets.of(offsets, len(inputs)).bounds
    problem = (*_thirds(inputs), bounds, bounds, heads, causal)
    out = k.empty((len(inputs), inputs.shape[1] // 3))
    k.attention(*problem, out)

    def backward(grad: Array, dinputs: Gradient) -> None:
        together = k.empty(inputs.shape)
        k.attention_backward(*problem, grad, *_thirds(together))
        dinputs.take(together)

    return record("self_attention", out, (query_key_value,), backward)


def attention(
    query: Tensor,
    key_value: Tensor,
    query_offsets: Offsets | ArrayLike,
    key_offsets: Offsets | ArrayLike,
    *,
    heads: int,
) -> Tensor:
    """Each sentence of `query` [rows, width] attends to the same sentence of `key_value` [other rows, 2 * width]."""
    check_tensors("attention", query, key_value)
    k = kernels_for("attention", query, key_value=(key_value, (None, 2 * query.shape[-1])))
    queries, memory = query._data, key_value._data
    _check_heads(queries, 1, heads)
    asking, asked = Offsets.of(query_offsets, len(queries)), Offsets.of(key_offsets, len(memory))
    if len(asking.lengths) != len(asked.lengths) or not asked.lengths.all():
        raise ValueError("attention needs as many sentences of keys as of queries, and a key in each.")
    problem = (queries, *_halves(memory), asking.bounds, asked.bounds, heads, False)
    out = k.empty(queries.shape)
    k.attention(*problem, out)

    def backward(grad: Array, dquery: Gradient | None, dkey_value: Gradient | None) -> None:
        dqueries, dmemory = k.empty(queries.shape), k.empty(memory.shape)
        k.attention_backward(*problem, grad, dqueries, *_halves(dmemory))
        if dquery:
            dquery.take(dqueries)
        if dkey_value:
            dkey_value.take(dmemory)

    return record("attention", out, (query, key_value), backward)


def rotary(query_key_value: Tensor, sinusoids: Tensor, positions: Ids) -> Tensor:
    """Turn the queries and keys by their positions, so that their products depend on distance (Su et al., 2021)."""
    k = kernels_for("rotary", query_key_value)
    out, turned = k.empty(query_key_value.shape), query_key_value.shape[1] // 3 * 2
    k.copy(query_key_value._data, out)
    k.rotate(out[:, :turned], sinusoids._data, positions, 1.0)

    def backward(grad: Array, dinputs: Gradient) -> None:
        k.rotate(grad[:, :turned], sinusoids._data, positions, -1.0)
        dinputs.take(grad)

    return record("rotary", out, (query_key_value,), backward)


class KeyValueCache:
    """Every key and value that one self-attention layer has computed in a search, in the order they came.

    Rows are never moved when the beam is reordered: each hypothesis lists its own in a history.
    """

    def __init__(self) -> None:
        self._rows: Array | None = None  # [capacity, 2 * width]
        self._used = 0

    def add(self, query_key_value: Tensor) -> Array:
        """Returns all the rows so far."""
        inputs = query_key_value._data
        width, start, stop = inputs.shape[1] // 3, self._used, self._used + len(inputs)
        if self._rows is None or stop > len(self._rows):
            grown = kernels.of(inputs).empty((max(2 * stop, min(32 * len(inputs), 2**23 // width)), 2 * width))
            if self._rows is not None:
                kernels.of(inputs).copy(self._rows[:start], grown[:start])
            self._rows = grown
        kernels.of(inputs).copy(inputs[:, width:], self._rows[start:stop])
        self._used = stop
        return self._rows[:stop]

    def attend(self, query_key_value: Tensor, history: Ids, heads: int) -> Tensor:
        """One step of causal self-attention, with no gradient. `history` [hypotheses, steps] ends with this step."""
        k, (query, _, _) = kernels.of(query_key_value._data), _thirds(query_key_value._data)
        out = k.empty(query.shape)
        k.cached_attention(query, *_halves(self.add(query_key_value)), history, heads, out)
        return wrap(out)


def _check_heads(x: Array, parts: int, heads: int) -> None:
    if heads < 1 or not x.shape[1] or x.shape[1] % (parts * heads):
        raise ValueError(f"A width of {x.shape[1]} cannot be split into {parts} x {heads} heads.")


def _halves(x: Array) -> tuple[Array, Array]:
    width = x.shape[1] // 2
    return x[:, :width], x[:, width:]


def _thirds(x: Array) -> tuple[Array, Array, Array]:
    width = x.shape[1] // 3
    return x[:, :width], x[:, width : 2 * width], x[:, 2 * width :]
