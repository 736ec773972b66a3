import json
from typing import Any

import click

from s2s_cli import options


@click.command()
@options.model
@options.corpus(several_targets=True)
@options.search
@click.option(
    "--bleu-tokenizer",
    type=click.Choice(["13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab"]),
    help="How sacreBLEU finds words.  [default: by the script of the references]",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.compute
def valid(**given: Any) -> None:
    """Translate a test set, and score the result by BLEU, chrF, exact matches and loss.

    \b
    s2s valid --model run --source test.en --target test.de
    """
    from seq2seq.inference.evaluation import TestSet, read_test_pairs
    from seq2seq.inference.translator import Translator

    search = options.search_options(given)
    bundle, workers = options.open_model(given)
    versions = [read_test_pairs([corpus], bundle.text.lowercase) for corpus in options.open_corpora(given, bundle)]
    test_set = TestSet(bundle, versions[0][0], [references for _, references in versions], given["bleu_tokenizer"])
    (translations,) = Translator(bundle, workers).stream([test_set.sources], search)
    scores = test_set.evaluate([translation.text for translation in translations], workers)
    if given["as_json"]:
        click.echo(json.dumps(scores._asdict()))
    else:
        click.echo(f"{scores}\n{scores.sentences} sentences; {scores.signature}")
