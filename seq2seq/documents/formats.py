"""Which files are catalogues to fill in. The name decides, and for `.xml` the root element."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seq2seq.config.settings import ReadingSettings
from seq2seq.data.corpus import Corpus
from seq2seq.data.languages import MissingLanguageError
from seq2seq.data.readers import mo, po, po_parser, xml
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.formats import suffix
from seq2seq.documents.base import Catalogue, Key, suits_model
from seq2seq.documents.po import PoCatalogue
from seq2seq.documents.xliff import XliffCatalogue

log = logging.getLogger(__name__)

_KINDS: dict[str, type[PoCatalogue | XliffCatalogue]] = {
    **dict.fromkeys((".po", ".pot"), PoCatalogue),
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".xml"), XliffCatalogue),
}


def is_catalogue(path: Path) -> bool:
    if suffix(path) == ".xml":
        return path.is_file() and xml.root_name(_quietly(path, ReadingSettings())) == "xliff"
    return suffix(path) in _KINDS


def open_catalogue(path: Path, settings: ReadingSettings) -> Catalogue:
    return _KINDS[suffix(path)](Document(path, settings, log.info, log_warning=log.warning))


def has_catalogues(corpus: Corpus) -> bool:
    return len(corpus.paths) == 1 and any(map(is_catalogue, corpus.files))


def catalogues_in(corpus: Corpus) -> Iterator[tuple[Path, Catalogue]]:
    """Yield the catalogues among the corpus's files. This logs nothing."""
    for path in filter(is_catalogue, corpus.files if len(corpus.paths) == 1 else ()):
        with suppress(MissingLanguageError):  # one that is read backwards
            yield path, _KINDS[suffix(path)](_quietly(path, corpus.settings))


def read_entries(corpus: Corpus) -> dict[Key, str]:
    """Return the translations in its gettext files by context and plural form, which a plain pair cannot tell apart."""
    entries: dict[Key, str] = {}
    for path in corpus.files:
        document = _quietly(path, corpus.settings)
        if suffix(path) == ".po":
            catalogue = po_parser.parse(document)
            header, messages = catalogue.fields, catalogue.messages
        elif suffix(path) in (".mo", ".gmo"):
            header, messages = mo.parse(document)
        else:
            continue
        if suits_model(po.direction_of(header, document), document):  # or else it is read backwards
            for message in (message for message in messages if "fuzzy" not in message.flags):
                for number, form in message.forms.items():
                    if form.text:
                        entries.setdefault((message.context, message.msgid, number), form.text)
    return entries


def _quietly(path: Path, settings: ReadingSettings) -> Document:
    return Document(path, settings, lambda _: None)
