"""Word shapes: a text with each character replaced by its class, so that "Łódź, 42" becomes "Aaaa, 99".

A shape has the offsets of its text. So a short pattern over shapes finds words, names or URLs in any script, which
`re` cannot do on the text itself: it knows no case beyond ASCII, and its `\\w` leaves out the vowel signs of India.

| Class | Characters |
| --- | --- |
| `A` | An upper-case letter |
| `a` | Any other letter of a script with spaces, or an accent |
| `u` | A letter of a script without spaces |
| `9` | A decimal digit |
| `e` | An emoji or another pictograph |
| `j` | A joiner or variation selector, which belongs to the word or the emoji before it |
| `m` | One of our markers |
| `p` | Any other character outside ASCII |

Every kind of space becomes a plain one. ASCII's punctuation stays as it is.
"""

import re
import unicodedata
from collections.abc import Callable

from seq2seq.text.normalization import is_unspaced

WORD = re.compile("[Aa][Aaj]*+|u")  # In a script without spaces, each character counts as a word.

_JOINERS = "\u200c\u200d\ufe0e\ufe0f\u20e3"
_FIRST_PICTOGRAPH = "\u2190"  # The symbols before the arrows, such as ° and ©, are a part of ordinary text.


class ShapeTable(dict[int, str]):
    """A table for `str.translate`, which classifies each character when it is first met."""

    def __init__(self, classify: Callable[[str], str]) -> None:
        self._classify = classify

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._classify(chr(code)))


def class_of(character: str) -> str:
    category = unicodedata.category(character)
    if character in _JOINERS:
        return "j"
    if category[0] in "LM":
        return "u" if is_unspaced(character) else "A" if category in ("Lu", "Lt") else "a"
    if category == "Nd":
        return "9"
    if character.isspace():
        return " "
    if character.isascii():
        return character
    if "\ufdd0" <= character <= "\ufdef":
        return "m"
    # Skin tones are Sk, the letters of a regional flag are Cf, and an emoji newer than this Python is Cn.
    is_pictograph = category == "So" or (category in ("Sk", "Cf", "Cn") and character > "\uffff")
    return "e" if is_pictograph and character >= _FIRST_PICTOGRAPH else "p"


_TABLE = ShapeTable(class_of)


def shape_of(text: str) -> str:
    return text.translate(_TABLE)


def words_in(text: str) -> list[str]:
    """Return the runs of letters. "a man's 2 e-bikes" has five: a, man, s, e and bikes."""
    return [text[word.start() : word.end()] for word in WORD.finditer(shape_of(text))]
