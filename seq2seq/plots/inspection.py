"""What `s2s inspect` lists about a model, a graph file or this installation, as rows of a name and a value."""

from collections import Counter
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path

from seq2seq import kernels, machine, tasks
from seq2seq.graph import storage
from seq2seq.graph.node import VARIABLE_OPS, Node, declared_shape, dependencies, is_trainable
from seq2seq.graph.running import result_count
from seq2seq.storage.model_folder import find_model, read_model

Row = tuple[str, object]

_MAX_LISTED_ENDS = 20


def describe(path: str | None) -> list[Row]:
    """Describe the model or the graph file at `path`. With no path, describe this installation."""
    if path is None:
        return list(_installation_rows())
    if storage.is_graph(Path(path).expanduser()):
        return list(_graph_rows(path))
    return list(_model_rows(path))


def _installation_rows() -> Iterator[Row]:
    gpus = [f"cuda:{number} ({name})" for number, name in enumerate(kernels.gpus())]
    yield "version", version("s2s-toolkit")
    yield "kernels", kernels.active().name
    yield "available", ", ".join(kernels.available())
    yield "threads", machine.usable_cores()
    yield "memory", f"{machine.usable_memory() / 1e9:.1f} GB"
    yield "free memory", f"{max(machine.free_memory(None), 0) / 1e9:.1f} GB"
    yield "devices", ", ".join(["cpu", *gpus])


def _model_rows(path: str) -> Iterator[Row]:
    folder = find_model(path)
    loaded = read_model(folder)
    network = loaded.network
    yield "model", folder
    yield from network.config.model_dump(exclude_none=True).items()
    yield from tasks.of(loaded).text_fields(loaded).items()
    for side, tokenizer in loaded.tokenizers.sides().items():
        yield f"{side} tokenizer", f"{tokenizer.type}, {tokenizer.size} tokens"
    yield "operations", _counts_text(network.operations().items())
    yield "parameters", f"{loaded.parameter_count():,}"
    for name, parameter in network.parameters().items():
        yield f"  {name}", " x ".join(map(str, parameter.shape))


def _graph_rows(path: str) -> Iterator[Row]:
    nodes = storage.read(Path(path).expanduser()).nodes
    yield "graph", path
    yield "nodes", f"{len(nodes):,}"
    yield "operations", _counts_text(Counter(node.op for node in nodes).most_common())
    if unknown := dict.fromkeys(node.op for node in nodes if result_count(node) is None):
        yield "cannot run", ", ".join(unknown)

    # The ends are the nodes that no other node uses, and so are the graph's likely outputs.
    used = {name for node in nodes for name in dependencies(node)}
    ends = [node.name for node in nodes if node.name not in used]
    unlisted = len(ends) - _MAX_LISTED_ENDS
    yield "ends", ", ".join(ends[:_MAX_LISTED_ENDS]) + (f" and {unlisted:,} more" if unlisted > 0 else "")

    inputs = [node for node in nodes if node.op == "Placeholder"]
    yield "inputs", f"{len(inputs):,}"
    yield from map(_shape_row, inputs)
    variables = [node for node in nodes if node.op in VARIABLE_OPS]
    yield "parameters", f"{sum(declared_shape(node).elements for node in variables if is_trainable(node)):,}"
    yield from map(_shape_row, variables)


def _shape_row(node: Node) -> Row:
    return f"  {node.name}", str(declared_shape(node)).replace("×", "x")


def _counts_text(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{op} x{count}" for op, count in counts)
