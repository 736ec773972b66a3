"""What is chosen where the user is silent. All settings here are by dotted key."""

from collections.abc import Mapping
from typing import Any

from seq2seq.config.loading import Tree, unflatten
from seq2seq.config.model import ModelConfig, check_shape
from seq2seq.config.model_choices import PRESETS, SHAPE
from seq2seq.config.model_settings import ModelSettings
from seq2seq.config.settings import Settings
from seq2seq.config.sizing import learning_rate
from seq2seq.errors import InputError

HARD_LIMITS = ("train.max_steps", "train.max_epochs", "train.max_time")
LIMITS = (*HARD_LIMITS, "train.patience")
FOUND_ANEW = ("threads", "device", "train.memory_limit")

_LANGUAGE_MODEL = {"train.label_smoothing": 0.0, "train.metric": "loss", "model.decoder_layers": 4}

# Giving one setting of a group switches off the others' automatic values.
_BATCH_SIZES = ("train.batch_tokens", "train.batch_sentences")
_GROUPS = (LIMITS, _BATCH_SIZES, ("train.clip_norm", "train.clip_value"))


def choose(given: Mapping[str, Any], parent: ModelConfig | None) -> Tree:
    """Those that differ from the plain defaults, and need no corpus. `parent` is the model being fine-tuned."""
    shape: Tree = dict(PRESETS[given.get("model.preset", "auto")])
    if parent:
        asked = {f"model.{name}": value for name, value in shape.items()} | dict(given)
        shape = {name: getattr(parent, name) for name in SHAPE if parent.encoder or not name.startswith("encoder")}
        for name, value in shape.items():
            if asked.get(f"model.{name}", value) != value:
                raise InputError(
                    f"model.{name} is {asked[f'model.{name}']}, but the model in train.init_from has {value}. "
                    "Fine-tuning keeps the architecture, so remove that setting or the preset."
                )
    chosen: Tree = {f"model.{name}": value for name, value in shape.items()}
    if given.get("task") == "lm":
        chosen = _LANGUAGE_MODEL | chosen
        if parent and parent.context:
            chosen["model.context"] = min(parent.context, 256)

    dim, heads = (
        given.get(f"model.{name}", shape.get(name, getattr(ModelSettings(), name))) for name in ("dim", "heads")
    )
    if not parent:
        positions = "sinusoidal" if dim // heads % 2 else "rotary"
        chosen |= {"model.positions": positions, "model.layer_norm": True, "model.coverage": True}
        chosen["train.optimizer"] = "muon"
    optimizer = given.get("train.optimizer", chosen.get("train.optimizer", "adam"))
    if optimizer == "sgd":
        chosen["train.weight_decay"] = 0.0
    chosen["train.learning_rate"] = round(learning_rate(optimizer, dim) / (10 if parent else 1), 8)
    if given.get("task") != "lm" and any(given.get("model.vectors", {}).get(side) for side in ("source", "target")):
        chosen["data.tokenizer"] = {"source": {"type": "word"}, "target": {"type": "word"}}

    if not any(key in given for key in LIMITS):
        chosen |= {"train.max_time": "10m", "train.max_epochs": 100}
    elif not any(key in given for key in HARD_LIMITS):
        chosen["train.schedule"] = "inverse_sqrt"  # with no known end, the rate cannot aim at it
    return chosen


def resolve(given: Mapping[str, Any], automatic: Mapping[str, Any]) -> Settings:
    """The given settings, over the automatic ones, over the defaults."""
    switched_off = {key: None for group in _GROUPS if any(key in given for key in group) for key in group}
    settings = unflatten({**automatic, **switched_off, **given})
    model, train = settings.model, settings.train
    encoder = None if settings.task == "lm" else model.encoder
    try:
        check_shape(encoder, model.decoder, model.dim, model.heads, model.positions, prefix="model.")
    except ValueError as error:
        raise InputError(f"{error}.") from None
    if settings.task == "lm":
        _check_language_model(settings)
    if model.vectors.freeze and not (model.vectors.source or model.vectors.target):
        raise InputError("model.vectors.freeze is set, but there is no model.vectors.source or target to freeze.")
    if train.init_from and (model.vectors.source or model.vectors.target):
        raise InputError("model.vectors cannot go with train.init_from, whose model brings its own embeddings.")
    if train.extend_vocabulary and not train.init_from:
        raise InputError("train.extend_vocabulary needs train.init_from, whose vocabulary it extends.")
    if any(corpus.synthetic for corpus in settings.data.valid or ()):
        raise InputError("data.valid cannot be synthetic: a model is judged on real sources.")
    if train.batch_tokens and train.batch_sentences:
        raise InputError("train.batch_tokens and train.batch_sentences are both given. Keep one of them.")
    if train.schedule in ("linear", "cosine") and not (train.max_steps or train.max_epochs or train.max_time):
        raise InputError(f"train.schedule is {train.schedule}, which needs one of {', '.join(HARD_LIMITS)} to end at.")
    return settings


def _check_language_model(settings: Settings) -> None:
    data, tokenizer = settings.data, settings.data.tokenizer
    if any(corpus.source for corpus in (*data.train, *(data.valid or ()))):
        raise InputError("With task lm, data.train and data.valid are text files, and have no source and target.")
    if any(corpus.synthetic for corpus in data.train):
        raise InputError("With task lm, no corpus can be synthetic, which is said of a translation's sources.")
    if tokenizer.type == "word" or tokenizer.source or tokenizer.target:
        raise InputError("With task lm, data.tokenizer is one tokenizer, of the type char, bpe or unigram.")
    if settings.train.metric != "loss":
        raise InputError(f"With task lm, train.metric can only be loss, not {settings.train.metric}.")
    if settings.model.vectors.source:
        raise InputError("A language model has no source. Name its vectors in model.vectors.target.")
