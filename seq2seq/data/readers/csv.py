"""Read CSV files as spreadsheets save them, with commas, semicolons, tabs or bars between the cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from seq2seq.data.lines import MAX_LINE_BYTES, read_table_lines
from seq2seq.data.readers import columns
from seq2seq.data.readers.base import Document, Entry, NotACorpusError
from seq2seq.data.readers.headers import find_header
from seq2seq.data.readers.missing import SPELLINGS, Quoted
from seq2seq.data.readers.rows import HEAD_ROWS, MAX_COLUMNS, Row, filled, take_lines
from seq2seq.data.readers.table import read_table
from seq2seq.errors import InputError

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_NO_DELIMITER = "\0"  # for a file of one column: no text holds a NUL
_QUOTED_SPELLING = re.compile(f'"({"|".join(map(re.escape, SPELLINGS))})"')


class QuoteError(csv.Error):
    def __init__(self, line: int) -> None:
        self.line = line


def read_csv(document: Document) -> Iterator[Entry]:
    lines = read_table_lines(document.path, document.encoding)
    head = take_lines(lines, HEAD_ROWS)
    if not any(line.strip() for line in head):
        return read_table(document, quoted_rows(document, chain(head, lines), ","))
    if declared := re.fullmatch(r'"?sep=([,;\t|])"?[\s,;]*', head[0], re.IGNORECASE):  # a convention of Excel's
        delimiter, head, first_line = declared[1], head[1:], 2
    else:
        delimiter, first_line = _find_delimiter(document, head), 1
    rows = quoted_rows(document, chain(head, lines), delimiter, first_line)
    return read_table(document, _of_even_width(document, sample(head, delimiter, first_line), delimiter, rows))


def _parse(lines: Iterable[str], delimiter: str, first_line: int = 1) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    written: list[str] = []  # the lines of the row that is being read

    def cleaned() -> Iterator[str]:
        for line in lines:
            written.append(line.replace("\r", " ").rstrip(" ") + "\n")  # the csv module would end a row at a stray CR
            yield written[-1]

    reader, start = csv.reader(cleaned(), delimiter=delimiter, skipinitialspace=True, strict=True), first_line
    try:
        for cells in reader:
            yield start, cells if SPELLINGS.isdisjoint(cells) else _with_quotes_noted(cells, written, delimiter)
            written.clear()
            start = first_line + reader.line_num
    except csv.Error:
        raise QuoteError(start) from None


def _with_quotes_noted(cells: list[str], written: list[str], delimiter: str) -> list[str]:
    """Tell "NA" from NA. The csv module does not, so the row is read again with a mark inside such quotes."""
    marked = (_QUOTED_SPELLING.sub(r'"\1?"', line) for line in written)
    again = next(csv.reader(marked, delimiter=delimiter, skipinitialspace=True))
    return [cell if cell == other else Quoted(cell) for cell, other in zip(cells, again, strict=True)]


def quoted_rows(document: Document, lines: Iterable[str], delimiter: str, first_line: int = 1) -> Iterator[Row]:
    """Parse the lines as CSV with this delimiter. A quote that is never closed raises InputError."""
    try:
        rows = _parse(lines, delimiter, first_line)
        for line, cells in rows:
            yield line, cells
            if "\n" in "".join(cells):
                document.note(f"a quoted cell runs over several lines, first at line {line}.")
                break
        yield from rows
    except QuoteError as error:
        raise document.error(
            error.line,
            "a cell begins with a quote, but does not end with one (within 1 MB). "
            'Inside quotes, write a quote twice: "Say ""hi""".',
        ) from None


def sample(head: list[str], delimiter: str, first_line: int = 1) -> list[Row]:
    """Return the rows of `head` that are not empty, up to the first that cannot be parsed or is cut off."""
    rows: list[Row] = []
    with suppress(QuoteError):
        for line, cells in _parse(head, delimiter, first_line):
            if filled(kept := cells[:MAX_COLUMNS]):
                rows.append((line, kept))
    return rows


def _find_delimiter(document: Document, head: list[str]) -> str:
    """Return the delimiter that reveals a header, or else the one that gives the most rows of equal width."""
    scores = {}
    for delimiter in _DELIMITERS:
        rows = sample(head, delimiter)
        if widths := Counter(len(cells) for _, cells in rows if len(cells) > 1):
            width = widths.most_common(1)[0][0]
            text = [cell for _, cells in rows if len(cells) == width for cell in cells]
            whole = widths[width] + sum(cell.count("\n") for cell in text)
            # Text has a space after its commas, and a program writes none after a delimiter.
            tight = sum(line.count(delimiter) - line.count(delimiter + " ") for line in head)
            header = find_header(document, rows)
            # A spreadsheet that separates its cells with semicolons puts no quotes around a sentence with a comma.
            is_punctuation = tight < widths[width] / 2
            if not (document.sources_only and is_punctuation and _has_one_column(document, rows, header)):
                scores[delimiter] = (header is not None, whole, tight >= widths[width])
    if not scores and document.sources_only:
        return _NO_DELIMITER
    if not scores:
        next(quoted_rows(document, head, ","), None)  # raises if an open quote is the cause
        raise NotACorpusError(f"{document.path} has only one column: no commas, semicolons or tabs part its lines.")
    best, *tied = (delimiter for delimiter, score in scores.items() if score == max(scores.values()))
    if tied:
        raise InputError(
            f"{document.path} is ambiguous: its columns may stand between {_DELIMITERS[best]} or between "
            f"{_DELIMITERS[tied[0]]}. Add a first line that says which, such as sep={tied[0]}"
        )
    if rival := next((other for other in scores if other != best and scores[other][:2] == scores[best][:2]), None):
        document.note(
            f"its columns are taken to stand between {_DELIMITERS[best]}, though {_DELIMITERS[rival]} would fit too. "
            f"A first line such as sep={rival} settles it."
        )
    return best


def _has_one_column(document: Document, rows: list[Row], header: int | None) -> bool:
    """Tell whether a table to translate has just one column.

    It has if its header is a single cell. With no header, it has if only column 1 is wanted and some row is one cell.
    """
    if header is not None:
        return len(rows[header][1]) == 1
    return set(columns.asked_for(document)) == {1} and any(len(cells) == 1 for _, cells in rows)


def _of_even_width(document: Document, first: list[Row], delimiter: str, rows: Iterator[Row]) -> Iterator[Row]:
    """Pass the rows on, but refuse one with an extra cell, which means that a delimiter has cut a sentence in two."""
    if (place := find_header(document, first)) is not None:
        title_lines, width = first[place][0], len(first[place][1])
    else:
        title_lines, width = 0, min((len(cells) for _, cells in first if filled(cells) > 1), default=2)
    for line, cells in rows:
        if len(cells) > width and line > title_lines and filled(cells[width:MAX_COLUMNS]):
            raise document.error(
                line,
                f"there are {len(cells)} cells, where other rows have {width}. "
                f"Put quotes around a cell that holds {_DELIMITERS[delimiter]}.",
            )
        yield line, cells
