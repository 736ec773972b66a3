"""The first pass over the training pairs, which draws the held-out slice and the tokenizer's sample from them all."""

import hashlib
import logging
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from seq2seq.config.settings import DataSettings
from seq2seq.data.corpus import Pair
from seq2seq.data.joined_features import warn_if_features_are_joined
from seq2seq.text.special_tokens import SYNTHETIC, TagSet

log = logging.getLogger(__name__)

SAMPLE_PAIRS = 100_000
_MAX_HELD_OUT = 1000
_MAX_HELD_OUT_FOR_SLOW = 200  # For a pretrained translator, a thousand would take a quarter of a five-minute run.
_KEYS_PER_HELD_OUT = 20


class Survey(NamedTuple):
    """The result of the first pass.

    A pair's key is its source without tags, which for inflection is the lemma. Every pair that has a held-out key
    stays out of training, so that validation is on sources that the model has never seen.
    """

    sample: list[tuple[str, str]]  # a uniform sample of the pairs that are not held out
    held_out: dict[str, tuple[str, str]]  # the first pair of each held-out key
    pairs: int  # in the whole corpus

    @property
    def sample_is_whole(self) -> bool:
        """Whether the corpus is so small that the sample has every pair that is not held out."""
        return self.pairs <= SAMPLE_PAIRS


class _DistinctKeys:
    """The keys with the lowest hashes. They are a uniform sample of the distinct ones, however often each occurs."""

    _WANTED = _MAX_HELD_OUT * _KEYS_PER_HELD_OUT

    def __init__(self) -> None:
        self._lowest: dict[bytes, tuple[str, str]] = {}
        self._threshold = b"\xff" * 9

    def add(self, key: str, pair: tuple[str, str]) -> None:
        if (rank := hashlib.blake2s(b"1" + key.encode(), digest_size=8).digest()) < self._threshold:
            self._lowest.setdefault(rank, pair)
            if len(self._lowest) > 2 * self._WANTED:
                self._lowest = dict(sorted(self._lowest.items())[: self._WANTED])
                self._threshold = max(self._lowest)

    def slice(self, most: int) -> list[tuple[str, str]]:
        """Return the first pair of one key in twenty, up to so many."""
        count = min(len(self._lowest) // _KEYS_PER_HELD_OUT, most)
        return [self._lowest[rank] for rank in sorted(self._lowest)[:count]]


def survey(pairs: Iterable[Pair], settings: DataSettings, tags: TagSet, is_model_slow: bool = False) -> Survey:
    """Hold out one distinct key in twenty of each language, up to about a thousand real pairs in all."""
    rng, count = random.Random(1), 0
    holds_out, max_length = settings.valid is None, settings.max_length
    sample: list[tuple[str, str]] = []
    by_language: dict[tuple[str, ...], _DistinctKeys] = defaultdict(_DistinctKeys)  # by its tag, if there are any
    for count, (source, target, _, _) in enumerate(pairs, 1):
        if count <= SAMPLE_PAIRS:  # reservoir sampling
            sample.append((source, target))
        elif (place := int(rng.random() * count)) < SAMPLE_PAIRS:
            sample[place] = source, target
        if holds_out and max(source.count(" "), target.count(" ")) < max_length:
            (prefixes, _), key = tags.split(source)
            if SYNTHETIC not in prefixes:
                by_language[prefixes].add(key, (source, target))
    most = (_MAX_HELD_OUT_FOR_SLOW if is_model_slow else _MAX_HELD_OUT) // max(len(by_language), 1)
    if tags.features and count:  # each lemma brings all of its forms, so fewer lemmas fill the slice
        lemmas = set(map(TagSet(features=True).strip, (source for source, _ in sample)))
        most = min(most, _MAX_HELD_OUT * len(lemmas) // count)
    held_out = {tags.strip(pair[0]): pair for keys in by_language.values() for pair in keys.slice(max(most, 1))}
    warn_if_segmented(sample)
    warn_if_features_are_joined(sample, tags)
    kept = [pair for pair in sample if tags.strip(pair[0]) not in held_out]
    return Survey(kept or sample, held_out, count)


def warn_if_segmented(sample: Sequence[tuple[str, str]]) -> str | None:
    """Warn if another toolkit has already split the text into subwords, and return the mark that it used."""
    texts = [text for pair in sample[:: len(sample) // 1000 + 1] for text in pair]
    for mark, pattern in (("@@", r"\S@@ "), ("▁", r"(^| )▁\S"), ("##", r" ##\w")):
        if sum(re.search(pattern, text) is not None for text in texts) > len(texts) / 10:
            log.warning(
                "The text seems to be already split into subwords, with the mark %s. It is read as it stands; plain "
                "text would serve better, or else set data.tokenizer.type to word.",
                mark,
            )
            return mark
    return None
