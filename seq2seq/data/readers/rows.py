"""The `Row` that every table format yields, and helpers for the first rows of a table."""

from collections.abc import Iterator, Sequence
from itertools import islice

from seq2seq.data.readers.base import Document

Row = tuple[int, Sequence[str]]  # its line, and its cells

HEAD_ROWS = 200  # the layout is judged by so many rows
MAX_COLUMNS = 1000
_HEAD_CHARACTERS = 2 * 2**20


def filled(cells: Sequence[str]) -> int:
    """Count the cells that are not blank."""
    return len(list(filter(str.strip, filter(None, cells))))


def take_head(rows: Iterator[Row]) -> list[Row]:
    """Take the first rows that are not empty."""
    return list(islice((row for row in rows if filled(row[1])), HEAD_ROWS))


def take_lines(lines: Iterator[str], most: int) -> list[str]:
    """Take the next lines, and fewer than `most` if they are very long."""
    taken, size = [], 0
    for line in islice(lines, most):
        taken.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS:
            break
    return taken


def within_limit(document: Document, rows: Iterator[Row]) -> Iterator[Row]:
    """Cut each row off after the last column that is read."""
    for line, cells in rows:
        if len(cells) > MAX_COLUMNS:
            if any(islice(cells, MAX_COLUMNS, None)):
                warn_of_far_cells(document)
            cells = cells[:MAX_COLUMNS]
        yield line, cells


def warn_of_far_cells(document: Document) -> None:
    document.warn(f"cells beyond the limit of {MAX_COLUMNS:,} columns are not read.")
