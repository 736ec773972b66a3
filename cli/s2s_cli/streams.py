"""Lines from a file or a pipe, and lines to one, in UTF-8 whatever the locale."""

import functools
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from seq2seq import files
from seq2seq.errors import InputError


def read_windows(name: str, encoding: str) -> Iterator[list[str]]:
    """Windows of lines: as many as are at hand, so a pipe that is fed line by line is answered line by line."""
    from seq2seq.data.lines import line_blocks, read_line_blocks

    if name == "-":
        return line_blocks(cast(io.BufferedIOBase, sys.stdin.buffer), "The input", encoding)
    if not Path(name).exists():
        raise InputError(f"--input {name} does not exist.")
    return read_line_blocks(Path(name), encoding)


@contextmanager
def writing(name: str = "-", input_name: str = "-") -> Iterator[Callable[[Iterable[str]], None]]:
    """A function that writes lines and flushes them. A file that is there is replaced only if all goes well."""
    if name == "-":
        yield functools.partial(_write, sys.stdout.buffer)
        return
    path = Path(name)
    with ExitStack() as stack:
        try:
            if path.is_file():
                if os.path.samestat(path.stat(), os.fstat(0) if input_name == "-" else Path(input_name).stat()):
                    raise InputError(f"--output {name} is the input file, which would be lost. Name another file.")
                path.open("ab").close()  # a file that may not be written may not be replaced either
                old, path = path, stack.enter_context(files.replacing(path.resolve()))
                path.touch()
                shutil.copymode(old, path)
            file = stack.enter_context(path.open("wb"))
        except OSError as error:
            raise InputError(f"Cannot write --output {name}: {error.strerror}.") from None
        yield functools.partial(_write, file)


def _write(file: BinaryIO, lines: Iterable[str]) -> None:
    file.write("".join(f"{line}\n" for line in lines).encode())
    file.flush()
