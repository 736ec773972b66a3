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
@options.one_file(
    "--input",
    "One sentence on each line; subtitles or HTML; or PO or XLIFF files to fill in, also a folder of them.  "
    "[default: standard input]",
    default="-",
)
@click.option("--output", metavar="FILE", default="-", help="[default: standard output]")
@click.option("--plain-lines", is_flag=True, help="Translate the input line by line, whatever it looks like.")
@click.option("--in-place", is_flag=True, help="Fill in the catalogues where they are, and print a summary.")
@click.option("--redraft", is_flag=True, help="Draft a catalogue's fuzzy entries and earlier drafts again.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary of a folder or of --in-place as JSON.")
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
    s2s test --model run --input locale --in-place --memory locale
    """
    from_config = ["input", "output"] if typed["sample"] else ["input", "output", "beam"]  # Sampling has no beam.
    given = options.with_config_defaults(typed, *from_config)
    if (typed["input"], typed["output"]) != (given["input"], given["output"]):
        click.echo(
            f"By the config, translating {given['input']} to {given['output']}. For a pipe, name - in both.", err=True
        )
    if given["input"] != "-" and not Path(given["input"]).exists():
        raise InputError(f"--input {given['input']} does not exist.")
    is_folder = given["input"] != "-" and Path(given["input"]).is_dir() and not given["columns"]
    is_document = not is_folder and _is_document(given)
    _check_flags(given, is_folder, is_document)
    model = options.load_model(given)
    protected = [given["input"], *options.files_read(given)]  # which --output may not replace
    if is_folder or given["in_place"]:
        from s2s_cli.catalogues import fill_catalogues

        fill_catalogues(model, given, protected)
    elif is_document:
        arguments = options.decoding_arguments(given)
        with outputs.open_output(given["output"], protected, whole=True) as file:
            file.write(model.translate_document(given["input"], redraft=given["redraft"], **arguments).content)
    else:
        _translate_lines(model, given, protected)


translate = copy.copy(test)
translate.name, translate.short_help = "translate", "The same as test."


def _is_document(given: options.Options) -> bool:
    from seq2seq.documents.recognition import InputKind, recognise

    if given["input"] == "-" or given["plain_lines"]:
        return False
    try:
        return recognise(Path(given["input"])) is not InputKind.LINES
    except InputError:
        if given["columns"]:  # A table may be JSON or a workbook.
            return False
        raise


def _check_flags(given: options.Options, is_folder: bool, is_document: bool) -> None:
    if not (is_folder or is_document):
        if given["in_place"] or given["redraft"]:
            raise InputError("--in-place and --redraft are for catalogues. Name one, or a folder, with --input.")
    elif given["nbest"] or given["columns"] or given["format"] != "text":
        raise InputError("A document keeps its own form, so --nbest, --format and --columns do not apply to it.")
    if is_folder and given["plain_lines"]:
        raise InputError(f"--plain-lines is for a file, and {given['input']} is a folder.")
    if given["as_json"] and not (is_folder or given["in_place"]):
        raise InputError("--json is for the summary of a folder or of --in-place. For lines, give --format jsonl.")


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
