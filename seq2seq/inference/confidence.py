"""The stage that estimates the chance that a translation is good, by a logistic regression on a few of its features."""

import math
import operator
from collections.abc import Iterable

from seq2seq.inference.lines import Line
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.storage.calibration import Calibration
from seq2seq.storage.loaded_model import LoadedModel

# These serve a model that has no calibration of its own, and are the prior when one is fitted.
_FOR_SENTENCES = Calibration(4.0, 4.0, 0.0, 0.0, -3.0, -5.0, -1.0)
_FOR_WORDS = Calibration(3.0, 4.0, 1.0, 0.0, 0.0, 0.0, -1.0)

_FAULTS = {
    WarningCode.TRUNCATED,
    WarningCode.REPETITION,
    WarningCode.NUMBER_CHANGED,
    WarningCode.SPAN_LOST,
    WarningCode.UNKNOWN_TOKEN,
}
_MAX_LOGIT = 30.0


def is_word_list(loaded: LoadedModel) -> bool:
    """Tell whether an output of this model is good only if it is exactly right."""
    return loaded.tokenizers.source.splits_into_characters and not loaded.lexicon


def default_calibration(loaded: LoadedModel) -> Calibration:
    return _FOR_WORDS if is_word_list(loaded) else _FOR_SENTENCES


def add_confidence(lines: Iterable[Line], calibration: Calibration) -> None:
    """Give a confidence to each line that the model has translated. The checks have to come first."""
    for line in lines:
        if line.pieces:
            logit = sum(map(operator.mul, calibration, features(line)))
            line.confidence = round(1 / (1 + math.exp(min(-logit, _MAX_LOGIT))), 3)


def features(line: Line) -> tuple[float, ...]:
    """Return the features in the order of `Calibration`. Those that grow with the length are means over the pieces."""
    log_prob = length = 0.0
    for piece in line.pieces:
        best = piece.hypotheses[0]
        log_prob += best.log_prob
        length += len(best.tokens) + 1
    count = len(line.pieces)
    has_faults = bool(line.warnings) and not _FAULTS.isdisjoint(line.warnings)
    return (
        1.0,
        log_prob / length,
        -math.sqrt(max(-log_prob, 0.0) / count),
        math.log(length / count),
        abs(line.length_gap),
        line.unknown_share,
        has_faults,
    )
