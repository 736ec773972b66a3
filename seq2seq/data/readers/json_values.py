"""Stream the values of a JSON file: its lines, the items of its array, or its one object."""

import json
import re
from collections.abc import Iterator
from typing import Any

from seq2seq.data.lines import MAX_LINE_BYTES, text_blocks
from seq2seq.data.readers.base import Document
from seq2seq.data.unpacking import open_bytes
from seq2seq.errors import InputError

Record = tuple[int, Any]  # its line, and its value

MAX_OBJECT_BYTES = 100 * 10**6  # of a file that is one object, which is read whole

_GAP = re.compile(r"[ \t\r\n,\ufeff]*")
_ARRAY_OF_RECORDS = re.compile(r"\[\s*[\[{\]]")
# Numbers are kept as they are written, and NaN is null.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False)


def read_values(document: Document) -> Iterator[Record]:
    """Yield the values, inside an outer array or not, reading only as far as the next one needs."""
    with open_bytes(document.path) as stream:
        blocks = text_blocks(stream, str(document.path), document.encoding)
        text, at, line, in_array, more, is_first = "", 0, 1, False, True, True
        has_lines = False  # once a record has stood outside an array, [] is an empty row
        while True:
            while more and len(text) - at <= MAX_LINE_BYTES:  # so that a record within the limit is whole
                block = next(blocks, None)
                text, at, more = text[at:] + (block or ""), 0, block is not None
            start, at = at, _past_gap(text, at)
            line += text.count("\n", start, at)
            if more and at - start > 1000:
                continue
            if at == len(text):
                break
            if text[at] == "]" if in_array else (not has_lines and _ARRAY_OF_RECORDS.match(text, at)):
                in_array, at, is_first = not in_array, at + 1, False
                continue
            decoded = _decode(document, line, text, at, more)
            if decoded is None or decoded[1] - at > MAX_LINE_BYTES:
                if not is_first or text[at] != "{":
                    raise too_long(document, line)
                yield line, _only_object(document, line, text[at:], blocks)
                return
            yield line, decoded[0]
            line += text.count("\n", at, decoded[1])
            at, is_first, has_lines = decoded[1], False, not in_array
    if in_array:
        raise document.error(line, "the file ends before its array does, so it was cut short.")


def too_long(document: Document, line: int) -> InputError:
    return document.error(line, "the record is longer than the limit of 1 MB. Save one pair in each, as JSON Lines.")


def _past_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _decode(document: Document, line: int, text: str, start: int, more: bool) -> tuple[Any, int] | None:
    """Return the value that starts here, and where it ends; or None if it goes on in the text that is still to come."""
    try:
        return _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        if more and (error.pos > len(text) - 10 or error.msg.startswith("Unterminated")):
            return None
        where = line + text.count("\n", start, error.pos)
        raise document.error(where, f"this is not valid JSON: {error.msg.removesuffix(' at')}.") from None
    except RecursionError:
        raise document.error(line, "the record is nested deeper than the limit of about 1,000 levels.") from None


def _only_object(document: Document, line: int, start: str, blocks: Iterator[str]) -> Any:
    """Read an object that is too long for a record. It must be all that the file holds, as {"data": [...]} is."""
    pieces, size = [start], len(start.encode())
    for block in blocks:
        pieces.append(block)
        size += len(block.encode())
        if size > MAX_OBJECT_BYTES:
            raise InputError(
                f"{document.path} is one JSON object, and larger than the limit of {MAX_OBJECT_BYTES // 10**6} MB for "
                "that. Save it as JSON Lines, or as an array of records."
            )
    text = "".join(pieces)
    pieces.clear()
    decoded = _decode(document, line, text, 0, more=False)
    if decoded is None or _past_gap(text, decoded[1]) < len(text):
        raise too_long(document, line)
    return decoded[0]
