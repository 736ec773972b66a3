"""`Run.scores`: the validation scores of the weights in a run's model/ folder."""

import json
from collections.abc import Mapping
from typing import Any

from seq2seq import tasks
from seq2seq.kernels import workers_for
from seq2seq.storage.events import EventKind
from seq2seq.storage.model_folder import read_metadata, read_model
from seq2seq.training.plan import Plan
from seq2seq.training.progress import Best
from seq2seq.training.run_folder import RunFolder

_ENOUGH_PAIRS = 100
_COMPARED = {"bleu": ("BLEU", ".2f"), "chrf": ("chrF", ".2f"), "accuracy": ("exact", ".1%"), "loss": ("loss", ".3f")}


def best_scores(plan: Plan, folder: RunFolder) -> dict[str, Any]:
    """Return the scores by the keys of `s2s valid --json`, or an empty dict if the run has no validation set.

    They come from metrics.jsonl. The model is validated again only if that file has lost them, or if an older release
    recorded fewer scores.
    """
    settings = plan.choices.settings
    if settings.data.valid == []:
        return {}
    task = tasks.for_settings(settings)
    names, recorded = task.score_names, _recorded_scores(folder)
    if recorded.keys() >= set(names):
        return {name: recorded[name] for name in (*names, "languages") if name in recorded}
    workers = workers_for("cpu", settings.threads)
    scores = task.validate_again(read_model(folder.model), workers, settings, plan.corpora, folder.data)
    if scores:
        return scores.as_dict()
    # If something was recorded, the held-out set has since been deleted.
    return {name: recorded.get(name) for name in names} if recorded else {}


def beside_parent(scores: Mapping[str, Any], folder: RunFolder) -> str | None:
    """Return a sentence with a fine-tuned model's scores and its parent's, which were taken at step 0."""
    before = _valid_event(folder, {"step": 0}) if folder.metrics.is_file() else {}
    changes = [
        f"{label} {before[name]:{spec}} → {scores[name]:{spec}}"
        for name, (label, spec) in _COMPARED.items()
        if before.get(name) is not None and scores.get(name) is not None
    ]
    if not changes:
        return None
    count = scores.get("sentences")
    doubt = f" It has only {count} pairs, so much of that may be chance." if count and count < _ENOUGH_PAIRS else ""
    return f"From the parent to this model, on the validation set: {', '.join(changes)}.{doubt}"


def _recorded_scores(folder: RunFolder) -> dict[str, Any]:
    """Return the `valid` event of the weights in model/, or an empty dict if metrics.jsonl does not have it."""
    noted = read_metadata(folder.model).get("best")
    if not noted or not folder.metrics.is_file():
        return {}
    best = Best.model_validate_json(noted)
    # The step is not enough: after a fall back to an older checkpoint, a step is done again, with other weights.
    return _valid_event(folder, {"step": best.step, best.metric: best.score})


def _valid_event(folder: RunFolder, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the last `valid` event that has these values, or an empty dict."""
    wanted = {"event": EventKind.VALID, **values}
    for line in reversed(folder.metrics.read_bytes().splitlines()):
        try:
            event = json.loads(line)
        except ValueError:  # A full disk or a power cut can leave half a line.
            continue
        if isinstance(event, dict) and wanted.items() <= event.items():
            return event
    return {}
