"""Data augmentation: extra training pairs that are made from the corpus's own.

An augmentation decides from a sample of the corpus whether it applies. Its pairs are then seen by the tokenizer's
training too, and are stored after the pairs that they were made from. None is made from a held-out pair, and none
depends on the run's seed.
"""

import random
import re
import zlib
from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

from seq2seq.config.protections import Protection
from seq2seq.data.corpus import Pairs
from seq2seq.data.multilingual import by_language
from seq2seq.data.word_alignment import Aligner, Link, PhrasePair
from seq2seq.text.accelerators import take_accelerator
from seq2seq.text.normalization import is_unspaced, normalize
from seq2seq.text.placeholders import Placeholders
from seq2seq.text.special_tokens import MARKERS, NO_TAGS, SPECIAL_TOKEN, TagSet, language_tag, languages_among

_MIN_PAIRS = 10

NEED_STAND_INS = {Protection.NUMBERS, Protection.DIGITS, Protection.DATES, Protection.SPANS, Protection.NAMES}
_SPAN_MARKERS = MARKERS[:6]  # Each needs hundreds of examples. A sentence with more spans is translated in parts.
_MIN_CORPUS_FOR_SPANS = 1000  # pairs
_MASKED_PAIRS, _MIN_SHARE, _MAX_SHARE = 1400, 0.01, 0.1  # so many pairs are wanted, within these shares of the corpus
_SPAN_COUNTS = (1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 6)
_INSERTED_SHARE = 0.2  # Of the markers, so many are put beside a word, as an emoji or a count is, and replace none.
_MAX_CHARACTERS = 1000  # of a source, that are searched for names and numbers
_NAME_OR_NUMBER = re.compile(r"(?<= )[^\W_a-z][\w.,]*\w")


class Augmentation(Protocol):
    description: str  # completes a sentence that begins like "1,200 pairs"

    def augment(self, pairs: Iterable[tuple[str, str]], markers: Sequence[str] = MARKERS) -> Pairs:
        """Return the new pairs that these give, with no other markers than these."""


