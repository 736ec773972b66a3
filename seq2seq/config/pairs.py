"""The value of a corpus's `pairs` setting: pairs that a program holds in memory, or the file that a run keeps them in.

The file has one JSON object on each line: {"source": "a dog", "target": "ein Hund"}.
"""

import hashlib
import json
import os
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Set
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from seq2seq import files
from seq2seq.arguments import is_iterable
from seq2seq.caching import cached_property
from seq2seq.errors import InputError

FOLDER = "pairs"  # of a run, which keeps its pairs there

_EXAMPLE = '[("a dog", "ein Hund"), ("a cat", "eine Katze")]'


class Pairs(ABC):
    """(source, target) pairs that can be read any number of times. Their text never shows in a dump of the settings."""

    name: str  # what messages and stored settings call them

    @abstractmethod
    def __iter__(self) -> Iterator[tuple[str, str]]: ...

    @cached_property
    def sha256(self) -> str:
        """The SHA-256 of the pairs' file, so pairs in memory and their saved copy have the same one."""
        digest = hashlib.sha256()
        for line in self._lines():
            digest.update(line)
        return digest.hexdigest()

    def save(self, path: Path) -> None:
        with files.replacing(path) as spare, spare.open("wb") as file:
            file.writelines(self._lines())

    @abstractmethod
    def _lines(self) -> Iterator[bytes]:
        """Yield the lines of the pairs' file."""

    def __repr__(self) -> str:
        return f"<{self.name}>"


class PairsInMemory(Pairs):
    """A checked copy of any iterable of pairs. `key` is the setting that gave them, such as data.train.pairs."""

    def __init__(self, items: Any, key: str) -> None:
        self.name = key
        if isinstance(items, Mapping):
            raise InputError(f"{key} is a mapping. If it maps sources to targets, give its items().")
        if hasattr(items, "columns"):  # Iterating over a data frame gives its columns, not its rows.
            raise InputError(f"{key} is a table. Give two of its columns, as in zip(table['en'], table['de']).")
        if isinstance(items, bytes) or not is_iterable(items):
            raise InputError(f"{key} should be a list such as {_EXAMPLE}, not {type(items).__name__}.")
        self._pairs = [self._checked(item, index) for index, item in enumerate(items)]
        if not self._pairs:
            raise InputError(f"{key} is empty. If it is an iterator or a generator, it may have been used up already.")
        if isinstance(items, set | frozenset):
            self._pairs.sort()  # A set's order differs from one process to the next, and the run could not resume.

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return iter(self._pairs)

    def _lines(self) -> Iterator[bytes]:
        quote = json.JSONEncoder(ensure_ascii=False).encode
        for source, target in self._pairs:
            yield f'{{"source": {quote(source)}, "target": {quote(target)}}}\n'.encode()

    def _checked(self, item: Any, index: int) -> tuple[str, str]:
        is_ordered = isinstance(item, tuple | list) or (
            is_iterable(item) and not isinstance(item, str | bytes | Mapping | Set)
        )
        sides = tuple(islice(item, 3)) if is_ordered else ()
        if len(sides) != 2:
            raise InputError(
                f"{self.name}[{index}] should be a source and a target, but is {reprlib.repr(item)}. "
                f"Give a list such as {_EXAMPLE}."
            )
        for side, text in zip(("source", "target"), sides, strict=True):
            if problem := _text_problem(text):
                raise InputError(f"The {side} of {self.name}[{index}] {problem}. Correct that pair, or leave it out.")
        return sides


class PairsFile(Pairs):
    """The file that `Pairs.save` wrote. It is not opened until the pairs are read."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for number, line in enumerate(self._lines(), 1):
            yield self._parsed(line, number)

    def _lines(self) -> Iterator[bytes]:
        try:
            with Path(self.name).expanduser().open("rb") as file:
                yield from file
        except OSError as error:
            raise InputError(
                f"Cannot read the pairs in {self.name}: {error.strerror}. "
                "If a run kept them there, seq2seq.train writes the file again when it is given the same pairs."
            ) from None

    def _parsed(self, line: bytes, number: int) -> tuple[str, str]:
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict) or _text_problem(record.get("source")) or _text_problem(record.get("target")):
            raise InputError(
                f"{self.name}, line {number}: this is not a pair as a run saves it. "
                "Name a corpus in any other format with `path`, not with `pairs`."
            )
        return record["source"], record["target"]


def _text_problem(text: object) -> str | None:
    """Say why this cannot be one side of a pair, or return None if it can."""
    if not isinstance(text, str):
        return f"should be a string, but is {reprlib.repr(text)}"
    try:
        text.encode()
    except UnicodeEncodeError:
        return "is not valid Unicode: it holds half of a surrogate pair"
    return None


def as_pairs(value: object, key: str = "pairs") -> Pairs:
    """Return the pairs that a setting gives. A path names their file, and anything else has to hold them."""
    if isinstance(value, Pairs):
        return value
    if isinstance(value, str | os.PathLike):
        return PairsFile(os.fsdecode(value))
    return PairsInMemory(value, key)


PairsSetting = Annotated[
    Pairs, PlainValidator(lambda value: as_pairs(value)), PlainSerializer(lambda pairs: pairs.name, return_type=str)
]
