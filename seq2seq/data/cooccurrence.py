"""Which target tokens turn up in the translations of the sentences that have a given source token."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seq2seq.data.batch import Batch, Ids, PackedSequences, ranges

_PRIOR = 3  # This is added to each token's count, since one meeting of two rare tokens says little.
_LEAST_SCORE = 0.03
_LIKELY = 0.02  # A target's score is lowered if it comes in a smaller share of the source token's pairs.
# A link is a source token and a rare target token of one pair. These limits bound the time and the memory.
_MOST_LINKS, _LINKS_AT_ONCE = 20_000_000, 500_000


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
    common = np.sort(np.argsort(-np.bincount(targets, minlength=target_size), kind="stable")[:common_count])
    is_rare = ~np.isin(targets, common)
    stride = (
        int(np.bincount(target_sentences[is_rare], minlength=len(pairs))[source_sentences].sum()) // _MOST_LINKS + 1
    )
    is_kept = is_rare & (target_sentences % stride == 0)
    targets, counts = targets[is_kept], np.bincount(target_sentences[is_kept], minlength=len(pairs))
    kept = np.flatnonzero(source_sentences % stride == 0)
    kept = kept[np.argsort(sources[kept], kind="stable")]
    sources, source_sentences = sources[kept], source_sentences[kept]
    source_counts, target_counts = np.bincount(sources) + _PRIOR, np.bincount(targets, minlength=target_size) + _PRIOR
    links, first_targets = counts[source_sentences], (counts.cumsum() - counts)[source_sentences]

    def likeliest(block: slice) -> NDArray[np.int64]:
        """Return the best links of these source tokens, each as source * target_size + target."""
        each = links[block]
        linked = targets[ranges(first_targets[block], each)]
        keys, together = np.unique(sources[block].repeat(each) * target_size + linked, return_counts=True)
        chances = together / source_counts[keys // target_size]
        scores = np.sqrt(chances * together / target_counts[keys % target_size]) * np.minimum(1, chances / _LIKELY)
        keys, scores = keys[scores > _LEAST_SCORE], scores[scores > _LEAST_SCORE]
        owners = keys // target_size
        ranks = np.arange(len(keys)) - np.searchsorted(owners, owners)
        best: NDArray[np.int64] = keys[np.lexsort((-scores, owners))][ranks < most]
        return best

    # A block ends only where the source token changes.
    cuts = np.searchsorted(links.cumsum(), np.arange(0, links.sum(), _LINKS_AT_ONCE))
    bounds = [0, *np.searchsorted(sources, sources[cuts]).tolist(), len(sources)]
    keys = np.concatenate([likeliest(slice(*one)) for one in pairwise(bounds)])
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
