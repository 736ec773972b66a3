"""Writing results to a file or a pipe, in UTF-8 whatever the locale."""

import functools
import io
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from seq2seq import files
from seq2seq.data.unpacking import COMPRESSED
from seq2seq.errors import InputError
from seq2seq.storage.protected_files import check_output

Inputs = Iterable[str | Path | None]


def buffer_stdout() -> None:
    """Buffer standard output even under PYTHONUNBUFFERED, where a write cut short by a full disk raises no error."""
    raw = getattr(sys.stdout, "buffer", None)
    if isinstance(raw, io.RawIOBase):
        descriptor = io.FileIO(raw.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(descriptor), sys.stdout.encoding, sys.stdout.errors)


def abandon_stdout() -> None:
    """Drop what could not be written. Python would try again at exit, complain, and change the exit status."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def writing(name: str = "-", inputs: Inputs = ()) -> Iterator[Callable[[Iterable[str]], None]]:
    """Yield a function that writes lines and flushes them."""
    with open_output(name, inputs) as file:
        yield functools.partial(_write, file)


@contextmanager
def open_output(name: str, inputs: Inputs, whole: bool = False) -> Iterator[BinaryIO]:
    """Open --output, which may not be one of the `inputs`. The name `-` is standard output.

    An existing file is replaced only if all goes well. After a failure a new file keeps what was written, unless it
    has to be `whole`.
    """
    if name == "-":
        yield sys.stdout.buffer
        return
    path = Path(name)
    with ExitStack() as stack:
        try:
            check_output(path, inputs)
            # /dev/stdout may lead to a log that others write to as well, which must not be replaced.
            is_stream = name.startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))
            if path.is_file() and not is_stream:
                path.open("ab").close()  # A file that may not be written may not be replaced either.
                old, path = path, stack.enter_context(files.replacing(path.resolve()))
                path.touch()
                shutil.copymode(old, path)
            elif whole and not path.exists() and not path.is_symlink():
                path = stack.enter_context(files.replacing(path))
            file: BinaryIO = stack.enter_context(path.open("ab" if is_stream else "wb"))
        except OSError as error:
            raise InputError(f"Cannot write --output {name}: {error.strerror}.") from None
        if Path(name).suffix.lower() in COMPRESSED:
            from xopen import xopen

            packing: Any = Path(name).suffix.lower()[1:]
            file = stack.enter_context(xopen(file, "wb", threads=0, format=packing))
        yield file


def check_not_among(name: str, inputs: Inputs) -> None:
    """Refuse an --output that is one of these inputs, which became known only after `open_output` was called."""
    if name != "-":
        check_output(Path(name), inputs)


def json_line(record: object) -> str:
    """Return JSON on one line, with its text readable."""
    line = json.dumps(record, ensure_ascii=False)
    # JSON allows these characters in a string, but some programs would break the line at them.
    return line.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")


def _write(file: BinaryIO, lines: Iterable[str]) -> None:
    file.write("".join(f"{line}\n" for line in lines).encode())
    file.flush()
