"""A term of the glossary that has been found in a source, and whether an output uses it."""

import itertools
from typing import NamedTuple

from seq2seq.text.normalization import is_in_word

Words = tuple[str, ...]


class Term(NamedTuple):
    """A term that was found in a source. The output must hold one of its translations."""

    translations: tuple[str, ...]

    def is_used_in(self, output: str, any_case: bool = False) -> bool:
        """Tell whether the output holds a translation as whole words. At the start it may have gained a capital."""
        words = words_of(output.upper() if any_case else output)
        for translation in map(str.upper, self.translations) if any_case else self.translations:
            wanted = words_of(translation)
            if words[: len(wanted)] == words_of(translation[0].upper() + translation[1:]):
                return True
            if any(words[start : start + len(wanted)] == wanted for start in range(len(words))):
                return True
        return False


class TermPlace(NamedTuple):
    """Where a term stands in a source."""

    start: int
    stop: int
    term: Term


def words_of(text: str) -> Words:
    """Split text into runs of letters and digits. Any other character is a word by itself, and spaces are dropped.

    A curly apostrophe counts as a straight one.
    """
    words: list[str] = []
    for in_word, characters in itertools.groupby(text.replace("’", "'"), is_in_word):
        if in_word:
            words.append("".join(characters))
        else:
            words += [character for character in characters if not character.isspace()]
    return tuple(words)
