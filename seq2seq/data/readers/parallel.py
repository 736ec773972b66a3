"""Read two text files in which each line translates the same line of the other."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from pathlib import Path

from seq2seq.data.lines import read_lines
from seq2seq.data.readers.base import Document, Entry
from seq2seq.errors import InputError


def read_parallel(document: Document, target: Path) -> Iterator[Entry]:
    source = document.path
    pairs = zip_longest(*(read_lines(path, document.settings.encoding_of(path)) for path in (source, target)))
    previous = "", ""
    for line, (first, second) in enumerate(pairs, 1):
        if first is None or second is None:
            extra, blank = 0, True
            for one, other in chain([(first, second)], pairs):
                extra, blank = extra + 1, blank and not (one or other or "").strip()
            # Blank lines at the end are ignored, unless they hide that the shorter side's text ends sooner.
            shorter, longer = previous if first is None else previous[::-1]
            if blank and (shorter.strip() or not longer.strip()):
                return
            sources, targets = (line - 1, line - 1 + extra) if first is None else (line - 1 + extra, line - 1)
            raise InputError(
                f"{source} has {sources} lines, but {target} has {targets}. "
                "Each line of one must be the translation of the same line of the other."
            )
        previous = first, second
        yield line, first, second, None
