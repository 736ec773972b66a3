"""The file of corrections that `s2s serve` appends to: JSON Lines, with the languages in each record.

It is known by its first key, and so may have any name.
"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from seq2seq.data.lines import has_surrogate, read_lines
from seq2seq.data.readers import directions
from seq2seq.data.readers.base import Document, Entry
from seq2seq.data.unpacking import open_bytes

FIRST_KEY = b'{"corrected": '

# A spreadsheet would cut a line into cells at these signs, and take a cell that begins so for a formula.
_FORMULA_START = re.compile(r'(?<=[,;"]) *+[=+@-]')


class Correction(NamedTuple):
    source_lang: str | None
    target_lang: str | None
    source: str
    target: str

    def to_line(self) -> bytes:
        record = {"corrected": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), **self._asdict()}
        line = json.dumps(record, ensure_ascii=False)
        return (_FORMULA_START.sub(lambda found: f"{found[0][:-1]}\\u{ord(found[0][-1]):04x}", line) + "\n").encode()


def holds_corrections(path: Path) -> bool:
    if not path.is_file():  # A pipe can be read only once.
        return False
    with open_bytes(path) as stream:
        return stream.read(len(FIRST_KEY) + 3).removeprefix(b"\xef\xbb\xbf").startswith(FIRST_KEY)


def parse(line: str) -> Correction | None:
    """Return None if the line is no whole record."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    match record:
        case {"source": str(source), "target": str(target)} if not has_surrogate(source + target):
            tags = [record.get("source_lang"), record.get("target_lang")]
            return (
                Correction(tags[0], tags[1], source, target) if all(isinstance(t, str | None) for t in tags) else None
            )
    return None


def records(document: Document) -> Iterator[tuple[int, Correction]]:
    for number, line in enumerate(read_lines(document.path, "utf-8"), 1):
        if correction := parse(line):
            yield number, correction
        elif line.strip():
            document.warn(f"line {number} is no whole correction, and is passed over.")


def read_corrections(document: Document) -> Iterator[Entry]:
    """Yield the newest correction of each source, in the languages that were asked for."""
    newest = {correction[:3]: (line, correction) for line, correction in records(document)}
    found = {(source, target) for source, target, _ in newest}
    reverse = {direction: directions.is_reversed(direction, document.settings) for direction in found}
    if not (turned := {d: (d[1], d[0]) if reverse[d] else d for d in found if reverse[d] is not None}):
        raise directions.missing(found, document.settings, document.path)
    chosen = directions.select(set(turned.values()), document.settings, document.path)
    if any(direction := max(chosen, key=lambda direction: [tag or "" for tag in direction])):
        document.take_languages(*direction)
    for line, (source_lang, target_lang, source, target) in newest.values():
        if turned.get((source_lang, target_lang)) in chosen:
            yield (line, target, source, None) if reverse[source_lang, target_lang] else (line, source, target, None)
