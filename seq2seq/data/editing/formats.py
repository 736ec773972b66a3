"""Which files are catalogues to fill in. The name decides."""

import logging
from collections.abc import Iterator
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

log = logging.getLogger(__name__)

_KINDS: dict[str, type[PoCatalogue | XliffCatalogue]] = {
    **dict.fromkeys((".po", ".pot"), PoCatalogue),
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff"), XliffCatalogue),
}


def open_catalogue(path: Path, settings: ReadingSettings) -> Catalogue:
    return _KINDS[suffix(path)](Document(path, settings, log.info, log_warning=log.warning))


def has_catalogues(corpus: Corpus) -> bool:
    return len(corpus.paths) == 1 and any(suffix(path) in _KINDS for path in corpus.files)


def catalogues_in(corpus: Corpus, *suffixes: str) -> Iterator[tuple[Path, Catalogue]]:
    """Yield the catalogues among the corpus's files, or those of these kinds. This logs nothing."""
    for path in corpus.files:
        if suffix(path) in (suffixes or _KINDS) and len(corpus.paths) == 1:
            with suppress(MissingLanguageError):  # one that is read backwards
                yield path, _KINDS[suffix(path)](Document(path, corpus.settings, lambda _: None))


def read_entries(corpus: Corpus) -> dict[Key, str]:
    """Return the translations in its PO files by context and plural form, which a plain pair cannot tell apart."""
    entries: dict[Key, str] = {}
    for _, catalogue in catalogues_in(corpus, ".po"):
        assert isinstance(catalogue, PoCatalogue)
        for key, text in catalogue.translations().items():
            entries.setdefault(key, text)
    return entries
