"""What a run folder says about its training. The run may be going on, or may have been moved; no model is loaded.

Only metrics.jsonl has to be there. Its `summary` events name the best step and hold the samples. A run has none if it
has no validation set or comes from the first release, and then the other files are read for the same facts.
"""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from seq2seq import files
from seq2seq.config.loading import read_config
from seq2seq.errors import InputError
from seq2seq.plots.comparability import ValidationSet
from seq2seq.plots.events import Event, Number, Sample, Step, read_events, read_text
from seq2seq.storage.model_folder import read_metadata

log = logging.getLogger(__name__)

Saved = TypeVar("Saved", bound=BaseModel)

_METRICS = ("bleu", "chrf", "accuracy", "loss")
_STAMP = re.compile(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d ", re.M)
_SAMPLE = re.compile(r"  source     (.*)\n  reference  (.*)\n  output     (.*)\n")
_FINISHED = re.compile(r"Finished by \S+ after (?P<steps>\d{1,15}) steps .* best model, of step (?P<best>\d{1,15}),")
_LOGGED_CHARACTERS = 200  # the first release cut a sample off here, and left no mark
_READING = ("data.source_lang", "data.target_lang", "data.columns", "data.encoding")
_HOLDING_OUT = ("data.max_length", "data.max_length_ratio", "data.drop_duplicates")


class _Kept(BaseModel):
    """What is noted beside the weights in model/."""

    step: Step
    metric: str
    score: Number
    loss: Number


class _File(BaseModel):
    sha256: str


class _Record(BaseModel):
    """The part of run.json that a report uses."""

    data: dict[str, list[_File]] = {}
    stopped_by: str | None = None
    steps: Step = 0
    tokens: Number = None
    seconds: Number = None


class Best(NamedTuple):
    step: int
    scores: Event | None  # None if the run has no validation set, or the scores are lost


@dataclass
class History:
    name: str
    settings: dict[str, str]  # by dotted key
    events: list[Event]
    has_gaps: bool  # some events are known to be lost
    ending: Event | None  # a finished run's totals, if its events stop short of them
    model: str  # in words
    status: str
    checkpoints: list[int]  # the steps of those that are still there
    metric: str | None  # the score that decides which step is best
    best: Best | None
    validation: ValidationSet | None
    samples: dict[int, Sequence[Sample]]  # by step

    def of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event.event == kind]

    def at(self, steps: list[int], axis: str) -> list[float]:
        """The total `seconds` or `tokens` at these steps, between the events that give them; or the `step` itself."""
        totals = [*self.of("train"), self.ending] if self.ending else self.of("train")
        known = [(event.step, total) for event in totals if (total := getattr(event, axis)) is not None]
        return [*map(float, steps)] if axis == "step" else np.interp(steps, *np.transpose([(0, 0), *known])).tolist()

    @property
    def best_step(self) -> int | None:
        return self.best.step if self.best else None

    def end(self, axis: str) -> float:
        """How far the run has got, in steps, seconds or tokens."""
        steps = [self.best_step or 0, *self.checkpoints, *(event.step for event in self.events)]
        if self.ending:
            steps.append(self.ending.step)
        return self.at([max(steps)], axis)[0]


def read_history(folder: Path, name: str) -> History:
    if not (folder / "metrics.jsonl").is_file():
        problem = (
            "has no metrics.jsonl" if folder.is_dir() else "is not a folder" if folder.exists() else "does not exist"
        )
        raise InputError(f"{folder} {problem}. Give the output folder of `s2s train`.")
    events, has_cut_lines = read_events(folder / "metrics.jsonl")
    valid = [event for event in events if event.event == "valid"]
    summaries = [event for event in events if event.event == "summary"]
    summary = summaries[-1] if summaries else Event(event="summary", step=0)
    settings = _settings(folder / "config.yaml")
    messages = _STAMP.split(read_text(folder / files.RUN_LOG))
    record = _parse(_Record, read_text(folder / files.RUN_RECORD)) or _Record()
    kept = _parse(_Kept, read_metadata(folder / "model").get("best", ""))
    metrics = (summary.metric, settings.get("train.metric"), kept.metric if kept else None)
    metric = next((metric for metric in metrics if metric in _METRICS), None)
    best = _best(valid, _best_step(kept, summary, valid, metric, messages), kept)
    logged_model = next((text[7:].rstrip(".\n") for text in reversed(messages) if text.startswith("Model: ")), "")
    ending = _ending(record, messages, events)
    scores_are_lost = bool(valid and best and all(event.step != best.step for event in valid))
    recorded_samples = {event.step: event.samples for event in summaries if event.samples}
    return History(
        name=name,
        settings=settings,
        events=events,
        has_gaps=has_cut_lines or scores_are_lost or ending is not None,
        ending=ending,
        model=summary.model or logged_model,
        status=_status(messages, record),
        checkpoints=sorted(_by_step(folder / "checkpoints", "")),
        metric=metric,
        best=best,
        validation=_validation_set(folder, summary, valid, record, settings),
        samples={**_logged_samples(messages), **_written_samples(folder / "samples"), **recorded_samples},
    )


