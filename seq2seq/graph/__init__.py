"""Graphs as data: built or loaded, run on the autodiff core, and saved. docs/graphs.md has examples."""

from seq2seq.graph.graph import Graph, load
from seq2seq.graph.node import Node
from seq2seq.graph.output import Output

__all__ = ["Graph", "Node", "Output", "load"]
