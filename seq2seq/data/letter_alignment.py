"""Where the letters of a word and the symbols of its target can be cut alike, as `ph|oto` and `f|o t o` can.

Each letter gives none, one or two symbols, in order. Expectation-maximisation learns how likely each choice is, over
all such alignments (Jiampojamarn et al., 2007). The words are padded to one length and aligned together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_PRIOR = (0.1, 1.0, 0.1)  # for a letter that gives 0, 1 or 2 symbols
_ITERATIONS = 4
_SURE = 0.9
_GROUP = 256  # words of about one length

Floats = NDArray[np.float64]


class Spelling(NamedTuple):
    source: list[str]
    target: list[str]


def sure_cuts(words: Sequence[Spelling]) -> list[list[tuple[int, int]]]:
    """Return for each word the pairs (i, j) for which the first i letters surely give the first j symbols."""
    order = sorted(range(len(words)), key=lambda index: len(words[index].source))
    groups = [order[start : start + _GROUP] for start in range(0, len(order), _GROUP)]
    ids: dict[str, int] = {}
    keys = [_keys([words[index] for index in group], ids) for group in groups]
    distinct = np.unique(np.concatenate([np.unique(one) for one in keys]))
    entries = [np.searchsorted(distinct, one).astype(np.int32) for one in keys]
    weights = np.ones(len(distinct))
    cuts: dict[int, NDArray[np.bool_]] = {}
    for _ in range(_ITERATIONS):
        counts = np.full(len(distinct), 1e-6)
        for group, entry in zip(groups, entries, strict=True):
            lengths = np.array([[len(side) for side in words[index]] for index in group])
            edges, nodes = _posteriors(weights[entry], lengths)
            counts += np.bincount(entry.ravel(), edges.ravel(), len(distinct))
            cuts |= {index: (one[1:i, 1:j] > _SURE) for index, one, (i, j) in zip(group, nodes, lengths, strict=True)}
        weights = counts / counts.sum()
    return [[(i + 1, j + 1) for i, j in np.argwhere(cuts[index]).tolist()] for index in range(len(words))]


def _keys(words: Sequence[Spelling], ids: dict[str, int]) -> NDArray[np.int64]:
    """Return [3, letters, words, symbols + 1]: a number for letter i giving the k symbols that begin at j."""

    def padded(texts: Sequence[list[str]], spare: int) -> NDArray[np.int64]:
        table = np.zeros((len(texts), max(map(len, texts)) + spare), np.int64)
        for row, text in zip(table, texts, strict=True):
            row[: len(text)] = [ids.setdefault(symbol, len(ids) + 1) for symbol in text]
        return table

    letters, symbols = padded([word.source for word in words], 0), padded([word.target for word in words], 2)
    first, second = symbols[:, :-1], symbols[:, 1:]
    outputs = np.stack([0 * first, first << 20, first << 20 | second])
    keys: NDArray[np.int64] = letters.T[None, :, :, None] << 40 | outputs[:, None]
    return keys


def _posteriors(weights: Floats, lengths: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """Return the chance of each edge, shaped as `weights` is, and of each node: [words, letters + 1, symbols + 1]."""
    _, letters, count, columns = weights.shape
    weights = weights * np.reshape(_PRIOR, (-1, 1, 1, 1))
    forward, backward = np.zeros((2, letters + 1, count, columns))
    ends = lengths[:, 0], np.arange(count), lengths[:, 1]
    forward[0, :, 0] = backward[ends] = 1
    for i in range(letters):
        for k in range(len(_PRIOR)):
            forward[i + 1, :, k:] += (forward[i] * weights[k, i])[:, : columns - k]
    edges = np.zeros_like(weights)
    for i in reversed(range(letters)):
        for k in range(len(_PRIOR)):
            edges[k, i, :, : columns - k] = weights[k, i, :, : columns - k] * backward[i + 1, :, k:]
        backward[i] += edges[:, i].sum(0)
    totals = np.maximum(forward[ends], 1e-300)[:, None]  # It is zero for a word with over two symbols to a letter.
    return edges * forward[:-1] / totals, (forward * backward / totals).swapaxes(0, 1)
