"""Reading metrics.jsonl. The file may be growing, may have been cut off, or may come from an earlier release."""

import logging
from pathlib import Path
from typing import Annotated

import webencodings
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from seq2seq.errors import InputError
from seq2seq.storage.events import EventKind
from seq2seq.storage.saved_files import describe

log = logging.getLogger(__name__)

# A value is clipped to what an axis can show. A loss may round to below zero, and a diverged perplexity is huge.
Number = Annotated[float, Field(allow_inf_nan=False), AfterValidator(lambda value: min(max(value, 0), 1e99))] | None
MAX_STEP = 2**53  # A float holds each step up to this one exactly.
Step = Annotated[int, Field(ge=0, le=MAX_STEP)]

_EVENT_START = '{"event"'  # This cannot occur inside an event's strings, where the quotes would be escaped.
INCIDENTS = (EventKind.SPLIT, EventKind.SKIP)  # Only these kinds can occur several times in one step.


class Sample(BaseModel):
    source: str = ""  # A language model's sample has only an output.
    reference: str = ""
    output: str


class Event(BaseModel):
    """A line of metrics.jsonl. Keys that a later release adds are ignored."""

    model_config = ConfigDict(frozen=True)

    event: str  # an EventKind, or a kind that a later release has added
    step: Step
    epoch: Number = None
    loss: Number = None
    lr: Number = None
    tokens: Number = None
    seconds: Number = None
    bleu: Number = None
    chrf: Number = None
    accuracy: Number = None
    perplexity: Number = None
    sentences: int | None = None
    factor: int | None = None
    during: str | None = None
    reason: str | None = None
    metric: str | None = None
    best_step: Step | None = None
    model: str | None = None
    text_sha256: str | None = None
    target_tokens: int | None = None
    samples: tuple[Sample, ...] = ()


def read_events(path: Path) -> tuple[list[Event], bool]:
    """Return the events in the order of their steps, and whether a line before the last is cut off.

    The last line does not count, since it is often half written if the run is going on or was killed.
    """
    events: dict[object, Event] = {}
    cut_lines = []
    lines = read_text(path).rstrip().split("\n")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        event = _parse(line, path, number)
        if event is None:
            cut_lines.append(number)
            # If the run appended to a line that was cut off, that line ends with a whole event.
            if (start := line.rfind(_EVENT_START)) > 0:
                event = _parse(line[start:], path, number)
        if event is not None:
            # If a step was done again after a resume, its later events replace the earlier ones.
            events[number if event.event in INCIDENTS else (event.event, event.step)] = event
    if len(cut_lines) == 1:
        log.warning("%s, line %d is not whole. The report does without what is lost.", path, cut_lines[0])
    elif cut_lines:
        log.warning(
            "%s has %d lines that are not whole, from line %d on. The report does without what is lost.",
            *(path, len(cut_lines), cut_lines[0]),
        )
    return sorted(events.values(), key=lambda event: event.step), any(number < len(lines) for number in cut_lines)


def read_text(path: Path) -> str:
    """Return the text of one of a run's files, or "" if it is missing. The file may end within a character."""
    try:
        content = path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    text: str = webencodings.decode(content, "utf-8", errors="replace")[0]
    return text.replace("\r\n", "\n")


def _parse(text: str, path: Path, number: int) -> Event | None:
    """Return the event on line `number`, or None if the text is not whole JSON."""
    try:
        return Event.model_validate_json(text)
    except ValidationError as error:
        if error.errors()[0]["type"] == "json_invalid":
            return None
        raise InputError(f"{path}, line {number} is not an event: {describe(error).lstrip(': ')}.") from None
