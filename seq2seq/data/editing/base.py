"""What a catalogue offers to whoever fills it."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from seq2seq.data import languages
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.directions import Direction
from seq2seq.errors import InputError

Key = tuple[str | None, str, int]  # of a translation in a PO file: its context, its msgid and its plural form
Edit = tuple[int, int, str]  # the text from one place to another, and what is to stand there

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class Gap(NamedTuple):
    """An entry that lacks its translation."""

    line: int
    sources: Sequence[str]  # one for each plural form that is missing
    verbatim: str  # a regular expression for what has to be kept in its order, with or without placeholders
    keys: Sequence[Key] = ()


class Catalogue(ABC):
    text: str
    gaps: list[Gap]
    direction: Direction
    breaks: str  # a regular expression for what parts a source into texts that are translated each by itself

    def _decode(self, document: Document, content: bytes, declared: str) -> None:
        """A byte order mark stays in the text, and so is written again."""
        asked = document.settings.encoding
        marked = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
        self._encoding = marked or (declared if asked == "utf-8" else asked)
        try:
            self.text = content.decode(self._encoding)
        except (UnicodeError, LookupError):
            raise InputError(
                f"{document.path} is not valid {self._encoding}. Name its encoding with --encoding."
            ) from None
        self._newline = "\r\n" if "\r\n" in self.text else "\n"

    @abstractmethod
    def edits(self, gap: int, translations: Sequence[str]) -> list[Edit] | None:
        """Those that put in the translations and mark them for review; None if the file cannot hold them."""

    def edited(self, edits: Iterable[Edit]) -> bytes:
        parts, done = [], 0
        for start, stop, text in sorted(edits, key=lambda edit: edit[:2]):
            parts += [self.text[done:start], text]
            done = stop
        return "".join([*parts, self.text[done:]]).encode(self._encoding, "xmlcharrefreplace")


def suits_model(direction: Direction, document: Document) -> bool:
    """The document's settings hold the model's languages, where it knows them."""
    known = zip((document.settings.source_lang, document.settings.target_lang), direction, strict=True)
    return all(languages.language(a) == languages.language(b) for a, b in known if a and b)


def other_languages(direction: Direction, document: Document) -> InputError:
    ours = (document.settings.source_lang, document.settings.target_lang)
    file, model = (
        f"from {source} " * bool(source) + f"into {target}" * bool(target) for source, target in (direction, ours)
    )
    problem = f"is to be translated {file.strip()}, but the model translates {model.strip()}"
    return languages.MissingLanguageError(f"{document.path} {problem}. Use a model for its languages.")
