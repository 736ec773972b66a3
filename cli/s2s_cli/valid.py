import functools
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from s2s_cli import options, outputs, test_sets
from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq.inference.evaluation import ItemResult


@click.command()
@options.model
@options.corpus(several_targets=True)
@options.search
@options.bleu_tokenizer
@click.option("--output", metavar="FILE", help="Keep the translations here.")
@click.option(
    "--format",
    type=click.Choice(["text", "jsonl"]),
    default="text",
    help="Of --output. With jsonl, each line also has the source, the reference and whether it is correct.",
)
@options.as_json
@options.compute
def valid(**given: Any) -> None:
    """Translate a test set, and score the result by BLEU, chrF, exact matches, edit distance and loss.

    A language model is scored by its loss and perplexity on the text in --data.

    \b
    s2s valid --model run --source test.en --target test.de
    """
    from seq2seq import tasks
    from seq2seq.inference.evaluation import EvaluationRequest
    from seq2seq.inference.model import loaded_of, translate_corpus, workers_of

    if given["format"] == "jsonl" and not given["output"]:
        raise InputError("--format jsonl writes the result for each item to a file. Name that file with --output.")
    decoding = options.decoding_arguments(options.with_config_defaults(given, "beam"))
    model = options.load_model(given)
    loaded = loaded_of(model)
    test_files = test_sets.open_files(given, loaded.text, options.read_settings(given))
    translate = functools.partial(translate_corpus, model, keywords=decoding)
    request = EvaluationRequest(test_files, translate, given["bleu_tokenizer"])

    # The task decides whether the files hold pairs or running text. For pairs it does what Model.evaluate_corpus does.
    if given["output"]:
        loaded.translation_model()  # which refuses a language model, since that has no translations to keep
        inputs = [*(file for corpus in test_files.corpora for file in corpus.files), *options.files_read(given)]
        with outputs.open_output(given["output"], inputs, whole=True) as file:
            evaluation = tasks.of(loaded).evaluate(loaded, workers_of(model), request)
            file.write(_as_lines(evaluation.items, given["format"]).encode())
    else:
        evaluation = tasks.of(loaded).evaluate(loaded, workers_of(model), request)
    click.echo(json.dumps(evaluation.scores) if given["as_json"] else evaluation.summary)


def _as_lines(items: "Iterable[ItemResult]", format: str) -> str:
    if format == "jsonl":
        return "".join(outputs.json_line(item._asdict()) + "\n" for item in items)
    return "".join(item.translation + "\n" for item in items)
