"""The one way in which text is rewritten on its way in and out."""

import itertools
import re
import unicodedata

# Spaces, tabs, and all that some program takes for a line break. No-break and zero-width characters are not here.
_SPACES = re.compile("[ \t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_MAYBE_ACCENTS = re.compile(r"[^\w\s]{32,}")  # no accent counts as a character of a word
_STRAY_BREAKS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def normalize(text: str, lowercase: bool = False) -> str:
    """Compose accents (NFC), turn each run of spaces into one, and trim. Text of nothing but whitespace is empty."""
    if lowercase:
        text = text.lower()
    if not text.isprintable() or "  " in text:  # most lines need no slow search
        text = "" if text.isspace() else _SPACES.sub(" ", text)
    return _compose(text.strip(" "))


def normalize_monolingual(text: str, lowercase: bool = False) -> str:
    """For a language model, which is to learn the layout too: spaces, tabs and line ends (as LF) are kept."""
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
    """Whether it is of a script that has no spaces between words: Han, kana, Thai, Lao, Tibetan, Myanmar, Khmer."""
    return _UNSPACED.match(character) is not None


def is_in_word(character: str) -> bool:
    """Whether it joins its neighbours into a word: a letter, digit or accent of a script that has spaces."""
    return bool(character) and unicodedata.category(character)[0] in "LMN" and not is_unspaced(character)


_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U0003ffff]"
)
