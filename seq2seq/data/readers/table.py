"""From the rows of any table to pairs: past a title, under a header, in the right two columns."""

import re
import statistics
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from seq2seq.data import languages
from seq2seq.data.marks import with_features
from seq2seq.data.readers import columns
from seq2seq.data.readers.base import Document, Entry, NotACorpusError
from seq2seq.errors import InputError

Row = tuple[int, Sequence[str]]  # its line, and its cells

HEAD_ROWS = 200  # that the layout is judged by
_TITLE_ROWS = 10


class Layout(NamedTuple):
    header: tuple[str, ...] | None
    first_line: int  # of the pairs
    width: int  # of most rows
    source: int
    target: int
    features: Sequence[int]


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def read_table(document: Document, rows: Iterator[Row]) -> Iterator[Entry]:
    head = take_head(rows)
    if head:
        yield from _entries(document, _find_layout(document, head), chain(head, rows))


def take_head(rows: Iterator[Row]) -> list[Row]:
    return list(islice((row for row in rows if filled(row[1])), HEAD_ROWS))


def _entries(document: Document, layout: Layout, rows: Iterator[Row]) -> Iterator[Entry]:
    header, first_line, usual, source, target, features = layout
    width, seen_wider = max(source, target, *features) + 1, False
    names = (header[source], header[target]) if header and len(header) >= width else (None, None)
    for line, cells in rows:
        if len(cells) < width:
            cells = [*cells, *[""] * width]
        elif len(cells) > usual and not seen_wider and line >= first_line and filled(cells[max(usual, width) :]):
            document.note(f"line {line} has more cells than most, as it would if a sentence held a tab.")
            seen_wider = True
        first, second = cells[source], cells[target]
        # Passed over: the title, a row with nothing in it, and the header again, as in files that were joined.
        if line >= first_line and (first.strip() or filled(cells)) and (first != names[0] or second != names[1]):
            yield line, with_features(first, (cells[i] for i in features)) if features else first, second, None


def _find_layout(document: Document, head: list[Row]) -> Layout:
    if all(len(cells) < 2 for _, cells in head):
        raise NotACorpusError(
            f"{document.path} has only one column. If it is one side of a corpus, give both with --source and "
            "--target; for a language model, add --set task=lm. Columns stand between tabs; or between commas or "
            "semicolons, in a file named .csv."
        )
    at = find_header(document, head)
    if at is None:
        header, titles = None, _count_titles(head)
        first_line, body = head[titles][0], head[titles:]
    else:
        header, titles = tuple(head[at][1]), at
        first_line, body = head[at][0] + 1, head[at + 1 :]
        if body and all(len(cells) == len(header) + 1 and cells[0].isdigit() for _, cells in body):
            header = ("", *header)  # R writes no name over its row numbers
    source, target, *features = _find_columns(document, header, [cells for _, cells in body])
    if header and max(source, target) < len(header):
        document.direction = columns.direction(header[source], header[target], document)

    said = [f"line {line} is taken as a title" for line, _ in head[:titles]]
    if header:
        said.append(f"line {head[titles][0]} is taken as a header ({', '.join(filter(None, header))[:200]})")
    other = f" and the target column {target + 1}" * (target != source)
    said.append(f"{'' if header else 'no header; '}the source is column {source + 1}{other}")
    if features:
        said.append(f"the source's features are in column {' and '.join(str(place + 1) for place in features)}")
    document.note("; ".join(said) + ".")
    width = max(len(header or ()), statistics.mode([len(cells) for _, cells in body] or [0]))
    return Layout(header, first_line, width, source, target, features)


def _count_titles(head: Sequence[Row]) -> int:
    """With no header to go by, a lone cell is a title, and not half a pair, if an empty row or no delimiter follows."""
    full = next((i for i, (_, cells) in enumerate(head[:_TITLE_ROWS]) if filled(cells) > 1), 0)
    if full and head[full][0] - head[full - 1][0] > 1:
        return full
    return next(i for i, (_, cells) in enumerate(head) if len(cells) > 1)


