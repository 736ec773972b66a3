from typing import Any

import click

from s2s_cli import options, outputs, test_sets


@click.command()
@options.model
@options.corpus()
@options.compute
def score(**given: Any) -> None:
    """Print the log-probability of each target given its source, one line for each pair.

    It is in nats, summed over the target's tokens and the end-of-sentence token.
    """
    from seq2seq.inference.model import loaded_of, workers_of
    from seq2seq.inference.scoring import score_corpus

    model = options.load_model(given)
    loaded = loaded_of(model)
    loaded.translation_model()  # which refuses a language model
    corpus = options.one(test_sets.open_files(given, loaded.text).corpora, "--target")
    with outputs.writing() as write:
        for log_probs in score_corpus(loaded, workers_of(model), corpus):
            write(f"{log_prob:.6f}" for log_prob in log_probs)
