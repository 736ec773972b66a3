"""The interface of a catalogue: it lists its untranslated entries, and turns their translations into edits."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from seq2seq.data import languages
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.directions import Direction
from seq2seq.errors import InputError
from seq2seq.text.placeholders import Syntax

Key = tuple[str | None, str, int]  # The context, msgid and plural form identify a translation in a PO file.
Edit = tuple[int, int, str]  # `(start, stop, new)` replaces `text[start:stop]` by `new`.

NOTE_AUTHOR = "s2s"
_ONLY = "; drafted only: "

# This matches a terminal's colour codes, tabs, and all other control characters except the line feed.
CONTROL_CODES = r"\x1b\[[\d;]*+[A-Za-z]|[\x01-\x09\x0b-\x1f]"


class Source(NamedTuple):
    """One text to translate, with all that its catalogue knows of it."""

    text: str
    syntax: Syntax = Syntax()
    separators: str = ""  # a regular expression; the text is split at its matches, and each part translated alone
    key: Key | None = None
    plural: str | None = None  # a remembered translation may have the placeholders of this text instead
    omissions: int = 0  # how many of the plural's placeholders a remembered translation may lack


class NearMatch(NamedTuple):
    """A translation of a similar source, which is offered beside a draft."""

    source: str
    translation: str
    similarity: int  # in percent


class Note(NamedTuple):
    """What the reviewer of a draft is told."""

    text: str
    near_match: NearMatch | None = None


class UntranslatedEntry(NamedTuple):
    """An entry that lacks its translation, or is to be drafted again. It gets one for each source, or none at all."""

    line: int
    sources: Sequence[Source]  # its missing plural forms, or segments that share an inline element


class Catalogue(ABC):
    """A file of sources and their translations. It is changed by edits to its text, so all other bytes stay."""

    text: str
    encoding: str
    untranslated: list[UntranslatedEntry]
    direction: Direction
    notes_come_first: bool  # whether a note stands before the other things that an entry gains, or after them

    @abstractmethod
    def sources(self) -> Iterator[tuple[int, Source]]:
        """Yield every source with its line, whether it is translated or not."""

    @abstractmethod
    def edits(self, index: int, translations: Sequence[str], has_near_match: bool) -> list[Edit] | None:
        """Return the edits that fill in `untranslated[index]` and mark it for review.

        There is one translation for each of its sources. Return None if the file cannot hold them.
        """

    @abstractmethod
    def note_edits(self, notes: Mapping[int, Note]) -> list[Edit]:
        """Return the edits that give these untranslated entries a note for the reviewer, in place of an earlier one."""

    @abstractmethod
    def header_edits(self, filled: Sequence[int], edits: Sequence[Edit]) -> list[Edit]:
        """Return the edits that the file's header needs to stay valid, once these edits have filled these entries."""

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """Return the file's content after these edits.

        An edit that comes several times is made once. For example, each segment of a target sets that target's state.
        """
        parts, done = [], 0
        for start, stop, text in sorted(dict.fromkeys(edits), key=lambda edit: edit[:2]):
            parts += [self.text[done:start], text]
            done = stop
        return "".join([*parts, self.text[done:]]).encode(self.encoding, "xmlcharrefreplace")


def only_these(ids: Iterable[object]) -> str:
    """Return the end of the note on an entry whose other forms or segments are a person's, and are never redrafted."""
    return _ONLY + ", ".join(map(str, ids))


def drafted_ids(note: str) -> list[str] | None:
    """Return the ids that `only_these` has put into a note, or None if all of its entry is a draft."""
    _, found, ids = note.strip().partition(_ONLY)
    return ids.split(", ") if found else None


def newline_of(text: str) -> str:
    """Return the line end that the text uses."""
    return "\r\n" if "\r\n" in text else "\n"


def suits_model(direction: Direction, document: Document) -> bool:
    """Tell whether a file's languages are the model's, which the document's settings hold. An unnamed one suits any."""
    known = zip((document.settings.source_lang, document.settings.target_lang), direction, strict=True)
    return all(languages.language(a) == languages.language(b) for a, b in known if a and b)


def other_languages(direction: Direction, document: Document) -> InputError:
    """Return the error for a file whose languages are not the model's."""
    ours = (document.settings.source_lang, document.settings.target_lang)
    problem = f"is to be translated {_in_words(direction)}, but the model translates {_in_words(ours)}"
    return languages.MissingLanguageError(f"{document.path} {problem}. Use a model for its languages.")


def _in_words(direction: Direction) -> str:
    return " ".join(f"{word} {tag}" for word, tag in zip(("from", "into"), direction, strict=True) if tag)
