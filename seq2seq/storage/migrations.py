"""The versions of a model folder's config.json, and how each older one is brought up to today's.

Version 2 adds `architecture.type` with that type's own fields, and the protections for real text in `text`. A model
that has neither is still written as version 1, which every release can open.
"""

from typing import Any

from seq2seq.config.model import ModelConfig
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


def version_for(config: ModelConfig, has_protections: bool) -> int:
    """Return the oldest version that can describe this model."""
    return 2 if config.type or has_protections else 1


def migrate(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a config.json of any version, with the meaning of each field as it is today."""
    architecture = content.get("architecture")
    if not isinstance(architecture, dict):
        return content  # The schema refuses it.
    if missing := [field for field in _REQUIRED if field not in architecture]:
        raise MalformedFileError(f"its config.json lacks architecture.{missing[0]}")
    return content | {"architecture": _IMPLIED | architecture}
