"""Protected spans: the parts of ordinary text that a translation copies, such as URLs, emoji and names.

The patterns here are over the shapes of `Lexicon.shape_of`. Each can begin only at the start of a word, and its
repeats are possessive, which keeps the search linear in the length of the text.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from seq2seq.text.lexicon import Lexicon
from seq2seq.text.numbers import Number

_MAY_HAVE_SPAN = re.compile(r"[^Aau ,'.-]|aA|\.[^ ]|--")
_ADDRESS = re.compile(
    r"(?<![Aaf9+.-])(?:"
    r"[Aa][Aa9+]*+://(?:[^ \"<>mups]|(?<=[/=])u++)++"  # a URL
    r"|[Aaf9_][Aaf9_.+-]*+@[Aaf9-]++(?:\.[Aaf9-]++)++"  # an e-mail address
    r")"
    r"|(?<![Aaf9_&#@])[#@]9*+[Aafu_][Aafuj9_]*+"  # a hashtag, or a user's name
    r"|(?<![Aaf9_.-])[Aa9_-]{2,}+(?:\.[Aa9_-]++(?=\.[Aa9]))*+\.a[a9]++(?!A)(?:[/?][^ \"<>mups]++)?"  # a host or a file
    r"|(?<![^ (\"'])(?:~|\.\.?|A:)?[/\\][Aa_.][Aa9_./\\-]*+"  # a path
    r"|`[^`m]{1,200}+`"
    r"|(?<!9)%(?:\([Aa9_]++\)|9++\$)?a(?![Aa])|\{\{[^{}m]{1,80}+\}\}|\{[Aa9_.]*+\}|</?a[^<>m]{0,200}+>"  # a placeholder
)
_CODE = re.compile(r"(?<![Aa9_.-])(?:--?(?=a))?[Aa9_]++(?:(?:[.-]|::)[Aa9_]++)*+(?:\(\))?")
_IS_CODE = re.compile(r"_|A9|a9|aA|^--|\(\)$|::")
_VERSION = re.compile(r"(?!9{1,3}(?:\.999)++$|99?\.99?\.9999$)9++(?:\.9++){2,}+")  # but not 1.400.226, or a date
_UNSEEN = re.compile(r"(?<![Aaf])[Aaj]*+f[Aafj]*+(?: [Aaj]*+f[Aafj]*+)*+|9?j*+[Es][Eesj]*+|9j++")
_EMOJI = re.compile("e[ej]*+")
_SIGNS = re.compile(r"[^Aauf9ejmpsE ]")
_CAPITALISED = re.compile(r"(?<![Aaj])(?:A'|(?:A\. ?){1,3})?(A[Aaj]++)")  # with any initials before it
_AFFIX = re.compile("[Aa]{1,3}(?![Aa])")
_CLOSING = ".,;:!?')]"
_MAX_ENDING, _MIN_STEM = 3, 4  # in letters, of a name that a language inflects


class Span(NamedTuple):
    """A part of a sentence. The model is never shown a `hidden` one, and gets one try at copying any other."""

    start: int
    stop: int
    hidden: bool = False


def find_spans(text: str, shape: str, lexicon: Lexicon) -> list[Span]:
    """Return the addresses, identifiers, emoji, and letters and signs that the model has hardly seen, in order."""
    if not _MAY_HAVE_SPAN.search(shape):
        return []
    spans = [Span(*_without_closing(text, *found.span()), hidden=True) for found in _ADDRESS.finditer(shape)]
    spans += [Span(*found.span(), hidden=True) for found in _UNSEEN.finditer(shape)]
    spans += [Span(*found.span()) for found in _EMOJI.finditer(shape)]
    spans += [Span(*found.span(), hidden=True) for found in _SIGNS.finditer(shape) if lexicon.is_rare(found[0])]
    spans += [Span(*found.span()) for found in re.finditer("&&", shape)]
    for found in _CODE.finditer(shape):
        start, stop = found.span()
        if (_IS_CODE.search(found[0]) or _VERSION.match(found[0])) and text[start:stop] not in lexicon.spellings:
            code, _, last_word = text[start:stop].rpartition("-")
            ends_in_word = code[:1].isalnum() and lexicon.knows(last_word)  # as "MP3-Player" does
            spans.append(Span(start, start + len(code) if ends_in_word else stop))
    return merged(spans, text)


def find_names(text: str, shape: str, lexicon: Lexicon) -> list[Span]:
    """Return the runs of words that have a capital which the lexicon does not explain, such as "Seán O'Brien"."""
    names: list[Span] = []
    for found in _CAPITALISED.finditer(shape):
        start, stop = found.span()
        word = text[found.start(1) : stop]
        if word in lexicon.spellings:
            continue
        # A capital proves nothing on the first word, nor in a language that gives one to every noun.
        may_be_ordinary = lexicon.capitalises_nouns or _begins_sentence(shape, start)
        if may_be_ordinary and not shape.startswith("A'", start) and (lexicon.usual(word) or lexicon.base_of(word)):
            continue
        if names and text[names[-1].stop : start] in (" ", "-"):
            start = names.pop().start
        names.append(Span(start, stop))
    return names


def with_affixes(number: Number, shape: str) -> Span:
    """Return the span of a number with the few letters that are written onto it, as in 3rd and 5km."""
    affix = _AFFIX.match(shape, number.stop)
    return Span(number.start, affix.end() if affix else number.stop)


def is_kept(span: str, translation: str) -> bool:
    """Tell whether the translation has the span, and not inside a word. It may gain a letter, as for a genitive."""
    return _has(span, translation, more_letters=1)


def has_stem_of(name: str, translation: str) -> bool:
    """Tell whether the translation has the name with any ending, such as "Nowak" for "Nowakej"."""
    stem = name[: max(_MIN_STEM, len(name) - _MAX_ENDING)]
    return _has(stem, translation, more_letters=len(name) - len(stem) + _MAX_ENDING)


def merged(spans: Sequence[Span], text: str) -> list[Span]:
    """Sort the spans, and join those that overlap, touch, or have only a sign between them, as in "555-0100"."""
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and text[joined[-1].stop : span.start] in ("", "-", "/", ".", ":", "'", "+"):
            last = joined[-1]
            joined[-1] = Span(last.start, max(last.stop, span.stop), last.hidden or span.hidden)
        else:
            joined.append(span)
    return joined


def blanked(shape: str, spans: Sequence[Span]) -> str:
    """Return the shape with these sorted spans filled by markers, so that no later pattern finds a word in them."""
    if not spans:
        return shape
    parts, done = [], 0
    for start, stop, _ in spans:
        parts += [shape[done:start], "m" * (stop - start)]
        done = stop
    return "".join(parts) + shape[done:]


def _without_closing(text: str, start: int, stop: int) -> tuple[int, int]:
    """Leave out the punctuation after an address. A bracket that the address has opened belongs to it."""
    end = start + len(text[start:stop].rstrip(_CLOSING))
    if text[end:stop].startswith(")") and text.count("(", start, end) > text.count(")", start, end):
        end += 1
    return start, end


def _begins_sentence(shape: str, start: int) -> bool:
    """Tell whether a word may have its capital from its place: at the start, or after a colon or an opening quote."""
    before = shape[max(start - 4, 0) : start]
    return before.rstrip(" \"'(ps")[-1:] in "!?:" or before[-2:] in (' "', " p", " s")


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
