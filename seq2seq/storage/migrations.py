"""The versions of a model folder's config.json, and how each older one is brought up to today's.

Version 2 adds `architecture.type` and that type's own fields. A built-in model needs neither, so it is still written
as version 1, which every release can open.
"""

from typing import Any

from seq2seq.config.model import ModelConfig

FORMAT_VERSION = 2

# A file of version 1 may leave these fields out, and then means these values, which are not today's defaults.
_VERSION_1_DEFAULTS = {"positions": "sinusoidal", "layer_norm": False, "coverage": False}


def version_for(config: ModelConfig) -> int:
    """Return the oldest version that can describe this model."""
    return 2 if config.type else 1


def migrate(content: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a config.json of any version, with the meaning of each field as it is today."""
    architecture = content.get("architecture")
    if content["format_version"] == 1 and isinstance(architecture, dict):
        return content | {"architecture": _VERSION_1_DEFAULTS | architecture}
    return content
