"""The registry of model types, the language model, and ensembles. Their layers and base classes are in `nn`."""

from seq2seq.models.registry import build

__all__ = ["build"]
