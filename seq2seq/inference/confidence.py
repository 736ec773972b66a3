"""The stage that estimates the chance that a translation is good, by a logistic regression on a few of its features."""

from collections.abc import Iterable, Sequence

import numpy as np

from seq2seq.inference.lines import Line
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.kernels import Array
from seq2seq.storage.calibration import Calibration
from seq2seq.storage.loaded_model import LoadedModel

# These serve a model that has no calibration of its own, and are the prior when one is fitted. They are about the
# mean of the fits to five translation corpora, and of those to three word lists.
_FOR_SENTENCES = Calibration(2.6, 5.3, 0.0, 0.5, -2.0, -4.5, -0.7)
_FOR_WORDS = Calibration(2.4, 4.5, 1.3, 0.0, -0.5, 0.0, -1.0)

_FAULTS = {
    WarningCode.TRUNCATED,
    WarningCode.REPETITION,
    WarningCode.NUMBER_CHANGED,
    WarningCode.SPAN_LOST,
    WarningCode.UNKNOWN_TOKEN,
    WarningCode.NO_FEATURES,
}


def is_word_list(loaded: LoadedModel) -> bool:
    """Tell whether an output of this model is good only if it is exactly right."""
    return loaded.tokenizers.source.splits_into_characters and not loaded.lexicon


def default_calibration(loaded: LoadedModel) -> Calibration:
    return _FOR_WORDS if is_word_list(loaded) else _FOR_SENTENCES


def add_confidence(lines: Iterable[Line], calibration: Calibration) -> None:
    """Give a confidence to each line that the model has translated. The checks have to come first."""
    if searched := [line for line in lines if line.pieces]:
        logits = np.einsum("lf,f", features(searched), calibration)  # A product by BLAS would wake its threads.
        chances = (1 + np.tanh(logits / 2)) / 2  # the logistic function
        for line, chance in zip(searched, chances.round(3).tolist(), strict=True):
            line.confidence = chance


def features(lines: Sequence[Line]) -> Array:
    """Return [lines, the fields of `Calibration`]. The features that grow with the length are means over the pieces."""
    best = [piece.hypotheses[0] for line in lines for piece in line.pieces]
    pieces = np.array([len(line.pieces) for line in lines])
    starts = np.cumsum(pieces) - pieces
    log_prob = np.add.reduceat([hypothesis.log_prob for hypothesis in best], starts)
    length = np.add.reduceat([len(hypothesis.tokens) + 1 for hypothesis in best], starts)
    columns = (
        np.ones(len(lines)),
        log_prob / length,
        -np.sqrt(np.abs(log_prob) / pieces),
        np.log(length / pieces),
        np.abs([line.length_gap for line in lines]),
        [line.unknown_share for line in lines],
        [not _FAULTS.isdisjoint(line.warnings) for line in lines],
    )
    return np.column_stack(columns)
