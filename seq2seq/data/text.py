"""The one way in which text is rewritten on its way in and out."""

import re
import unicodedata

# Spaces, tabs, and all that some program takes for a line break. No-break and zero-width characters are not here.
_SPACES = re.compile("[ \t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_STRAY_BREAKS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def normalize(text: str, lowercase: bool = False) -> str:
    """Compose accents (NFC), turn each run of spaces into one, and trim. Text of nothing but whitespace is empty."""
    if lowercase:
        text = text.lower()
    if not text.isprintable() or "  " in text:  # most lines need no slow search
        text = "" if text.isspace() else _SPACES.sub(" ", text)
    return unicodedata.normalize("NFC", text.strip(" "))


def normalize_prose(text: str, lowercase: bool = False) -> str:
    """For a language model, which is to learn the layout too: spaces, tabs and line ends (as LF) are kept."""
    text = _STRAY_BREAKS.sub(" ", text.replace("\r\n", "\n"))
    return unicodedata.normalize("NFC", text.lower() if lowercase else text)


def is_unspaced(character: str) -> bool:
    """Whether it is of a script that has no spaces between words: Han, kana, Thai, Lao, Tibetan, Myanmar, Khmer."""
    return _UNSPACED.match(character) is not None


def is_in_word(character: str) -> bool:
    """Whether it joins its neighbours into a word: a letter, digit or accent of a script that has spaces."""
    return bool(character) and unicodedata.category(character)[0] in "LMN" and not is_unspaced(character)


_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U0003ffff]"
)
