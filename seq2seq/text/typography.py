"""Odd spaces, quotation marks and dashes are replaced by those that the training sources had."""

import re

from seq2seq.text.lexicon import Lexicon
from seq2seq.text.normalization import normalize

_SPACES = "\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_INVISIBLE = "\xad\u200b\u200e\u200f\u2060\ufeff"  # a soft hyphen, a zero-width space and their like
_HYPHENS = "\u2010\u2011"
_PUNCTUATION = {"…": "...", "–": "-", "—": " - ", "：": ":", "；": ";", "（": "(", "）": ")", "！": "!", "？": "?"}
_APOSTROPHES = "'’‘ʼ‚"
_QUOTATION_MARKS = ('""', "“”", "„“", "„”", "«»", "「」")  # Each pair has the opening mark and the closing one.
_QUOTES = '"“”„«»'
ODD_CHARACTERS = frozenset(_SPACES + _INVISIBLE + _HYPHENS + _APOSTROPHES[1:] + _QUOTES[1:])

_USUAL_SHARE = 0.2  # A mark is left alone if the sources have it so often, beside the commonest of its kind.
_USUAL_SPACE_SHARE = 0.005  # beside the plain space
_SPACE_BETWEEN_WORDS = re.compile(rf"(?<=[^\W\d])[{_SPACES}](?=[^\W\d])")


class Typography:
    """The conventions of one corpus. Without counts, as from a tokenizer's vocabulary, they are ASCII's."""

    def __init__(self, lexicon: Lexicon) -> None:
        counts = lexicon.characters if lexicon.complete else {"'": 1, '"': 1, " ": 1}

        def unusual(characters: str, share: float, usual: str) -> str:
            limit = share * max(1, *(counts.get(one, 0) for one in usual))
            return "".join(one for one in characters if counts.get(one, 0) < limit and one not in usual)

        apostrophe = max(_APOSTROPHES[:2], key=lambda one: counts.get(one, 0))
        self._marks = max(_QUOTATION_MARKS, key=lambda pair: min(counts.get(one, 0) / pair.count(one) for one in pair))
        replacements = {
            **dict.fromkeys(unusual(_SPACES, _USUAL_SPACE_SHARE, " "), " "),
            **dict.fromkeys(unusual(_INVISIBLE, _USUAL_SPACE_SHARE, " "), ""),
            **dict.fromkeys(unusual(_HYPHENS, _USUAL_SHARE, "-"), "-"),
            **dict.fromkeys(unusual(_APOSTROPHES, _USUAL_SHARE, apostrophe), apostrophe),
        }
        for mark, plain in _PUNCTUATION.items():
            if mark not in lexicon.characters and plain.strip()[0] in lexicon.characters:
                replacements[mark] = plain
        self._table = str.maketrans(replacements)
        self._unusual_quotes = unusual(_QUOTES, _USUAL_SHARE, self._marks)
        self.keeps_ascii = '"' not in self._unusual_quotes and ord("'") not in self._table

    def apply(self, text: str) -> str:
        """Return the text as the corpus would write it. Even French has no use for a no-break space between words."""
        text = normalize(_SPACE_BETWEEN_WORDS.sub(" ", text).translate(self._table))
        if any(quote in text for quote in self._unusual_quotes):
            return re.sub(f"[{_QUOTES}]", self._quotation_mark, text)
        return text

    def _quotation_mark(self, found: re.Match[str]) -> str:
        before = found.string[max(found.start() - 1, 0) : found.start()]
        opens = before in " ([:"
        return self._marks[0] if opens else self._marks[1]
