from __future__ import annotations

import copy
import json
from typing import TYPE_CHECKING, Any

import click

from s2s_cli import options, streams

if TYPE_CHECKING:
    from seq2seq.inference.translator import Translation


@click.command()
@options.model
@click.option("--input", metavar="FILE", default="-", help="One sentence on each line.  [default: standard input]")
@click.option("--output", metavar="FILE", default="-", help="[default: standard output]")
@options.encoding
@options.search
@click.option("--nbest", metavar="N", type=int, help="Print the N best translations of each line, best first.")
@click.option("--format", type=click.Choice(["text", "jsonl"]), default="text", help="jsonl adds sources and scores.")
@options.compute
def test(**given: Any) -> None:
    """Translate: one line out for each line in.

    \b
    echo "A dog runs." | s2s test --model run
    s2s test --model run --input test.en --output test.de
    """
    from seq2seq.config.loading import check
    from seq2seq.config.settings import ReadingSettings
    from seq2seq.inference.translator import Translator

    given = dict(options.with_config_defaults(given, "input", "output", "beam"))
    search = options.search_options(given)
    encoding = check(ReadingSettings, {"encoding": given["encoding"] or "utf-8"}, "--").encoding
    translator = Translator(*options.open_model(given))
    windows = streams.read_windows(given["input"], encoding)
    with streams.writing(given["output"], given["input"]) as write:
        for translations in translator.stream(windows, search):
            if given["format"] == "jsonl":
                write(_as_json(translation, given["nbest"] is not None) for translation in translations)
            else:
                write(candidate.text for translation in translations for candidate in translation.nbest)


translate = copy.copy(test)
translate.name, translate.short_help = "translate", "The same as test."


def _as_json(translation: Translation, with_nbest: bool) -> str:
    nbest = [{"translation": text, "score": round(score, 6)} for text, score in translation.nbest]
    line = json.dumps(
        {"source": translation.source, **nbest[0], **({"nbest": nbest} if with_nbest else {})}, ensure_ascii=False
    )
    # JSON allows these in a string, but some programs would break the line at them.
    return line.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
