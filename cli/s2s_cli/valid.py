import json
from contextlib import nullcontext
from typing import Any

import click

from s2s_cli import options, outputs, test_sets
from seq2seq.errors import InputError


@click.command()
@options.model
@options.corpus(several_targets=True)
@options.search
@options.bleu_tokenizer
@click.option("--output", metavar="FILE", help="Keep the translations here.")
@options.as_json
@options.compute
def valid(**given: Any) -> None:
    """Translate a test set, and score the result by BLEU, chrF, exact matches and loss.

    A language model is scored by its loss and perplexity on the text in --data.

    \b
    s2s valid --model run --source test.en --target test.de
    """
    from seq2seq.inference.evaluation import TestSet
    from seq2seq.inference.perplexity import TestText, read_test_text

    search = options.search_options(options.with_config_defaults(given, "beam"))
    loaded, workers = options.open_model(given)
    corpora, lowercase = test_sets.open_corpora(given, loaded, options.read_settings(given)), loaded.text.lowercase
    if loaded.network.config.encoder is None:
        if given["output"]:
            raise InputError("--output keeps translations, and a language model makes none.")
        result = TestText(loaded, read_test_text(corpora, lowercase)).evaluate(workers)
        click.echo(json.dumps(result._asdict()) if given["as_json"] else result)
        return
    pairs, references = test_sets.read_test_set(given, corpora, lowercase)
    test_set = TestSet(loaded, [pair.source for pair in pairs], references, given["bleu_tokenizer"])
    read = [*(file for corpus in corpora for file in corpus.files), *options.files_read(given)]
    with outputs.writing(given["output"], read) if given["output"] else nullcontext(lambda lines: None) as write:
        write(hypotheses := test_sets.translate_test_set(given, loaded, workers, corpora, pairs, search))
    scores = test_set.evaluate(hypotheses, workers)
    if given["as_json"]:
        click.echo(json.dumps(scores._asdict()))
    else:
        click.echo(f"{scores}\n{scores.sentences} sentences; {scores.signature}")
