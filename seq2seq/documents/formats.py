"""Opening a document whose kind is known, and finding the catalogues of a corpus, which goes by their names."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seq2seq.config.settings import ReadingSettings
from seq2seq.data.corpus import Corpus
from seq2seq.data.languages import MissingLanguageError
from seq2seq.data.readers import xml
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.declared_encoding import decode
from seq2seq.data.readers.formats import suffix
from seq2seq.data.unpacking import read_whole
from seq2seq.documents.base import Catalogue
from seq2seq.documents.html import HtmlPage, declared_encoding
from seq2seq.documents.passages import Prose
from seq2seq.documents.po import PoCatalogue
from seq2seq.documents.recognition import InputKind, catalogue_kind_by_name
from seq2seq.documents.subtitles import Subtitles
from seq2seq.documents.xliff import XliffCatalogue

log = logging.getLogger(__name__)

_CLASSES: dict[InputKind, type[PoCatalogue | XliffCatalogue]] = {
    InputKind.PO: PoCatalogue,
    InputKind.XLIFF: XliffCatalogue,
}


def catalogue_kind(path: Path) -> InputKind | None:
    """Go by the name, and for `.xml` by the root element, as is done for a file in a folder."""
    if suffix(path) == ".xml" and path.is_file():
        return InputKind.XLIFF if xml.root_name(_silent_document(path, ReadingSettings())) == "xliff" else None
    return catalogue_kind_by_name(path)


def open_catalogue(path: Path, kind: InputKind, settings: ReadingSettings, redraft: bool = False) -> Catalogue:
    """Read a catalogue. The settings hold the model's languages, with which the file's have to agree."""
    document = Document(path, settings, log.info, log_warning=log.warning)
    return _CLASSES[kind](document, redraft)


def open_prose(path: Path, kind: InputKind, settings: ReadingSettings, target_lang: str | None) -> tuple[Prose, str]:
    """Read subtitles or a web page. Return it with the name of its encoding."""
    document, content = Document(path, settings, log.info, log_warning=log.warning), read_whole(path)
    text, encoding = decode(document, content, declared_encoding(content) if kind is InputKind.HTML else None)
    if kind is InputKind.HTML:
        return HtmlPage(text, target_lang), encoding
    return Subtitles(document, text, is_webvtt=kind is InputKind.WEBVTT), encoding


def has_catalogues(corpus: Corpus) -> bool:
    """Tell whether the corpus is a catalogue, or a folder with one. Two parallel files are always plain lines."""
    return len(corpus.paths) == 1 and any(map(catalogue_kind, corpus.files))


def catalogues_in(corpus: Corpus) -> Iterator[tuple[Path, Catalogue]]:
    """Yield the catalogues among the corpus's files. This logs nothing."""
    for path in corpus.files if len(corpus.paths) == 1 else ():
        if kind := catalogue_kind(path):
            with suppress(MissingLanguageError):  # The corpus reads this file from its targets to its sources.
                yield path, _CLASSES[kind](_silent_document(path, corpus.settings))


def _silent_document(path: Path, settings: ReadingSettings) -> Document:
    return Document(path, settings, lambda _: None)
