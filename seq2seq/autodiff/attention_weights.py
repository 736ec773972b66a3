"""The weights of attention, which the fused op never stores. Alignments, pictures and copy mechanisms need them."""

import numpy as np

from seq2seq import kernels
from seq2seq.autodiff.checks import Offsets
from seq2seq.autodiff.gradient import Gradient
from seq2seq.autodiff.tape import record
from seq2seq.autodiff.tensor import Tensor, kernels_of
from seq2seq.kernels import Array


def attention_weights(
    query: Tensor,
    key_value: Tensor,
    query_offsets: Offsets,
    key_offsets: Offsets,
    *,
    heads: int,
    scale: float | None = None,
) -> Tensor:
    """Return softmax(query . key * scale) as [rows, heads, longest sentence of keys], for the operands of `attention`.

    A row is zero past the end of its sentence of keys. The op pads the sentences, and computes on the host.
    """
    k, width, key_value_shape = kernels_of(query), query.shape[1], key_value.shape
    scale = (width // heads) ** -0.5 if scale is None else scale
    is_query, is_key = _real_positions(query_offsets), _real_positions(key_offsets)
    queries = _pad(query.numpy().reshape(len(query), heads, -1), is_query)  # [sentences, heads, queries, head width]
    keys = _pad(key_value.numpy()[:, :width].reshape(len(key_value), heads, -1), is_key)
    scores = np.where(is_key[:, None, None], queries @ keys.mT * scale, -np.inf)  # [sentences, heads, queries, keys]
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)

    def backward(grad: Array, dquery: Gradient | None, dkey_value: Gradient | None) -> None:
        dweights = _pad(kernels.to_host(grad), is_query)
        dscores = weights * (dweights - (dweights * weights).sum(-1, keepdims=True)) * scale
        if dquery:
            dquery.add(k.asarray(_unpad(dscores @ keys, is_query).reshape(-1, width)))
        if dkey_value:
            both = np.zeros(key_value_shape, keys.dtype)  # The values have no part in the weights.
            both[:, :width] = _unpad(dscores.mT @ queries, is_key).reshape(-1, width)
            dkey_value.add(k.asarray(both))

    return record("attention_weights", k.asarray(_unpad(weights, is_query)), (query, key_value), backward)


def _real_positions(offsets: Offsets) -> Array:
    """Return [sentences, longest], which is true where a sentence has a token."""
    return np.arange(offsets.longest) < offsets.lengths[:, None]


def _pad(packed: Array, is_real: Array) -> Array:
    """Turn [rows, heads, width] into [sentences, heads, longest, width], filled up with zeros."""
    padded = np.zeros((*is_real.shape, *packed.shape[1:]), packed.dtype)
    padded[is_real] = packed
    return padded.swapaxes(1, 2)


def _unpad(padded: Array, is_real: Array) -> Array:
    packed: Array = np.ascontiguousarray(padded.swapaxes(1, 2)[is_real])
    return packed
