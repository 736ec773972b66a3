"""What a run folder says about its training. The run may be going on, or may have been moved; no model is loaded."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from seq2seq import files
from seq2seq.config.loading import read_config
from seq2seq.data.lines import read_lines
from seq2seq.errors import InputError
from seq2seq.inference.folder import describe, read_metadata

log = logging.getLogger(__name__)

# Held to what an axis can show: a loss may be rounded to just below zero, and a diverged perplexity is vast.
Number = Annotated[float, Field(allow_inf_nan=False), AfterValidator(lambda value: min(max(value, 0), 1e99))] | None

_STAMP = re.compile(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d ", re.M)
_SAMPLE = re.compile(r"  source     (.*)\n  reference  (.*)\n  output     (.*)")


class Event(BaseModel):
    """A line of metrics.jsonl. Keys that a later release adds are passed over."""

    model_config = ConfigDict(frozen=True)

    event: str
    step: int = Field(ge=0, le=2**53)
    epoch: Number = None
    loss: Number = None
    lr: Number = None
    tokens: Number = None
    seconds: Number = None
    bleu: Number = None
    chrf: Number = None
    accuracy: Number = None
    perplexity: Number = None
    factor: int | None = None
    during: str | None = None
    reason: str | None = None


class Sample(NamedTuple):
    source: str  # empty for a language model
    reference: str
    output: str


@dataclass
class History:
    name: str
    settings: dict[str, str]  # by dotted key
    events: list[Event]
    model: str  # in words
    status: str
    checkpoints: list[int]  # the steps of those that are still there
    best: int | None  # the step of the weights in model/
    samples: dict[int, list[Sample]]  # by step

    def of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event.event == kind]

    def at(self, steps: list[int], axis: str) -> list[float]:
        """The total `seconds` or `tokens` at these steps, between the events that give them; or the `step` itself."""
        known = [(event.step, total) for event in self.of("train") if (total := getattr(event, axis)) is not None]
        return [*map(float, steps)] if axis == "step" else np.interp(steps, *np.transpose([(0, 0), *known])).tolist()


def read_history(folder: Path, name: str) -> History:
    if not (folder / "metrics.jsonl").is_file():
        problem = (
            "has no metrics.jsonl" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
        )
        raise InputError(f"{folder} {problem}. Give the output folder of `s2s train`.")
    config = folder / "config.yaml"
    messages = [part.removesuffix("\n") for part in _STAMP.split(_text(folder / files.RUN_LOG))]
    best = re.search(r'"step":\s*(\d+)', read_metadata(folder / "model").get("best", ""))
    return History(
        name,
        dict(_flat("", read_config(config))) if config.exists() else {},
        sorted(_events(folder / "metrics.jsonl"), key=lambda event: event.step),
        next((text[7:].rstrip(".") for text in reversed(messages) if text.startswith("Model: ")), ""),
        _status(messages),
        sorted(_by_step(folder / "checkpoints", "")),
        int(best[1]) if best else None,
        _translations(messages)
        | {
            step: [Sample("", "", part.strip("\n")) for part in _text(path).split("\n\n-----\n\n")]
            for step, path in _by_step(folder / "samples", ".txt").items()
        },
    )


def _events(path: Path) -> Iterator[Event]:
    lines = [(number, line) for number, line in enumerate(read_lines(path, "utf-8"), 1) if line.strip()]
    for number, line in lines:
        try:
            yield Event.model_validate_json(line)
        except ValidationError as error:
            # A run that is going on, or was killed, may be halfway through its last line.
            if number < lines[-1][0] or error.errors()[0]["type"] != "json_invalid":
                raise InputError(f"{path}, line {number} is not an event: {describe(error).lstrip(': ')}.") from None
            log.warning("The last line of %s is not whole, and is left out.", path)


def _text(path: Path) -> str:
    return path.read_bytes().decode(errors="replace").replace("\r\n", "\n") if path.is_file() else ""


def _flat(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        value = value[0] if len(value) == 1 else dict(enumerate(value, 1))
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _flat(f"{key}.{name}" if key else str(name), inner)
    elif value is not None:
        yield key, ", ".join(map(str, value)) or "none" if isinstance(value, list) else str(value)


def _by_step(folder: Path, suffix: str) -> dict[int, Path]:
    found = ((path.name.removeprefix("step-").removesuffix(suffix), path) for path in folder.glob(f"step-*{suffix}"))
    return {int(step): path for step, path in found if step.isdecimal()}


def _status(messages: list[str]) -> str:
    for text in reversed(messages):
        if finished := re.match(r"Finished by (\S+)", text):
            return f"finished by {finished[1]}"
        if text.startswith(("Stopped at step", "Training until")):
            return "stopped" if text.startswith("Stopped") else "not finished"
    return ""


def _translations(messages: list[str]) -> dict[int, list[Sample]]:
    """Those that each validation logged. A step that was done again after a resume counts as it was last."""
    samples: dict[int, list[Sample]] = {}
    latest: list[Sample] = []
    for text in messages:
        if validation := re.match(r"Validation at step (\d+)", text):
            latest = samples[int(validation[1])] = []
        elif sample := _SAMPLE.match(text):
            latest.append(Sample(*sample.groups()))
    return {step: found for step, found in samples.items() if found}
