"""The part of `s2s test` that fills in a folder of catalogues, or one in place, and prints a summary."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from s2s_cli import options, outputs
from seq2seq.data.unpacking import read_whole
from seq2seq.documents.recognition import recognise
from seq2seq.errors import InputError
from seq2seq.inference.catalogue_folders import fill_folder
from seq2seq.inference.documents import check_options
from seq2seq.inference.filling import Counts, Filled, Filler
from seq2seq.inference.model import translator_of

if TYPE_CHECKING:
    from seq2seq import Model

_HEADINGS = ("From memory", "From the model", "To check", "Untranslated")


def fill_catalogues(model: Model, given: options.Options, protected: outputs.Inputs) -> None:
    source, output = Path(given["input"]), Path(given["output"])
    _check_destination(source, output, given)
    summary: dict[str, Counts] = {}
    for path, (content, counts) in _filled(model, source, given):
        destination = path if given["in_place"] else output / path.relative_to(source)
        # An unchanged file keeps its time, so that a build does not compile it again.
        if not (destination.is_file() and read_whole(destination) == content):
            destination.parent.mkdir(parents=True, exist_ok=True)
            with outputs.open_output(str(destination), () if given["in_place"] else protected, whole=True) as file:
                file.write(content)
        summary[str(destination)] = counts
    total = Counts(*map(sum, zip(*summary.values(), strict=True)))
    with outputs.writing() as write:
        if given["as_json"]:
            files = [{"path": name, **counts._asdict()} for name, counts in summary.items()]
            write([outputs.json_line({"files": files, "total": total._asdict()})])
        else:
            write(_table([*summary.items(), ("Total", total)] if len(summary) > 1 else summary.items()))


def _check_destination(source: Path, output: Path, given: options.Options) -> None:
    if given["in_place"] == (given["output"] != "-"):
        raise InputError(f"Give either --in-place to change {source} itself, or --output for a filled copy.")
    if not given["in_place"] and output.resolve().is_relative_to(source.resolve()):
        raise InputError(f"--output {output} is in the input folder. Name another, or give --in-place instead.")
    if not given["in_place"] and output.exists() and not output.is_dir():
        raise InputError(f"--output {output} is a file. For a folder of catalogues, name a folder.")


def _filled(model: Model, source: Path, given: options.Options) -> Iterable[tuple[Path, Filled]]:
    arguments = options.decoding_arguments(given)
    check_options(arguments)
    translator = translator_of(model, arguments)
    filler, profile = Filler(translator, arguments, given["redraft"]), translator.loaded.text
    if source.is_dir():
        return fill_folder(source, filler, bool(given["target_lang"] or profile.target_lang or profile.target_langs))
    if not (kind := recognise(source)).is_catalogue:
        raise InputError(f"--in-place is for catalogues, and would replace the text of {source}. Give --output.")
    return [(source, filler.fill(filler.open(source, kind)))]


def _table(rows: Iterable[tuple[str, Counts]]) -> Iterator[str]:
    yield "  ".join([*_HEADINGS, "File"])
    for name, counts in rows:
        yield "  ".join([*(f"{count:{len(title)},}" for count, title in zip(counts, _HEADINGS, strict=True)), name])
