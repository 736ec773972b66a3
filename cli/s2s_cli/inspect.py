from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click


@click.command()
@click.argument("path", required=False)
def inspect(path: str | None) -> None:
    """Describe a model or a graph file; or, with no PATH, this installation."""
    from seq2seq.graph.storage import is_graph

    rows = list(
        _installation() if path is None else _graph(path) if is_graph(Path(path).expanduser()) else _model(path)
    )
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        click.echo(f"{name:{width}}  {value}".rstrip())


def _installation() -> Iterator[tuple[str, object]]:
    from importlib.metadata import version

    from seq2seq import kernels, machine

    yield "version", version("s2s-toolkit")
    yield "kernels", kernels.active().name
    yield "available", ", ".join(kernels.available())
    yield "threads", machine.usable_cores()
    yield "memory", f"{machine.usable_memory() / 1e9:.1f} GB"
    yield "free memory", f"{max(machine.free_memory(None), 0) / 1e9:.1f} GB"
    yield "devices", ", ".join(["cpu", *(f"cuda:{number} ({name})" for number, name in enumerate(kernels.gpus()))])


def _model(path: str) -> Iterator[tuple[str, object]]:
    from seq2seq.storage.model_folder import find_model, read_model

    folder = find_model(path)
    loaded = read_model(folder)
    yield "model", folder
    shape = loaded.network.config
    text = loaded.text.model_dump(exclude_none=True, include=None if shape.encoder else {"lowercase"})
    described = shape.model_dump(exclude_none=True) | text
    yield from described.items()
    for side, tokenizer in loaded.tokenizers.sides().items():
        yield f"{side} tokenizer", f"{tokenizer.type}, {tokenizer.size} tokens"
    yield "operations", ", ".join(f"{op} x{count}" for op, count in loaded.network.operations().items())
    yield "parameters", f"{loaded.parameter_count():,}"
    for name, parameter in loaded.network.parameters().items():
        yield f"  {name}", " x ".join(map(str, parameter.shape))


def _graph(path: str) -> Iterator[tuple[str, object]]:
    from seq2seq import graph
    from seq2seq.graph.node import VARIABLE_OPS, declared_shape, is_trainable, sources
    from seq2seq.graph.running import result_count

    loaded = graph.load(path)
    nodes = loaded.nodes.values()
    counts, used = Counter(node.op for node in nodes), {source for node in nodes for source in sources(node)}
    ends = [node.name for node in nodes if node.name not in used]
    yield "graph", path
    yield "nodes", f"{len(nodes):,}"
    yield "operations", ", ".join(f"{op} x{count}" for op, count in counts.most_common())
    if unknown := dict.fromkeys(node.op for node in nodes if result_count(node) is None):
        yield "cannot run", ", ".join(unknown)
    yield "ends", ", ".join(ends[:20]) + (f" and {len(ends) - 20:,} more" if ends[20:] else "")
    parameters = sum(declared_shape(node).elements for node in nodes if is_trainable(node))
    for title, count, ops in (
        ("inputs", counts["Placeholder"], ["Placeholder"]),
        ("parameters", parameters, VARIABLE_OPS),
    ):
        yield title, f"{count:,}"
        yield from ((f"  {node.name}", str(declared_shape(node)).replace("×", "x")) for node in nodes if node.op in ops)
