"""Find the corpora in a folder, at any depth: files that hold both sides, and parallel files."""

import functools
import os
import re
from collections.abc import Callable, Collection, Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from seq2seq.config.settings import ReadingSettings
from seq2seq.data import languages
from seq2seq.data.readers import directions, formats, sides
from seq2seq.data.readers.base import Document, NotACorpusError, Reader, UnclearColumnsError, describe_direction
from seq2seq.data.readers.directions import Direction
from seq2seq.data.readers.parallel import read_parallel
from seq2seq.errors import InputError
from seq2seq.files import is_run


class Part(NamedTuple):
    """One file, or two parallel files, with the reader for it."""

    files: tuple[Path, ...]
    read: Reader
    is_newer_kind: bool = False  # whether release 0.1.0 passed it over in a folder


def parallel_part(source: Path, target: Path) -> Part:
    is_newer_kind = not sides.differ_by_suffix(source, target)
    return Part((source, target), functools.partial(read_parallel, target=target), is_newer_kind)


def find_parts(
    folder: Path, settings: ReadingSettings, excluded: Collection[Path], log: Callable[[str], None]
) -> list[Part]:
    """Return the parts that are in the languages asked for, sorted by name, and log what is passed over."""
    paths, passed_over = [], []
    for path in walk(folder):
        if any(path.resolve().is_relative_to(other) for other in excluded if other != folder.resolve()):
            passed_over.append(f"{path} is the validation set.")
        else:
            paths.append(path)
    groups, whole = sides.group(paths, folder, settings)

    found: dict[Part, Direction] = {}
    for name, files in groups.items():
        if files.keys() == {sides.SOURCE, sides.TARGET}:
            found[parallel_part(files[sides.SOURCE], files[sides.TARGET])] = None, None
            continue
        try:
            sources, targets = languages.choose_all(files, settings.source_lang, settings.target_lang, name)
        except languages.MissingLanguageError as error:
            passed_over.append(str(error))
            continue
        for source, target in product(sources, targets):
            found[parallel_part(files[source], files[target])] = source, target
    has_po_files = any(formats.suffix(path) == ".po" for path in whole)
    for path in whole:
        if has_po_files and formats.suffix(path) in formats.MO_SUFFIXES:
            passed_over.append(f"{path} is a compiled catalogue, and the folder has .po files.")
            continue
        if formats.suffix(path) not in formats.READERS or path.stem.lower() in ("readme", "license", "licence"):
            passed_over.append(f"{path} is not named like a corpus, or is one side with no partner.")
            continue
        document, read = Document(path, settings, lambda _: None, in_folder=True), formats.reader_for(path)
        try:
            next(read(document), None)  # far enough to learn its languages
            found[Part((path,), read, formats.is_newer_kind(document))] = document.direction
        except UnclearColumnsError:  # which is reported when its pairs are read
            found[Part((path,), read)] = None, None
        except (NotACorpusError, languages.MissingLanguageError) as error:
            passed_over.append(str(error))

    chosen = directions.select(set(found.values()), settings, folder)
    passed_over += [f"{part.files[0]} is of another language or region." for part in found if found[part] not in chosen]
    if not found:
        hint = "If the names of its files hold languages, give both with --source-lang and --target-lang."
        raise InputError(" ".join([f"{folder} holds no corpus.", *passed_over[:10], hint]))
    for reason in passed_over[:10]:
        log(f"Not read: {reason}")
    if len(passed_over) > 10:
        log(f"Not read: {len(passed_over) - 10} more files.")
    parts = sorted((part for part in found if found[part] in chosen), key=lambda part: part.files[0].parts)
    names = [str(file.relative_to(folder)) for part in parts for file in part.files]
    _introduce(folder, names, {describe_direction(*one, settings) for one in chosen if any(one)}, log)
    _warn_of_mixed_languages(folder, [part.files[0] for part in parts if not any(found[part])], log)
    return parts


def _warn_of_mixed_languages(folder: Path, paths: list[Path], log: Callable[[str], None]) -> None:
    """Warn of files called en-de.tsv and en-fr.tsv, say. Their content names no languages, so all are read."""
    found = (re.search(r"(?<![a-z])([a-z]{2,3})[-_]([a-z]{2,3})(?![a-z])", path.name) for path in paths)
    pairs = {pair[0] for pair in found if pair and all(map(languages.is_language, pair.groups()))}
    if len(pairs) > 1:
        log(f"Warning: {folder} seems to hold {languages.listed(pairs)}, and all are read. Name one file instead.")


def _introduce(folder: Path, names: list[str], described: Collection[str], log: Callable[[str], None]) -> None:
    """Log which files are read, and warn if they seem to include a test set."""
    listing = ", ".join(names[:20])
    if len(names) > 20:
        listing += f" and {len(names) - 20} more"
    if described:
        listing += f" ({languages.listed(described)})"
    log(f"{folder}: reading {listing}.")
    words = set(re.findall("[a-z]+", " ".join(names).lower()))
    if "train" in words and words & {"dev", "val", "valid", "test"}:
        log(f"Warning: {folder} seems to hold training and test sets, and all are read. Name one file instead.")


def walk(folder: Path) -> Iterator[Path]:
    """Yield the folder's files at any depth, except for hidden files, backups, Office's lock files and our runs."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(n for n in folders if n[0] != "." and n != "__MACOSX" and not is_run(Path(parent, n)))
        paths = (Path(parent, n) for n in sorted(names) if not (n.startswith((".", "~$")) or n.endswith("~")))
        yield from filter(Path.is_file, paths)
