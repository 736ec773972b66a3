"""The one way in which every command reads pairs, whatever the format."""

import functools
import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from seq2seq.caching import cached_property
from seq2seq.config.settings import CorpusSettings, DataSettings, ReadingSettings
from seq2seq.data import datasets
from seq2seq.data.readers.base import MISSING, Document, Entry, UnclearColumnsError
from seq2seq.data.readers.folder import Part, find_parts, parallel_part
from seq2seq.data.readers.formats import reader_for, suffix
from seq2seq.errors import InputError
from seq2seq.files import sha256
from seq2seq.text.normalization import normalize
from seq2seq.text.special_tokens import with_features

log = logging.getLogger(__name__)

_FILES_NOTED = 3  # of a folder, that get the same note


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
        self.first: dict[str, list[tuple[Path, int]]] = defaultdict(list)

    def add(self, reason: str, file: Path, line: int) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= 5:
            self.first[reason].append((file, line))

    def where(self, reason: str) -> str:
        by_file = defaultdict(list)
        for file, line in self.first[reason]:
            by_file[file].append(str(line))
        places = "; ".join(
            f"{file}, line{'s' * (len(lines) > 1)} {', '.join(lines)}" for file, lines in by_file.items()
        )
        return places + (", ..." if self.counts[reason] > len(self.first[reason]) else "")


