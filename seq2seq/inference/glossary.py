"""The glossary, and the stage that finds its terms in a line. searching.py makes the output use them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from seq2seq.inference.lines import Line
from seq2seq.storage.loaded_model import TextProfile
from seq2seq.text.normalization import is_in_word

_Words = tuple[str, ...]

_OBJECT = "\ufffc"  # Unicode's object replacement character is a word by itself, and is in no term.


class Term(NamedTuple):
    """A term that was found in a source. The output must hold one of its translations."""

    translations: tuple[str, ...]

    def is_used_in(self, output: str, any_case: bool = False) -> bool:
        """Tell whether the output holds a translation as whole words. At the start it may have gained a capital."""
        words = _words(output.upper() if any_case else output)
        for translation in map(str.upper, self.translations) if any_case else self.translations:
            wanted = _words(translation)
            if words[: len(wanted)] == _words(translation[0].upper() + translation[1:]):
                return True
            if any(words[start : start + len(wanted)] == wanted for start in range(len(words))):
                return True
        return False


class TermPlace(NamedTuple):
    """Where a term stands in a source."""

    start: int
    stop: int
    term: Term


class Glossary:
    """Terms and their translations. A term in lower case matches any case, and one with a capital only itself."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._translations: dict[_Words, dict[str, None]] = defaultdict(dict)  # The inner dict is an ordered set.
        for term, translation in pairs:
            self._translations[_words(term)][translation] = None
        self._most_words = max(map(len, self._translations), default=0)

    def reversed(self) -> "Glossary":
        """Return the glossary from the translations to the terms."""
        entries = self._translations.items()
        return Glossary((translation, " ".join(term)) for term, translations in entries for translation in translations)

    def terms_in(self, source: str) -> list[Term]:
        """Return the terms that the source holds as whole words, each once. Where two overlap, the longer one wins."""
        return list(dict.fromkeys(place.term for place in self.places_in(source)))

    def places_in(self, source: str) -> list[TermPlace]:
        """Return every place at which `terms_in` finds a term, in order."""
        words, offsets = _words(source), [0]
        for word in words:
            offsets.append(source.index(word, offsets[-1]) + len(word))  # where each word ends
        lowered = tuple(map(str.lower, words))
        found, start = [], 0
        while start < len(words):
            if term := self._longest_term_at(start, words, lowered):
                place = offsets[start + 1] - len(words[start]), offsets[start + len(term)]
                found.append(TermPlace(*place, Term(tuple(self._translations[term]))))
            start += len(term) or 1
        return found

    def _longest_term_at(self, start: int, words: _Words, lowered: _Words) -> _Words:
        for stop in range(min(start + self._most_words, len(words)), start, -1):
            for term in (words[start:stop], lowered[start:stop]):
                if term in self._translations:
                    return term
        return ()


def find_terms(lines: Iterable[Line], glossary: Glossary, profile: TextProfile) -> None:
    """Note the terms of each line. A word inside a placeholder, such as the `name` in `{name}`, is not a term."""
    for line in lines:
        text = _OBJECT.join(line.scan.text_between()) if line.scan else line.source
        line.terms = glossary.terms_in(profile.as_source(text))


def _words(text: str) -> _Words:
    """Split text into runs of letters and digits. Any other character is a word by itself, and spaces are dropped."""
    words: list[str] = []
    for in_word, characters in itertools.groupby(text, is_in_word):
        if in_word:
            words.append("".join(characters))
        else:
            words += [character for character in characters if not character.isspace()]
    return tuple(words)
