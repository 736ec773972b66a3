"""Made-up examples for a list of inflected words, which teach a model to copy a stem.

They are made once, from a sample of the pairs that are not held out, and do not depend on the run's seed.
"""

import difflib
import random
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from seq2seq.data.corpus import Pairs
from seq2seq.text.special_tokens import LETTER_MARKERS, SYNTHETIC, Tags, TagSet

_EXAMPLES = 10_000
_MAX_TEMPLATES = 4000
_MIN_PAIRS = 20
_MAX_LETTERS = 48  # A longer text is no word, and aligning it would be slow.
_MIN_STEM = 3  # letters
_MIN_SHARE_WITH_STEM = 0.5
_COMMON, _SELDOM = 0.1, 0.1  # shares of the words, and of those that have a letter
# So many last letters of a stem stay, since they decide its class and its vowel harmony. With few words, a model would
# learn longer ends by heart.
_KEPT_ENDS, _KEPT_ENDS_OF_FEW, _FEW = (1, 2, 3, 4), (0, 1, 2), 300
_ANY_LETTER = 0.2  # the share of new letters that are drawn evenly, so that rare ones are copied as often as any
_WITH_MARKERS = 0.1  # the share of examples that have markers among their new letters


class _Word(NamedTuple):
    tags: Tags
    source: list[str]
    target: list[str]


def make_up(sample: Sequence[tuple[str, str]], tags: TagSet) -> Pairs:
    """Return examples with new stems, or none unless most targets copy a part of their sources."""
    words = []
    for source, target in sample[:: len(sample) // _MAX_TEMPLATES + 1]:
        own, text = tags.split(source)
        if SYNTHETIC not in own.prefixes and max(len(text), len(target)) <= _MAX_LETTERS:
            words.append(_Word(own, _letters(text), _letters(target)))
    if len(words) < _MIN_PAIRS or (not tags.features and _rewrites_a_letter(words)):
        return []
    return _new_stems(words, random.Random(0))


def _rewrites_a_letter(words: Sequence[_Word]) -> bool:
    """Tell whether the targets hardly ever keep some common letter, as in pronunciations. New stems would copy it."""
    seen = Counter(letter for word in words for letter in set(word.source))
    kept = Counter(letter for word in words for letter in set(word.source) & set(word.target))
    return any(count >= _COMMON * len(words) and kept[letter] < _SELDOM * count for letter, count in seen.items())


def _letters(text: str) -> list[str]:
    """Split a text into letters with their accents. A Korean syllable gives its jamo."""
    letters: list[str] = []
    for character in unicodedata.normalize("NFD", text):
        if letters and unicodedata.combining(character):
            letters[-1] += character
        else:
            letters.append(character)
    return letters


def _new_stems(words: Sequence[_Word], rng: random.Random) -> Pairs:
    """Replace the stems by random letters (Anastasopoulos and Neubig, 2019).

    Some of these examples break a rule of the language, so all have the tag of a synthetic source.
    """
    with_stems = [(word, stems) for word in words if (stems := _shared_stretches(word))]
    if len(with_stems) < _MIN_SHARE_WITH_STEM * len(words):
        return []
    letters = _LetterModel([word.source for word in words], rng)
    kept_ends = _KEPT_ENDS if len(words) > _FEW else _KEPT_ENDS_OF_FEW
    made = []
    for word, stems in rng.choices(with_stems, k=_EXAMPLES):
        source, target = list(word.source), list(word.target)
        markers = rng.sample(LETTER_MARKERS, rng.choice((1, 1, 2, 3))) if rng.random() < _WITH_MARKERS else []
        for in_source, in_target, size in reversed(stems):
            first = 0 if in_source == in_target == 0 else 1  # A prefix may depend on the letter that follows it.
            if (replaced := size - first - rng.choice(kept_ends)) < 0:
                continue
            before = source[in_source] if first else ""
            new = letters.draw(before, max(0, replaced + rng.randint(-2, 2)))
            while markers:
                new.insert(rng.choice((0, rng.randint(0, len(new)))), markers.pop())
            source[in_source + first : in_source + first + replaced] = new
            target[in_target + first : in_target + first + replaced] = new
        tags = Tags((*word.tags.prefixes, SYNTHETIC), word.tags.suffix)
        made.append((tags.attach("".join(source)), "".join(target)))
    return made


def _shared_stretches(word: _Word) -> list[difflib.Match]:
    blocks = difflib.SequenceMatcher(None, word.source, word.target, autojunk=False).get_matching_blocks()
    return [block for block in blocks if block.size >= _MIN_STEM]


class _LetterModel:
    """Draws letters by the one before, so that a new stem looks a little like the language."""

    def __init__(self, words: Sequence[list[str]], rng: random.Random) -> None:
        self._rng, self._alphabet = rng, sorted({letter for word in words for letter in word})
        self._followers: dict[str, list[str]] = defaultdict(list)
        for word in words:
            for before, letter in zip(["", *word], word, strict=False):
                self._followers[before].append(letter)

    def draw(self, before: str, count: int) -> list[str]:
        letters = [before]
        for _ in range(count):
            usual = self._followers[letters[-1]]
            letters.append(self._rng.choice(usual if usual and self._rng.random() > _ANY_LETTER else self._alphabet))
        return letters[1:]
