"""Names that a model has not learnt, and whether a translation has kept them."""

import re

from seq2seq.text.lexicon import Lexicon
from seq2seq.text.spans import Span

_CAPITALISED = re.compile(r"(?<![Aaj])(?:A'|(?:A\. ?){1,3})?(A[Aaj]++)")  # in a shape, with any initials before it
_MAX_ENDING, _MIN_STEM = 3, 4  # in letters, of a name that a language inflects


def find_names(text: str, shape: str, lexicon: Lexicon) -> list[Span]:
    """Return the runs of words that have a capital which the lexicon does not explain, such as "Seán O'Brien".

    A run takes in a neighbour that could be a rare ordinary word, such as the first in "Mark Kowalski".
    """
    runs: list[tuple[Span, bool]] = []  # each with whether one of its words is surely a name
    for found in _CAPITALISED.finditer(shape):
        start, stop = found.span()
        word = text[found.start(1) : stop]
        is_name = word not in lexicon.spellings
        # A capital proves nothing on the first word, nor in a language that gives one to every noun.
        if is_name and (lexicon.capitalises_nouns or _begins_sentence(shape, start)):
            is_name = shape.startswith("A'", start) or not (lexicon.usual(word) or lexicon.base_of(word))
        if not is_name and (lexicon.capitalises_nouns or _is_common(word, lexicon)) and text[stop : stop + 1] != "-":
            continue
        if runs and text[runs[-1][0].stop : start] in (" ", "-"):
            earlier, has_name = runs.pop()
            start, is_name = earlier.start, is_name or has_name
        runs.append((Span(start, stop), is_name))
    return [span for span, has_name in runs if has_name]


def is_kept(name: str, translation: str) -> bool:
    """Tell whether the translation has the name, and not inside a word. It may gain a letter, as for a genitive."""
    return _has(name, translation, more_letters=1)


def has_stem_of(name: str, translation: str) -> bool:
    """Tell whether the translation has the name with any ending, such as "Nowak" for "Nowakej"."""
    stem = name[: max(_MIN_STEM, len(name) - _MAX_ENDING)]
    return _has(stem, translation, more_letters=len(name) - len(stem) + _MAX_ENDING)


def _is_common(word: str, lexicon: Lexicon) -> bool:
    usual = lexicon.usual(word)
    return usual is None or lexicon.is_common(usual)


def _begins_sentence(shape: str, start: int) -> bool:
    """Tell whether a word may have its capital from its place: at the start, or after a colon, a quote or a tag."""
    before = shape[max(start - 4, 0) : start]
    return before.rstrip(" \"'(ps")[-1:] in "!?:" or before.endswith((' "', " p", " s", "m"))


def _has(part: str, text: str, more_letters: int) -> bool:
    """Tell whether the part stands in the text at the start of a word, which goes on for at most so many letters."""

    def is_cased(place: int) -> bool:
        return 0 <= place < len(text) and text[place].lower() != text[place].upper()

    start = text.find(part)
    while start >= 0:
        last = start + len(part) - 1
        begins_word = not (is_cased(start) and is_cased(start - 1))
        if begins_word and not all(map(is_cased, range(last, last + more_letters + 2))):
            return True
        start = text.find(part, start + 1)
    return False
