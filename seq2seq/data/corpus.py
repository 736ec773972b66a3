"""`Corpus`, through which every command reads pairs, whatever their format."""

import functools
import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from seq2seq.caching import cached_property
from seq2seq.config.pairs import PairsInMemory
from seq2seq.config.settings import CorpusSettings, DataSettings, ReadingSettings
from seq2seq.data import datasets, languages
from seq2seq.data.readers.base import COLUMNS_OPTION, MISSING, Document, Entry, UnclearColumnsError
from seq2seq.data.readers.folder import Part, find_parts, parallel_part
from seq2seq.data.readers.formats import reader_for, suffix
from seq2seq.data.readers.pairs import read_pairs
from seq2seq.errors import InputError
from seq2seq.files import sha256
from seq2seq.text.normalization import normalize
from seq2seq.text.special_tokens import with_tabbed_features

log = logging.getLogger(__name__)

PLACES_KEPT = 5  # for each reason to skip a pair, messages name so many of the lines
_FILES_NOTED = 3  # a note that holds for many files of a folder is logged for so many of them

Origin = Path | str  # a file, or the name of a list of pairs in memory

Pairs = list[tuple[str, str]]  # sources and targets, as text alone


class Pair(NamedTuple):
    """A normalised pair, and where it comes from. For a list in memory, `line` is the pair's index."""

    source: str
    target: str
    file: Origin
    line: int


class Skips:
    """Counts the pairs that are left out, by reason, and remembers where the first few of each kind are."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, list[tuple[Origin, int]]] = defaultdict(list)

    def add(self, reason: str, file: Origin, line: int) -> None:
        self.counts[reason] += 1
        if self.counts[reason] <= PLACES_KEPT:
            self.first[reason].append((file, line))

    def where(self, reason: str) -> str:
        """Return words such as "a.tsv, lines 2, 5; b.tsv, line 7"."""
        lines_by_file = defaultdict(list)
        for file, line in self.first[reason]:
            lines_by_file[file].append(line)
        places = "; ".join(_describe_lines(file, lines) for file, lines in lines_by_file.items())
        return places + (", ..." if self.counts[reason] > len(self.first[reason]) else "")


def _describe_lines(file: Origin, lines: list[int]) -> str:
    singular, plural = ("line", "lines") if isinstance(file, Path) else ("index", "indices")
    return f"{file}, {plural if len(lines) > 1 else singular} {', '.join(map(str, lines))}"


class Corpus:
    """The pairs in one file, in two parallel files, in a folder, or in memory. They can be read many times.

    A folder is read without the files and folders in `excluded`, which are those of the validation set.
    """

    def __init__(self, where: CorpusSettings, settings: ReadingSettings, excluded: Iterable[Path] = ()) -> None:
        own = {key: tag for key in ("source_lang", "target_lang") if (tag := getattr(where, key))}
        self.settings = settings.model_copy(update=own) if own else settings
        self._excluded = {path.resolve() for path in excluded}
        self._given_pairs = where.pairs
        self.paths = [Path(name).expanduser() for name in (where.path, where.source, where.target) if name]
        self.name = where.pairs.name if where.pairs else " and ".join(map(str, self.paths))
        self.synthetic = where.synthetic
        self.language: str | None = None  # that of the targets, if the sources need a tag for it
        # A caller may set these two before reading. `Document` says what they mean.
        self.takes_first_columns = False
        self.columns_option = COLUMNS_OPTION
        self._logged: set[str] = set()
        for path in self.paths:
            if not path.exists():
                raise InputError(f"{path} does not exist. {datasets.hint(path) or f'Paths start at {Path.cwd()}.'}")

    @cached_property
    def files(self) -> list[Path]:
        """The user's files that are read. A corpus that is given as `pairs` has none."""
        return [] if self._given_pairs else [file for part in self._parts for file in part.files]

    def pairs(self, skips: Skips, lowercase: bool = False) -> Iterator[Pair]:
        """Yield every pair, even one with an empty side. Those that the file marks as no translation go to `skips`.

        A missing value in a table, such as NA, becomes an empty side, so that each row still has its pair.
        """
        return self._pairs(skips, lowercase, kept=(None, MISSING))

    def training_pairs(self, skips: Skips, lowercase: bool = False) -> Iterator[Pair]:
        """Yield what `pairs` does, except that rows with a missing value go to `skips` too."""
        return self._pairs(skips, lowercase, kept=(None,))

    def sources(self) -> Iterator[str]:
        """Yield the source of every row of a table that is to be translated."""
        for _, entries in self.documents(sources_only=True):
            yield from (normalize(self._with_features(source)) for _, source, _, _ in entries)

    def documents(self, sources_only: bool = False) -> Iterator[tuple[Document, Iterator[Entry]]]:
        """Yield each file with its raw entries, which are not normalised and still have their line breaks."""
        files_by_note: dict[str, set[Path]] = defaultdict(set)

        def note(file: Path, message: str) -> None:
            files = files_by_note[message.removeprefix(f"{file}: ")]
            files.add(file)
            if len(files) <= _FILES_NOTED:
                self._log_once(message)

        for part in self._parts:
            document = Document(
                part.files[0],
                self.settings,
                log=functools.partial(note, part.files[0]),
                log_warning=functools.partial(self._log_once, level=logging.WARNING),
                in_folder=self._is_folder,
                in_memory=isinstance(self._given_pairs, PairsInMemory),
                sources_only=sources_only,
                takes_first_columns=self.takes_first_columns,
                columns_option=self.columns_option,
            )
            yield document, part.read(document)
        for message, files in files_by_note.items():
            if len(files) > _FILES_NOTED:
                self._log_once(f"{self.name}, in {len(files):,} files in all: {message}")

    def direction(self) -> tuple[str | None, str | None]:
        """Return the source and target languages of the first file that names any.

        This logs nothing, and does not read from a pipe, which could be read only once.
        """
        for part in self._find_parts(lambda _: None):
            document = Document(part.files[0], self.settings, lambda _: None)
            # Unclear columns are reported when the pairs are read, which a resumed run does not do.
            with suppress(UnclearColumnsError):
                if document.path.is_file() and next(part.read(document), None) and any(document.direction):
                    return document.direction
        return None, None

    @property
    def digest(self) -> str:
        """A hash of the content, which stays the same when the files are moved."""
        if self._given_pairs:
            return _combine([self._given_pairs.sha256])  # the digest of a file that holds them
        return _combine(self.hashes[file] for file in self.files)

    @cached_property
    def hashes(self) -> dict[Path, str]:
        """The SHA-256 of each of `files`."""
        hashes = {}
        for path in self.files:
            if not path.is_file():
                raise InputError(f"{path} is not an ordinary file. Training reads its data twice, so save it to one.")
            try:
                hashes[path] = sha256(path)
            except OSError as error:
                raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        return hashes

    def read_as_before(self, digest: str) -> None:
        """Read the corpus as it was read by the run that recorded this digest, which release 0.1.0 may have begun.

        That release took the first two columns of an unclear table, and passed over some kinds of file in a folder.
        """
        self.takes_first_columns = True
        if self.digest == digest or not self._is_folder:
            return
        known = [part for part in self._parts if not part.is_newer_kind]
        for parts in (known, [part for part in known if suffix(part.files[0]) != ".json"]):
            files = [file for part in parts for file in part.files]
            if files and _combine(self.hashes[file] for file in files) == digest:
                left_out = ", ".join(str(file) for file in self.files if file not in files)
                self._log_once(f"The run began without {left_out}, and goes on without.", logging.WARNING)
                vars(self).update(_parts=parts, files=files, hashes={file: self.hashes[file] for file in files})
                return

    def _pairs(self, skips: Skips, lowercase: bool, kept: tuple[str | None, ...]) -> Iterator[Pair]:
        for document, entries in self.documents():
            file = self.name if document.in_memory else document.path
            for line, source, target, skip in entries:
                if skip not in kept:
                    skips.add(str(skip), file, line)
                    continue
                if "\t" in source:
                    source = self._with_features(source)
                yield Pair(normalize(source, lowercase), normalize(target, lowercase), file, line)

    def _with_features(self, source: str) -> str:
        """Attach the features that follow a tab, which is how parallel files and pairs in memory give them."""
        return with_tabbed_features(source) if "\t" in source and self.settings.has_features else source

    @property
    def _is_folder(self) -> bool:
        return bool(self.paths) and self.paths[0].is_dir()

    @cached_property
    def _parts(self) -> list[Part]:
        return self._find_parts(self._log_once)

    def _find_parts(self, note: Callable[[str], None]) -> list[Part]:
        if self._given_pairs:
            return [Part((Path(self.name),), functools.partial(read_pairs, pairs=self._given_pairs))]
        path, *target = self.paths
        if target:
            return [parallel_part(path, *target)]
        if not path.is_dir():
            return [Part((path,), reader_for(path))]
        return find_parts(path, self.settings, self._excluded, note)

    def _log_once(self, message: str, level: int = logging.INFO) -> None:
        if message not in self._logged:  # a corpus is read more than once
            self._logged.add(message)
            log.log(level, "%s", message)


