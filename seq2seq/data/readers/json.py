"""Read JSON and JSON Lines. A record is an array, or an object such as {"en": ..., "de": ...}.

The texts may also be inside a "translation" object, as in Hugging Face's datasets.
"""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from seq2seq.data import languages
from seq2seq.data.lines import MAX_LINE_BYTES, has_surrogate
from seq2seq.data.readers import columns, directions, json_shapes, json_values
from seq2seq.data.readers.base import Document, Entry, NotACorpusError
from seq2seq.data.readers.json_shapes import Shape
from seq2seq.data.readers.json_values import Record
from seq2seq.data.readers.missing import MissingValues
from seq2seq.data.readers.rows import HEAD_ROWS, MAX_COLUMNS, Row
from seq2seq.data.readers.table import read_table
from seq2seq.text.special_tokens import with_features


def read_json(document: Document) -> Iterator[Entry]:
    records, shape = json_values.read_values(document), Shape.RECORDS
    head = list(islice(records, 2))
    if len(head) == 1 and isinstance(head[0][1], dict) and (table := json_shapes.unpack(document, head[0][1])):
        # Inside one object, a record's number stands in for its line.
        records, shape = enumerate(table.records, head[0][0]), table.shape
        head = list(islice(records, 1))
    if not head:
        return
    records = chain(head, records)
    if shape is Shape.MAP:
        yield from _read_map(document, records)
    elif isinstance(head[0][1], list):
        yield from _read_arrays(document, records, has_header=shape is Shape.HEADER_AND_ROWS)
    else:
        yield from _read_objects(document, records, ordered=shape is Shape.ORDERED_RECORDS)


def _read_map(document: Document, items: Iterator[Record]) -> Iterator[Entry]:
    source, target, *_ = (int(column) - 1 for column in columns.asked_for(document) or (1, 2))
    if document.in_folder and (language := languages.by_path(document.path)):  # as in de.json, or de/app.json
        reverse = directions.is_reversed((None, language), document.settings)
        if reverse is None:
            raise directions.missing([(None, language)], document.settings, document.path)
        source, target = (1, 0) if reverse else (0, 1)
        document.take_languages(*((language, None) if reverse else (None, language)))
    document.note(f"it is a map, whose {('keys', 'values')[source]} are the sources.")
    missing = MissingValues(document, (), has_null=True)
    for line, item in items:
        first, second = _text(document, line, item[source]), _text(document, line, item[target])
        yield (line, first, "", None) if document.sources_only else missing.entry(line, first, second)


def _read_arrays(document: Document, records: Iterator[Record], has_header: bool) -> Iterator[Entry]:
    def rows() -> Iterator[Row]:
        # The rows are counted, since many may stand on one line and a header must come before the next.
        number = 0
        for line, record in records:
            number = max(number + 1, line)
            values = _of_kind(document, line, record, list)[: MAX_COLUMNS + 1]
            yield number, [_text(document, line, json.dumps(v) if isinstance(v, bool) else v) for v in values]

    return read_table(document, rows(), has_header)


def _read_objects(document: Document, records: Iterator[Record], ordered: bool) -> Iterator[Entry]:
    objects = ((line, _fields(document, line, record)) for line, record in records)
    head = list(islice(objects, HEAD_ROWS))
    keys = _find_keys(document, [fields for _, fields in head], ordered)
    missing = MissingValues(document, (), has_null=True)
    for line, fields in chain(head, objects):
        source, target, *features = (_text(document, line, _get(fields, key)) for key in keys)
        skip = None
        if not document.sources_only:
            _, source, target, skip = missing.entry(line, source, target)
        yield line, with_features(source, features) if features else source, target, skip


def _of_kind(document: Document, line: int, record: Any, kind: type) -> Any:
    if not isinstance(record, kind):
        raise document.error(line, f"this is not a JSON {'object' if kind is dict else 'array'}, as a pair should be.")
    return record


def _fields(document: Document, line: int, record: Any) -> dict[str, Any]:
    fields: dict[str, Any] = _of_kind(document, line, record, dict)
    for key, value in fields.items():
        if isinstance(value, dict) and key.strip().casefold() in ("translation", "translations"):
            fields = {**fields, **value}
            break
    if len(fields) > MAX_COLUMNS:
        raise _too_many_keys(document)
    return fields


def _too_many_keys(document: Document) -> NotACorpusError:
    return NotACorpusError(f"{document.path} has records with more than the limit of {MAX_COLUMNS:,} keys.")


def _get(fields: dict[str, Any], key: str) -> Any:
    if key in fields:
        return fields[key]
    place = columns.by_name(list(fields), key)
    return None if place is None else list(fields.values())[place]


def _find_keys(document: Document, head: list[dict[str, Any]], ordered: bool) -> list[str]:
    """Return the source's key, the target's, and any of features."""
    wanted = columns.asked_for(document)
    spellings: dict[str, str] = {}
    for fields in head:
        for key, value in fields.items():
            if isinstance(value, str) or (value is None and wanted):
                spellings.setdefault(key.strip().casefold(), key)
    keys = list(spellings.values())
    if len(keys) > MAX_COLUMNS:
        raise _too_many_keys(document)
    if len(keys) < 2 and not document.sources_only:
        for value in head[0].values():
            if isinstance(value, str):
                _text(document, 1, value)  # raises if a record past the limit is the cause
        raise NotACorpusError(f"{document.path} has no pairs: its records do not have two keys that hold text.")
    if wanted:
        places = [_given_key(keys, column, ordered) for column in wanted]
    else:
        places = list(columns.pick(keys, document, ordered))
    if None in places:
        raise NotACorpusError(
            f"{document.path} has the keys {', '.join(sorted(keys))[:300]}. "
            f"Name the source's and the target's with {document.columns_hint()}."
        )
    found = [keys[place] for place in places if place is not None]
    document.direction = columns.direction(found[0], found[1], document)
    document.note(f"the source is '{found[0]}'" + ("." if document.sources_only else f" and the target '{found[1]}'."))
    if not wanted:
        _warn_of_features(document, head, found, [key for key in keys if key not in found])
    return found


def _given_key(keys: list[str], column: int | str, ordered: bool) -> int | None:
    if ordered and isinstance(column, int):
        return column - 1 if column <= len(keys) else None
    return columns.by_name(keys, str(column))


def _warn_of_features(document: Document, head: list[dict[str, Any]], found: list[str], unused: list[str]) -> None:
    for key in unused:
        if columns.holds_features(key, [fields[key] for fields in head if isinstance(fields.get(key), str)]):
            columns.warn_of_features(document, f"'{key}'", f"{found[0]}+{key},{found[1]}")
            return


def _text(document: Document, line: int, value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        shown = json.dumps(value) if isinstance(value, bool) else "an array or an object"
        raise document.error(line, f"{shown} stands where text should.")
    if len(value) > MAX_LINE_BYTES:
        raise json_values.too_long(document, line)
    if has_surrogate(value):
        raise document.error(line, "an escape from \\ud800 to \\udfff has lost its other half, so the text is damaged.")
    return value
