"""Recognise a whole table inside one JSON object: the orients of pandas, a wrapped list, or a map."""

from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import Any, NamedTuple

from seq2seq.data.readers import columns, contents
from seq2seq.data.readers.base import Document, NotACorpusError
from seq2seq.data.readers.rows import HEAD_ROWS, MAX_COLUMNS
from seq2seq.data.unpacking import content_name
from seq2seq.errors import InputError


class Shape(Enum):
    RECORDS = auto()  # objects or arrays, as in JSON Lines
    ORDERED_RECORDS = auto()  # objects whose keys are in the order of a table's columns
    HEADER_AND_ROWS = auto()  # arrays, of which the first is the header
    MAP = auto()  # (key, value) tuples


class Table(NamedTuple):
    shape: Shape
    records: Iterable[Any]


def unpack(document: Document, whole: dict[str, Any]) -> Table | None:
    """Return the table in a file's only object, or None if that object is just one record."""
    lists = {key: value for key, value in whole.items() if _is_list_of(value, dict | list)}
    if isinstance(whole.get("columns"), list) and _is_list_of(whole.get("data"), list):  # orient="split"
        return Table(Shape.HEADER_AND_ROWS, [whole["columns"], *whole["data"]])
    if "schema" in whole and "data" in lists:  # orient="table"
        return Table(Shape.ORDERED_RECORDS, lists["data"])
    if len(lists) > 1 and all(isinstance(value, list) for value in whole.values()):
        raise NotACorpusError(
            f"{document.path} has several lists of records: {', '.join(lists)[:300]}. Save each in a file of its own."
        )
    if len(lists) == 1:
        (records,) = lists.values()
        if isinstance(whole.get("columns"), list) and _is_list_of(records, list) and "columns" not in lists:
            return Table(Shape.HEADER_AND_ROWS, [whole["columns"], *records])
        return Table(Shape.RECORDS, records)
    values = whole.values()
    if whole and all(isinstance(value, list) for value in values):
        return _from_lists(document, whole)
    if whole and all(isinstance(value, dict) for value in values):
        return _from_objects(document, whole)
    if whole and all(isinstance(value, str | None) for value in values) and _is_map(document, whole):
        return Table(Shape.MAP, whole.items())
    return None


def _is_list_of(value: Any, kind: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], kind)


def _from_lists(document: Document, whole: dict[str, list[Any]]) -> Table:
    """Read {"en": [...], "de": [...]}."""
    if len({len(column) for column in whole.values()}) > 1:
        lengths = ", ".join(f"{key} has {len(column)}" for key, column in whole.items())[:300]
        raise NotACorpusError(f"{document.path} has lists of unequal length, which cannot be columns: {lengths}.")
    rows = zip(*whole.values(), strict=True)
    return Table(Shape.ORDERED_RECORDS, (dict(zip(whole, row, strict=True)) for row in rows))


def _from_objects(document: Document, whole: dict[str, dict[str, Any]]) -> Table | None:
    """Read orient="columns", whose outer keys name the columns, or orient="index", whose inner keys do."""
    inner = next(iter(whole.values()))
    if {key.strip().casefold() for key in whole} & {"translation", "translations"} and len(whole) == 1:
        return None
    if _share_of_names(document, whole) <= _share_of_names(document, inner):
        return Table(Shape.ORDERED_RECORDS, whole.values())
    index = dict.fromkeys(row for column in whole.values() for row in column)
    return Table(Shape.ORDERED_RECORDS, ({key: column.get(row) for key, column in whole.items()} for row in index))


def _share_of_names(document: Document, keys: Collection[str]) -> float:
    """Rate how much the keys look like the names of columns, from -1 for row numbers to 2 for those asked for."""
    if not keys or len(keys) > MAX_COLUMNS or all(key.isdecimal() for key in keys):
        return -1
    if _has_asked_columns(document, keys):
        return 2
    return sum(columns.is_usual(key, document) for key in keys) / len(keys)


def _has_asked_columns(document: Document, keys: Collection[str]) -> bool:
    names = [name for name in columns.asked_for(document) if isinstance(name, str)]
    return bool(names) and all(columns.by_name(list(keys), name) is not None for name in names)


def _is_map(document: Document, whole: dict[str, str | None]) -> bool:
    """Tell whether the keys are sources, as in {"Open file": "Datei öffnen"}, and not the names of fields."""
    if not content_name(document.path).lower().endswith(".json"):
        return False
    keys, asked = list(whole)[:HEAD_ROWS], columns.asked_for(document)
    share = _share_of_names(document, keys)
    # A folder may hold settings and metadata too, whose keys are single words.
    if document.in_folder and share < 1 and not any(" " in key for key in keys):
        raise NotACorpusError(f"{document.path} seems to hold settings. If it is a corpus, name it by itself.")
    if asked:
        return all(column in (1, 2) for column in asked)
    if share == 1 or (share > 0.5 and all(key.islower() for key in keys)):
        return False
    if share > 0.5:
        raise InputError(
            f"{document.path} may be one record, or a map from sources to their translations. With "
            f"{document.columns_hint()}, name the record's two keys, or give 1,2 for the map."
        )
    if contents.kind(keys):
        raise NotACorpusError(
            f"{document.path} maps names such as '{keys[0][:60]}' to text. "
            f"If those names are the sources, give this file with {document.columns_hint('1,2')}."
        )
    return True
