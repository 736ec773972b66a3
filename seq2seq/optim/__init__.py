"""Optimizers. docs/python.md has an example."""

from seq2seq.optim.muon import Muon
from seq2seq.optim.optimizers import SGD, Adam

__all__ = ["SGD", "Adam", "Muon"]
