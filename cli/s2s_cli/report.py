from pathlib import Path

import click

from seq2seq.errors import InputError


@click.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--output", metavar="FILE", default="report.html", show_default=True, help="The page to write.")
def report(runs: tuple[str, ...], output: str) -> None:
    """Write one page about one or several runs.

    The page shows their curves, checkpoints, samples and settings, and works offline. A run may still be going on.

    \b
    s2s report runs/* --output report.html
    """
    from seq2seq.files import write_output
    from seq2seq.plots import report

    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--output is {output}, but a report's name ends in .html.")
    write_output(Path(output).expanduser(), report.report([Path(run).expanduser() for run in runs]))
