"""Reading what a run folder records about its training. The run may still be going on, and no model is loaded.

Only metrics.jsonl has to be there. Its `summary` events describe the model, name the best step and hold the samples.
Release 0.1.0 wrote no such events, so for its runs these facts come from the scores, model/ and samples/.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from seq2seq import files
from seq2seq.config.loading import read_config
from seq2seq.errors import InputError
from seq2seq.plots.comparability import ValidationSet
from seq2seq.plots.events import MAX_STEP, Event, Number, Sample, Step, read_events, read_text
from seq2seq.storage.events import EventKind
from seq2seq.storage.loaded_model import CONFIG, FolderConfig
from seq2seq.storage.model_folder import read_metadata
from seq2seq.storage.run_record import RunRecord, read_run_record

log = logging.getLogger(__name__)

Saved = TypeVar("Saved", bound=BaseModel)

_METRICS = ("bleu", "chrf", "accuracy", "loss")
# These settings decide which text is read from a corpus's files, and which of its pairs can be held out.
_READING_SETTINGS = ("data.source_lang", "data.target_lang", "data.columns", "data.encoding")
_FILTER_SETTINGS = ("data.max_length", "data.max_length_ratio", "data.drop_duplicates")
_DECISIVE_SETTINGS = ("task", "data.lowercase")  # If one of these differs, so does the text that is scored.


class Status(Enum):
    FINISHED = auto()  # The run reached one of its limits.
    STOPPED = auto()  # A signal stopped the run, and it was saved.
    UNFINISHED = auto()  # The run is still going on, or it failed or was killed.
    UNKNOWN = auto()  # run.json is missing or damaged.


class _SavedBest(BaseModel):
    """The metadata `best` of the weights in model/."""

    step: Step
    metric: str
    score: Number
    loss: Number


class Best(NamedTuple):
    step: int
    scores: Event | None  # This is None if the run has no validation set, or if the scores are lost.


@dataclass
class History:
    """All that a report shows of one run."""

    name: str
    settings: dict[str, str]  # by dotted key
    events: list[Event]
    has_gaps: bool  # whether some events are known to be lost
    final_totals: Event | None  # the totals in run.json, if metrics.jsonl was cut off before the last step
    model: str  # a description in one line
    status: Status
    stopped_by: str | None  # the limit that a finished run reached, such as "max_steps"
    checkpoints: list[int]  # the steps of the checkpoints that are still there
    metric: str | None  # the score that decides which step is best
    best: Best | None
    validation: ValidationSet | None
    samples: dict[int, Sequence[Sample]]  # by step

    def events_of(self, kind: EventKind) -> list[Event]:
        return [event for event in self.events if event.event == kind]

    def in_unit(self, steps: list[int], unit: str) -> list[float]:
        """Convert steps to the unit `step`, `seconds` or `tokens`, by interpolating between the `train` events."""
        if unit == "step":
            return [float(step) for step in steps]
        events = self.events_of(EventKind.TRAIN)
        if self.final_totals:
            events.append(self.final_totals)
        known = [(event.step, total) for event in events if (total := getattr(event, unit)) is not None]
        known_steps, totals = zip((0, 0), *known, strict=True)
        return [float(total) for total in np.interp(steps, known_steps, totals)]

    @property
    def best_step(self) -> int | None:
        return self.best.step if self.best else None

    def end(self, unit: str) -> float:
        """Return how far the run has got, in the unit `step`, `seconds` or `tokens`."""
        steps = [self.best_step or 0, *self.checkpoints, *(event.step for event in self.events)]
        if self.final_totals:
            steps.append(self.final_totals.step)
        return self.in_unit([max(steps)], unit)[0]


def read_history(folder: Path, name: str) -> History:
    """Read the run in `folder`. The report will call it `name`."""
    if not (folder / "metrics.jsonl").is_file():
        problem = (
            "has no metrics.jsonl" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
        )
        raise InputError(f"{folder} {problem}. Give the output folder of `s2s train`.")
    events, has_cut_lines = read_events(folder / "metrics.jsonl")
    valid = [event for event in events if event.event == EventKind.VALID]
    summaries = [event for event in events if event.event == EventKind.SUMMARY]
    summary = summaries[-1] if summaries else Event(event=EventKind.SUMMARY, step=0)
    settings = _settings(folder / "config.yaml")
    found_record = read_run_record(folder)
    record = found_record or RunRecord()
    saved = _parse(_SavedBest, read_metadata(folder / "model").get("best", ""))

    metrics = (summary.metric, settings.get("train.metric"), saved.metric if saved else None)
    metric = next((metric for metric in metrics if metric in _METRICS), None)
    best = _best(valid, _best_step(saved, summary, valid, metric), saved)
    final_totals = _final_totals(record, events)
    scores_are_lost = bool(valid and best and all(event.step != best.step for event in valid))
    recorded_samples = {event.step: event.samples for event in summaries if event.samples}
    return History(
        name=name,
        settings=settings,
        events=events,
        has_gaps=has_cut_lines or scores_are_lost or final_totals is not None,
        final_totals=final_totals,
        model=(summary.model or record.model or _saved_architecture(folder)).removesuffix("."),
        status=_status(found_record, events),
        stopped_by=record.stopped_by,
        checkpoints=sorted(_by_step(folder / "checkpoints", "")),
        metric=metric,
        best=best,
        validation=_validation_set(folder, summary, valid, record, settings),
        samples={**_written_samples(folder / "samples"), **recorded_samples},
    )


def _parse(schema: type[Saved], text: str) -> Saved | None:
    """Parse JSON that a report can do without. Return None if it is empty or damaged."""
    try:
        return schema.model_validate_json(text)
    except ValidationError:
        return None


def _saved_architecture(folder: Path) -> str:
    """Describe the model in model/, or return "" if its config is missing or damaged."""
    config = _parse(FolderConfig, read_text(folder / "model" / CONFIG))
    return config.architecture.describe() if config else ""


def _settings(path: Path) -> dict[str, str]:
    try:
        tree = read_config(path) if path.exists() else {}
    except InputError as error:
        log.warning("%s The report does without these settings.", error)
        return {}
    return dict(_flatten("", tree))


def _flatten(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """Yield each setting's dotted key and its value as text. Several corpora are numbered: data.train.1.path."""
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        value = value[0] if len(value) == 1 else dict(enumerate(value, 1))
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _flatten(f"{key}.{name}" if key else str(name), inner)
    elif isinstance(value, list):
        yield key, ", ".join(map(str, value)) or "none"
    elif value is not None:
        yield key, str(value)


