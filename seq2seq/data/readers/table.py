"""Turn the rows of a table, in any format, into pairs or into sources to translate."""

from collections.abc import Iterator, Sequence
from itertools import chain, tee

from seq2seq.data.lines import only_carriage_returns
from seq2seq.data.readers.base import Document, Entry
from seq2seq.data.readers.layout import Layout, find_layout
from seq2seq.data.readers.missing import SIGNS, MissingValues
from seq2seq.data.readers.rows import Row, filled, take_head, within_limit
from seq2seq.text.special_tokens import with_features


def read_table(document: Document, rows: Iterator[Row], has_header: bool = False) -> Iterator[Entry]:
    """Yield the table's entries. With `has_header`, the format itself says that the first row is the header."""
    rows = within_limit(document, rows)
    if document.sources_only:
        rows, ahead = tee(rows)  # since the empty rows among the first count too
        head = take_head(ahead)
        del ahead  # or it would hold on to every row
        if head:
            yield from _sources(find_layout(document, head, has_header), rows)
    elif head := take_head(rows):
        layout = find_layout(document, head, has_header)
        missing = MissingValues(
            document, [_cell(cells, layout.source) for line, cells in head if line >= layout.first_line]
        )
        yield from _pairs(document, layout, missing, chain(head, rows))


def _pairs(document: Document, layout: Layout, missing: MissingValues, rows: Iterator[Row]) -> Iterator[Entry]:
    header, first_line, usual, source, target, features = layout
    width, seen_wider = max(source, target, *features) + 1, False
    names = (header[source], header[target]) if len(header) >= width else (None, None)
    for line, cells in rows:
        if line < first_line:
            continue
        if len(cells) < width:
            cells = [*cells, *[""] * width]
        elif len(cells) > usual and filled(cells[max(usual, width) :]):
            if any("\r" in cell.strip() for cell in cells[1:-1]):  # several rows on one line
                raise only_carriage_returns(f"{document.path}, at line {line},")
            if not seen_wider:
                document.note(f"line {line} has more cells than most, as it would if a sentence held a tab.")
                seen_wider = True
        first, second = cells[source], cells[target]
        # Passed over: a row with nothing in it, and the header again, as in files that were joined.
        if (first.strip() or filled(cells)) and (first != names[0] or second != names[1]):
            entry = missing.entry(line, first, second)
            yield (line, with_features(entry[1], (cells[i] for i in features)), *entry[2:]) if features else entry


def _sources(layout: Layout, rows: Iterator[Row]) -> Iterator[Entry]:
    """Give an entry for every row below the header, so that the translations can be pasted beside them.

    Only the blank lines at the end of the file give none.
    """
    blank_lines = 0
    for line, cells in rows:
        if line < layout.first_line:
            continue
        if len(cells) < 2 and not filled(cells):
            blank_lines += 1
            continue
        yield from ((blank, "", "", None) for blank in range(line - blank_lines, line))
        blank_lines = 0
        source = _cell(cells, layout.source)
        if source.strip() in SIGNS:
            source = ""
        if layout.features:
            source = with_features(source, (_cell(cells, i) for i in layout.features))
        yield line, source, "", None


def _cell(cells: Sequence[str], place: int) -> str:
    return cells[place] if place < len(cells) else ""
