"""Sequence-to-sequence models on an ordinary CPU. docs/python.md describes this API.

What `seq2seq`, `seq2seq.nn`, `seq2seq.autodiff`, `seq2seq.optim` and `seq2seq.graph` list in `__all__` is public, with
the members that the manual describes. Nothing else is.
"""

import importlib
from typing import TYPE_CHECKING

from seq2seq.errors import InputError, TrainingError

if TYPE_CHECKING:
    from seq2seq.inference.model import Model, load
    from seq2seq.inference.results import Candidate, Result, TranslatedDocument
    from seq2seq.models.registry import register_model
    from seq2seq.training.run import Run, train

__all__ = [
    "Candidate",
    "InputError",
    "Model",
    "Result",
    "Run",
    "TrainingError",
    "TranslatedDocument",
    "load",
    "register_model",
    "train",
]

# These names are imported on first use, so that translating does not wait for the trainer, nor `s2s --help` for NumPy.
_HOMES = {
    "Candidate": "inference.results",
    "Result": "inference.results",
    "TranslatedDocument": "inference.results",
    "Model": "inference.model",
    "load": "inference.model",
    "register_model": "models.registry",
    "Run": "training.run",
    "train": "training.run",
}
_PUBLIC_PACKAGES = ("autodiff", "graph", "nn", "optim")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_PUBLIC_PACKAGES})


def __getattr__(name: str) -> object:
    if name in _PUBLIC_PACKAGES:
        return importlib.import_module(f"seq2seq.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'seq2seq' has no attribute '{name}'")
    return getattr(importlib.import_module(f"seq2seq.{_HOMES[name]}"), name)
