"""Finding where the two sides of a corpus slip apart.

A sentence and its translation are of like length. So where one side has gained or lost a line, a source's length
stops predicting its own target's, and predicts a neighbour's.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_WINDOW = 50  # pairs
_FARTHEST = 10  # lines
_CERTAIN = 5.5  # standard deviations, which chance does not reach in a million tries
_LEAST_SPREAD = 0.08  # of log lengths. Below it, as in a corpus sorted by length, a window tells nothing


class Slip(NamedTuple):
    pair: int  # about the first that is misaligned
    offset: int | None  # how many pairs later than its source a translation then stands; None if far off


def find_slip(source_lengths: NDArray[np.int32], target_lengths: NDArray[np.int32]) -> Slip | None:
    sources, targets = (np.log(lengths + 5, dtype=np.float32) for lengths in (source_lengths, target_lengths))
    window = min(_WINDOW, len(sources) // 2)
    if window < 12:
        return None
    starts = np.minimum(np.arange(0, len(sources), window), len(sources) - window)
    places = starts[:, None] + np.arange(window)  # [windows, pairs]
    own, telling = _standardize(sources[places])
    offsets = np.arange(-_FARTHEST, _FARTHEST + 1)
    correlations = np.array([(own * _standardize(np.roll(targets, -k)[places])[0]).mean(1) for k in offsets])
    aligned, best = correlations[_FARTHEST], correlations.max(0)

    shifted = telling & (best > np.tanh(_CERTAIN / np.sqrt(window - 3))) & (best > aligned + 0.3)
    lost = _collapse(aligned, telling & _standardize(targets[places])[1])
    if shifted.any() and (lost is None or shifted.argmax() <= lost + 3):
        first = int(shifted.argmax())
        offset = int(offsets[correlations[:, first].argmax()])
        return Slip(
            _pinpoint(sources, targets, offset, max(0, starts[first] - 3 * window), starts[first] + window), offset
        )
    return None if lost is None else Slip(int(starts[lost]), None)


def _standardize(values: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    centered = values - values.mean(1, keepdims=True)
    spread = np.sqrt((centered * centered).mean(1, keepdims=True))
    return centered / np.maximum(spread, 1e-3), spread[:, 0] > _LEAST_SPREAD


def _collapse(correlations: Floats, telling: NDArray[np.bool_]) -> int | None:
    """The first window from which lengths that agreed well do not agree at all, for several windows on end."""
    run, windows = 4, np.flatnonzero(telling)
    if len(windows) < 2 * run:
        return None
    means = np.convolve(correlations[windows], np.ones(run) / run, "valid")
    fallen = np.flatnonzero((means[:-run] > 0.55) & (means[run:] < 0.12))
    if not len(fallen):
        return None
    nearby = windows[fallen[0] + run - 1 :][: run + 1]
    return int(nearby[np.argmax(correlations[nearby] < 0.35)])


def _pinpoint(sources: Floats, targets: Floats, offset: int, start: int, stop: int) -> int:
    """The cut that best explains the pairs before it as aligned, and those after it as shifted."""
    usual = np.median(targets[start:stop]) - np.median(sources[start:stop])
    aligned, shifted = (abs(np.roll(targets, -k)[start:stop] - sources[start:stop] - usual) for k in (0, offset))
    return int(start + np.argmin(np.concatenate([[0], np.cumsum(aligned - shifted)[:-1]])))
