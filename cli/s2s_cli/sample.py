import sys
from typing import Any

import click

from s2s_cli import options


@click.command()
@options.model
@click.option("--prompt", metavar="TEXT", default="", help="The text to continue.")
@click.option("--length", metavar="N", default=200, show_default=True, help="Tokens to add.")
@click.option("--temperature", metavar="T", default=1.0, show_default=True, help="Lower is tamer; 0 is greedy.")
@click.option("--top-k", metavar="K", type=int, help="Draw from the K likeliest tokens only; 1 is greedy.")
@click.option("--top-p", metavar="P", default=1.0, help="Draw from the fewest tokens that have probability P together.")
@click.option("--seed", metavar="N", type=int, help="The same seed gives the same text.  [default: a new one]")
@options.precision
@options.compute
def sample(**given: Any) -> None:
    """Generate text from a language model: the prompt, and its continuation as it comes.

    \b
    s2s sample --model run --prompt "ROMEO:" --length 500 --temperature 0.8
    """
    from seq2seq.inference.generation import continue_text
    from seq2seq.search.sampling import SamplingOptions

    sampling = SamplingOptions(given["temperature"], given["top_k"], given["top_p"], given["seed"])
    loaded, workers = options.open_model(given)
    for piece in continue_text(loaded, given["prompt"], given["length"], sampling, workers):
        sys.stdout.buffer.write(piece.encode())
        sys.stdout.buffer.flush()
    sys.stdout.buffer.write(b"\n")
