"""`s2s test`, and `s2s translate`, which is the same command."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from s2s_cli import options, outputs, streams
from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq import Model
    from seq2seq.inference.results import Result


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
@click.option("--sample", is_flag=True, help="Draw translations at random. With --nbest, N samples for each line.")
@options.sampling
@click.option("--alignment", is_flag=True, help="Add which source word gave which word of the translation.")
@click.option(
    "--min-confidence",
    metavar="X",
    type=float,
    help="Leave weaker entries of a catalogue untranslated. Weaker lines are counted as lines to check.",
)
@click.option(
    "--format",
    type=click.Choice(["text", "jsonl"]),
    default="text",
    help="jsonl adds sources, scores, confidence and warnings.",
)
@options.compute
def test(**typed: Any) -> None:
    """Translate: one line out for each line in.

    \b
    echo "A dog runs." | s2s test --model run
    s2s test --model run --input test.en --output test.de
    s2s test --model run --input new.po --output filled.po --memory old.po
    """
    from_config = ["input", "output"] if typed["sample"] else ["input", "output", "beam"]  # Sampling has no beam.
    given = options.with_config_defaults(typed, *from_config)
    if (typed["input"], typed["output"]) != (given["input"], given["output"]):
        click.echo(
            f"By the config, translating {given['input']} to {given['output']}. For a pipe, name - in both.", err=True
        )
    if given["input"] != "-" and not Path(given["input"]).exists():
        raise InputError(f"--input {given['input']} does not exist.")
    model = options.load_model(given)
    protected = [given["input"], *options.files_read(given)]  # which --output may not replace
    if _is_catalogue(given["input"]):
        _translate_catalogue(model, given, protected)
    else:
        _translate_lines(model, given, protected)


translate = copy.copy(test)
translate.name, translate.short_help = "translate", "The same as test."


def _is_catalogue(name: str) -> bool:
    from seq2seq.documents.suffixes import may_be_catalogue

    if not may_be_catalogue(Path(name)):  # Plain lines should not wait for the import below.
        return False
    from seq2seq.documents.formats import is_catalogue

    return is_catalogue(Path(name))


def _translate_catalogue(model: Model, given: options.Options, protected: outputs.Inputs) -> None:
    if given["nbest"] or given["columns"] or given["format"] != "text":
        raise InputError("A catalogue keeps its own form, so --nbest, --format and --columns do not apply to it.")
    with outputs.open_output(given["output"], protected, whole=True) as file:
        file.write(model.translate_document(given["input"], **options.decoding_arguments(given)).content)


def _translate_lines(model: Model, given: options.Options, protected: outputs.Inputs) -> None:
    if given["alignment"] and given["format"] == "text" and (given["nbest"] or 1) > 1:
        raise InputError("--alignment is of the first translation only, so with --nbest it needs --format jsonl.")
    windows = model.search_stream(streams.read_input(given, model), **options.decoding_arguments(given))
    with outputs.writing(given["output"], protected) as write:
        for results in windows:
            if given["format"] == "jsonl":
                write(_as_json(result, with_nbest=given["nbest"] is not None) for result in results)
            else:
                write(line for result in results for line in _as_text(result))


def _as_text(result: Result) -> Iterator[str]:
    """Yield a line for each candidate. An alignment follows its translation after a tab, as in `0-0 1-2 2-1`."""
    if result.alignment is None:
        yield from (candidate.text for candidate in result.nbest)
    else:
        yield result.text + "\t" + " ".join(f"{source}-{target}" for source, target in result.alignment)


def _as_json(result: Result, with_nbest: bool) -> str:
    nbest = [{"translation": one.text, "score": round(one.score, 6)} for one in result.nbest]
    record = {"source": result.source, **nbest[0], "confidence": result.confidence, "warnings": result.warnings}
    if with_nbest:
        record["nbest"] = nbest
    if result.alignment is not None:
        record["alignment"] = result.alignment
    return outputs.json_line(record)
