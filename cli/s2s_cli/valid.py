import functools
import json
from collections.abc import Iterable
from typing import Any

import click

from s2s_cli import options, outputs
from seq2seq.errors import InputError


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
@click.option("--robustness", is_flag=True, help="Also measure what numbers, names, capitals and the like do to it.")
@options.as_json
@options.compute
def valid(**given: Any) -> None:
    """Translate a test set, and score the result by BLEU, chrF, exact matches, edit distance and loss.

    A language model is scored by its loss and perplexity on the text in --data.

    \b
    s2s valid --model run --source test.en --target test.de
    """
    output = given["output"]
    if given["format"] == "jsonl" and not output:
        raise InputError("--format jsonl writes the result for each item to a file. Name that file with --output.")
    decoding = options.decoding_arguments(options.with_config_defaults(given, "beam"))
    evaluate = functools.partial(
        options.load_model(given).evaluate_corpus,
        *options.corpus_arguments(given),
        config=options.read_settings(given),
        columns=given["columns"],
        bleu_tokenizer=given["bleu_tokenizer"],
        robustness=given["robustness"],
        **decoding,
    )
    if output:
        with outputs.open_output(output, options.files_read(given), whole=True) as file:
            # Which files of a folder are read depends on the model's languages, so the model has to name them.
            scores = evaluate(items=True, check_files=functools.partial(outputs.check_not_among, output))
            file.write(_as_lines(scores.pop("items"), given["format"]).encode())
    else:
        scores = evaluate()
    click.echo(json.dumps(scores) if given["as_json"] else _summary(scores))


def _as_lines(items: Iterable[dict[str, Any]], format: str) -> str:
    if format == "jsonl":
        return "".join(outputs.json_line(item) + "\n" for item in items)
    return "".join(item["translation"] + "\n" for item in items)


def _summary(scores: dict[str, Any]) -> str:
    from seq2seq.evaluation.metrics import Scores
    from seq2seq.inference.perplexity import TextScores
    from seq2seq.inference.robustness import Robustness

    if "perplexity" in scores:
        return str(TextScores(**scores))
    robustness = scores.pop("robustness", None)
    summary = f"{Scores.from_dict(scores)}\n{scores['sentences']} sentences; {scores['signature']}"
    return f"{summary}\n\n{Robustness(**robustness)}" if robustness else summary
