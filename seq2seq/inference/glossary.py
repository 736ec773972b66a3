"""Terms, and the translations that they must have."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from seq2seq.text.normalization import is_in_word


class Glossary:
    """A term is found as whole words. In lower case it matches any case; with a capital, only that spelling."""

    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        self._terms: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
        for term, translation in entries:
            self._terms[_words(term)][translation] = None
        self._longest = max(map(len, self._terms), default=0)

    def reversed(self) -> "Glossary":
        """Return the glossary from the translations to the terms."""
        return Glossary((one, " ".join(term)) for term, translations in self._terms.items() for one in translations)

    def required(self, source: str) -> list[tuple[str, ...]]:
        """For each term of the source, its translations, of which one has to appear. The longer term wins."""
        words, lowered, found, start = _words(source), _words(source.lower()), [], 0
        while start < len(words):
            spans = (slice(start, stop) for stop in range(min(start + self._longest, len(words)), start, -1))
            term = next((key for span in spans for key in (words[span], lowered[span]) if key in self._terms), ())
            found += [tuple(self._terms[term])] if term else []
            start += len(term) or 1
        return list(dict.fromkeys(found))


def appears(translations: Iterable[str], output: str) -> bool:
    """As whole words; at the start of the output it may have gained a capital."""
    words = _words(output)
    for translation in translations:
        wanted = _words(translation)
        if words[: len(wanted)] == _words(translation[0].upper() + translation[1:]):
            return True
        if any(words[start : start + len(wanted)] == wanted for start in range(len(words))):
            return True
    return False


def _words(text: str) -> tuple[str, ...]:
    """Each other character is a word by itself, and spaces are none."""
    runs = ((joined, "".join(run)) for joined, run in itertools.groupby(text, is_in_word))
    return tuple(word for joined, run in runs for word in ([run] if joined else run) if not word.isspace())
