"""Where the sentences of a line end. sentencex finds the boundaries, and the corpus's lexicon corrects them.

sentencex knows the stops of all scripts, and the abbreviations of many languages. But a model often does not know its
language, sentencex takes the stop of an ordinal for an end, and it never splits a quotation.
"""

import re
from itertools import accumulate, pairwise

from seq2seq.text.lexicon import Lexicon
from seq2seq.text.shapes import WORD

# A line without this needs no library: it has no stop, of any script, with more text after it.
MAY_HAVE_BOUNDARY = re.compile("[.!?;։؟۔܁।॥။።፧។…‼⁇-⁉。！？｡].")

_STOP_AFTER_WORD = re.compile(r"aaa[.!?][\"'p)s]*+ (?=[\"'(ps]*+A)")
_LAST_WORD = re.compile(r"[Aa9]*+\.$")
_SHORT = 4  # An unknown word of up to so many letters may be an abbreviation, and so many digits an ordinal.
_CONTEXT = 40  # the characters on each side of a boundary that are looked at


def split_sentences(text: str, shape: str, lexicon: Lexicon, language: str | None) -> list[str]:
    """Return the sentences, each with the space after it. `shape` has the protected spans blanked, which stay whole."""
    import sentencex

    segments = sentencex.segment(re.split("[-_]", language or "en")[0].lower(), text)
    found = set(accumulate(map(len, segments[:-1]))) if "".join(segments) == text else set()
    ends = {end for end in found if not _is_doubtful(text, shape, end, lexicon)}
    for end in (found - ends) | {stop.end() for stop in _STOP_AFTER_WORD.finditer(shape)}:
        if shape[end - 1] == " " and _begins_with_capital_of_place(text, shape, end, lexicon):
            word = _word_before(text, shape, end)
            if not (word.istitle() and f"{word}." in lexicon.spellings):  # as in "Mr. Green"
                ends.add(end)
    return [text[start:stop] for start, stop in pairwise([0, *sorted(ends), len(text)])]


def _is_doubtful(text: str, shape: str, end: int, lexicon: Lexicon) -> bool:
    """Tell whether the stop before this offset may be an abbreviation's, an ordinal's or an identifier's."""
    if shape[end - 1 : end + 1] == "mm" or (text[end - 1] != " " and text[end - 1 : end + 1].isascii()):
        return True
    word = _word_before(text, shape, end)
    if not word:
        return False
    if word.isdecimal():
        return len(word) < _SHORT or shape[end] == "a"
    if len(word) == 1 or f"{word}." in lexicon.spellings:
        return True
    return not lexicon.usual(word) and (len(word) <= _SHORT or (shape[end] == "a" and lexicon.has_capitals))


def _word_before(text: str, shape: str, end: int) -> str:
    """Return the word or the number that stands before a full stop at this offset, or nothing."""
    stop = end - 1 if shape[end - 1] == " " else end
    found = _LAST_WORD.search(shape, max(stop - _CONTEXT, 0), stop)
    return text[found.start() : stop - 1] if found else ""


def _begins_with_capital_of_place(text: str, shape: str, start: int, lexicon: Lexicon) -> bool:
    """Tell whether the next word has a capital that it usually lacks, which shows that it begins a sentence."""
    found = WORD.search(shape, start, start + _CONTEXT)
    if not found or found[0][0] != "A":
        return False
    usual = lexicon.usual(text[found.start() : found.end()])
    return usual is not None and usual.islower()
