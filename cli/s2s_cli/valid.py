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

    A language model is scored by its loss and perplexity on the text in --data.

    \b
    s2s valid --model run --source test.en --target test.de
    """
    from seq2seq.inference.evaluation import TestSet, read_test_pairs
    from seq2seq.inference.perplexity import TestText, read_test_text
    from seq2seq.inference.translator import Translator

    search = options.search_options(options.with_config_defaults(given, "beam"))
    bundle, workers = options.open_model(given)
    corpora, lowercase = options.open_corpora(given, bundle, options.read_settings(given)), bundle.text.lowercase
    if bundle.network.architecture.encoder is None:
        result = TestText(bundle, read_test_text(corpora, lowercase)).evaluate(workers)
        click.echo(json.dumps(result._asdict()) if given["as_json"] else result)
        return
    # Several targets are several references; the corpora of a config follow one another.
    versions = [
        read_test_pairs(one, lowercase) for one in ([[one] for one in corpora] if given["target"] else [corpora])
    ]
    test_set = TestSet(bundle, versions[0][0], [references for _, references in versions], given["bleu_tokenizer"])
    (translations,) = Translator(bundle, workers).stream([test_set.sources], search)
    scores = test_set.evaluate([translation.text for translation in translations], workers)
    if given["as_json"]:
        click.echo(json.dumps(scores._asdict()))
    else:
        click.echo(f"{scores}\n{scores.sentences} sentences; {scores.signature}")
