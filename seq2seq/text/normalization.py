"""Normalising text. Training, translation and scoring all use these functions, so they all see the same text."""

import itertools
import re
import unicodedata

# These are spaces, tabs, and whatever some program takes for a line break. No-break and zero-width spaces are kept.
_SPACES = re.compile("[ \t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_MAYBE_ACCENTS = re.compile(r"[^\w\s]{32,}")  # To `re`, a combining accent is not a word character.
_STRAY_BREAKS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U0003ffff]"
)


def normalize(text: str, lowercase: bool = False) -> str:
    """Compose accents (NFC), turn each run of spaces into one, and trim. Text of nothing but whitespace is empty."""
    if lowercase:
        text = text.lower()
    if not text.isprintable() or "  " in text:  # Most lines need no slow search.
        text = "" if text.isspace() else _SPACES.sub(" ", text)
    return _compose(text.strip(" "))


def normalize_monolingual(text: str, lowercase: bool = False) -> str:
    """Normalise a language model's text. It is to learn the layout too, so spaces, tabs and line ends (as LF) stay."""
    text = _STRAY_BREAKS.sub(" ", text.replace("\r\n", "\n"))
    return _compose(text.lower() if lowercase else text)


def _compose(text: str) -> str:
    """Return NFC. Python sorts a letter's accents in quadratic time, so a long run of them is sorted here first."""
    if len(text) > 1000 and not text.isascii():
        text = _MAYBE_ACCENTS.sub(_sort_accents, text)
    return unicodedata.normalize("NFC", text)


def _sort_accents(run: re.Match[str]) -> str:
    decomposed = "".join(unicodedata.normalize("NFD", character) for character in run[0])
    groups = itertools.groupby(decomposed, lambda character: unicodedata.combining(character) > 0)
    return "".join("".join(sorted(group, key=unicodedata.combining)) for _, group in groups)


def is_unspaced(character: str) -> bool:
    """Tell whether its script has no spaces between words: Han, kana, Thai, Lao, Tibetan, Myanmar, Khmer."""
    return _UNSPACED.match(character) is not None


def is_in_word(character: str) -> bool:
    """Tell whether the character joins its neighbours into a word: a letter, digit or accent of a spaced script."""
    return bool(character) and unicodedata.category(character)[0] in "LMN" and not is_unspaced(character)
