"""Computation graphs that are built or loaded, run on `autodiff`, and saved. docs/graphs.md has examples."""

from seq2seq.graph.graph import Graph, Output, load
from seq2seq.graph.node import Node

__all__ = ["Graph", "Node", "Output", "load"]
