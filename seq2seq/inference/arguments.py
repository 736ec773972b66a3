"""Checks of what a program passes to `load` and to a `Model`."""

import os
from collections.abc import Iterable
from pathlib import Path

from seq2seq.errors import ArgumentTypeError, InputError


def as_path(path: object) -> Path:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(name, str):
        raise ArgumentTypeError(f"The path must be a string or a Path, not {type(path).__name__}.")
    if "\0" in name:
        raise InputError("The path holds a NUL character.")
    return Path(name).expanduser()


def as_texts(texts: Iterable[str]) -> list[str]:
    listed = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else None
    if listed is None or not all(isinstance(text, str) for text in listed):
        raise ArgumentTypeError("Give a list of strings, one for each sentence.")
    for number, text in enumerate(listed, 1):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"Sentence {number} is not valid Unicode: it holds half of a surrogate pair.") from None
    return listed
