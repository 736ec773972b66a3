"""Read the sheets of an .xlsx workbook as rows of the text that their cells show (ECMA-376, part 1).

openpyxl builds an object for every style and for every empty place in a row, so that a small file can take it minutes.
Here the work grows only with the XML that is read.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from seq2seq.caching import cached_property
from seq2seq.data.lines import too_long
from seq2seq.data.readers import number_formats
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.missing import ERROR_VALUE
from seq2seq.data.readers.package import Event, Package
from seq2seq.data.readers.rows import MAX_COLUMNS, Row, warn_of_far_cells

_MAX_ROWS = 2**20  # Excel's own limit
_LONG_STRING = 1000  # characters
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_COLUMN = re.compile("[A-Za-z]{1,3}(?![A-Za-z])")


class Sheet(NamedTuple):
    title: str
    part: str


class Workbook:
    def __init__(self, document: Document) -> None:
        self._document, self._package = document, Package(document)
        main = next((part for kind, part in self._package.relationships("").values() if kind == "officeDocument"), None)
        if main is None:
            raise self._package.damaged("it has no workbook")
        related = self._package.relationships(main)
        self._parts = {kind: part for kind, part in related.values() if self._package.has(part)}
        self._from_1904 = False
        self.visible_sheets: list[Sheet] = []
        self._package.spend(self._package.size(main))
        for tag, attributes, _ in self._package.events(main):
            if tag == "workbookPr":
                self._from_1904 |= attributes.get("date1904") in ("1", "true")
            elif tag == "sheet" and attributes.get("state", "visible") == "visible":
                id = next((value for key, value in attributes.items() if key.endswith(":id")), "")
                kind, part = related.get(id, ("", ""))
                if kind == "worksheet":
                    self.visible_sheets.append(Sheet(attributes.get("name", ""), part))
        shared = [self._parts[kind] for kind in ("sharedStrings", "styles") if kind in self._parts]
        self._package.spend(sum(map(self._package.size, [*shared, *(sheet.part for sheet in self.visible_sheets)])))

    def rows(self, sheet: Sheet) -> Iterator[Row]:
        """Yield the rows that have text, each as far as its last cell that has any."""
        events = self._package.events(sheet.part)
        number, column = 0, 0
        cells: list[str] = []
        for tag, attributes, _ in events:
            if tag == "c":
                column = self._column(attributes["r"]) if "r" in attributes else column + 1
                text = self._cell(attributes, events)
                if text and column > MAX_COLUMNS:
                    warn_of_far_cells(self._document)
                elif text:
                    cells += [""] * (column - len(cells))
                    cells[column - 1] = text
            elif tag == "row":
                number = max(number + 1, self._integer(attributes.get("r", "0").removesuffix(".0")))
                column, cells = 0, []
            elif tag == "/row" and cells:
                if number > _MAX_ROWS:
                    raise self._package.damaged(f"a sheet has more than {_MAX_ROWS} rows")
                yield number, cells

    def _cell(self, attributes: dict[str, str], events: Iterator[Event]) -> str:
        """Read a cell up to its end tag, and return what it shows."""
        kind, value, has_formula = attributes.get("t", "n"), "", False
        for tag, _, text in events:
            if tag == "/c":
                break
            if tag == "/v":
                value = value or text
            elif tag == "is":
                value = _rich_text(events, "/is")
            elif tag == "f":
                has_formula = True
        if kind == "e" or (has_formula and not value and kind == "n"):  # the latter has never been calculated
            return ERROR_VALUE
        if not value:
            return ""
        if kind == "s":
            return self._shared_string(self._integer(value))
        if kind == "b":
            return "FALSE" if value.strip() in ("0", "false") else "TRUE"
        if kind == "n":
            return self._number(value, self._integer(attributes.get("s") or "0"))
        return number_formats.Unformatted(value) if kind == "d" else self._text(value)

    def _number(self, written: str, style: int) -> str:
        try:
            value = float(written)
        except ValueError:
            raise self._package.damaged(f"a cell has '{written[:30]}' for a number") from None
        if not math.isfinite(value):
            return ERROR_VALUE
        code = self._formats[style] if style < len(self._formats) else "General"
        if code == "General" and written.isdecimal():
            return written  # with all its digits, however many
        return number_formats.shown(value, code, self._from_1904)

    def _shared_string(self, index: int) -> str:
        if index >= len(self._strings):
            raise self._package.damaged(f"it has no shared string {index}")
        text = self._strings[index]
        if len(text) > _LONG_STRING:  # a few bytes can repeat it in any number of cells
            self._package.spend(len(text) // 2)  # a sheet's first rows are read twice
        return text

    @cached_property
    def _strings(self) -> list[str]:
        if "sharedStrings" not in self._parts:
            return []
        events = self._package.events(self._parts["sharedStrings"])
        return [self._text(_rich_text(events, "/si")) for tag, _, _ in events if tag == "si"]

    @cached_property
    def _formats(self) -> list[str | None]:
        """The number format of each style, or None where it is built in and differs from one locale to the next."""
        if "styles" not in self._parts:
            return []
        codes, ids, in_cell_styles = {"0": "General"}, [], False
        for tag, attributes, _ in self._package.events(self._parts["styles"]):
            if tag == "numFmt":
                codes[attributes.get("numFmtId", "")] = attributes.get("formatCode", "")
            elif tag == "xf" and in_cell_styles:
                ids.append(attributes.get("numFmtId", "0"))
            elif tag == "cellXfs":
                in_cell_styles = True
            elif tag == "/cellXfs":
                break
        if not codes.keys() >= set(ids):
            from openpyxl.styles.numbers import BUILTIN_FORMATS

            codes = {str(id): code for id, code in BUILTIN_FORMATS.items()} | codes
        return [codes.get(id) for id in ids]

    def _text(self, written: str) -> str:
        """Undo Excel's escapes. It writes some characters as _xHHHH_, and an emoji as two of those."""
        if too_long(written):
            raise self._package.damaged("a cell is longer than the limit of 1 MB")
        if "_x" not in written:
            return written
        text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), written)
        try:
            return text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise self._package.damaged("an escape from _xD800_ to _xDFFF_ has lost its other half") from None

    def _column(self, reference: str) -> int:
        """Return the column of a cell reference, counted from 1: 28 for AB7."""
        letters = _COLUMN.match(reference)
        if letters is None:
            raise self._package.damaged(f"'{reference[:30]}' is no place for a cell")
        column = 0
        for letter in letters[0].upper():
            column = 26 * column + ord(letter) - ord("A") + 1
        return column

    def _integer(self, written: str) -> int:
        if not written.strip().isdecimal() or len(written) > 20:
            raise self._package.damaged(f"it has '{written[:30]}' for a whole number")
        return int(written)


def _rich_text(events: Iterator[Event], end: str) -> str:
    """Join the runs of a string up to this end tag, without the phonetic guide that Japanese text may have."""
    runs, is_guide = [], False
    for tag, _, text in events:
        if tag == end:
            break
        if tag == "/t" and not is_guide:
            runs.append(text)
        elif tag in ("rPh", "/rPh"):
            is_guide = tag == "rPh"
    return "".join(runs)
