"""Which files are catalogues to fill in. The name decides."""

from pathlib import Path

from seq2seq.config.settings import ReadingSettings
from seq2seq.data.editing.base import Catalogue
from seq2seq.data.editing.po import PoCatalogue
from seq2seq.data.editing.xliff import XliffCatalogue
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.formats import suffix


def open_catalogue(path: Path, settings: ReadingSettings) -> Catalogue:
    kind = PoCatalogue if suffix(path) in (".po", ".pot") else XliffCatalogue
    return kind(Document(path, settings, lambda _: None))
