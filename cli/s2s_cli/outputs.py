"""Results to a file or a pipe, in UTF-8 whatever the locale."""

import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from seq2seq import files
from seq2seq.errors import InputError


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
