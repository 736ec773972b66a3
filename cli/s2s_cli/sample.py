"""`s2s sample`."""

import sys
from typing import Any

import click

from s2s_cli import options


@click.command()
@options.model
@click.option("--prompt", metavar="TEXT", default="", help="The text to continue.")
@click.option("--length", metavar="N", default=200, show_default=True, help="Tokens to add.")
@options.sampling
@options.precision
@options.compute
def sample(**given: Any) -> None:
    """Generate text from a language model: the prompt, and its continuation as it comes.

    \b
    s2s sample --model run --prompt "ROMEO:" --length 500 --temperature 0.8
    """
    sampling = {name: given[name] for name in ("temperature", "top_k", "top_p", "seed")}
    for text in options.load_model(given).sample_stream(given["prompt"], given["length"], **sampling):
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
    sys.stdout.buffer.write(b"\n")
