"""From a run's settings to the config of its model. Settings are given by dotted key, as in `model.dim`."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from seq2seq.config.loading import Tree, check
from seq2seq.config.model import ModelConfig, ModelFields, check_stacks, config_class, own_fields
from seq2seq.config.model_settings import ModelSettings
from seq2seq.config.settings import Settings
from seq2seq.errors import InputError

PRESETS: dict[str, dict[str, int]] = {
    "auto": {},  # sizing.py chooses the sizes from the corpus and the time.
    "tiny": {"encoder_layers": 4, "decoder_layers": 4, "dim": 128, "ffn_dim": 256, "heads": 4},
    "small": {"encoder_layers": 3, "decoder_layers": 3, "dim": 256, "ffn_dim": 1024, "heads": 4},
    "base": {"encoder_layers": 6, "decoder_layers": 6, "dim": 512, "ffn_dim": 2048, "heads": 8},
}

# A config stores None for a width that equals dim, so these two are not simply copied between settings and configs.
_EMBEDDING_WIDTHS = ("embedding_dim", "source_embedding_dim")
_ENCODER_FIELDS = ("encoder", "encoder_layers")


def with_type_defaults(given: Mapping[str, Any]) -> Tree:
    """Add the defaults that a registered type declares. They count as given, so no rule chooses over them.

    A preset wins over them, and so does a parent model. This raises UnknownModelTypeError if the plugin is missing.
    """
    name = given.get("model.type")
    declared = config_class(name).model_fields
    if given.get("train.init_from"):
        return dict(given)
    # A field that the type declares again counts even if its default is the usual one, which a rule might replace.
    own_classes = [cls for cls in config_class(name).__mro__ if cls not in ModelConfig.__mro__]
    redeclared = {key for cls in own_classes for key in inspect.get_annotations(cls)}
    changed = [key for key in ModelFields.model_fields if key in redeclared]
    preset = PRESETS[given.get("model.preset", "auto")]
    defaults = {
        f"model.{key}": to_jsonable_python(declared[key].get_default(call_default_factory=True))
        for key in (*changed, *own_fields(name))
        if key not in preset
    }
    return defaults | dict(given)


def choose_model(given: Mapping[str, Any], parent: ModelConfig | None) -> Tree:
    """Return the `model` settings that follow from the preset, or from the model that is being fine-tuned."""
    preset = {f"model.{key}": value for key, value in PRESETS[given.get("model.preset", "auto")].items()}
    asked = preset | dict(given)
    if parent is None:
        dim, heads = (asked.get(f"model.{key}", ModelFields.model_fields[key].default) for key in ("dim", "heads"))
        if (asked.get("model.head_dim") or dim // heads) % 2:  # Rotary positions turn pairs of numbers.
            return preset | {"model.positions": "sinusoidal"}
        return preset
    inherited = settings_of(parent)
    for key, value in inherited.items():
        if asked.get(key, value) != value:
            raise InputError(
                f"{key} is {asked[key]}, but the model in train.init_from has {'none' if value is None else value}. "
                "Fine-tuning keeps the architecture, so remove that setting or the preset."
            )
    return inherited


def settings_of(config: ModelConfig) -> Tree:
    """Return the `model` settings that describe an existing model."""
    fields = config.model_dump(mode="json")
    keys = [key for key in (*ModelFields.model_fields, *own_fields(config.type)) if key not in _EMBEDDING_WIDTHS]
    settings_only = ModelSettings.model_fields.keys() - ModelFields.model_fields.keys()
    return {
        f"model.{key}": fields[key]
        for key in keys
        if key not in settings_only and (config.encoder or key not in _ENCODER_FIELDS)
    }


def check_model(settings: Settings) -> None:
    """Raise InputError if the `model` settings do not go together, or do not suit the task."""
    model = settings.model
    if model.type and settings.task == "lm":
        raise InputError("model.type names a translation model, so it cannot go with task lm.")
    if model.members > 1 and (settings.task == "lm" or model.vectors.source or model.vectors.target):
        raise InputError("model.members cannot go with task lm, nor with model.vectors.")
    try:
        check_stacks(model, None if settings.task == "lm" else model.encoder, prefix="model.")
    except ValueError as error:
        raise InputError(f"{error}.") from None


def model_config_for(
    settings: Settings, vocab_size: int, source_vocab_size: int | None, start_token: int
) -> ModelConfig:
    """Return the config of a new model. With no `source_vocab_size`, both sides share their embedding if they can."""
    model, vectors, schema = settings.model, settings.model.vectors, config_class(settings.model.type)
    width = model.embedding_dim or model.dim
    source_width = model.source_embedding_dim or width
    fields = model.model_dump(include={*ModelFields.model_fields, *own_fields(model.type)}) | {
        "vocab_size": vocab_size,
        "start_token": start_token,
        "embedding_dim": None if width == model.dim else width,
        "source_embedding_dim": None,
    }
    if width != model.dim or (vectors.target and vectors.freeze):
        fields["tied_output"] = False
    if settings.task == "lm":
        fields |= {"encoder": None, "encoder_layers": 0, "context": model.context}
    elif source_vocab_size or source_width != width or vectors.source != vectors.target:
        fields["source_vocab_size"] = source_vocab_size or vocab_size
        fields["source_embedding_dim"] = None if source_width == model.dim else source_width
    return check(schema, fields, "model.")
