"""The registry of model types, the language model, and ensembles. Their layers and base classes are in `nn`."""

from seq2seq.models.registry import build, build_new

__all__ = ["build", "build_new"]