def choose_augmentations(
    sample: Sequence[tuple[str, str]], corpus_size: int, protections: Collection[Protection], tags: TagSet = NO_TAGS
) -> tuple[list[Augmentation], Pairs]:
    """Return the augmentations that apply to a corpus, and the pairs that they make of its sample.

    One does not apply if it gives too little to learn from: under 10 pairs, or under 0.1% of the sample.
    """
    candidates: list[Augmentation] = [PlaceholderMasking(set_off=bool(protections))]
    if Protection.ACCELERATORS in protections:
        candidates.append(AcceleratorRemoval())
    if corpus_size >= _MIN_CORPUS_FOR_SPANS and not NEED_STAND_INS.isdisjoint(protections):
        # Each target language needs an aligner of its own.
        for name, pairs in by_language(sample, languages_among(tags.prefixes)).items():
            masking = SpanMasking(pairs, corpus_size * len(pairs) // len(sample))
            candidates.append(_InLanguage(masking, name) if name else masking)
    made = {candidate: candidate.augment(sample) for candidate in candidates}
    chosen = [candidate for candidate, pairs in made.items() if len(pairs) >= max(_MIN_PAIRS, len(sample) / 1000)]
    return chosen, [pair for augmentation in chosen for pair in made[augmentation]]


class PlaceholderMasking:
    """Repeats each pair that has placeholders, such as `%s`, with markers in their place.

    The model thus learns to copy markers, which is how placeholders are protected when it translates.
    """

    description = "have placeholders, and are taught a second time with stand-ins"

    def __init__(self, set_off: bool) -> None:
        self._placeholders, self._set_off = Placeholders(), set_off

    def augment(self, pairs: Iterable[tuple[str, str]], markers: Sequence[str] = MARKERS) -> Pairs:
        masked = (self._placeholders.mask_pair(source, target, markers, self._set_off) for source, target in pairs)
        return [pair for pair in masked if pair]


class AcceleratorRemoval:
    """Repeats each pair that has an accelerator, such as `E&xit`, without it. That is how the model will see labels."""

    description = "have accelerators, and are taught a second time without them"

    def augment(self, pairs: Iterable[tuple[str, str]], markers: Sequence[str] = MARKERS) -> Pairs:
        plain = []
        for source, target in pairs:
            # An identifier such as "User_id" is in the target unchanged, and a label is not.
            if (found := take_accelerator(source)) and target.count(sign := found[1].sign) == 1:
                word = next(word for word in source.split() if sign in word)
                in_target = take_accelerator(target)
                if word not in target:
                    plain.append((found[0], in_target[0] if in_target else target.replace(sign, "")))
        return plain


class SpanMasking:
    """Teaches markers in the places where names, numbers and URLs stand, even if the corpus has none of those.

    It repeats a share of the pairs with markers in place of a few phrases and their translations. One more phrase of
    each becomes a pair by itself, since a model that has seen only sentences turns a lone word into one.
    """

    description = "are made from the others, to teach stand-ins for names, numbers and the like"

    def __init__(self, sample: Sequence[tuple[str, str]], corpus_size: int) -> None:
        self._aligner = Aligner(sample)
        self._share = min(max(_MASKED_PAIRS / corpus_size, _MIN_SHARE), _MAX_SHARE)
        # Pairs with real names and numbers are the best examples, so up to a third as many of those come on top.
        few = sample[:: len(sample) // 5000 + 1]
        with_copies = sum(_has_copy(source, target) for source, target in few) / len(few)
        self._share_with_copies = self._share + self._share / 3 / max(with_copies, 1e-6)

    def augment(self, pairs: Iterable[tuple[str, str]], markers: Sequence[str] = MARKERS) -> Pairs:
        markers = [marker for marker in _SPAN_MARKERS if marker in markers]
        if not markers:
            return []
        made = []
        for source, target in pairs:
            seed = zlib.crc32(source.encode())
            draw = seed / 2**32
            is_drawn = draw < self._share or (draw < self._share_with_copies and _has_copy(source, target))
            if is_drawn and not SPECIAL_TOKEN.search(source) and (links := self._aligner.links(source, target)):
                rng = random.Random(seed)
                made.append(_masked(source, target, links, markers, rng))
                made.append(_phrase(source, target, rng.choice(links).phrases[0]))
        return made


class _InLanguage:
    """Applies an augmentation to the pairs of one target language, which it sees without their tag."""

    def __init__(self, augmentation: Augmentation, language: str) -> None:
        self._augmentation, self._tag = augmentation, language_tag(language)
        self.description = f"into {language} {augmentation.description}"

    def augment(self, pairs: Iterable[tuple[str, str]], markers: Sequence[str] = MARKERS) -> Pairs:
        own = ((source.removeprefix(self._tag), target) for source, target in pairs if source.startswith(self._tag))
        return [(self._tag + source, target) for source, target in self._augmentation.augment(own, markers)]


def _has_copy(source: str, target: str) -> bool:
    return any(not word.islower() and word in target for word in _NAME_OR_NUMBER.findall(source, 0, _MAX_CHARACTERS))


def _masked(source: str, target: str, links: list[Link], markers: list[str], rng: random.Random) -> tuple[str, str]:
    """Return the pair with markers for a few of the links, first of all for those whose word is copied."""
    count = min(rng.choice(_SPAN_COUNTS), len(markers))
    chosen: list[PhrasePair] = []
    for link in sorted(links, key=lambda link: rng.random() - link.is_copy / 2):
        phrase = link.phrases[0]
        if not link.is_copy and rng.random() < _INSERTED_SHARE:
            edge = rng.randrange(2)
            phrase = PhrasePair((phrase.source[edge],) * 2, (phrase.target[edge],) * 2)
        elif not link.is_copy:  # A name has no article, so a marker may stand for "a dog" as well as for "dog".
            phrase = rng.choice(link.phrases)
        if len(chosen) < count and not any(_meet(phrase, other) for other in chosen):
            chosen.append(phrase)
    chosen.sort()
    # A sentence numbers its stand-ins from the first. Here any may come first, so that all are learnt equally well.
    used = sorted(rng.sample(markers, len(chosen)))
    in_source, in_target = ([phrase[side] for phrase in chosen] for side in (0, 1))
    return _replaced(source, in_source, used), _replaced(target, in_target, used)


def _meet(one: PhrasePair, other: PhrasePair) -> bool:
    return any(a[0] <= b[1] and b[0] <= a[1] for a, b in zip(one, other, strict=True))


def _replaced(text: str, places: list[tuple[int, int]], markers: list[str]) -> str:
    for (start, stop), marker in sorted(zip(places, markers, strict=True), reverse=True):
        before, after = (" " if _is_spaced_letter(edge) else "" for edge in (text[:start][-1:], text[stop : stop + 1]))
        text = text[:start] + before + marker + after + text[stop:]
    return normalize(text)


def _is_spaced_letter(character: str) -> bool:
    return character.isalnum() and not is_unspaced(character)


def _phrase(source: str, target: str, phrase: PhrasePair) -> tuple[str, str]:
    """Return the phrase pair as a label would have it: with a capital, if the sentences have one."""

    def label(text: str, start: int, stop: int) -> str:
        return text[start].upper() + text[start + 1 : stop] if text[0].isupper() else text[start:stop]

    return label(source, *phrase.source), label(target, *phrase.target)
