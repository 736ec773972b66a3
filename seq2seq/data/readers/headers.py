"""Find a table's header, and the title above it."""

from collections.abc import Sequence

from seq2seq.data import languages
from seq2seq.data.readers import columns
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.rows import Row, filled

_TITLE_ROWS = 10


def find_header(document: Document, head: Sequence[Row]) -> int | None:
    """Return the header's place in `head`. A header names the columns asked for, or two that are usual in headers."""
    wanted = [column for column in columns.asked_for(document) if isinstance(column, str)]
    asked = document.settings.source_lang, document.settings.target_lang
    # A table to translate must lose no row, so only a header that was asked for by name may have a title above it.
    for place, (line, cells) in enumerate(head[: 1 if document.sources_only and not wanted else _TITLE_ROWS]):
        if wanted:
            if all(columns.by_name(cells, name) is not None for name in wanted):
                return place
            continue
        tags = {languages.generic(tag) for cell in cells if (tag := columns.language(cell, asked))}
        roles = {columns.role(cell) or columns.qualified_role(cell) for cell in cells} - {None}
        if len(tags) + len(roles) < 2:
            if place == 0 and _names_one_asked_language(cells, asked):
                return place
            continue
        # A word list may well hold "es, it" or "word, translation", so a header below full rows has to be plain.
        above = [row for row in head[:place] if filled(row[1]) > 1]
        narrower = all(filled(row[1]) < filled(cells) for row in above)
        set_off = line - head[place - 1][0] > 1 or _is_plain(cells, asked)
        if narrower or (len(above) <= 3 and set_off):
            return place
    return None


def count_titles(head: Sequence[Row]) -> int:
    """Return the number of title rows in a table that has no header.

    A lone cell is a title, and not half a pair, if an empty row follows it or if it has no delimiter.
    """
    full = next((i for i, (_, cells) in enumerate(head[:_TITLE_ROWS]) if filled(cells) > 1), 0)
    if full and head[full][0] - head[full - 1][0] > 1:
        return full
    return next(i for i, (_, cells) in enumerate(head) if len(cells) > 1)


def _names_one_asked_language(cells: Sequence[str], asked: Sequence[str | None]) -> bool:
    """Tell whether the row is like `English, Hmong`: one language that we know, when one that we do not is wanted."""
    wanted = {languages.language(tag) for tag in asked if tag}
    named = [cell for cell in cells if len(cell) > 3 and languages.is_language(cell)]
    unknown = not all(map(languages.is_language, wanted))
    return unknown and filled(cells) > 1 and len(named) == 1 and languages.language(named[0]) in wanted


def _is_plain(cells: Sequence[str], asked: Sequence[str | None]) -> bool:
    """Tell whether the row can only be a header, as `source, target` or `English, German` can."""
    names = [cell.strip().casefold() for cell in cells]
    spoken = [name for name in names if languages.is_language(name)]
    expected = {"en", *(languages.canonical(tag) for tag in asked if tag)}
    return {"source", "target"} <= set(names) or (len(spoken) > 1 and any(len(n) > 3 or n in expected for n in spoken))
