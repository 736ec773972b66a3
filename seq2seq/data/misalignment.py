"""Find where the two sides of a corpus become misaligned, because one has gained or lost a line.

The lengths of a sentence and of its translation are correlated. After a lost line, a source's length no longer
predicts its own target's length, but that of a neighbour. We measure this correlation in windows of pairs.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_WINDOW = 50  # pairs
_MAX_OFFSET = 10  # lines
_MIN_Z = 5.5  # in standard deviations of Fisher's z; chance does not reach it in a million tries
_MIN_SPREAD = 0.08  # a window whose log lengths vary less, as in a corpus sorted by length, is not informative


class Slip(NamedTuple):
    pair: int  # the index of roughly the first pair that is misaligned
    offset: int | None  # how many pairs later than its source a translation then stands; None if far off


def find_slip(source_lengths: NDArray[np.int32], target_lengths: NDArray[np.int32]) -> Slip | None:
    """Return the first misalignment, if there is one, given the length of each sentence in characters."""
    sources, targets = (np.log(lengths + 5, dtype=np.float32) for lengths in (source_lengths, target_lengths))
    window = min(_WINDOW, len(sources) // 2)
    if window < 12:
        return None
    starts = np.minimum(np.arange(0, len(sources), window), len(sources) - window)
    places = starts[:, None] + np.arange(window)  # [windows, pairs]
    standardized, informative = _standardize(sources[places])
    offsets = np.arange(-_MAX_OFFSET, _MAX_OFFSET + 1)
    # [offsets, windows]: the correlation of each source with the target that many pairs later.
    correlations = np.array([(standardized * _standardize(np.roll(targets, -k)[places])[0]).mean(1) for k in offsets])
    aligned, best = correlations[_MAX_OFFSET], correlations.max(0)

    shifted = informative & (best > np.tanh(_MIN_Z / np.sqrt(window - 3))) & (best > aligned + 0.3)
    lost = _find_collapse(aligned, informative & _standardize(targets[places])[1])
    if shifted.any() and (lost is None or shifted.argmax() <= lost + 3):
        first = int(shifted.argmax())
        offset = int(offsets[correlations[:, first].argmax()])
        start, stop = max(0, starts[first] - 3 * window), starts[first] + window
        return Slip(_pinpoint(sources, targets, offset, start, stop), offset)
    return None if lost is None else Slip(int(starts[lost]), None)


def _standardize(values: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Scale each row to mean 0 and variance 1, and tell which rows vary enough to be informative."""
    centered = values - values.mean(1, keepdims=True)
    spread = np.sqrt((centered * centered).mean(1, keepdims=True))
    return centered / np.maximum(spread, 1e-3), spread[:, 0] > _MIN_SPREAD


def _find_collapse(correlations: Floats, informative: NDArray[np.bool_]) -> int | None:
    """Return the first window where a high correlation falls to nothing, and stays there for several windows."""
    run, windows = 4, np.flatnonzero(informative)
    if len(windows) < 2 * run:
        return None
    means = np.convolve(correlations[windows], np.ones(run) / run, "valid")
    fallen = np.flatnonzero((means[:-run] > 0.55) & (means[run:] < 0.12))
    if not len(fallen):
        return None
    nearby = windows[fallen[0] + run - 1 :][: run + 1]
    return int(nearby[np.argmax(correlations[nearby] < 0.35)])


def _pinpoint(sources: Floats, targets: Floats, offset: int, start: int, stop: int) -> int:
    """Return the index that best explains the pairs before it as aligned, and those from it on as shifted."""
    usual = np.median(targets[start:stop]) - np.median(sources[start:stop])
    aligned, shifted = (abs(np.roll(targets, -k)[start:stop] - sources[start:stop] - usual) for k in (0, offset))
    return int(start + np.argmin(np.concatenate([[0], np.cumsum(aligned - shifted)[:-1]])))
