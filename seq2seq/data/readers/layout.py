"""Find where a table's pairs are: below any title and header, and in which columns."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from seq2seq.data import languages
from seq2seq.data.readers import columns, contents, headers
from seq2seq.data.readers.base import Document, NotACorpusError, UnclearColumnsError
from seq2seq.data.readers.rows import MAX_COLUMNS, Row
from seq2seq.errors import InputError

Header = tuple[str, ...]  # empty if there is none


class Layout(NamedTuple):
    """Where a table's pairs are. Columns are counted from 0."""

    header: Header
    first_line: int  # of the pairs
    width: int  # of most rows
    source: int
    target: int
    features: Sequence[int]


def find_layout(document: Document, head: list[Row], has_header: bool) -> Layout:
    """Judge the layout from the first rows. With `has_header`, the format says that the first is the header."""
    if not document.sources_only and all(len(cells) < 2 for _, cells in head):
        raise NotACorpusError(
            f"{document.path} has only one column. If it is one side of a corpus, give both with --source and "
            "--target; for a language model, add --set task=lm. Columns stand between tabs; or between commas or "
            "semicolons, in a file named .csv."
        )
    at = 0 if has_header else headers.find_header(document, head)
    header: Header = ()
    if at is not None:
        header, titles = tuple(head[at][1]), at
        first_line, body = head[at][0] + 1, head[at + 1 :]
        if body and all(len(cells) == len(header) + 1 and cells[0].isdigit() for _, cells in body):
            header = ("", *header)  # R writes no name over its row numbers
    elif document.sources_only:  # a lone cell is a row to translate, and no title
        titles, first_line, body = 0, 1, head
    else:
        titles = headers.count_titles(head)
        first_line, body = head[titles][0], head[titles:]
    source, target, *features = _find_columns(document, header, [cells for _, cells in body])
    if max(source, target) < len(header):
        document.direction = columns.direction(header[source], header[target], document)

    width = max(len(header), statistics.mode([len(cells) for _, cells in body] or [0]))
    layout = Layout(header, first_line, width, source, target, features)
    _describe(document, layout, [line for line, _ in head[:titles]])
    if not header and not document.settings.columns:
        _warn_of_unknown_header(document, body[0])
    return layout


def _describe(document: Document, layout: Layout, title_lines: list[int]) -> None:
    said = [f"line {line} is taken as a title" for line in title_lines]
    if layout.header:
        names = ", ".join(filter(None, layout.header))[:200]
        said.append(f"line {layout.first_line - 1} is taken as a header ({names})")
    else:
        said.append("no header")
    said.append(f"the source is column {layout.source + 1}")
    if layout.target != layout.source:
        said[-1] += f" and the target column {layout.target + 1}"
    if layout.features:
        places = " and ".join(str(place + 1) for place in layout.features)
        said.append(f"the source's features are in column {places}")
    document.note("; ".join(said) + ".")


def _warn_of_unknown_header(document: Document, first: Row) -> None:
    line, cells = first
    for name in map(str.strip, cells):
        if name.casefold() in ("source", "target") or (len(name) > 3 and languages.is_language(name)):
            document.warn(
                f"line {line} is read as a pair, though '{name}' could head a column. "
                f"If it is a header, name its two columns with {document.columns_hint()}."
            )
            return


def _find_columns(document: Document, header: Header, body: list[Sequence[str]]) -> Sequence[int]:
    """Return the source's place, the target's, and any of features."""
    width = max(map(len, [header, *body]))
    if document.settings.columns:
        return [_given_column(document, column, header, width) for column in columns.asked_for(document)]
    values = [[cells[i].strip() for cells in body if i < len(cells) and cells[i].strip()] for i in range(width)]
    names = [*header, *[""] * (width - len(header))]
    source, target = columns.pick(header, document, ordered=True) if header else (None, None)
    if source is None or target is None:
        usable = _usable_columns(document, names, values, bool(header))
        if (named := target if source is None else source) is None:
            if not document.takes_first_columns:
                _require_plain_choice(document, usable, values, body)
            source, target = usable[:2]
            _report_unused(document, usable, values)
        elif len(others := [i for i in usable if i != named]) > 1:
            raise InputError(
                f"{document.path} has several columns that may be the other side. {columns.how_to_choose(document)}"
            )
        else:
            source, target = (others[0], named) if source is None else (named, others[0])
    if header and contents.kind(values[source]) == contents.KEYS:
        document.warn(f"the sources look like keys rather than text, such as '{values[source][0][:60]}'.")
    for i in sorted(set(range(width)) - {source, target}):
        if columns.holds_features(names[i], values[i]):
            columns.warn_of_features(document, f"column {i + 1}", f"{source + 1}+{i + 1},{target + 1}")
            break
    return source, target


