"""confidence.json: the logistic regression that turns what is known of an output into the chance that it is good."""

import json
import logging
import math
from pathlib import Path
from typing import NamedTuple

from seq2seq import files
from seq2seq.errors import MalformedFileError
from seq2seq.storage.saved_files import describe, inside

log = logging.getLogger(__name__)

CALIBRATION = "confidence.json"


class Calibration(NamedTuple):
    """The weight of each feature. inference/confidence.py computes the features, in this order."""

    bias: float
    mean_log_prob: float
    log_prob: float
    length: float
    length_gap: float
    unknown_share: float
    faults: float


def read_calibration(folder: Path) -> Calibration | None:
    """Return None if there is no such file. The model translates as well without it, so damage only earns a warning."""
    if not (folder / CALIBRATION).exists():
        return None
    try:
        weights = files.parse_json(inside(folder, CALIBRATION).read_bytes())
        if not (isinstance(weights, dict) and weights.keys() == set(Calibration._fields)):
            raise MalformedFileError(f"it should have the keys {', '.join(Calibration._fields)}")
        if not all(type(weight) is float and math.isfinite(weight) for weight in weights.values()):
            raise MalformedFileError("a weight is not a finite number")
    except (OSError, MalformedFileError) as error:
        message = "%s is damaged (%s), so the confidence is only a rough estimate."
        log.warning(message, folder / CALIBRATION, describe(error))
        return None
    return Calibration(**weights)


def write_calibration(folder: Path, calibration: Calibration | None) -> None:
    """Write the file. With None, remove it, since it was fitted to other weights."""
    if calibration is None:
        (folder / CALIBRATION).unlink(missing_ok=True)
    else:
        files.write_bytes(folder / CALIBRATION, json.dumps(calibration._asdict(), indent=2).encode() + b"\n")
