"""Which files are catalogues to fill in. The name decides."""

from contextlib import suppress
from pathlib import Path

from seq2seq.config.settings import ReadingSettings
from seq2seq.data.corpus import Corpus
from seq2seq.data.editing.base import Catalogue, Key
from seq2seq.data.editing.po import PoCatalogue
from seq2seq.data.editing.xliff import XliffCatalogue
from seq2seq.data.languages import MissingLanguageError
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.formats import suffix


def open_catalogue(path: Path, settings: ReadingSettings) -> Catalogue:
    kind = PoCatalogue if suffix(path) in (".po", ".pot") else XliffCatalogue
    return kind(Document(path, settings, lambda _: None))


def read_entries(corpus: Corpus) -> dict[Key, str]:
    """The translations in its PO files, by context and plural form, which a plain pair cannot tell apart."""
    entries: dict[Key, str] = {}
    for path in reversed(corpus.files):  # the first wins
        if suffix(path) == ".po":
            with suppress(MissingLanguageError):  # one that is read backwards
                entries |= PoCatalogue(Document(path, corpus.settings, lambda _: None)).translations
    return entries
