"""What a catalogue offers to whoever fills it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from seq2seq.data import languages
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.directions import Direction
from seq2seq.errors import InputError
from seq2seq.text.placeholders import Syntax

Key = tuple[str | None, str, int]  # of a translation in a PO file: its context, its msgid and its plural form
Edit = tuple[int, int, str]  # the text from one place to another, and what is to stand there

# A terminal's colour codes, tabs, and the other control characters but for the line feed.
CONTROL_CODES = r"\x1b\[[\d;]*+[A-Za-z]|[\x01-\x09\x0b-\x1f]"


class Source(NamedTuple):
    """One text to translate, with all that its catalogue knows of it."""

    text: str
    syntax: Syntax = Syntax()
    separators: str = ""  # a regular expression for what parts it into texts that are translated each by itself
    key: Key | None = None
    plural: str | None = None  # a remembered translation may have the placeholders of this text instead
    omissions: int = 0  # how many of the plural's placeholders a remembered translation may lack


class UntranslatedEntry(NamedTuple):
    """An entry that lacks its translation. It gets one for each of its sources, or none at all."""

    line: int
    sources: Sequence[Source]  # its missing plural forms, or segments that share an inline element


class Catalogue(ABC):
    text: str
    encoding: str
    untranslated: list[UntranslatedEntry]
    direction: Direction

    @abstractmethod
    def sources(self) -> Iterator[tuple[int, Source]]:
        """Yield every source with its line, whether it is translated or not."""

    @abstractmethod
    def edits(self, index: int, translations: Sequence[str]) -> list[Edit] | None:
        """Return the edits that put in the translations and mark them for review; None if the file cannot hold them."""

    @abstractmethod
    def header_edits(self, filled: Sequence[int], edits: Sequence[Edit]) -> list[Edit]:
        """Return the edits that the file's header needs to stay valid, once these gaps are filled by these edits."""

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """Several gaps may ask for the same edit, as the segments of one target do for its state."""
        parts, done = [], 0
        for start, stop, text in sorted(dict.fromkeys(edits), key=lambda edit: edit[:2]):
            parts += [self.text[done:start], text]
            done = stop
        return "".join([*parts, self.text[done:]]).encode(self.encoding, "xmlcharrefreplace")


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def suits_model(direction: Direction, document: Document) -> bool:
    """The document's settings hold the model's languages, where it knows them."""
    known = zip((document.settings.source_lang, document.settings.target_lang), direction, strict=True)
    return all(languages.language(a) == languages.language(b) for a, b in known if a and b)


def other_languages(direction: Direction, document: Document) -> InputError:
    ours = (document.settings.source_lang, document.settings.target_lang)
    problem = f"is to be translated {_in_words(direction)}, but the model translates {_in_words(ours)}"
    return languages.MissingLanguageError(f"{document.path} {problem}. Use a model for its languages.")


def _in_words(direction: Direction) -> str:
    return " ".join(f"{word} {tag}" for word, tag in zip(("from", "into"), direction, strict=True) if tag)
