"""What every reader takes and gives."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from seq2seq.config.settings import ReadingSettings


class Entry(NamedTuple):
    """A pair as the file has it. If `skip` gives a reason, the file itself says that this is no translation."""

    line: int
    source: str
    target: str
    skip: str | None = None


Note = Callable[[str], None]  # tells the user what a reader has assumed
Reader = Callable[[Path, ReadingSettings, Note], Iterator[Entry]]
