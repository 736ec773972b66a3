from typing import Any

import click

from s2s_cli import options, outputs
from seq2seq.errors import InputError


@click.command()
@options.model
@options.corpus()
@options.compute
def score(**given: Any) -> None:
    """Print the log-probability of each target given its source, one line for each pair.

    It is in nats, summed over the target's tokens and the end-of-sentence token.
    """
    model = options.load_model(given)
    files = options.one(options.corpus_paths(given["source"], given["target"], given["data"]), "--target")
    if files is None:
        raise InputError("Give the pairs to score: --source with --target, or --data.")
    log_probs = model.score_corpus(*files.values(), **{name: given[name] for name in options.READING})
    with outputs.writing() as write:
        for log_prob in log_probs:
            write([f"{log_prob:.6f}"])