def _by_step(folder: Path, suffix: str) -> dict[int, Path]:
    """Return the folder's entries with names such as step-100, by their step."""
    found = ((path.name.removeprefix("step-").removesuffix(suffix), path) for path in folder.glob(f"step-*{suffix}"))
    return {int(step): path for step, path in found if step.isdecimal()}


def _best_step(saved: _SavedBest | None, summary: Event, valid: list[Event], metric: str | None) -> int | None:
    """Return the step of the weights in model/, whether or not that folder is there."""
    if saved:
        return saved.step
    if summary.best_step is not None or not metric:
        return summary.best_step
    # As in training, the lower loss wins between equal scores, and then the earlier step.
    sign = -1 if metric == "loss" else 1
    ranks = {event.step: (sign * (getattr(event, metric) or 0), -(event.loss or 0)) for event in valid}
    return max(ranks, key=ranks.__getitem__, default=None)


def _best(valid: list[Event], step: int | None, saved: _SavedBest | None) -> Best | None:
    """Find the scores of the best step. If its event is lost, use the two scores that are saved with the weights."""
    if step is None:
        return None
    scores = next((event for event in valid if event.step == step), None)
    # With no `valid` events and the metric `loss`, the saved score may be a training loss, and so it is not shown.
    if scores is None and saved and saved.metric in _METRICS and (valid or saved.metric != "loss"):
        values = {"loss": saved.loss, saved.metric: saved.score}
        scores = Event.model_validate({"event": EventKind.VALID, "step": step, **values})
    return Best(step, scores)


def _validation_set(
    folder: Path, summary: Event, valid: list[Event], record: RunRecord, settings: Mapping[str, str]
) -> ValidationSet | None:
    """Collect what identifies the run's validation text. Return None if the run has not been validated."""
    if not valid and not summary.text_sha256:
        return None
    last = valid[-1] if valid else summary
    given = tuple(file.sha256 for file in record.data.valid)
    held_out = () if given else tuple(files.sha256(path) for path in sorted((folder / "data").glob("valid.*")))
    reading_keys = _READING_SETTINGS if given else _READING_SETTINGS + _FILTER_SETTINGS
    return ValidationSet(
        text=summary.text_sha256,
        given_files=given,
        held_out_files=held_out,
        held_out_from=() if given else tuple(file.sha256 for file in record.data.train),
        reading=tuple(settings.get(key) for key in reading_keys),
        decisive_settings=tuple(settings.get(key) for key in _DECISIVE_SETTINGS),
        sentences=last.sentences,
        target_tokens=summary.target_tokens or last.tokens,
    )


def _final_totals(record: RunRecord, events: list[Event]) -> Event | None:
    """Return the totals of a finished run as a `train` event, if metrics.jsonl was cut off before its last step."""
    if not record.steps or record.steps <= max((event.step for event in events), default=0):
        return None
    step = min(record.steps, MAX_STEP)
    return Event(event=EventKind.TRAIN, step=step, tokens=record.tokens, seconds=record.seconds)


def _status(record: RunRecord | None, events: list[Event]) -> Status:
    if record and record.stopped_by:
        return Status.FINISHED
    if events and events[-1].event == EventKind.STOP:
        return Status.STOPPED
    return Status.UNFINISHED if record else Status.UNKNOWN


def _written_samples(folder: Path) -> dict[int, list[Sample]]:
    """Return the samples that a language model's run has written to this folder, by step."""
    return {
        step: [Sample(output=part) for part in read_text(path).split("\n\n-----\n\n")]
        for step, path in _by_step(folder, ".txt").items()
    }
