import click


@click.command()
@click.argument("path", required=False)
def inspect(path: str | None) -> None:
    """Describe a model, a graph file or this installation.

    PATH is a run, a model folder, a checkpoint or a graph file. With no PATH, the installation is described.
    """
    from seq2seq.plots.inspection import describe

    rows = describe(path)
    width = max(len(name) for name, _ in rows)
    for name, value in rows:
        click.echo(f"{name:{width}}  {value}".rstrip())
