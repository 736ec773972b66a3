"""The glossary, and the stage that finds its terms in a line. searching.py makes the output use them."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from seq2seq.inference.lines import Line
from seq2seq.inference.terms import Term, TermPlace, Words, words_of
from seq2seq.storage.loaded_model import TextProfile

_OBJECT = "\ufffc"  # Unicode's object replacement character is a word by itself, and is in no term.


class Glossary:
    """Terms and their translations. A term in lower case matches any case, and one with a capital only itself."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._translations: dict[Words, dict[str, None]] = defaultdict(dict)  # The inner dict is an ordered set.
        for term, translation in pairs:
            self._translations[words_of(term)][translation] = None
        self._by_lower_case: dict[Words, list[Words]] = defaultdict(list)
        for words in self._translations:
            self._by_lower_case[tuple(map(str.lower, words))].append(words)
        self._most_words = max(map(len, self._translations), default=0)

    def reversed(self) -> "Glossary":
        """Return the glossary from the translations to the terms."""
        entries = self._translations.items()
        return Glossary((translation, " ".join(term)) for term, translations in entries for translation in translations)

    def terms_in(self, source: str) -> list[Term]:
        """Return the terms that the source holds as whole words, each once. Where two overlap, the longer one wins."""
        return list(dict.fromkeys(place.term for place in self.places_in(source)))

    def places_in(self, source: str, in_any_case: Collection[Term] = ()) -> list[TermPlace]:
        """Return every place at which `terms_in` finds a term, in order. Some terms may match `in_any_case`."""
        source = source.replace("’", "'")
        words, offsets = words_of(source), [0]
        for word in words:
            offsets.append(source.index(word, offsets[-1]) + len(word))  # where each word ends
        lowered = tuple(map(str.lower, words))
        found, start = [], 0
        while start < len(words):
            if term := self._longest_term_at(start, words, lowered, in_any_case):
                place = offsets[start + 1] - len(words[start]), offsets[start + len(term)]
                found.append(TermPlace(*place, Term(tuple(self._translations[term]))))
            start += len(term) or 1
        return found

    def _longest_term_at(self, start: int, words: Words, lowered: Words, in_any_case: Collection[Term]) -> Words:
        for stop in range(min(start + self._most_words, len(words)), start, -1):
            for term in (words[start:stop], lowered[start:stop]):
                if term in self._translations:
                    return term
            for term in self._by_lower_case.get(lowered[start:stop], ()) if in_any_case else ():
                if Term(tuple(self._translations[term])) in in_any_case:
                    return term
        return ()


def find_terms(lines: Iterable[Line], glossary: Glossary, profile: TextProfile) -> None:
    """Note the terms of each line. A word inside a placeholder, such as the `name` in `{name}`, is not a term."""
    for line in lines:
        text = _OBJECT.join(line.scan.text_between()) if line.scan else line.source
        line.terms = glossary.terms_in(profile.as_source(text).removeprefix(profile.language_tag))
