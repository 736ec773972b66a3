from __future__ import annotations

import copy
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from s2s_cli import options, outputs, streams
from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq.inference.translator import Translation


@click.command()
@options.model
@click.option(
    "--input",
    metavar="FILE",
    default="-",
    help="One sentence on each line; or a PO or XLIFF file to fill in.  [default: standard input]",
)
@click.option("--output", metavar="FILE", default="-", help="[default: standard output]")
@options.languages
@options.encoding
@click.option("--columns", metavar="A", help="The input is a table, and this its source: a column, or lemma+features.")
@options.search
@click.option("--nbest", metavar="N", type=int, help="Print the N best translations of each line, best first.")
@click.option("--format", type=click.Choice(["text", "jsonl"]), default="text", help="jsonl adds sources and scores.")
@options.compute
def test(**given: Any) -> None:
    """Translate: one line out for each line in.

    \b
    echo "A dog runs." | s2s test --model run
    s2s test --model run --input test.en --output test.de
    s2s test --model run --input new.po --output filled.po --memory old.po
    """
    typed, given = given, dict(options.with_config_defaults(given, "input", "output", "beam"))
    if (typed["input"], typed["output"]) != (given["input"], given["output"]):
        click.echo(
            f"By the config, translating {given['input']} to {given['output']}. For a pipe, name - in both.", err=True
        )
    name, search = given["input"], options.search_options(given)
    if name != "-" and not Path(name).exists():
        raise InputError(f"--input {name} does not exist.")
    loaded, workers = options.open_model(given)
    source = (given["columns"] or "").partition(",")[0]  # a target is not needed, so the source stands in for it
    reading = options.reading_for(given, loaded, [source, source.partition("+")[0].strip()] if source else None)
    if given["columns"] and reading.has_features != bool(loaded.text.columns):
        trained = f"with features: {loaded.text.columns[0]}" if loaded.text.columns else "with no features"
        raise InputError(f"--columns {given['columns']} does not suit the model, which was trained {trained}.")
    inputs = [name, *options.files_read(given)]

    if _is_catalogue(name):
        from seq2seq.documents.formats import open_catalogue
        from seq2seq.inference.filling import fill

        if given["nbest"] or given["columns"] or given["format"] != "text":
            raise InputError("A catalogue keeps its own form, so --nbest, --format and --columns do not apply to it.")
        catalogue = open_catalogue(Path(name), reading)
        in_its_direction = options.with_languages(given, catalogue.direction)
        guided = options.open_guided_translator(in_its_direction, loaded, workers, for_catalogue=True)
        with outputs.open_output(given["output"], inputs, whole=True) as file:
            file.write(fill(catalogue, guided, search))
        return

    translator = options.open_translator(given, loaded, workers)

    windows = streams.read_table(name, reading) if given["columns"] else streams.read_windows(name, reading)
    with outputs.writing(given["output"], inputs) as write:
        for translations in translator.stream(windows, search):
            if given["format"] == "jsonl":
                write(_as_json(translation, given["nbest"] is not None) for translation in translations)
            else:
                write(candidate.text for translation in translations for candidate in translation.nbest)


translate = copy.copy(test)
translate.name, translate.short_help = "translate", "The same as test."


def _is_catalogue(name: str) -> bool:
    if name == "-":  # so that a single line does not wait for the import below
        return False
    from seq2seq.documents.formats import is_catalogue

    return is_catalogue(Path(name))


def _as_json(translation: Translation, with_nbest: bool) -> str:
    nbest = [{"translation": text, "score": round(score, 6)} for text, score in translation.nbest]
    line = json.dumps(
        {"source": translation.source, **nbest[0], **({"nbest": nbest} if with_nbest else {})}, ensure_ascii=False
    )
    # JSON allows these in a string, but some programs would break the line at them.
    return line.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
