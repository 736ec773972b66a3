"""Count the symbols of a corpus of any size in bounded memory."""

from collections import Counter
from collections.abc import Iterable

_LEAST_KEPT = 250_000  # at least so many symbols survive a pruning


def commonest(texts: Iterable[Iterable[str]], count: int) -> list[str]:
    """Return the `count` most frequent symbols of these split texts, most frequent first. Ties go by the alphabet.

    The counts are exact for up to 500,000 distinct symbols. Past that, the rarer half is dropped from time to time,
    as in the algorithm of Misra and Gries, so that a count is too low by at most 1/250,000 of all the symbols read.
    """
    kept = max(_LEAST_KEPT, count)
    counts: Counter[str] = Counter()
    for symbols in texts:
        counts.update(symbols)
        if len(counts) > 2 * kept:
            survivors = counts.most_common()[:kept]
            # All counts fall alike, so that a symbol which first comes late in the corpus can still catch up.
            least = survivors[-1][1]
            counts = Counter({symbol: n - least for symbol, n in survivors})
    return sorted(counts, key=lambda symbol: (-counts[symbol], symbol))[:count]
