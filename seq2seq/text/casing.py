"""Truecasing: a sentence in UPPER CASE or Title Case is given the case that the training sources had."""

import re

from seq2seq.text.lexicon import Lexicon
from seq2seq.text.shapes import WORD

_SHORT_WORD = 4  # Title Case may leave words of up to so many letters in lower case, such as "of" and "with".
_AFTER_APOSTROPHE_OR_HYPHEN = re.compile("(?<=[Aa]['p-])[Aa]")


def is_upper(shape: str) -> bool:
    """Tell whether text of this shape is in upper case. `str.upper` leaves an odd letter, such as ª, as it is."""
    return "AA" in shape and shape.count("a") * 20 < shape.count("A")


def is_title(shape: str) -> bool:
    """Tell whether text of this shape has several capitals, and one on each longer word."""
    words = [word[0] for word in WORD.finditer(shape) if not _AFTER_APOSTROPHE_OR_HYPHEN.match(shape, word.start())]
    lower = [word for word in words if word[0] == "a"]
    return len(words) - len(lower) >= max(2, len(words) / 2) and all(len(word) <= _SHORT_WORD for word in lower)


def truecase(text: str, shape: str, lexicon: Lexicon) -> tuple[str, bool]:
    """Return the sentence in its usual case, and whether it was changed from upper case.

    Only the words in `shape` are looked at, so a caller can spare a part of the text by blanking it there. In an
    ordinary sentence, only an ordinary word is changed, as in "The Child is VERY cold."
    """
    if shape.count("A") < 2:
        return text, False
    upper = is_upper(shape)
    places = [word.span() for word in WORD.finditer(shape)]
    words = [text[start:stop] for start, stop in places]
    if upper and lexicon.spellings.issuperset(words):  # as in "PDF"
        return text, False
    if upper or (is_title(shape) and _has_needless_capitals(words, lexicon)):
        usual = [_in_usual_case(word, lexicon) for word in words]
    else:
        usual = [_without_emphasis(words, index, lexicon) for index in range(len(words))]
    if usual[0] != words[0] and lexicon.has_capitals:
        usual[0] = usual[0][0].upper() + usual[0][1:]
    parts, done = [], 0
    for (start, stop), word in zip(places, usual, strict=True):
        parts += [text[done:start], word]
        done = stop
    return "".join(parts) + text[done:], upper


def to_upper(text: str, language: str | None) -> str:
    """Return the text in upper case. Where there is a dotless ı, as in Turkish, i keeps its dot.

    ß becomes ẞ, which German allows beside SS and which keeps "Maße" apart from "Masse".
    """
    if "ı" in text or (language or "").lower()[:2] in ("tr", "az"):
        text = text.replace("i", "İ")
    return text.replace("ß", "ẞ").upper()


def _has_needless_capitals(words: list[str], lexicon: Lexicon) -> bool:
    """Tell a title from a short sentence that is full of names, such as "The dog runs to Tom Baker"."""
    usual = [(word, lexicon.usual(word) or "") for word in words[1:]]
    needless = sum(word[0].isupper() and spelling.islower() for word, spelling in usual)
    if any(word.islower() and len(word) > 1 for word in words):
        return needless >= 2
    return needless > 0 or not lexicon.complete


def _in_usual_case(word: str, lexicon: Lexicon) -> str:
    if word.islower():
        return word
    if usual := lexicon.usual(word):
        return usual
    if not (word.isupper() or word.istitle()):  # such as McDonald
        return word
    base = lexicon.base_of(word)
    # With a complete lexicon, a word that is wholly unknown is most likely a name.
    is_lower = base.islower() if base else not lexicon.complete
    return word.lower() if is_lower else word.capitalize()


def _without_emphasis(words: list[str], index: int, lexicon: Lexicon) -> str:
    """Return one word of an ordinary sentence in its usual case, unless it may be an acronym or a part of a name."""
    word = words[index]
    if word.islower() or word in lexicon.spellings or not (usual := lexicon.usual(word)):
        return word
    if word.isupper():
        return usual if len(word) > 3 else word
    if index == 0 or not lexicon.complete or not lexicon.is_common(usual):
        return word
    before, after = words[index - 1], words[index + 1 : index + 2]
    follows_name = before[0].isupper() and (index > 1 or not (lexicon.usual(before) or "").islower())
    return word if follows_name or (after and after[0][0].isupper()) else usual
