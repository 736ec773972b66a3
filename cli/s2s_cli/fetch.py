from pathlib import Path

import click


@click.command()
@click.argument("name", required=False)
@click.option("--output", metavar="DIR", help="Where its files go.  [default: corpora/NAME]")
@click.option("--mirror", metavar="URL", envvar="S2S_MIRROR", help="A server that stands in for GitHub's.")
def fetch(name: str | None, output: str | None, mirror: str | None) -> None:
    """Download a public corpus, or list them.

    Every file is verified by its checksum. The paths are printed.
    """
    from seq2seq.data import datasets, fetching

    if name is None:
        for known, corpus in datasets.corpora().items():
            click.echo(f"{known:16} {corpus.about} (licence: {corpus.licence})")
        return
    folder = Path(output).expanduser() if output else datasets.HOME / name
    for path in fetching.fetch(name, folder, mirror or fetching.SERVER):
        click.echo(path)
