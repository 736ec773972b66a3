"""Recognising and opening catalogues. The file's suffix decides, and for `.xml` its root element."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seq2seq.config.settings import ReadingSettings
from seq2seq.data.corpus import Corpus
from seq2seq.data.languages import MissingLanguageError
from seq2seq.data.readers import xml
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.formats import suffix
from seq2seq.documents.base import Catalogue
from seq2seq.documents.po import PoCatalogue
from seq2seq.documents.suffixes import PO_SUFFIXES, XLIFF_SUFFIXES
from seq2seq.documents.xliff import XliffCatalogue
from seq2seq.errors import InputError

log = logging.getLogger(__name__)

_CLASSES: dict[str, type[PoCatalogue | XliffCatalogue]] = {
    **dict.fromkeys(PO_SUFFIXES, PoCatalogue),
    **dict.fromkeys(XLIFF_SUFFIXES, XliffCatalogue),
}


def is_catalogue(path: Path) -> bool:
    if suffix(path) == ".xml":
        return path.is_file() and xml.root_name(_silent_document(path, ReadingSettings())) == "xliff"
    return suffix(path) in _CLASSES


def open_catalogue(path: Path, settings: ReadingSettings) -> Catalogue:
    """Read a catalogue. The settings hold the model's languages, with which the file's have to agree."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if suffix(path) not in _CLASSES:
        raise InputError(f"{path} is not a catalogue, whose name ends in one of {', '.join(_CLASSES)}.")
    return _CLASSES[suffix(path)](Document(path, settings, log.info, log_warning=log.warning))


def has_catalogues(corpus: Corpus) -> bool:
    """Tell whether the corpus is a catalogue, or a folder with one. Two parallel files are always plain lines."""
    return len(corpus.paths) == 1 and any(map(is_catalogue, corpus.files))


def catalogues_in(corpus: Corpus) -> Iterator[tuple[Path, Catalogue]]:
    """Yield the catalogues among the corpus's files. This logs nothing."""
    for path in filter(is_catalogue, corpus.files if len(corpus.paths) == 1 else ()):
        with suppress(MissingLanguageError):  # The corpus reads this file from its targets to its sources.
            yield path, _CLASSES[suffix(path)](_silent_document(path, corpus.settings))


def _silent_document(path: Path, settings: ReadingSettings) -> Document:
    return Document(path, settings, lambda _: None)