def _parse(kind: type[Saved], text: str) -> Saved | None:
    """Return None for what is missing or damaged, which a report can do without."""
    try:
        return kind.model_validate_json(text)
    except ValidationError:
        return None


def _settings(path: Path) -> dict[str, str]:
    try:
        tree = read_config(path) if path.exists() else {}
    except InputError as error:
        log.warning("%s The report does without these settings.", error)
        return {}
    return dict(_flat("", tree))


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


def _best_step(
    kept: _Kept | None, summary: Event, valid: list[Event], metric: str | None, messages: list[str]
) -> int | None:
    """Return the step of the weights in model/, whether or not that folder is there."""
    if kept:
        return kept.step
    steps = [summary.best_step]
    if summary.best_step is None and metric:
        # As in training, the lower loss wins between equal scores, and then the earlier step.
        sign = -1 if metric == "loss" else 1
        ranks = {event.step: (sign * (getattr(event, metric) or 0), -(event.loss or 0)) for event in valid}
        steps.append(max(ranks, key=ranks.__getitem__, default=None))
    steps += [int(found["best"]) for found in map(_FINISHED.match, messages) if found]
    # The best step never goes back, so if a file was cut off, the latest that any of them names is right.
    return max((step for step in steps if step is not None), default=None)


def _best(valid: list[Event], step: int | None, kept: _Kept | None) -> Best | None:
    if step is None:
        return None
    scores = next((event for event in valid if event.step == step), None)
    # Under the metric `loss`, what is noted may be the training loss of a run that has no validation set.
    if scores is None and kept and kept.metric in _METRICS and (valid or kept.metric != "loss"):
        scores = Event.model_validate({"event": "valid", "step": step, "loss": kept.loss, kept.metric: kept.score})
    return Best(step, scores)


def _validation_set(
    folder: Path, summary: Event, valid: list[Event], record: _Record, settings: Mapping[str, str]
) -> ValidationSet | None:
    if not valid and not summary.text_sha256:
        return None
    last = valid[-1] if valid else summary
    given, train = (tuple(file.sha256 for file in record.data.get(key, ())) for key in ("valid", "train"))
    held_out = () if given else tuple(files.sha256(path) for path in sorted((folder / "data").glob("valid.*")))
    return ValidationSet(
        text=summary.text_sha256,
        given_files=given,
        held_out_files=held_out,
        held_out_from=() if given else train,
        reading=tuple(settings.get(key) for key in (_READING if given else _READING + _HOLDING_OUT)),
        lowercase=settings.get("data.lowercase"),
        task=settings.get("task"),
        sentences=last.sentences,
        target_tokens=summary.target_tokens or last.tokens,
    )


def _ending(record: _Record, messages: list[str], events: list[Event]) -> Event | None:
    """Return the totals of a finished run, if metrics.jsonl was cut off before its last step."""
    logged = [int(found["steps"]) for found in map(_FINISHED.match, messages) if found]
    steps = record.steps or max(logged, default=0)
    if steps <= max((event.step for event in events), default=0):
        return None
    return Event(event="train", step=steps, tokens=record.tokens, seconds=record.seconds)


def _status(messages: list[str], record: _Record) -> str:
    if record.stopped_by:
        return f"finished by {record.stopped_by}"
    for text in reversed(messages):
        if finished := re.match(r"Finished by (\S+) ", text):
            return f"finished by {finished[1]}"
        if text.startswith(("Stopped at step", "Training until")):
            return "stopped" if text.startswith("Stopped") else "not finished"
    return ""


def _logged_samples(messages: list[str]) -> dict[int, list[Sample]]:
    """Return the translations that each validation logged. A step that was done again counts as it was last."""
    samples: dict[int, list[Sample]] = {}
    latest: list[Sample] = []
    for message in messages:
        if validation := re.match(r"Validation at step (\d{1,15})", message):
            latest = samples[int(validation[1])] = []
        elif sample := _SAMPLE.match(message):
            texts = (f"{text}… [cut]" if len(text) == _LOGGED_CHARACTERS else text for text in sample.groups())
            source, reference, output = texts
            latest.append(Sample(source=source, reference=reference, output=output))
    return {step: found for step, found in samples.items() if found}


def _written_samples(folder: Path) -> dict[int, list[Sample]]:
    """Return a language model's samples."""
    return {
        step: [Sample(output=part) for part in read_text(path).split("\n\n-----\n\n")]
        for step, path in _by_step(folder, ".txt").items()
    }
