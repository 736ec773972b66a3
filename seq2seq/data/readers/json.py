"""JSON Lines, and JSON arrays, of records such as {"en": ..., "de": ...}, also inside "translation"."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from seq2seq.data.lines import MAX_LINE_BYTES, text_blocks
from seq2seq.data.marks import with_features
from seq2seq.data.readers import columns
from seq2seq.data.readers.base import Document, Entry, NotACorpusError
from seq2seq.data.readers.table import HEAD_ROWS, read_table
from seq2seq.data.unpacking import open_bytes
from seq2seq.errors import InputError

Record = tuple[int, Any]  # its line, and its value

_GAP = re.compile(r"[ \t\r\n,\ufeff]*")
_ARRAY_OF_RECORDS = re.compile(r"\[\s*[\[{\]]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json(document: Document) -> Iterator[Entry]:
    records = _records(document)
    head = list(islice(records, HEAD_ROWS))
    if len(head) == 1 and isinstance(head[0][1], dict):  # perhaps {"data": [...]}
        line, whole = head[0]
        lists = [
            value for value in whole.values() if isinstance(value, list) and value and isinstance(value[0], dict | list)
        ]
        if len(lists) == 1:
            header = [whole["columns"]] if isinstance(whole.get("columns"), list) else []  # as pandas writes it
            head = list(enumerate([*header, *lists[0]], line))
    if not head:
        return
    if isinstance(head[0][1], list):
        rows = (
            (line, [_text(document, line, v) for v in _of_kind(document, line, record, list)])
            for line, record in chain(head, records)
        )
        yield from read_table(document, rows)
        return
    keys = _find_keys(document, [_fields(document, *record) for record in head[:HEAD_ROWS]])
    for line, record in chain(head, records):
        fields = _fields(document, line, record)
        source, target, *features = (_text(document, line, _get(fields, key)) for key in keys)
        yield line, with_features(source, features) if features else source, target, None


def _records(document: Document) -> Iterator[Record]:
    """The values one after another, inside an outer array or not, reading only as far as the next one needs."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)
    with open_bytes(document.path) as stream:
        blocks = text_blocks(stream, str(document.path), document.settings.encoding)
        text, at, line, in_array, more = "", 0, 1, False, True
        while True:
            while more and len(text) - at <= MAX_LINE_BYTES:  # so that a record within the limit is whole
                block = next(blocks, None)
                text, at, more = text[at:] + (block or ""), 0, block is not None
            start, at = at, _GAP.match(text, at).end()  # type: ignore[union-attr]
            line += text.count("\n", start, at)
            if more and at - start > 1000:
                continue
            if at == len(text):
                break
            if text[at] == "]" if in_array else _ARRAY_OF_RECORDS.match(text, at):
                in_array, at = not in_array, at + 1
                continue
            start = at
            try:
                value, at = decoder.raw_decode(text, at)
            except json.JSONDecodeError as error:
                if more and (error.pos > len(text) - 10 or error.msg.startswith("Unterminated")):
                    raise _too_long(document, line) from None
                where = line + text.count("\n", start, error.pos)
                raise document.error(where, f"this is not valid JSON: {error.msg.removesuffix(' at')}.") from None
            except RecursionError:
                raise document.error(
                    line, "the record is nested deeper than the limit of about 1,000 levels."
                ) from None
            if at - start > MAX_LINE_BYTES:
                raise _too_long(document, line)
            yield line, value
            line += text.count("\n", start, at)
    if in_array:
        raise document.error(line, "the file ends before its array does, so it was cut short.")


def _too_long(document: Document, line: int) -> InputError:
    return document.error(line, "the record is longer than the limit of 1 MB. Save one pair in each, as JSON Lines.")


def _of_kind(document: Document, line: int, record: Any, kind: type) -> Any:
    if not isinstance(record, kind):
        raise document.error(line, f"this is not a JSON {'object' if kind is dict else 'array'}, as a pair should be.")
    return record


def _fields(document: Document, line: int, record: Any) -> dict[str, Any]:
    for key, value in _of_kind(document, line, record, dict).items():
        if isinstance(value, dict) and key.strip().casefold() in ("translation", "translations"):
            return {**record, **value}
    return record  # type: ignore[no-any-return]


def _get(fields: dict[str, Any], key: str) -> Any:
    if key in fields:
        return fields[key]
    place = columns.by_name(list(fields), key)
    return None if place is None else list(fields.values())[place]


def _find_keys(document: Document, head: list[dict[str, Any]]) -> list[str]:
    """The source's, the target's, and any of features."""
    spellings = {
        key.strip().casefold(): key for fields in reversed(head) for key, v in fields.items() if isinstance(v, str)
    }
    keys = list(spellings.values())
    if len(keys) < 2:
        raise NotACorpusError(f"{document.path} has no pairs: its records do not have two keys that hold text.")
    if wanted := document.settings.all_columns:
        places = [columns.by_name(keys, str(name)) for name in wanted]
    else:
        places = list(columns.pick(keys, document, ordered=False))
    if None in places:
        raise NotACorpusError(
            f"{document.path} has the keys {', '.join(sorted(keys))[:300]}. "
            "Name the source's and the target's with --columns (data.columns)."
        )
    found = [keys[place] for place in places if place is not None]
    document.direction = columns.direction(found[0], found[1], document)
    document.note(f"the source is '{found[0]}' and the target '{found[1]}'.")
    return found


def _text(document: Document, line: int, value: Any) -> str:
    if value is not None and not isinstance(value, str):
        raise document.error(line, f"{json.dumps(value)[:60]} stands where text should.")
    if value and not value.isascii() and _SURROGATE.search(value):
        raise document.error(line, "an escape from \\ud800 to \\udfff has lost its other half, so the text is damaged.")
    return value or ""