class Corpus:
    """A file, two parallel files, or a folder, from which the files in `excluded` are left out."""

    def __init__(self, where: CorpusSettings, settings: ReadingSettings, excluded: Iterable[Path] = ()) -> None:
        self.settings, self._excluded = settings, {path.resolve() for path in excluded}
        self.paths = [Path(name).expanduser() for name in (where.path, where.source, where.target) if name]
        self.name = " and ".join(map(str, self.paths))
        self.synthetic = where.synthetic
        self.takes_first_columns = False  # of a table whose columns are unclear
        self._said: set[str] = set()
        for path in self.paths:
            if not path.exists():
                raise InputError(f"{path} does not exist. {datasets.hint(path) or f'Paths start at {Path.cwd()}.'}")

    @cached_property
    def files(self) -> list[Path]:
        return [file for part in self._parts for file in part.files]

    def pairs(self, skips: Skips, lowercase: bool = False) -> Iterator[Pair]:
        """Yield every pair, even with an empty side. What the file itself marks as no translation goes to `skips`.

        A missing value in a table, such as NA, is an empty side, so that each row still has its pair.
        """
        return self._pairs(skips, lowercase, kept=(None, MISSING))

    def training_pairs(self, skips: Skips, lowercase: bool = False) -> Iterator[Pair]:
        """Yield what `pairs` does, except that rows with a missing value go to `skips` too."""
        return self._pairs(skips, lowercase, kept=(None,))

    def sources(self) -> Iterator[str]:
        """Yield the source of every row of a table that is to be translated."""
        for _, entries in self._read(sources_only=True):
            yield from (normalize(self._with_features(source)) for _, source, _, _ in entries)

    def multiline_targets(self) -> Iterator[str]:
        """Yield the targets that have line breaks, as they stand. `pairs` gives them as one line."""
        for _, entries in self._read():
            yield from (target for _, _, target, skip in entries if not skip and "\n" in target.strip())

    def _pairs(self, skips: Skips, lowercase: bool, kept: tuple[str | None, ...]) -> Iterator[Pair]:
        for file, entries in self._read():
            for line, source, target, skip in entries:
                if skip not in kept:
                    skips.add(str(skip), file, line)
                    continue
                if "\t" in source:
                    source = self._with_features(source)
                yield Pair(normalize(source, lowercase), normalize(target, lowercase), file, line)

    def _with_features(self, source: str) -> str:
        """In a line of plain text the features follow the lemma after tabs, as `s2s test` takes them."""
        lemma, *features = source.split("\t")
        return with_features(lemma, features) if features and self.settings.has_features else source

    def _read(self, sources_only: bool = False) -> Iterator[tuple[Path, Iterator[Entry]]]:
        """Yield each file with its entries. A note that holds for many files of a folder is given for a few."""
        files_by_note: dict[str, set[Path]] = defaultdict(set)

        def note(file: Path, message: str) -> None:
            files = files_by_note[message.removeprefix(f"{file}: ")]
            files.add(file)
            if len(files) <= _FILES_NOTED:
                self._say(message)

        for (file, *_), read, _ in self._parts:
            document = Document(
                file,
                self.settings,
                functools.partial(note, file),
                log_warning=functools.partial(self._say, level=logging.WARNING),
                in_folder=self.paths[0].is_dir(),
                sources_only=sources_only,
                takes_first_columns=self.takes_first_columns,
            )
            yield file, read(document)
        for message, files in files_by_note.items():
            if len(files) > _FILES_NOTED:
                self._say(f"{self.name}, in {len(files):,} files in all: {message}")

    def direction(self) -> tuple[str | None, str | None]:
        """The languages that its first file to name any is read in. It says nothing, and leaves a pipe unread."""
        for (file, *_), read, _ in self._find_parts(lambda _: None):
            document = Document(file, self.settings, lambda _: None)
            # Unclear columns are reported when the pairs are read, which a run that resumes does not do.
            with suppress(UnclearColumnsError):
                if file.is_file() and next(read(document), None) and any(document.direction):
                    return document.direction
        return None, None

    @property
    def digest(self) -> str:
        """Changes when the content does, and not when the files are moved."""
        return self._digest_of(self.files)

    def read_as_before(self, digest: str) -> None:
        """Read the corpus as did the run that had this digest of it, which release 0.1.0 may have begun.

        That release took the first two columns of an unclear table, and passed over some kinds of file in a folder.
        """
        self.takes_first_columns = True
        if self.digest == digest or not self.paths[0].is_dir():
            return
        known = [part for part in self._parts if not part.is_newer_kind]
        for parts in (known, [part for part in known if suffix(part.files[0]) != ".json"]):
            files = [file for part in parts for file in part.files]
            if files and self._digest_of(files) == digest:
                left_out = ", ".join(str(file) for file in self.files if file not in files)
                self._say(f"The run began without {left_out}, and goes on without.", logging.WARNING)
                vars(self).update(_parts=parts, files=files, hashes={file: self.hashes[file] for file in files})
                return

    def _digest_of(self, files: list[Path]) -> str:
        return hashlib.sha256(b"".join(bytes.fromhex(self.hashes[path]) for path in files)).hexdigest()

    @cached_property
    def hashes(self) -> dict[Path, str]:
        hashes = {}
        for path in self.files:
            if not path.is_file():
                raise InputError(f"{path} is not an ordinary file. Training reads its data twice, so save it to one.")
            try:
                hashes[path] = sha256(path)
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        return hashes

    @cached_property
    def _parts(self) -> list[Part]:
        return self._find_parts(self._say)

    def _find_parts(self, say: Callable[[str], None]) -> list[Part]:
        path, *target = self.paths
        if target:
            return [parallel_part(path, *target)]
        if not path.is_dir():
            return [Part((path,), reader_for(path))]
        return find_parts(path, self.settings, self._excluded, say)

    def _say(self, message: str, level: int = logging.INFO) -> None:
        if message not in self._said:  # a corpus is read more than once
            self._said.add(message)
            log.log(level, "%s", message)


def open_corpora(settings: DataSettings) -> tuple[list[Corpus], list[Corpus], ReadingSettings]:
    """Those to train on, those to validate on, and how they are read.

    If no languages were chosen, the first corpus that names its own sets them, so that no other is read backwards.
    """
    validation = [path for where in settings.valid or () for path in Corpus(where, settings).paths]
    directions = (Corpus(where, settings, validation).direction() for where in settings.train)
    reading: ReadingSettings = settings
    if not (settings.source_lang and settings.target_lang):
        source, target = next(filter(any, directions), (None, None))
        found = {"source_lang": settings.source_lang or source, "target_lang": settings.target_lang or target}
        reading = settings.model_copy(update=found)
    train = [Corpus(where, reading, validation) for where in settings.train]
    return train, [Corpus(where, reading) for where in settings.valid or ()], reading
