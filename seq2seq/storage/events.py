"""The kinds of event in a run's metrics.jsonl. Training writes them, and `s2s report` reads them.

docs/formats.md lists the keys of each.
"""

from enum import StrEnum


class EventKind(StrEnum):
    TRAIN = "train"  # the mean training loss since the last such event
    VALID = "valid"  # the scores on the validation set
    SUMMARY = "summary"  # the other facts of a checkpoint: the best step so far, and sample outputs
    SPLIT = "split"  # a batch was split to fit in memory
    SKIP = "skip"  # a batch, or a part of one, was left out
    STOP = "stop"  # a signal stopped the run, and it was saved; resuming removes this event
