"""The one way in which every command reads pairs, whatever the format."""

import functools
import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from seq2seq.config.settings import CorpusSettings, ReadingSettings
from seq2seq.data.readers.base import Entry
from seq2seq.data.readers.parallel import read_parallel
from seq2seq.data.readers.tsv import read_tsv
from seq2seq.data.text import normalize
from seq2seq.errors import InputError

log = logging.getLogger(__name__)


class Pair(NamedTuple):
    """Normalised text, and where it stands."""

    source: str
    target: str
    file: Path
    line: int


class Skips:
    """Counts the pairs left out by reason, and remembers where the first few stand."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._first: dict[str, list[tuple[Path, int]]] = defaultdict(list)

    def add(self, reason: str, file: Path, line: int) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= 5:
            self._first[reason].append((file, line))

    def where(self, reason: str) -> str:
        by_file = defaultdict(list)
        for file, line in self._first[reason]:
            by_file[file].append(str(line))
        places = "; ".join(
            f"{file}, line{'s' * (len(lines) > 1)} {', '.join(lines)}" for file, lines in by_file.items()
        )
        return places + (", ..." if self.counts[reason] > len(self._first[reason]) else "")


class Corpus:
    def __init__(self, where: CorpusSettings, reading: ReadingSettings) -> None:
        self.weight, self._reading = where.weight, reading
        self.files = [Path(name).expanduser() for name in (where.path, where.source, where.target) if name]
        self.name = " and ".join(map(str, self.files))
        self._said: set[str] = set()
        for file in self.files:
            if not file.exists():
                raise InputError(f"{file} does not exist. Relative paths start at {Path.cwd()}.")

    def pairs(self, skips: Skips, lowercase: bool = False) -> Iterator[Pair]:
        """Every pair, those with an empty side too. What the file itself marks as no translation goes to `skips`."""
        for file, entries in self._entries():
            for line, source, target, skip in entries:
                if skip:
                    skips.add(skip, file, line)
                else:
                    yield Pair(normalize(source, lowercase), normalize(target, lowercase), file, line)

    @functools.cached_property
    def digest(self) -> str:
        """Changes when the content does, and not when the files are moved."""
        digest = hashlib.sha256()
        for path in self.files:
            if not path.is_file():
                raise InputError(f"{path} is not an ordinary file. Training reads its data twice, so save it to one.")
            try:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        return digest.hexdigest()

    def _entries(self) -> Iterator[tuple[Path, Iterator[Entry]]]:
        if len(self.files) == 2:
            yield self.files[0], read_parallel(self.files[0], self.files[1], self._reading.encoding)
        else:
            yield self.files[0], read_tsv(self.files[0], self._reading, self._note)

    def _note(self, message: str) -> None:
        if message not in self._said:  # a corpus is read more than once
            self._said.add(message)
            log.info("%s", message)
