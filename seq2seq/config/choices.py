"""Choosing the settings that the user left open.

Settings flow forward: they are given, then chosen, then frozen. `choose` is the one way from the first to the last.
On the way they are kept in dicts by dotted key, such as {"train.max_time": "10m"}.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from seq2seq.config import sizing
from seq2seq.config.loading import Tree, flatten, unflatten
from seq2seq.config.model import ModelConfig, ModelFields
from seq2seq.config.model_choices import check_model, choose_model, with_type_defaults
from seq2seq.config.settings import Settings
from seq2seq.errors import InputError

HARD_LIMITS = ("train.max_steps", "train.max_epochs", "train.max_time")
LIMITS = (*HARD_LIMITS, "train.patience")

# Giving one setting of a group switches off the automatic values of the others.
_GROUPS = (LIMITS, ("train.batch_tokens", "train.batch_sentences"), ("train.clip_norm", "train.clip_value"))
_EMBEDDING_DIMS = {"source": "model.source_embedding_dim", "target": "model.embedding_dim"}


class TaskRules(Protocol):
    """What a task says about the settings. seq2seq.tasks implements it."""

    def defaults(self, given: Mapping[str, Any], parent: ModelConfig | None) -> Tree: ...

    def check_settings(self, settings: Settings) -> None: ...


class Inheritance(NamedTuple):
    """What a fine-tuned model inherits from the model in train.init_from."""

    config: ModelConfig
    lowercase: bool
    columns: tuple[int | str, int | str] | None
    lacks_characters: bool = False  # whether it is a pretrained translator, whose tokenizer has no tokens for bytes


@dataclass(frozen=True)
class Measurements:
    """What is known only once the corpus has been prepared and the devices have been found."""

    corpus: sizing.CorpusStatistics
    threads: int  # of a CPU, or as many as the devices count for
    bfloat16_is_faster: bool = False
    speed: float | None = None  # in billions of operations a second, if `goes_by_speed`
    vector_dims: Mapping[str, int] = field(default_factory=dict)  # the width of model.vectors, by side


@dataclass(frozen=True)
class Choices:
    """A run's settings, and where they came from."""

    given: Mapping[str, Any]
    automatic: Mapping[str, Any]  # They count only where nothing is given.
    settings: Settings

    @property
    def names_tokenizer(self) -> bool:
        """Whether data.tokenizer holds. If it does not, the tokenizer is chosen while the corpus is read."""
        return "data.tokenizer" in self.given or "data.tokenizer" in self.automatic


def choose(
    asked: Settings, task: TaskRules, parent: Inheritance | None = None, measured: Measurements | None = None
) -> Choices:
    """Return the settings of a new run. Without `measured` they are a draft, good enough to prepare the corpus by."""
    given = with_type_defaults(flatten(asked, given_only=True))
    automatic = defaults(given, task, parent)
    draft = resolve(given, automatic, task)
    if measured is None:
        return draft
    if measured.speed:
        automatic = automatic | {"train.speed": measured.speed}
    automatic = automatic | sizing.fit(
        resolve(given, automatic, task).settings, given, measured.corpus, measured.threads
    )
    sized = resolve(given, automatic, task).settings
    return resolve(given, automatic | _precision(sized, measured) | _embedding_dims(sized, given, measured), task)


def goes_by_speed(draft: Choices) -> bool:
    """Tell whether to measure the machine's speed. A run that counts steps or epochs chooses alike everywhere."""
    fixed = ("train.max_steps", "train.max_epochs", "train.speed")
    return bool(draft.settings.train.max_time) and not any(key in draft.given for key in fixed)


def choose_without_corpus(asked: Settings, task: TaskRules) -> Settings:
    """Return the settings of a model that is only to be drawn. It has the smallest sizes that suit those given."""
    draft = choose(asked, task)
    if draft.settings.model.preset != "auto":
        return draft.settings
    return resolve(draft.given, {**draft.automatic, **sizing.sizes_for_dim(draft.settings)}, task).settings


def defaults(given: Mapping[str, Any], task: TaskRules, parent: Inheritance | None = None) -> Tree:
    """Return the automatic values that need no corpus, where they differ from the defaults that `Settings` declares."""
    parent_config = parent.config if parent else None
    automatic = task.defaults(given, parent_config) | choose_model(given, parent_config)
    if parent:
        automatic["data.lowercase"] = parent.lowercase
        automatic["train.extend_vocabulary"] = parent.lacks_characters
        if parent.columns:
            automatic["data.columns"] = parent.columns
    return automatic | _optimizer(given, automatic, fine_tuning=parent is not None) | _limits(given)


