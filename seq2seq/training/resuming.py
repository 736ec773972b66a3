"""What may differ between a run and the command that resumes it."""

import json
from pathlib import Path

from seq2seq.config.choices import FOUND_ANEW
from seq2seq.config.loading import Tree, flatten, unflatten
from seq2seq.errors import InputError
from seq2seq.training.plan import Recipe

_FIXED = (
    "task",
    "seed",
    "data.",
    "model.",
    "train.optimizer",
    "train.metric",
    "train.init_from",
    "train.average_steps",
    "train.extend_vocabulary",
    "train.freeze",  # The optimizer has state for the trained weights only.
)
_FREE = ("model.dropout", "model.input_dropout")
_UNCOMPARED = ("output", "data.train", "data.valid", *FOUND_ANEW)  # data goes by its content, wherever it lies


def changes(before: Recipe, now: Recipe, folder: Path) -> dict[str, str]:
    """The settings that have changed and will be applied, each with a description. Any other change is refused."""
    old, new = flatten(unflatten(before.settings)), now.settings  # a setting newer than the run has its default
    changed = {
        key: f"{key} was {_show(old[key])} and is now {_show(new[key])}"
        for key in new
        if old[key] != new[key] and key not in _UNCOMPARED
    }
    refused = [change for key, change in changed.items() if key.startswith(_FIXED) and key not in _FREE]
    for key, was, is_now in (
        ("data.train", before.train_digests, now.train_digests),
        ("data.valid", before.valid_digests, now.valid_digests),
    ):
        if was != is_now:
            names = _name(old[key]), _name(new[key])
            how = f"{names[0]} has other content" if names[0] == names[1] else "{} then, {} now".format(*names)
            refused.append(f"the data in {key} has changed ({how})")
    for key, what in (("weight", "weights"), ("synthetic", "synthetic marks")):
        then, today = ([corpus[key] for corpus in settings["data.train"]] for settings in (old, new))
        if not refused and then != today:
            refused.append(f"the {what} in data.train were {_show(then)} and are now {_show(today)}")
    if refused:
        same_model = not any(change.startswith(("model.", "data.tokenizer", "data.lowercase")) for change in refused)
        raise InputError(
            f"{folder} cannot be resumed, since {'; '.join(refused)}. Undo that, or train into another output folder"
            + ("; there, train.init_from can start from this run's model." if same_model else ".")
        )
    return changed


def _show(value: object) -> str:
    return "not set" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _name(corpora: list[Tree] | None) -> str:
    if not corpora:
        return "held out" if corpora is None else "none"
    return ", ".join(corpus[key] for corpus in corpora for key in ("path", "source", "target") if corpus[key])
