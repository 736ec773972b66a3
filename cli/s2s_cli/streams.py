"""Reading the lines or rows to translate, from a file or a pipe."""

from __future__ import annotations

import io
import shutil
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, cast

from seq2seq.errors import InputError

if TYPE_CHECKING:
    from s2s_cli.options import Options
    from seq2seq import Model
    from seq2seq.config.settings import ReadingSettings


def read_input(options: Options, model: Model) -> Iterator[list[str]]:
    """Return the sources in --input as windows, which are lists that are translated together."""
    from seq2seq.inference.keywords import reading_settings
    from seq2seq.inference.model import loaded_of

    profile = loaded_of(model).text
    if not options["columns"]:
        return _read_lines(options["input"], reading_settings(options, profile))
    # A table's reader wants a target column too. None is needed here, so the source's stands in for it.
    source = options["columns"].partition(",")[0]
    settings = reading_settings(options, profile, [source, source.partition("+")[0].strip()] if source else None)
    if settings.has_features != bool(profile.columns):
        trained = f"with features: {profile.columns[0]}" if profile.columns else "with no features"
        raise InputError(f"--columns {options['columns']} does not suit the model, which was trained {trained}.")
    return _read_table(options["input"], settings)


def _read_lines(name: str, settings: ReadingSettings) -> Iterator[list[str]]:
    """A window holds as many lines as are at hand, so a pipe that is fed line by line is answered line by line."""
    from seq2seq.data.lines import line_blocks, read_line_blocks

    encoding = settings.encoding_of(Path(name))
    if name == "-":
        return line_blocks(cast(io.BufferedIOBase, sys.stdin.buffer), "The input", encoding)
    blocks = read_line_blocks(Path(name), encoding)
    return _joined(blocks) if Path(name).is_file() else blocks


def _joined(blocks: Iterator[list[str]]) -> Iterator[list[str]]:
    """Join a file's blocks into larger windows, since the threads wait for each other at the end of each.

    If a block cannot be read, the lines before it are still yielded.
    """
    window: list[str] = []
    try:
        for count, block in enumerate(blocks, 1):
            window += block
            if count % 3 == 0 or len(window) > 10_000:
                yield window
                window = []
    except InputError:
        yield window
        raise
    yield window


def _read_table(name: str, settings: ReadingSettings) -> Iterator[list[str]]:
    """Yield windows of sources, one for each row of a table. A table that comes through a pipe is taken for TSV."""
    import tempfile

    from seq2seq.config.settings import CorpusSettings
    from seq2seq.data.corpus import Corpus

    with tempfile.TemporaryDirectory() as folder:
        if name == "-":
            with Path(name := f"{folder}/input").open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        sources = Corpus(CorpusSettings(path=name), settings).sources()
        while window := list(islice(sources, 4096)):
            yield window
