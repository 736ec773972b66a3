"""Read tab-separated values.

In most such files a quote is an ordinary character. Spreadsheets and csv libraries, though, put quotes around a cell
that holds a quote, a tab or a line break. The lines from the first quote on decide which kind a file is.
"""

import re
from collections.abc import Iterator
from itertools import chain

from seq2seq.data.lines import read_table_lines
from seq2seq.data.readers.base import Document, Entry
from seq2seq.data.readers.csv import quoted_rows, sample
from seq2seq.data.readers.missing import SPELLINGS
from seq2seq.data.readers.rows import Row, take_lines
from seq2seq.data.readers.table import read_table

_LOOKAHEAD = 2000  # lines
_CELL = re.compile(r'(?:"((?:[^"]|"")*+)"|([^"\t\n]*))([\t\n])')


def read_tsv(document: Document) -> Iterator[Entry]:
    return read_table(document, _rows(document))


def _rows(document: Document) -> Iterator[Row]:
    lines = read_table_lines(document.path, document.encoding)
    for number, line in enumerate(lines, 1):
        if '"' in line:
            break
        yield number, line.split("\t")
    else:
        return
    ahead = [line, *take_lines(lines, _LOOKAHEAD)]
    following = take_lines(lines, 1)
    lines = chain(following, lines)
    if _is_quoted(ahead, from_the_start=number == 1, has_more=bool(following)):
        document.note(f"quotes around a cell, first on line {number}, are not part of its text.")
        yield from quoted_rows(document, chain(ahead, lines), "\t", number)
    else:
        yield from ((number, line.split("\t")) for number, line in enumerate(chain(ahead, lines), number))


def _is_quoted(lines: list[str], from_the_start: bool, has_more: bool) -> bool:
    """Tell whether a program has quoted the cells: every quote is where it would put one, and some were needed."""
    text = "".join(line.rstrip("\r") + "\n" for line in lines)
    quoted, bare, at = [], [], 0
    while cell := _CELL.match(text, at):
        if cell[1] is not None:
            quoted.append(cell[1])
        elif cell[2].strip():
            bare.append(cell[2])
        at = cell.end()
    cut_off = has_more and _CELL.match(text[at:] + '"\n') is not None
    if not quoted or (at < len(text) and not cut_off):
        return False
    all_text_is_quoted = from_the_start and all(re.fullmatch(r"[-+.\deE]+", cell) or cell in SPELLINGS for cell in bare)
    if (all_text_is_quoted and len(quoted) > 1) or any('""' in cell for cell in quoted):
        return True
    if '""' in text.split("\n"):  # a row of one empty cell
        return True
    if any("\n" in cell for cell in quoted):
        # Two lone quotes look like one cell with line breaks. But then each line is a whole row by itself.
        widths = {len(cells) for _, cells in sample(text[:at].split("\n"), "\t") if len(cells) > 1}
        spans = {line.count("\t") + 1 for line in lines if '"' in line}
        return min(spans) < min(widths, default=0) or (len(widths) == 1 and len(spans) > 1)
    commas_are_quoted = (
        all("," in cell for cell in quoted) and not any("," in cell for cell in bare) and len(quoted) > 2
    )
    return commas_are_quoted or any(re.search("[\t\r]", cell) for cell in quoted)
