"""Two text files, whose lines translate each other."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from seq2seq.data.lines import read_lines
from seq2seq.data.readers.base import Document, Entry
from seq2seq.errors import InputError


def read_parallel(document: Document, target: Path) -> Iterator[Entry]:
    source, encoding = document.path, document.settings.encoding
    pairs = zip_longest(read_lines(source, encoding), read_lines(target, encoding))
    for line, (first, second) in enumerate(pairs, 1):
        if first is None or second is None:
            shorter, longer = line - 1, line + sum(1 for _ in pairs)
            sources, targets = (shorter, longer) if first is None else (longer, shorter)
            raise InputError(
                f"{source} has {sources} lines, but {target} has {targets}. "
                "Each line of one must be the translation of the same line of the other."
            )
        yield line, first, second, None
