"""Optimizers for `seq2seq.autodiff` variables. docs/python.md has an example."""

from seq2seq.optim.optimizers import SGD, Adam, Muon

__all__ = ["SGD", "Adam", "Muon"]