def _usable_columns(document: Document, names: list[str], values: list[list[str]], has_header: bool) -> list[int]:
    """Return the two or more columns that are not set aside by their names, as an id or a comment is."""
    width = len(names)
    # Under a header, a nameless column of numbers is an index, as pandas and R write one.
    numbered = [has_header and contents.kind(column) == contents.NUMBERS for column in values]
    aside = [columns.role(names[i]) == "aside" or (not names[i] and numbered[i]) for i in range(width)]
    usable = [i for i in range(width) if values[i] and not aside[i]]
    if len(usable) < 2:
        usable = [i for i in range(width) if not aside[i] or (width == 2 and not numbered[i])]
    if len(usable) < 2:
        raise InputError(
            f"{document.path} does not seem to have two columns of text. {columns.how_to_choose(document)}"
        )
    return usable


def _require_plain_choice(
    document: Document, usable: list[int], values: list[list[str]], body: list[Sequence[str]]
) -> None:
    """Refuse a table without names, unless its first two columns are text and no other column is."""
    if len(usable) == 2:
        return
    for i in usable[:2]:
        if kind := contents.kind(values[i]):
            raise UnclearColumnsError(
                f"{document.path} has {len(usable)} columns, and column {i + 1} holds only {kind}. "
                + columns.how_to_choose(document)
            )
    sides = [values[i] for i in usable[:2]]
    for i in usable[2:]:
        column = values[i]
        # A remark on a few rows is no side, unless it has a cell in the first row, which may be an unknown header.
        is_sparse = len(column) <= len(body) / 2 and not "".join(body[0][i : i + 1]).strip()
        if column and not (
            is_sparse or contents.kind(column) or contents.are_credits(column) or contents.are_labels(column, sides)
        ):
            example = " | ".join(cell.strip()[:30] for cell in body[0][:6])
            raise UnclearColumnsError(
                f"{document.path} has more than two columns of text, and no header that says which are the source "
                f"and the target. Its first row is: {example!r}. {columns.how_to_choose(document)}"
            )


def _report_unused(document: Document, usable: list[int], values: list[list[str]]) -> None:
    """Name the columns that no header has set aside. Those with features get a warning of their own."""
    unused = [i for i in usable[2:] if values[i] and contents.kind(values[i]) != contents.FEATURES]
    if unused:
        more = f", nor are {len(unused) - 1:,} more" if len(unused) > 1 else ""
        say = document.note if all(contents.are_credits(values[i]) for i in unused) else document.warn
        say(f"column {unused[0] + 1} is not read{more}. {document.columns_hint()} chooses the columns.")


def _given_column(document: Document, column: int | str, header: Header, width: int) -> int:
    if isinstance(column, int):
        if column > MAX_COLUMNS:
            raise InputError(f"data.columns asks for column {column}, which is beyond the limit of {MAX_COLUMNS:,}.")
        if column > width:
            raise InputError(f"{document.path} has {width} columns, but data.columns asks for column {column}.")
        return column - 1
    place = columns.by_name(header, column)
    if place is None:
        names = dict.fromkeys(name for name in columns.asked_for(document) if isinstance(name, str))
        wanted = " and ".join(f"'{name}'" for name in names)
        problem = f"{document.path} has no header row with {wanted}, which {document.columns_hint()} asks for."
        if document.settings.has_features:
            problem += (
                " A model remembers that setting from its training. If the table has no header, give its columns by "
                "number, as in --columns 1+3,2."
            )
        raise InputError(problem)
    return place