def find_header(document: Document, head: Sequence[Row]) -> int | None:
    """Its place in `head`. A header names the columns that were asked for, or else two that are usual in headers."""
    settings = document.settings
    wanted = [column for column in settings.all_columns if isinstance(column, str)]
    asked = settings.source_lang, settings.target_lang
    for place, (line, cells) in enumerate(head[:_TITLE_ROWS]):
        if wanted:
            if all(columns.by_name(cells, name) is not None for name in wanted):
                return place
            continue
        tags = {languages.generic(tag) for cell in cells if (tag := columns.language(cell, asked))}
        roles = {columns.role(cell) for cell in cells} - {None}
        if len(tags) + len(roles) < 2:
            if place == 0 and _names_one_asked_language(cells, asked):
                return place
            continue
        # A word list may well hold "es, it" or "word, translation", so a header below full rows has to be plain.
        above = [row for row in head[:place] if filled(row[1]) > 1]
        set_off = line - head[place - 1][0] > 1 or _is_plain(cells, asked)
        if all(filled(row[1]) < filled(cells) for row in above) or (len(above) <= 3 and set_off):
            return place
    return None


def _names_one_asked_language(cells: Sequence[str], asked: Sequence[str | None]) -> bool:
    """As `English, Hmong` does, of which we know only the first."""
    wanted = {languages.language(tag) for tag in asked if tag}
    named = [cell for cell in cells if len(cell) > 3 and languages.is_language(cell)]
    unknown = not all(map(languages.is_language, wanted))
    return unknown and filled(cells) > 1 and len(named) == 1 and languages.language(named[0]) in wanted


def _is_plain(cells: Sequence[str], asked: Sequence[str | None]) -> bool:
    names = [cell.strip().casefold() for cell in cells]
    spoken = [name for name in names if languages.is_language(name)]
    expected = {"en", *(languages.canonical(tag) for tag in asked if tag)}
    return {"source", "target"} <= set(names) or (len(spoken) > 1 and any(len(n) > 3 or n in expected for n in spoken))


def _find_columns(document: Document, header: Sequence[str] | None, body: list[Sequence[str]]) -> Sequence[int]:
    """The source's, the target's, and any of features."""
    width = max(map(len, [header or (), *body]))
    if document.settings.columns:
        return [_given_column(document, column, header, width) for column in document.settings.all_columns]
    first, second = columns.pick(header, document, ordered=True) if header else (None, None)
    if first is not None and second is not None:
        return first, second

    values = [[cells[i].strip() for cells in body if i < len(cells) and cells[i].strip()] for i in range(width)]
    names = [*(header or ()), *[""] * width]
    # Under a header, a nameless column of numbers is an index, as pandas and R write one.
    numbered = [bool(column) and all(re.fullmatch(r"-?\d+([.,]\d+)?", value) for value in column) for column in values]
    aside = [columns.role(names[i]) == "aside" or (bool(header) and not names[i] and numbered[i]) for i in range(width)]
    usable = [i for i in range(width) if values[i] and not aside[i]]
    if len(usable) < 2:
        usable = [i for i in range(width) if not aside[i] or (width == 2 and not numbered[i])]
    if len(usable) < 2:
        raise InputError(f"{document.path} does not seem to have two columns of text. {columns.CHOOSE_COLUMNS}")
    if (named := second if first is None else first) is not None:  # the header names one side
        if len(others := [i for i in usable if i != named]) > 1:
            raise InputError(
                f"{document.path} has several columns that may be the other side. {columns.CHOOSE_COLUMNS}"
            )
        return (others[0], named) if first is None else (named, others[0])
    for i in usable[:2] if len(usable) > 2 else ():
        tags = len(set(values[i])) <= 2 < len(values[i]) and all(map(languages.is_language, values[i]))
        if numbered[i] or tags:
            raise InputError(
                f"{document.path} has {len(usable)} columns, and column {i + 1} holds only "
                f"{'language tags' if tags else 'numbers'}. {columns.CHOOSE_COLUMNS}"
            )
    return usable[0], usable[1]


def _given_column(document: Document, column: int | str, header: Sequence[str] | None, width: int) -> int:
    if isinstance(column, int):
        if column > width:
            raise InputError(f"{document.path} has {width} columns, but data.columns asks for column {column}.")
        return column - 1
    place = columns.by_name(header or (), column)
    if place is None:
        wanted = " and ".join(
            f"'{name}'" for name in dict.fromkeys(document.settings.all_columns) if isinstance(name, str)
        )
        raise InputError(f"{document.path} has no header row with {wanted}, which data.columns (--columns) asks for.")
    return place
