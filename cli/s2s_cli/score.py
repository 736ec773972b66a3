from itertools import islice
from typing import Any

import click

from s2s_cli import options, outputs, test_sets


@click.command()
@options.model
@options.corpus()
@options.compute
def score(**given: Any) -> None:
    """Print the log-probability of each target given its source, one line for each pair.

    It is in nats, summed over the target's tokens and the end mark.
    """
    from seq2seq.data.corpus import Skips
    from seq2seq.inference import scoring

    loaded, workers = options.open_model(given)
    loaded.translation_model()  # which refuses a language model
    pairs = options.one(test_sets.open_corpora(given, loaded), "--target").pairs(Skips())
    with outputs.writing() as write:
        while window := list(islice(pairs, 4096)):
            encoded = scoring.encode_pairs(loaded, [pair.source for pair in window], [pair.target for pair in window])
            for pair, ids in zip(window, encoded, strict=True):
                scoring.require_scorable(ids, f"{pair.file}, line {pair.line}")
            write(f"{log_prob:.6f}" for log_prob in scoring.log_probs(loaded, workers, encoded))
