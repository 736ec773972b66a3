"""The words and characters of a model's training sources. They tell what in a new text the model has never seen."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from seq2seq import files
from seq2seq.caching import cached_property
from seq2seq.errors import MalformedFileError
from seq2seq.text.shapes import WORD, ShapeTable, class_of

_RARE_CHARACTER = 10  # A model cannot be trusted with a character that it has seen fewer times.
_RARE_SCRIPT = 0.001  # as a share of all letters
_ORDINARY_SIGNS = ".,;:!?'\"()-"  # Even a tiny corpus teaches these better than a stand-in would.
_MIN_STEM, _MAX_ENDING, _MAX_WORD = 4, 3, 60  # in letters
_USUAL_ENDING = 0.01  # as a share of all the endings
_SELDOM_LATIN = 0.2  # as a share of all letters
_COMMON_WORDS = 1000


class Lexicon:
    """Words in their usual spellings, the commonest first, and how often each character occurs.

    A word that is written in two ways, such as "us" and "US", is listed twice. An abbreviation is listed with its full
    stop as well. A lexicon is not `complete` if it holds only the words that a tokenizer keeps whole.
    """

    def __init__(self, words: Sequence[str], characters: Mapping[str, int], complete: bool = True) -> None:
        self.words, self.characters, self.complete = words, characters, complete

    @classmethod
    def from_tokens(cls, whole_words: Iterable[str], tokens: Iterable[str]) -> Self:
        """Make do with a tokenizer's vocabulary. It is shared with the target, so lower case is taken as the usual."""
        words = sorted((word for word in whole_words if word.isalpha()), key=lambda word: not word.islower())
        return cls(words, dict.fromkeys("".join(tokens), _RARE_CHARACTER), complete=False)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        match files.parse_json(content):
            case {"words": str(words), "characters": dict(characters)} if all(
                len(character) == 1 and type(count) is int and count > 0 for character, count in characters.items()
            ):
                return cls(words.split(), characters)
        raise MalformedFileError("it does not hold words and the counts of characters")

    def to_bytes(self) -> bytes:
        # One string is read several times faster than a list of words, and every translation waits for that.
        return json.dumps({"characters": self.characters, "words": " ".join(self.words)}, ensure_ascii=False).encode()

    def merged(self, other: "Lexicon") -> "Lexicon":
        """Return a lexicon of both. Where they spell a word differently, this one's spelling is the usual."""
        characters = Counter(self.characters) + Counter(other.characters)
        return Lexicon(list(dict.fromkeys([*self.words, *other.words])), dict(characters))

    @cached_property
    def spellings(self) -> frozenset[str]:
        return frozenset(self.words)

    def unknown_share(self, text: str, any_case: bool = False) -> float | None:
        """Return the share of the words that are unknown, if the text is plain; or None if it needs a closer look.

        Plain text is one sentence of commas and words, which are in their usual case or, if unknown, in lower case.
        Most lines are like that, and this is quick. With `any_case`, a word may have any capitals but inner ones.
        """
        words = text.replace(", ", " ").removesuffix(".").split(" ")
        if words[0].istitle() and words[0].lower() in self.spellings:
            words[0] = words[0].lower()
        if self.spellings.issuperset(words):
            return 0.0
        unknown = 0
        for word in words:
            if word in self.spellings:
                continue
            if not self._plain_characters.issuperset(word):
                return None
            for part in word.replace("'", "-").split("-"):
                if part not in self.spellings:
                    if not (part.islower() or (any_case and (part.istitle() or part.isupper()))):
                        return None
                    unknown += self.complete and not self.usual(part)
        return min(unknown / len(words), 1.0)

    def usual(self, word: str) -> str | None:
        """Return the commonest spelling of a word that is given in any case, or None if the word is unknown."""
        return self._usual.get(_caseless(word))

    def knows(self, word: str) -> bool:
        return word in self.spellings or self.usual(word) is not None

    def is_common(self, spelling: str) -> bool:
        return spelling in self._common

    def count_words(self, text: str) -> int:
        return len(WORD.findall(self.shape_of(text)))

    def base_of(self, word: str) -> str | None:
        """Return the known word that this unknown one is an inflection of, such as "skater" for "Skaters".

        Where nouns have capitals, the head of a compound counts too, such as "Schlitten" for "Hundeschlitten".
        """
        if len(word) > _MAX_WORD:
            return None
        for stop in range(len(word) - 1, max(_MIN_STEM, len(word) - _MAX_ENDING) - 1, -1):
            if (stem := self.usual(word[:stop])) and (word[stop:].lower() in self._endings or not self.complete):
                return stem
        if self.capitalises_nouns:
            for start in range(3, len(word) - _MIN_STEM + 1):
                if head := self.usual(word[start:]) or (len(word) - start > _MIN_STEM and self.usual(word[start:-1])):
                    return head
        return None

    @cached_property
    def has_capitals(self) -> bool:
        """Whether the sources have capitals at all, which those of a lower-cased corpus do not."""
        return any(character.isupper() and not self.is_rare(character) for character in self.characters)

    @cached_property
    def seldom_has_latin(self) -> bool:
        return self.complete and self._script_counts["LATIN"] < _SELDOM_LATIN * self._script_counts.total()

    @cached_property
    def capitalises_nouns(self) -> bool:
        """Whether many common words have a capital, as in German, so that a capital does not mark a name."""
        return self.complete and sum(word[0].isupper() for word in self._common) > 0.3 * len(self._common)

    def shape_of(self, text: str) -> str:
        """Return the text's shape, with two more classes: `f` for a foreign letter, and `s` for a rare sign.

        A rare emoji is `E`. A rare sign of ASCII stays as it is, since it may be a part of a URL.
        """
        return text.translate(self._shapes)

    def is_rare(self, character: str) -> bool:
        return self.characters.get(character, 0) < _RARE_CHARACTER and character not in _ORDINARY_SIGNS

    @cached_property
    def _plain_characters(self) -> frozenset[str]:
        letters = [one for one in self.characters if class_of(one) in "Aa" and not self.is_rare(one)]
        if self.seldom_has_latin:
            letters = [letter for letter in letters if not letter.isascii()]
        is_straight = not self.complete or self.characters.get("'", 0) >= self.characters.get("’", 0)
        return frozenset([*letters, "-", "'" if is_straight else "-"])

    @cached_property
    def _endings(self) -> set[str]:
        """The endings that turn several common words into other known words, such as the s and the ing of English."""
        words = [word for word in self.words[: 2 * _COMMON_WORDS] if len(word) > _MIN_STEM]
        splits = ((word[:-length], word[-length:]) for word in words for length in range(1, _MAX_ENDING + 1))
        counts = Counter(ending for stem, ending in splits if len(stem) >= _MIN_STEM and stem in self.spellings)
        return {ending for ending, count in counts.items() if count >= _USUAL_ENDING * counts.total()}

    @cached_property
    def _common(self) -> frozenset[str]:
        return frozenset(self.words[:_COMMON_WORDS])

    @cached_property
    def _usual(self) -> dict[str, str]:
        return dict(zip(reversed(_caseless(" ".join(self.words)).split()), reversed(self.words), strict=True))

    @cached_property
    def _shapes(self) -> ShapeTable:
        return ShapeTable(self._class_of)

    def _class_of(self, character: str) -> str:
        usual = class_of(character)
        if not self.is_rare(character):
            return usual
        if usual in "Aau":
            return "f" if self._is_foreign(character) else usual
        if usual == "p" and character in self.characters and unicodedata.category(character)[0] == "P":
            return usual  # Even a few examples teach a colon or a dash better than a stand-in would.
        return {"p": "s", "e": "E"}.get(usual, usual)

    def _is_foreign(self, letter: str) -> bool:
        """Tell whether a rare letter is of another script, or is one that the alphabet lacks, as English lacks ł."""
        if self._script_counts[_script(letter)] < _RARE_SCRIPT * self._script_counts.total():
            return True
        cases = {letter.lower(), letter.upper()}
        return len(cases) == 2 and not letter.isascii() and cases.isdisjoint(self.characters)

    @cached_property
    def _script_counts(self) -> Counter[str]:
        counts = Counter[str]()
        for character, count in self.characters.items():
            if class_of(character) in "Aau":
                counts[_script(character)] += count
        return counts


def _caseless(text: str) -> str:
    """Upper case is the common ground: it turns ß into SS, and Turkish ı and i into I."""
    return text.upper().replace("İ", "I").replace("ẞ", "SS")


def _script(letter: str) -> str:
    """Return the first word of the letter's name in Unicode, such as LATIN or CJK."""
    return unicodedata.name(letter, "").partition(" ")[0]
