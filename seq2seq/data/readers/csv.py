"""Values between commas or semicolons, as spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from seq2seq.data.lines import MAX_LINE_BYTES, read_lines
from seq2seq.data.readers.base import Document, Entry, NotACorpusError
from seq2seq.data.readers.table import HEAD_ROWS, Row, filled, find_header, read_table
from seq2seq.errors import InputError

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}


class QuoteError(csv.Error):
    def __init__(self, line: int) -> None:
        self.line = line


def read_csv(document: Document) -> Iterator[Entry]:
    lines = read_lines(document.path, document.settings.encoding)
    head = list(islice(lines, HEAD_ROWS))
    if not any(line.strip() for line in head):
        return read_table(document, quoted_rows(document, chain(head, lines), ","))
    if declared := re.fullmatch(r'"?sep=([,;\t|])"?[\s,;]*', head[0], re.IGNORECASE):  # a convention of Excel's
        delimiter, head[0] = declared[1], ""
    else:
        delimiter = _find_delimiter(document, head)
    rows = quoted_rows(document, chain(head, lines), delimiter)
    return read_table(document, _of_even_width(document, head, delimiter, rows))


def _parse(lines: Iterable[str], delimiter: str, first_line: int = 1) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    # The csv module would end a row at a stray CR.
    cleaned = (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines)
    reader, start = csv.reader(cleaned, delimiter=delimiter, skipinitialspace=True, strict=True), first_line
    try:
        for cells in reader:
            yield start, cells
            start = first_line + reader.line_num
    except csv.Error:
        raise QuoteError(start) from None


def quoted_rows(document: Document, lines: Iterable[str], delimiter: str, first_line: int = 1) -> Iterator[Row]:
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


def sample(head: list[str], delimiter: str) -> list[Row]:
    """The rows up to the first that cannot be read this way, or that the end of `head` cuts off."""
    rows: list[Row] = []
    with suppress(QuoteError):
        rows.extend(row for row in _parse(head, delimiter) if filled(row[1]))
    return rows


def _find_delimiter(document: Document, head: list[str]) -> str:
    """The one under which a header appears, or else most lines are whole rows of the same width."""
    scores = {}
    for delimiter in _DELIMITERS:
        rows = sample(head, delimiter)
        if widths := Counter(len(cells) for _, cells in rows if len(cells) > 1):
            width = widths.most_common(1)[0][0]
            text = [cell for _, cells in rows if len(cells) == width for cell in cells]
            whole = widths[width] + sum(cell.count("\n") for cell in text)
            # Text has a space after its commas, and a program writes none after a delimiter.
            tight = sum(len(re.findall(rf"{re.escape(delimiter)}(?! )", line)) for line in head) >= widths[width]
            scores[delimiter] = (find_header(document, rows) is not None, whole, tight)
    if not scores:
        next(quoted_rows(document, head, ","))  # raises if an open quote is the cause
        raise NotACorpusError(f"{document.path} has only one column: no commas, semicolons or tabs part its lines.")
    best, *tied = (delimiter for delimiter, score in scores.items() if score == max(scores.values()))
    if tied:
        raise InputError(
            f"{document.path} is ambiguous: its columns may stand between {_DELIMITERS[best]} or between "
            f"{_DELIMITERS[tied[0]]}. Add a first line that says which, such as sep={tied[0]}"
        )
    return best


def _of_even_width(document: Document, head: list[str], delimiter: str, rows: Iterator[Row]) -> Iterator[Row]:
    """An extra cell means that a sentence was cut at a delimiter that it holds."""
    first = sample(head, delimiter)
    if (place := find_header(document, first)) is not None:
        title_lines, width = first[place][0], len(first[place][1])
    else:
        title_lines, width = 0, min((len(cells) for _, cells in first if filled(cells) > 1), default=2)
    for line, cells in rows:
        if len(cells) > width and line > title_lines and filled(cells[width:]):
            raise document.error(
                line,
                f"there are {len(cells)} cells, where other rows have {width}. "
                f"Put quotes around a cell that holds {_DELIMITERS[delimiter]}.",
            )
        yield line, cells
