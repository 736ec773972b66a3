"""The interface of running text, such as a web page or subtitles: it is a list of passages, each translated as a whole.

A model translates best what looks like its training text, so it sees a passage without the markup. projection.py puts
the markup back into the translation.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from seq2seq.data.readers.xml import free_placeholders
from seq2seq.errors import InputError
from seq2seq.text.sentences import place_to_cut

MAX_PASSAGE_CHARACTERS = 1000  # A longer text is cut up, so that no one passage holds up a server.
_OPEN_ENTITY = re.compile(r"&#?\w{0,40}\Z")
SENTENCE_END = re.compile(r"(?<=[^\s.]{3}[.!?…।؟])\s++(?![a-z\d])|(?<=[。！？])")


class Run(NamedTuple):
    """Text between two pieces of markup."""

    text: str
    style: Hashable = None  # what tells the formatting that it has; None for none


@dataclass
class Tag:
    """Markup that stands between words."""

    markup: str
    is_break: bool = False  # whether it parts words as a space does, and so may not come before a comma, say


@dataclass
class Verbatim:
    """Something that is not translated, but has a word's place in the sentence. The model sees a placeholder."""

    markup: str
    style: Hashable = None


Part = Run | Tag | Verbatim
Links = Sequence[tuple[int, int]]  # each a source word and a target word, as `str.split` finds them


class Passage:
    """A sentence or a paragraph. `text` is what there is to translate, and `codes` are its placeholders."""

    def __init__(self, parts: Sequence[Part], line: int = 1) -> None:
        self.parts, self.line = parts, line
        self.codes: dict[str, Verbatim] = {}
        self.texts: list[str] = []  # what each part adds to `text`
        free = free_placeholders(part.text for part in parts if isinstance(part, Run))
        for part in parts:
            if isinstance(part, Verbatim):
                self.codes[code := next(free)] = part
                self.texts.append(code)
            else:
                self.texts.append(part.text if isinstance(part, Run) else " " if part.is_break else "")
        self.text = "".join(self.texts)

    @property
    def has_letters(self) -> bool:
        return any(map(str.isalpha, self.text))

    @property
    def has_inner_tags(self) -> bool:
        """Whether a tag stands between two pieces of its text, so that the tag's place has to be found."""
        kinds = "".join("<" if isinstance(part, Tag) else "a" for part in self.parts)
        return "<" in kinds.strip("<")


class Translation(NamedTuple):
    text: str
    links: Links = ()


class Prose(ABC):
    """A document of running text."""

    passages: list[Passage]

    @abstractmethod
    def translated(self, translations: Sequence[Translation | None]) -> str:
        """Return the document with each passage replaced by its translation. None leaves a passage as it is."""


def check_entities(markup: str) -> None:
    """Refuse a numeric entity that is too long for Python to convert."""
    if re.search(r"&#\d{4000}", markup):
        raise InputError("The text has an entity of thousands of digits, which stands for no character.")


def short_texts(text: str) -> Iterator[str]:
    """Cut a text into pieces of at most MAX_PASSAGE_CHARACTERS, between sentences if possible. No character is lost."""
    start = 0
    while len(text) - start > MAX_PASSAGE_CHARACTERS:
        window = text[start : start + MAX_PASSAGE_CHARACTERS]
        length = max((end.end() for end in SENTENCE_END.finditer(window)), default=0) or place_to_cut(window)
        if (entity := _OPEN_ENTITY.search(window, 1, length)) is not None:
            length = entity.start()
        yield window[:length]
        start += length
    yield text[start:]
