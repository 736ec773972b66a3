"""The versions of a model folder's config.json, and how each older one is brought up to today's.

Version 2 adds the fields in `_SINCE_VERSION_2`, those of a registered type, and relative positions. A model that needs
none of them is still written as version 1, which every release can open.
"""

from typing import Any

from pydantic import BaseModel

from seq2seq.errors import MalformedFileError

FORMAT_VERSION = 2

_REQUIRED = ("encoder_layers", "decoder_layers", "dim", "ffn_dim", "heads")

# A file may leave these fields out, and then means these values, whatever the defaults for a new model are.
_IMPLIED = {
    "encoder": "transformer",
    "decoder": "transformer",
    "norm": "rms",
    "pre_norm": True,
    "bias": False,
    "activation": "relu",
    "positions": "sinusoidal",
    "layer_norm": False,
    "coverage": False,
    "scale_embeddings": True,
    "tied_output": True,
    "output_bias": False,
}
_OF_T5 = ("scale_attention", "scale_output", "gated", "position_buckets", "max_distance")
_SINCE_VERSION_2 = {
    "architecture": {"type", "members", "head_dim", *_OF_T5},
    "text": {"protections", "has_lexicon", "character_ratio", "target_langs", "copies_letters", "original_tokens"},
}


def unused_fields(architecture: BaseModel, text: BaseModel) -> dict[str, set[str]]:
    """Return, by section, the fields of version 2 that have their defaults. They are left out of the file."""
    return {
        name: {key for key in _SINCE_VERSION_2[name] if getattr(part, key) == type(part).model_fields[key].default}
        for name, part in (("architecture", architecture), ("text", text))
    }


def version_for(architecture: BaseModel, text: BaseModel) -> int:
    """Return the oldest version that can describe this model."""
    is_old = unused_fields(architecture, text) == _SINCE_VERSION_2 and dict(architecture)["positions"] != "relative"
    return 1 if is_old else 2


def migrate(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a config.json of any version, with the meaning of each field as it is today."""
    architecture = content.get("architecture")
    if not isinstance(architecture, dict):
        return content  # The schema refuses it.
    if missing := [field for field in _REQUIRED if field not in architecture]:
        raise MalformedFileError(f"its config.json lacks architecture.{missing[0]}")
    return content | {"architecture": _IMPLIED | architecture}
