"""Tokens that are not the user's text: the tags of a source, and the markers that stand for placeholders.

A tag tells the model something about a whole source. A source is any number of prefixes, its text, and a suffix:

| Tag | Place | Example |
| --- | --- | --- |
| The source is synthetic (tagged back-translation) | prefix | U+FDEF, then `ein Hund` |
| The language to translate into | prefix | `⟨>de⟩a dog`, or for an OPUS-MT model `>>deu<<a dog` |
| Features, as in morphological inflection | suffix | `go⟨V⟩⟨PST⟩` |

Tags travel inside the string, so that a source is one `str` everywhere. `Tags.attach` puts them on, and
`TagSet.split` takes them off again, for example to repeat them on each piece of a long line. A tokenizer never
splits a special token that it was trained with.
"""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import NamedTuple

# U+FDD0 to U+FDEF are noncharacters, which Unicode sets aside for a program's own use.
MARKERS = [chr(code) for code in range(0xFDD0, 0xFDEF)]
LETTER_MARKERS = MARKERS[:3]  # A model of a word list learns to copy these, which stand in for letters that it lacks.
MARKER = re.compile("[\ufdd0-\ufdee]")
SYNTHETIC = "\ufdef"

_BRACKETED = re.compile(r"⟨[^⟨⟩\s]+⟩")
# What a tokenizer of ours can keep whole: one of the noncharacters, or a name in angle brackets.
SPECIAL_TOKEN = re.compile(f"[\ufdd0-\ufdef]|{_BRACKETED.pattern}")


class Tags(NamedTuple):
    """The tags of one source, spelt as they stand before and after its text."""

    prefixes: tuple[str, ...] = ()
    suffix: str = ""

    def attach(self, text: str) -> str:
        """Return the source that has this text and these tags. An empty text stays empty."""
        return "".join((*self.prefixes, text, self.suffix)) if text else ""


@dataclass(frozen=True)
class TagSet:
    """The tags that a model or a corpus uses. Anything else that looks like a tag is ordinary text."""

    prefixes: tuple[str, ...] = ()  # a source may begin with any of these, in any order, each at most once
    features: bool = False  # whether a source may end with features, of any name

    def split(self, source: str) -> tuple[Tags, str]:
        """Return the source's tags and its text. This undoes `Tags.attach`."""
        prefixes = self._prefixes_of(source)
        start = sum(map(len, prefixes))
        stop = self._text_end(source, start)
        return Tags(prefixes, source[stop:]), source[start:stop]

    def strip(self, source: str) -> str:
        """Return the source's text without its tags."""
        if not self.features and not source.startswith(self.prefixes):  # a short cut, for corpora of millions
            return source
        start = sum(map(len, self._prefixes_of(source)))
        return source[start : self._text_end(source, start)]

    def has_prefix(self, source: str, prefix: str) -> bool:
        """Tell whether this is one of the source's prefixes, wherever it stands among them."""
        return prefix in source and prefix in self._prefixes_of(source)

    def special_tokens_in(self, text: str) -> list[str]:
        """Return the markers and the tags in this text that a tokenizer should learn to keep whole."""
        tokens = SPECIAL_TOKEN.findall(text)
        return [token for token in tokens if len(token) == 1 or self.features or token in self.prefixes]

    def _prefixes_of(self, source: str) -> tuple[str, ...]:
        """Return the prefixes that the source begins with. Of two that match at one place, the longer one wins."""
        found: tuple[str, ...] = ()
        start = 0
        while source.startswith(self.prefixes, start):
            prefix = max((one for one in self.prefixes if source.startswith(one, start)), key=len)
            if prefix in found:
                break
            found, start = (*found, prefix), start + len(prefix)
        return found

    def _text_end(self, source: str, start: int) -> int:
        stop = len(source)
        while self.features:
            opening = source.rfind("⟨", start + 1, stop)  # the text itself is never empty
            if opening < 0 or not _BRACKETED.fullmatch(source, opening, stop):
                break
            stop = opening
        return stop


NO_TAGS = TagSet()


def language_tag(language: str) -> str:
    """Return the prefix that asks a multilingual model for this language."""
    return f"⟨>{language}⟩"


def languages_among(tokens: Iterable[str]) -> list[str]:
    """Return the languages whose tags are among these tokens."""
    return [token[2:-1] for token in tokens if token.startswith("⟨>") and _BRACKETED.fullmatch(token)]


def with_features(text: str, cells: Iterable[str]) -> str:
    """Attach the features in a table's cells to a text: `go` and `["V;PST"]` give `go⟨V⟩⟨PST⟩`."""
    names = ("_".join(re.findall(r"[^⟨⟩\s]+", feature)) for cell in cells for feature in cell.split(";"))
    return Tags(suffix="".join(f"⟨{name}⟩" for name in names if name)).attach(text.strip())


def with_tabbed_features(line: str) -> str:
    """Attach the features that follow a tab in a line of plain text: `go<TAB>V;PST` gives `go⟨V⟩⟨PST⟩`."""
    text, *cells = line.split("\t")
    return with_features(text, cells)


def without_special_tokens(text: str, tokens: Container[str]) -> str:
    """Remove these special tokens from the text. Anything else that looks like one stays."""
    return SPECIAL_TOKEN.sub(lambda found: "" if found[0] in tokens else found[0], text)
