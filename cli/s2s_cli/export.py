from pathlib import Path
from typing import Any

import click

from s2s_cli import options
from seq2seq.errors import InputError


@click.command()
@options.model
@click.option("--format", type=click.Choice(["ctranslate2"]), required=True, help="The runtime.")
@click.option("--output", metavar="DIR", required=True, help="The folder to make.")
def export(**given: Any) -> None:
    """Hand a model to another runtime, with its tokenizer and an example of use.

    \b
    s2s export --model run --format ctranslate2 --output run-ct2
    """
    from seq2seq.interop import ctranslate2

    if len(given["model"]) > 1:
        raise InputError("CTranslate2 runs one model, and no ensemble. Give --model once.")
    ctranslate2.export(options.read_models(given), Path(given["output"]).expanduser())
