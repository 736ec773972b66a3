"""Tab-separated pairs."""

from collections.abc import Iterator
from pathlib import Path

from seq2seq.config.settings import ReadingSettings
from seq2seq.data.lines import read_lines
from seq2seq.data.readers.base import Entry, Note


def read_tsv(path: Path, reading: ReadingSettings, note: Note) -> Iterator[Entry]:
    first, second = (int(column) - 1 for column in reading.columns or (1, 2))
    for line, text in enumerate(read_lines(path, reading.encoding), 1):
        cells = text.split("\t") + [""] * max(first, second)
        yield Entry(line, cells[first], cells[second])