def resolve(given: Mapping[str, Any], automatic: Mapping[str, Any], task: TaskRules) -> Choices:
    """Lay the given settings over the automatic ones, and raise InputError unless they all go together."""
    switched_off = {key: None for group in _GROUPS if any(key in given for key in group) for key in group}
    settings = unflatten({**automatic, **switched_off, **given})
    check_model(settings)
    task.check_settings(settings)
    _check_combinations(settings)
    return Choices(given, automatic, settings)


def _optimizer(given: Mapping[str, Any], automatic: Mapping[str, Any], fine_tuning: bool) -> Tree:
    """Choose Muon for a new model. Fine-tuning keeps the declared default, Adam, at a tenth of the usual rate."""
    chosen: Tree = {} if fine_tuning else {"train.optimizer": "muon"}
    known = {**automatic, **chosen, **given}
    optimizer = known.get("train.optimizer", "adam")
    if optimizer == "sgd":
        chosen["train.weight_decay"] = 0.0
    rate = sizing.learning_rate(optimizer, known.get("model.dim", ModelFields.model_fields["dim"].default))
    chosen["train.learning_rate"] = round(rate / 10 if fine_tuning else rate, 8)
    if given.get("train.lora_rank") and optimizer != "sgd":
        chosen["train.learning_rate"] = sizing.LORA_RATE
    return chosen


def _limits(given: Mapping[str, Any]) -> Tree:
    if not any(key in given for key in LIMITS):
        return {"train.max_time": "10m", "train.max_epochs": 100}
    if not any(key in given for key in HARD_LIMITS):
        return {"train.schedule": "inverse_sqrt"}  # Only patience ends the run, so the rate has no end to aim at.
    return {}


def _precision(settings: Settings, measured: Measurements) -> Tree:
    """Choose bfloat16 where it is faster, unless the run could otherwise be repeated bit for bit on another machine."""
    is_repeatable = not settings.train.max_time and settings.device == "cpu"
    return {"train.precision": "bfloat16"} if measured.bfloat16_is_faster and not is_repeatable else {}


def _embedding_dims(settings: Settings, given: Mapping[str, Any], measured: Measurements) -> Tree:
    """Give each side that has pretrained vectors an embedding of their width."""
    model, chosen = settings.model, {}
    if "target" in measured.vector_dims and not model.source_embedding_dim:
        # Otherwise the source's embedding would follow the target's to the new width.
        chosen["model.source_embedding_dim"] = model.embedding_dim or model.dim
    for side, dim in measured.vector_dims.items():
        key = _EMBEDDING_DIMS[side]
        if given.get(key, dim) != dim:
            raise InputError(
                f"{key} is {given[key]}, but the vectors in {getattr(model.vectors, side)} have {dim} numbers. "
                "Remove the setting."
            )
        chosen[key] = dim
    return chosen


def _check_combinations(settings: Settings) -> None:
    vectors, train = settings.model.vectors, settings.train
    if vectors.freeze and not (vectors.source or vectors.target):
        raise InputError("model.vectors.freeze is set, but there is no model.vectors.source or target to freeze.")
    if train.init_from and (vectors.source or vectors.target):
        raise InputError("model.vectors cannot go with train.init_from, whose model brings its own embeddings.")
    if train.extend_vocabulary and not train.init_from:
        raise InputError("train.extend_vocabulary needs train.init_from, whose vocabulary it extends.")
    if train.lora_rank and not train.init_from:
        raise InputError("train.lora_rank needs train.init_from, whose weights it updates.")
    if settings.data.task_prefix and not train.init_from:
        raise InputError("data.task_prefix needs a T5 model in train.init_from.")
    if any(corpus.synthetic for corpus in settings.data.valid or ()):
        raise InputError("data.valid cannot be synthetic: a model is judged on real sources.")
    if train.batch_tokens and train.batch_sentences:
        raise InputError("train.batch_tokens and train.batch_sentences are both given. Keep one of them.")
    if train.decays_to_zero and not (train.max_steps or train.max_epochs or train.max_time):
        raise InputError(f"train.schedule is {train.schedule}, which needs one of {', '.join(HARD_LIMITS)} to end at.")
