"""Protected spans: the parts of ordinary text that a translation copies, such as URLs, identifiers and emoji.

The patterns here are over the shapes of `Lexicon.shape_of`. None can begin inside what it repeats, and its repeats are
possessive, which keeps the search linear in the length of the text.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seq2seq.text.lexicon import Lexicon
from seq2seq.text.numbers import Number

EMOTICON = r"[:;]-?[()]"

_MAY_HAVE_SPAN = re.compile(r"[^Aau ,'.-]|aA|\.[^ ]|--")
_ADDRESS = re.compile(
    r"(?<![Aaf9_+.-])(?:"
    r"[Aa][Aa9+]*+://(?:[^ \"<>mups]|(?<=[/=])u++)++"  # a URL
    r"|[Aaf9_][Aaf9_.+-]*+@[Aaf9-]++(?:\.[Aaf9-]++)++"  # an e-mail address
    r")"
    r"|(?<![Aaf9_&#@])[#@]9*+[Aafu_][Aafuj9_]*+"  # a hashtag, or a user's name
    r"|(?<![Aaf9_.-])[Aa9_-]{2,}+(?:\.[Aa9_-]++(?=\.[Aa9]))*+\.a[a9]++(?!A)(?:[/?][^ \"<>mups]++)?"  # a host or a file
    r"|(?<![^ (\"'])(?:~|\.\.?|A:)?[/\\][Aa_.][Aa9_./\\-]*+"  # a path
    r"|`[^`m]{1,200}+`"
    # These are only the commonest placeholders. --placeholders finds all kinds, and keeps their order too.
    r"|(?<!9)%(?:\([Aa9_]++\)|9++\$)?a(?![Aa])|\{\{[^{}m]{1,80}+\}\}|\{[Aa9_.]*+\}|</?a[^<>m]{0,200}+>"
)
_NAME_WITH_SIGNS = re.compile(
    r"(?<![Aa9+])(?:A{1,3}&A{1,3}|A(?:\+\+|#)|A[Aa]*+(?:\+[A9][Aa9]*+)++)(?![Aa])"  # AT&T, C++, Ctrl+S
    rf"|(?<![^ ]){EMOTICON}(?![^ ])|&&"
)
_CODE = re.compile(r"(?<![Aa9_.-])(?:--?(?=a))?[Aa9_]++(?:(?:[.-]|::)[Aa9_]++)*+(?:\(\))?")
_IS_CODE = re.compile(r"_|A-?9|a9|aA|^--|\(\)$|::")
_VERSION = re.compile(r"(?!9{1,3}(?:\.999)++$|99?\.99?\.9999$)9++(?:\.9++){2,}+")  # but not 1.400.226, or a date
_FOREIGN_WORDS = re.compile(r"(?<![Aafj])[Aaj]*+f[Aafj]*+(?: [Aaj]*+f[Aafj]*+)*+")
_RARE_EMOJI = re.compile(r"9?(?<!j)j*+E[Eej]*+|9j++")  # The second is a digit on a key.
_COLOUR_CODE = re.compile(r"\x1b\[[9;]*+[Aa]")  # of a terminal
_EMOJI = re.compile("e[ej]*+")
_SIGN = re.compile(r"[^Aauf9ejmpE ]")
_SHORT_WORD_BEFORE, _SHORT_WORD = re.compile("(?<![Aa])[Aa]{1,3}$"), re.compile("[Aa]{1,3}(?![Aa])")
_LATIN_WORDS = re.compile(r"[A-Za-z]++(?: [A-Za-z]++)*+")  # This one is over the text.
_CLOSING = ".,;:!?')]"


class Span(NamedTuple):
    """A part of a sentence that its translation has to keep."""

    start: int
    stop: int
    always_masked: bool = False  # whether no model could copy it, so that none is to try


def find_spans(text: str, shape: str, lexicon: Lexicon) -> list[Span]:
    """Return the addresses, identifiers, emoji, and letters and signs that the model has hardly seen, in order."""
    spans = list(_latin_words(text, lexicon)) if lexicon.seldom_has_latin else []
    if _MAY_HAVE_SPAN.search(shape):
        colours = [Span(*found.span(), always_masked=True) for found in _COLOUR_CODE.finditer(shape)]
        spans, shape = spans + colours, blanked(shape, colours)  # With the next word, one looks like an identifier.
        masked = [_without_closing(text, *found.span()) for found in _ADDRESS.finditer(shape)]
        masked += [found.span() for pattern in (_FOREIGN_WORDS, _RARE_EMOJI) for found in pattern.finditer(shape)]
        masked += _rare_signs(text, shape, lexicon)
        spans += [Span(start, stop, always_masked=True) for start, stop in masked]
        spans += [Span(*found.span()) for pattern in (_EMOJI, _NAME_WITH_SIGNS) for found in pattern.finditer(shape)]
        spans += _identifiers(text, shape, lexicon)
    return merged(spans, text)


def with_affixes(number: Number, shape: str) -> Span:
    """Return the span of a number with the few letters that are written onto it, as in 3rd and 5km."""
    affix = _SHORT_WORD.match(shape, number.stop)
    return Span(number.start, affix.end() if affix else number.stop)


def merged(spans: Sequence[Span], text: str) -> list[Span]:
    """Sort the spans, and join those that overlap, touch, or have only a sign between them, as in "555-0100"."""
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and text[joined[-1].stop : span.start] in ("", "-", "/", ".", ":", "'", "+"):
            last = joined[-1]
            joined[-1] = Span(last.start, max(last.stop, span.stop), last.always_masked or span.always_masked)
        else:
            joined.append(span)
    return joined


def blanked(text: str, spans: Sequence[Span], filler: str = "m") -> str:
    """Return a shape with these sorted spans filled by markers, so that no later pattern finds a word in them."""
    if not spans:
        return text
    parts, done = [], 0
    for start, stop, _ in spans:
        parts += [text[done:start], filler * (stop - start)]
        done = stop
    return "".join(parts) + text[done:]


def _identifiers(text: str, shape: str, lexicon: Lexicon) -> Iterator[Span]:
    for found in _CODE.finditer(shape):
        start, stop = found.span()
        if (_IS_CODE.search(found[0]) or _VERSION.match(found[0])) and text[start:stop] not in lexicon.spellings:
            code, _, last_word = text[start:stop].rpartition("-")
            ends_in_word = code[:1].isalnum() and lexicon.knows(last_word)  # as "MP3-Player" does
            yield Span(start, start + len(code) if ends_in_word else stop)


def _rare_signs(text: str, shape: str, lexicon: Lexicon) -> Iterator[tuple[int, int]]:
    """Yield each rare sign, with the few letters that are written onto it, as in °C and m²."""
    for found in _SIGN.finditer(shape):
        start, stop = found.span()
        if lexicon.is_rare(text[start]):
            before = _SHORT_WORD_BEFORE.search(shape, max(start - 3, 0), start)
            after = _SHORT_WORD.match(shape, stop)
            is_unit = text[start] not in "*_[]{}<>/|"  # These stand around words or between them.
            yield before.start() if before and is_unit else start, after.end() if after and is_unit else stop


def _latin_words(text: str, lexicon: Lexicon) -> Iterator[Span]:
    """In Chinese or Russian text, unknown words in Latin letters are names and the like."""
    for found in _LATIN_WORDS.finditer(text):
        if not all(map(lexicon.knows, found[0].split())):
            yield Span(*found.span())


def _without_closing(text: str, start: int, stop: int) -> tuple[int, int]:
    """Leave out the punctuation after an address. A bracket that the address has opened belongs to it."""
    end = start + len(text[start:stop].rstrip(_CLOSING))
    if text[end:stop].startswith(")") and text.count("(", start, end) > text.count(")", start, end):
        end += 1
    return start, end
