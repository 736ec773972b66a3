"""Where the sentences of a line end. sentencex finds the boundaries, and the corpus's lexicon corrects them.

sentencex knows the stops of all scripts, and the abbreviations of many languages. But a model often does not know its
language, and sentencex takes the stop of an ordinal for an end, and never splits a quotation.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from seq2seq.text.lexicon import Lexicon
from seq2seq.text.shapes import WORD
from seq2seq.text.spans import Span, blanked

# A line without this needs no library: it has no stop of any script, and no emoji, with more text after it.
MAY_HAVE_BOUNDARY = re.compile("[.!?;։؟۔܁।॥။።፧។…‼⁇-⁉。！？｡\u2600-\u27bf\U0001f000-\U0001faff].")

# These two are over shapes.
_BEFORE_CAPITAL = re.compile(r"(?:[.!?][\"'p)s]{0,3}|[Eej]) (?=[\"'(ps]{0,3}A)")
_LAST_WORD = re.compile(r"[Aa9]*+\.$")

_VOWEL = re.compile("[aeiouyаеиіоуыэюяαεηιουω]")
_SHORT = 4  # An unknown word of up to so many letters may be an abbreviation, and fewer digits an ordinal.
_OPENERS = 60  # So many of the commonest words, such as "the", are no part of a name.
_WINDOW = 2000  # characters
_CONTEXT = 40  # the characters on each side of a boundary that are looked at


def split_sentences(text: str, shape: str, spans: Sequence[Span], lexicon: Lexicon, language: str | None) -> list[str]:
    """Return the sentences, each with the space after it. The protected spans stay whole."""
    # The end of a URL must not pass for an abbreviation. An emoji stays, since it may stand for a full stop.
    spans = [span for span in spans if shape[span.stop - 1] not in "Eej"]
    shape, filled = blanked(shape, spans), blanked(text, spans, "x")
    found = set(_ends_by_sentencex(filled, re.split("[-_]", language or "en")[0].lower()))
    ends = {end for end in found if not _is_doubtful(text, shape, end, lexicon)}
    for end in (found | {stop.end() for stop in _BEFORE_CAPITAL.finditer(shape)}) - ends:
        if shape[end - 1] == " " and (following := _needlessly_capitalised(text, shape, end, lexicon)):
            word = _word_before(text, shape, end)
            # After a title or an initial, an ordinary word may be a name, as in "Mr. Green".
            is_title = len(word) > 1 and f"{word}." in lexicon.spellings
            if word.islower() or word.isdecimal() or (following in lexicon.words[:_OPENERS] and not is_title):
                ends.add(end)
    return [text[start:stop] for start, stop in pairwise([0, *sorted(ends), len(text)])]


def _ends_by_sentencex(text: str, language: str) -> Iterator[int]:
    """It gets a window at a time, since a long run of stops and signs would take it quadratic time."""
    import sentencex

    start = 0
    while window := text[start : start + _WINDOW]:
        segments = sentencex.segment(language, window)
        ends = list(accumulate(map(len, segments[:-1]))) if "".join(segments) == window else []
        yield from (start + end for end in ends)
        if len(window) < _WINDOW:
            return
        start += ends[-1] if ends and ends[-1] > _WINDOW // 2 else _WINDOW - _CONTEXT


def _is_doubtful(text: str, shape: str, end: int, lexicon: Lexicon) -> bool:
    """Tell whether the stop before this offset may be an abbreviation's, an ordinal's or an identifier's."""
    if text[end - 1] != " " and text[end - 1 : end + 1].isascii():
        return True
    word = _word_before(text, shape, end)
    if not word:
        return False
    if word.isdecimal():
        return len(word) < _SHORT or shape[end] == "a"
    if len(word) == 1 or f"{word}." in lexicon.spellings:
        return True
    if lexicon.usual(word):
        return False
    goes_on = shape[end] == "9" or (shape[end] == "a" and lexicon.has_capitals)
    looks_like_name = word.istitle() and _VOWEL.search(unicodedata.normalize("NFD", word.lower()))
    return goes_on or (len(word) <= _SHORT and not looks_like_name)


def _word_before(text: str, shape: str, end: int) -> str:
    """Return the word or the number that stands before a full stop at this offset, or nothing."""
    stop = end - 1 if shape[end - 1] == " " else end
    found = _LAST_WORD.search(shape, max(stop - _CONTEXT, 0), stop)
    return text[found.start() : stop - 1] if found else ""


def _needlessly_capitalised(text: str, shape: str, start: int, lexicon: Lexicon) -> str | None:
    """If the next word has a capital that it usually lacks, as a first word does, return it as it usually is."""
    found = WORD.search(shape, start, start + _CONTEXT)
    usual = lexicon.usual(text[found.start() : found.end()]) if found and found[0][0] == "A" else None
    return usual if usual and usual.islower() else None
