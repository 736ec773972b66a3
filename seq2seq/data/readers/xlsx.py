"""Read Excel workbooks. A row's number takes the place of a line number."""

from collections.abc import Iterator

from seq2seq.data.readers.base import Document, Entry, NotACorpusError
from seq2seq.data.readers.headers import find_header
from seq2seq.data.readers.number_formats import Unformatted
from seq2seq.data.readers.rows import Row, filled, take_head
from seq2seq.data.readers.table import read_table
from seq2seq.data.readers.workbook import Sheet, Workbook


def read_xlsx(document: Document) -> Iterator[Entry]:
    workbook = Workbook(document)
    count, first = 0, ""
    for sheet in _chosen_sheets(document, workbook):
        document.note(f"reading the sheet '{sheet.title}'.")
        rows = workbook.rows(sheet)
        for entry in read_table(document, _with_empty_rows(rows) if document.sources_only else rows):
            if unformatted := [cell for cell in entry[1:3] if isinstance(cell, Unformatted)]:
                count += len(unformatted)
                first = first or f"'{unformatted[0]}' in row {entry[0]}"
            yield entry
    if count:
        document.warn(
            f"{count:,} {'cell has' if count == 1 else 'cells have'} a number format that is not applied, such as that "
            f"of a date or a time. The first is read as {first}. To read what they show, save the sheet as CSV."
        )


def _chosen_sheets(document: Document, workbook: Workbook) -> list[Sheet]:
    """Choose the first sheet with a header and all with the same header; or else the first with enough columns."""
    min_columns = 1 if document.sources_only else 2
    headers: dict[Sheet, list[str] | None] = {}
    for sheet in workbook.visible_sheets:
        head = take_head(workbook.rows(sheet))
        if any(filled(cells) >= min_columns for _, cells in head):
            place = find_header(document, head)
            headers[sheet] = None if place is None else [cell.strip() for cell in head[place][1] if cell.strip()]
    if not headers:
        lacking = "any text" if document.sources_only else "two columns of text"
        raise NotACorpusError(f"{document.path} has no visible sheet with {lacking}.")
    first = next(filter(None, headers.values()), None)
    chosen = [sheet for sheet in headers if headers[sheet] == first] if first else list(headers)[:1]
    for sheet in headers:
        if sheet != chosen[0] and (not first or headers[sheet] != first):
            document.note(f"the sheet '{sheet.title}' is not read, since its header is not the same.")
    return chosen


def _with_empty_rows(rows: Iterator[Row]) -> Iterator[Row]:
    last = 0
    for number, cells in rows:
        yield from ((empty, ()) for empty in range(last + 1, number))
        yield number, cells
        last = number
