"""Multi-head dot-product attention, over whole sentences and over the cache of a search."""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from seq2seq.kernels.reference.arrays import Array, Ids
from seq2seq.kernels.reference.softmax import log_softmax


class AttentionKernels:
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
        scale: float | None = None,
        position_bias: Array | None = None,
    ) -> None:
        """Let each sentence's queries attend to that sentence's keys. A sentence may have no queries.

        In head h, the score of key j for query i is scale * (query[i] . key[j]) + position_bias[R + d, h], where d is j
        - i clipped to +-R. `position_bias` is [2 R + 1, heads], and the default `scale` is 1 / sqrt(head width).
        """
        for queries, keys in _sentences(query_offsets, key_offsets):
            q, k, v = (_by_head(x, heads) for x in (query[queries], key[keys], value[keys]))
            out[queries] = _by_row(_attention_weights(q, k, causal, scale, position_bias) @ v)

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
        scale: float | None = None,
        position_bias: Array | None = None,
        dposition_bias: Array | None = None,
    ) -> None:
        """Overwrite `dquery`, `dkey` and `dvalue` with their gradients, and add to `dposition_bias` if it is given."""
        dkey[:] = dvalue[:] = 0
        for queries, keys in _sentences(query_offsets, key_offsets):
            q, k, v, g = (_by_head(x, heads) for x in (query[queries], key[keys], value[keys], grad[queries]))
            weights = _attention_weights(q, k, causal, scale, position_bias)  # [heads, queries, keys]
            dweights = g @ v.mT
            dscores = weights * (dweights - (weights * dweights).sum(2, keepdims=True))
            if dposition_bias is not None:
                rows = position_bias_rows(np.arange(q.shape[1]), k.shape[1], len(dposition_bias))
                np.add.at(dposition_bias, rows, dscores.transpose(1, 2, 0))
            dproducts = _scaled(dscores, scale, head_width=q.shape[2])
            dquery[queries] = _by_row(dproducts @ k)
            dkey[keys] = _by_row(dproducts.mT @ q)
            dvalue[keys] = _by_row(weights.mT @ g)

    def cached_attention(
        self,
        query: Array,
        key: Array,
        value: Array,
        history: Ids,
        heads: int,
        out: Array,
        scale: float | None = None,
        position_bias: Array | None = None,
    ) -> None:
        """Let each hypothesis's one query attend to the rows of the cache that its history lists.

        `history` is [hypotheses, steps], and the query stands at the last step. The scores are those of `attention`.
        """
        q, k, v = (_by_head(x, heads) for x in (query[:, None], key[history], value[history]))
        weights = _attention_weights(q, k, False, scale, position_bias, first_position=history.shape[1] - 1)
        out[:] = (weights @ v).reshape(out.shape)


def position_bias_rows(query_positions: Array, keys: int, table_rows: int) -> Array:
    """Return [queries, keys]: the row of a position bias that each pair reads, R + clip(key - query, -R, R)."""
    reach = table_rows // 2
    rows: Array = reach + np.clip(np.arange(keys) - query_positions[:, None], -reach, reach)
    return rows


def _attention_weights(
    query: Array, key: Array, causal: bool, scale: float | None, position_bias: Array | None, first_position: int = 0
) -> Array:
    """Return the weights [..., heads, queries, keys]. The first query stands at `first_position` in its sentence."""
    scores = _scaled(query @ key.mT, scale, head_width=query.shape[-1])
    if position_bias is not None:
        queries, keys = scores.shape[-2:]
        rows = position_bias_rows(first_position + np.arange(queries), keys, len(position_bias))
        scores += position_bias[rows].transpose(2, 0, 1)
    if causal:
        scores = np.where(np.tri(scores.shape[-1], dtype=bool), scores, -np.inf)
    weights: Array = np.exp(log_softmax(scores))
    return weights


def _scaled(x: Array, scale: float | None, head_width: int) -> Array:
    return x / math.sqrt(head_width) if scale is None else x * scale


def _sentences(query_offsets: Ids, key_offsets: Ids) -> Iterator[tuple[slice, slice]]:
    """Yield the rows of the queries and of the keys, for each sentence that has queries."""
    for queries, keys in zip(pairwise(query_offsets), pairwise(key_offsets), strict=True):
        if queries[0] < queries[1]:
            yield slice(*queries), slice(*keys)


def _by_head(x: Array, heads: int) -> Array:
    """Reshape [..., rows, width] to [..., heads, rows, width / heads]."""
    return x.reshape(*x.shape[:-1], heads, x.shape[-1] // heads).swapaxes(-2, -3)


def _by_row(x: Array) -> Array:
    """Reshape [heads, rows, width / heads] to [rows, width]."""
    return x.swapaxes(0, 1).reshape(x.shape[1], -1)
