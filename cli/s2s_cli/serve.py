"""`s2s serve`."""

from pathlib import Path
from typing import Any

import click

from s2s_cli import options
from seq2seq.errors import needs_extra


@click.command()
@click.option("--model", metavar="DIR", multiple=True, required=True, help="Give it once for each language pair.")
@click.option(
    "--host", metavar="ADDRESS", default="127.0.0.1", show_default=True, help="0.0.0.0 opens it to the network."
)
@click.option(
    "--port", metavar="N", type=click.IntRange(0, 65535), default=5000, show_default=True, help="0 takes a free one."
)
@click.option("--allow-host", metavar="NAME", multiple=True, help="A further host name that clients reach it by.")
@click.option("--api-key-file", metavar="FILE", type=Path, help="Keys, one on each line. Requests then need one.")
@click.option("--corrections", metavar="FILE", type=Path, help="Take corrections, use them, and keep them here.")
@click.option("--source-lang", metavar="TAG", help="The source language of a model that names none.")
@click.option("--target-lang", metavar="TAG", help="Likewise; or the one to serve of a multilingual model.")
@options.encoding
@options.search
@options.compute
def serve(**given: Any) -> None:
    """Serve models over HTTP, with LibreTranslate's API and a page.

    \b
    s2s serve --model run
    s2s serve --model en-de --model de-en --corrections corrections.jsonl
    """
    with needs_extra("serve", "s2s serve"):
        import aiohttp  # noqa: F401
    from seq2seq.serving import server

    settings = server.ServerSettings(
        host=given["host"],
        port=given["port"],
        allowed_hosts=given["allow_host"],
        key_file=given["api_key_file"],
        corrections=given["corrections"],
        threads=given["threads"],
        device=given["device"] or "cpu",
    )
    server.serve(given["model"], options.decoding_arguments(given), settings)
