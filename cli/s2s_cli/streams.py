"""Lines from a file or a pipe, and lines to one, in UTF-8 whatever the locale."""

from __future__ import annotations

import functools
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from seq2seq import files
from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq.config.settings import ReadingSettings


def read_windows(name: str, encoding: str) -> Iterator[list[str]]:
    """Windows of lines: as many as are at hand, so a pipe that is fed line by line is answered line by line."""
    from seq2seq.data.lines import line_blocks, read_line_blocks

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
    """Windows of the sources in the rows of a table. One that comes through a pipe is taken for TSV."""
    import tempfile

    from seq2seq.config.settings import CorpusSettings
    from seq2seq.data.corpus import Corpus, Skips

    with tempfile.TemporaryDirectory() as folder:
        if name == "-":
            with Path(name := f"{folder}/input").open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        pairs = Corpus(CorpusSettings(path=name), settings).pairs(Skips())
        while window := [pair.source for pair in islice(pairs, 4096)]:
            yield window


@contextmanager
def writing(name: str = "-", inputs: Iterable[str | None] = ()) -> Iterator[Callable[[Iterable[str]], None]]:
    """A function that writes lines and flushes them."""
    with open_output(name, inputs) as file:
        yield functools.partial(_write, file)


@contextmanager
def open_output(name: str, inputs: Iterable[str | None]) -> Iterator[BinaryIO]:
    """A file that is there is replaced only if all goes well, and never if it is one of the inputs or in one."""
    if name == "-":
        yield sys.stdout.buffer
        return
    path = Path(name)
    with ExitStack() as stack:
        try:
            if path.is_file():
                for read in filter(None, inputs):
                    given = Path(read).expanduser()
                    same = os.path.samestat(path.stat(), os.fstat(0) if read == "-" else given.stat())
                    if same or path.resolve().is_relative_to(given.resolve()):
                        raise InputError(f"--output {name} is an input file, which would be lost. Name another file.")
                path.open("ab").close()  # a file that may not be written may not be replaced either
                old, path = path, stack.enter_context(files.replacing(path.resolve()))
                path.touch()
                shutil.copymode(old, path)
            file = stack.enter_context(path.open("wb"))
        except OSError as error:
            raise InputError(f"Cannot write --output {name}: {error.strerror}.") from None
        yield file


def _write(file: BinaryIO, lines: Iterable[str]) -> None:
    file.write("".join(f"{line}\n" for line in lines).encode())
    file.flush()
