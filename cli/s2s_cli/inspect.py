import click


@click.command()
@click.argument("path", required=False)
def inspect(path: str | None) -> None:
    """Describe a model or a graph file; or, with no PATH, this installation."""
    from seq2seq.plots.inspection import describe

    rows = describe(path)
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        click.echo(f"{name:{width}}  {value}".rstrip())
