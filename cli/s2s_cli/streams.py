"""The lines or rows to translate, from a file or a pipe."""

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
    from seq2seq.config.settings import ReadingSettings


def read_windows(name: str, settings: ReadingSettings) -> Iterator[list[str]]:
    """Windows of lines: as many as are at hand, so a pipe that is fed line by line is answered line by line."""
    from seq2seq.data.lines import line_blocks, read_line_blocks

    encoding = settings.encoding_of(Path(name))
    if name == "-":
        return line_blocks(cast(io.BufferedIOBase, sys.stdin.buffer), "The input", encoding)
    blocks = read_line_blocks(Path(name), encoding)
    return _joined(blocks) if Path(name).is_file() else blocks


def _joined(blocks: Iterator[list[str]]) -> Iterator[list[str]]:
    """Larger windows, at whose ends the threads wait for each other less often. Lines before an error still come."""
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


def read_table(name: str, settings: ReadingSettings) -> Iterator[list[str]]:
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
