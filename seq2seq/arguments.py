"""Checks of what a program passes to our public functions."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from seq2seq.errors import ArgumentTypeError, InputError


def as_path(path: object) -> Path:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(name, str):
        raise ArgumentTypeError(f"The path must be a string or a Path, not {type(path).__name__}.")
    if "\0" in name:
        raise InputError("The path holds a NUL character.")
    return Path(name).expanduser()


def is_iterable(value: Any) -> bool:
    """Unlike a test for `Iterable`, this accepts a data set that has only `__getitem__`."""
    return hasattr(value, "__iter__") or hasattr(value, "__getitem__")


def as_texts(texts: Iterable[str]) -> list[str]:
    listed = list(texts) if is_iterable(texts) and not isinstance(texts, str) else None
    if listed is None or not all(isinstance(text, str) for text in listed):
        raise ArgumentTypeError("Give a list of strings, one for each sentence.")
    for number, text in enumerate(listed, 1):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InputError(f"Sentence {number} is not valid Unicode: it holds half of a surrogate pair.") from None
    return listed
