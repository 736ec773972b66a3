"""The settings of a resumed run: what it keeps of its earlier choices, and what the user may change."""

import json
from pathlib import Path

from seq2seq.config import choices
from seq2seq.config.choices import LIMITS, Choices
from seq2seq.config.loading import Tree, flatten, unflatten
from seq2seq.config.model_choices import with_type_defaults
from seq2seq.config.settings import OF_EACH_CORPUS, Settings
from seq2seq.errors import InputError
from seq2seq.tasks.base import Task
from seq2seq.training.recipe import Recipe

_FIXED = (  # the beginnings of keys
    "task",
    "seed",
    "data.",
    "model.",
    "train.optimizer",
    "train.metric",
    "train.init_from",
    "train.average_steps",
    "train.extend_vocabulary",
    "train.lora_rank",
    "train.freeze",  # The optimizer has state for the trained weights only.
)
_EXEMPT = ("model.dropout", "model.input_dropout")  # These may change, though they begin as fixed keys do.
# A run may move to another folder or machine. Its corpora are compared by their content, wherever they lie.
_NOT_COMPARED = ("output", "threads", "device", "train.memory_limit", "data.train", "data.valid")


def earlier_choices(asked: Settings, task: Task, earlier: Recipe) -> Choices:
    """Return the settings to resume with: those that are given now, over those that the run chose when it began."""
    given = flatten(asked, given_only=True)
    # If a plugin has changed one of its defaults since the run began, the run keeps the old value.
    given = {key: earlier.settings.get(key, value) for key, value in with_type_defaults(given).items()} | given
    # A setting that is newer than the run keeps its declared default, which is how the run has behaved so far.
    automatic = {key: value for key, value in choices.defaults(given, task).items() if key in earlier.settings}
    automatic |= earlier.automatic
    if not any(key in given for key in LIMITS):  # Leaving the limits out does not lift them.
        automatic |= {key: earlier.settings[key] for key in LIMITS}
    # The run's own config.yaml lists what was in force, such as chrF where BLEU was asked for. That is no change.
    in_full = flatten(asked)
    for key, value in earlier.settled.items():
        if key in given and in_full[key] == value:
            given[key] = earlier.settings[key]
    return choices.resolve(given, automatic, task)


def changes(before: Recipe, now: Recipe, folder: Path) -> dict[str, str]:
    """Return a description of each changed setting, by its key. Raise InputError if one of them may not change."""
    old, new = flatten(unflatten(before.settings)), now.settings  # A setting newer than the run gets its default.
    changed = {
        key: f"{key} was {_show(old.get(key))} and is now {_show(new.get(key))}"
        for key in new | old
        if old.get(key) != new.get(key) and key not in _NOT_COMPARED
    }
    refused = [change for key, change in changed.items() if key.startswith(_FIXED) and key not in _EXEMPT]
    if before.train_digests != now.train_digests:
        refused.append(_changed_data("data.train", old, new))
    if before.valid_digests != now.valid_digests:
        refused.append(_changed_data("data.valid", old, new))
    for key, what in OF_EACH_CORPUS.items():
        old_values, new_values = ([corpus[key] for corpus in settings["data.train"]] for settings in (old, new))
        if not refused and old_values != new_values:
            refused.append(f"the {what} in data.train were {_show(old_values)} and are now {_show(new_values)}")
    if refused:
        remedy = "Undo that, or train into another output folder"
        if not any(change.startswith(("model.", "data.tokenizer", "data.lowercase")) for change in refused):
            remedy += "; there, train.init_from can start from this run's model"
        raise InputError(f"{folder} cannot be resumed, since {'; '.join(refused)}. {remedy}.")
    return changed


def _changed_data(key: str, old: Tree, new: Tree) -> str:
    old_names, new_names = _names(old[key]), _names(new[key])
    if old_names != new_names:
        how = f"{old_names} then, {new_names} now"
    elif any(corpus["pairs"] for corpus in new[key]):
        how = f"the pairs are not those that the run began with, in {old_names}"
    else:
        how = f"{old_names} has other content"
    return f"the data in {key} has changed ({how})"


def _names(corpora: list[Tree] | None) -> str:
    if corpora is None:
        return "held out"
    names = [corpus[key] for corpus in corpora for key in ("path", "source", "target", "pairs") if corpus[key]]
    return ", ".join(names) or "none"


def _show(value: object) -> str:
    if value is None:
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
