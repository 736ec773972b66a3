from collections.abc import Iterator

import click


@click.command()
@click.argument("path", required=False)
def inspect(path: str | None) -> None:
    """Describe a model; or, with no PATH, this installation."""
    rows = list(_installation() if path is None else _model(path))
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
    yield "devices", "cpu"


def _model(path: str) -> Iterator[tuple[str, object]]:
    from seq2seq.inference.folder import find_model, read_model

    folder = find_model(path)
    bundle = read_model(folder)
    yield "model", folder
    described = bundle.network.architecture.model_dump(exclude_none=True) | bundle.text.model_dump(exclude_none=True)
    yield from described.items()
    for side, tokenizer in bundle.tokenizers.sides().items():
        yield f"{side} tokenizer", f"{tokenizer.type}, {tokenizer.size} tokens"
    yield "operations", ", ".join(f"{op} x{count}" for op, count in bundle.network.operations().items())
    yield "parameters", f"{bundle.parameter_count():,}"
    for name, parameter in bundle.network.parameters().items():
        yield f"  {name}", " x ".join(map(str, parameter.shape))