def _combine(hashes: Iterable[str]) -> str:
    return hashlib.sha256(b"".join(map(bytes.fromhex, hashes))).hexdigest()


def open_corpora(settings: DataSettings) -> tuple[list[Corpus], list[Corpus], ReadingSettings]:
    """Return the training corpora, the validation corpora, and the settings that they are read with.

    If the user chose no languages, the first corpus that names its own sets them, so that no other is read backwards.
    A language that the config gives for one corpus holds for that corpus alone.
    """
    validation = [path for where in settings.valid or () for path in Corpus(where, settings).paths]
    plain = [where for where in settings.train if not (where.source_lang or where.target_lang)]
    directions = (Corpus(where, settings, validation).direction() for where in plain)
    reading: ReadingSettings = settings
    if not (settings.source_lang and settings.target_lang):
        source, target = next(filter(any, directions), (None, None))
        found = {"source_lang": settings.source_lang or source, "target_lang": settings.target_lang or target}
        reading = settings.model_copy(update=found)
    train = [Corpus(where, reading, validation) for where in settings.train]
    if len(plain) < len(train):  # The model's language on a side is the one that all corpora share, if they do.
        reading = reading.model_copy(update={key: _shared(train, key) for key in ("source_lang", "target_lang")})
    return train, [Corpus(where, reading) for where in settings.valid or ()], reading


def _shared(corpora: list[Corpus], key: str) -> str | None:
    tags = {languages.model_name(tag): tag for corpus in corpora if (tag := getattr(corpus.settings, key))}
    return next(iter(tags.values())) if len(tags) == 1 else None
