"""Which target tokens turn up in the translations of the sentences that have a given source token."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seq2seq.data.batch import Batch, Ids, PackedSequences

_PRIOR = 3  # This is added to each token's count, since one meeting of two rare tokens says little.
_LEAST_SCORE = 0.03
_LIKELY = 0.02  # A target's score is lowered if it comes in a smaller share of the source token's pairs.
_MOST_LINKS = 10_000_000  # pairs of a source token and a target token. Each takes about 40 bytes for a moment.


class Cooccurrences(NamedTuple):
    """The `common` targets go with anything, and the source token s with `targets[offsets[s] : offsets[s + 1]]`."""

    common: Ids
    offsets: Ids
    targets: Ids


def cooccurrences(pairs: Batch, sizes: tuple[int, int], common_count: int, most: int, copies: bool) -> Cooccurrences:
    """Find for each source token the `most` likely targets. With `copies`, the token itself comes on top of those."""
    source_size, target_size = sizes
    source_sentences, sources = _distinct(pairs.source, source_size)
    target_sentences, targets = _distinct(pairs.target, target_size)
    source_counts, target_counts = np.bincount(sources) + _PRIOR, np.bincount(targets, minlength=target_size) + _PRIOR
    common = np.sort(np.argsort(-target_counts, kind="stable")[:common_count])
    is_rare = ~np.isin(targets, common)
    targets, counts = targets[is_rare], np.bincount(target_sentences[is_rare], minlength=len(pairs))

    # Each source token of a sentence is linked with each of its rare target tokens.
    links, first_target = counts[source_sentences], (counts.cumsum() - counts)[source_sentences]
    links[links.cumsum() > _MOST_LINKS] = 0
    linked = targets[np.arange(links.sum()) + (first_target - links.cumsum() + links).repeat(links)]
    keys, together = np.unique(sources.repeat(links) * target_size + linked, return_counts=True)
    sources, targets = np.divmod(keys, target_size)

    chances = together / source_counts[sources]
    scores = np.sqrt(chances * together / target_counts[targets]) * np.minimum(1, chances / _LIKELY)
    sources, targets, scores = (values[scores > _LEAST_SCORE] for values in (sources, targets, scores))
    order = np.lexsort((-scores, sources))
    keys = (sources * target_size + targets)[order[np.arange(len(order)) - np.searchsorted(sources, sources) < most]]
    own = np.arange(source_size if copies else 0) * (target_size + 1)
    sources, targets = np.divmod(np.union1d(keys, own), target_size)
    offsets = np.searchsorted(sources, np.arange(source_size + 1))
    return Cooccurrences(*(ids.astype(np.int32) for ids in (common, offsets, targets)))


def _distinct(sentences: PackedSequences, size: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the sentence and the id of each distinct token of each sentence."""
    numbers = np.arange(len(sentences)).repeat(np.diff(sentences.offsets))
    keys = np.sort(numbers * size + sentences.ids)
    found, ids = np.divmod(keys[np.diff(keys, prepend=-1) > 0], size)
    return found, ids
