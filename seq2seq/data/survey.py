"""The first pass over the training data. It draws the held-out slice and the tokenizer's sample from all of it."""

import hashlib
import logging
import random
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from seq2seq.config.settings import DataSettings
from seq2seq.data.corpus import Pair
from seq2seq.text.special_tokens import SYNTHETIC, lemma

log = logging.getLogger(__name__)

SAMPLE_PAIRS = 100_000
_MOST_HELD_OUT = 1000
_SOURCES_PER_HELD_OUT = 20


class Survey(NamedTuple):
    sample: list[tuple[str, str]]  # of the pairs that are not held out
    held_out: dict[str, tuple[str, str]]  # a pair for each key. Every pair with one of these keys stays out of training
    pairs: int

    @property
    def sample_is_whole(self) -> bool:
        """Whether the corpus is so small that the sample has every pair that is not held out."""
        return self.pairs <= SAMPLE_PAIRS


def key_of(source: str, features: bool) -> str:
    """What a held-out pair may not share with any in training: its source, or if that has features, its lemma."""
    return (lemma(source) if features else source).removeprefix(SYNTHETIC)


def survey(pairs: Iterable[Pair], settings: DataSettings) -> Survey:
    """Hold out one distinct key in twenty, up to about a thousand pairs. Synthetic pairs are never among them."""
    chance, count = random.Random(1), 0
    hold_out, features, longest = settings.valid is None, settings.has_features, settings.max_length
    sample: list[tuple[str, str]] = []
    # The keys with the lowest hashes are a uniform sample of the distinct ones, however often each is repeated.
    lowest: dict[bytes, tuple[str, str]] = {}
    wanted, threshold = _MOST_HELD_OUT * _SOURCES_PER_HELD_OUT, b"\xff" * 9
    salted = hashlib.blake2s(b"1", digest_size=8)
    for count, (source, target, _, _) in enumerate(pairs, 1):
        if count <= SAMPLE_PAIRS:
            sample.append((source, target))
        elif (place := int(chance.random() * count)) < SAMPLE_PAIRS:
            sample[place] = source, target
        if hold_out and source[0] != SYNTHETIC:
            digest = salted.copy()
            digest.update((lemma(source) if features else source).encode())
            if (rank := digest.digest()) < threshold and max(source.count(" "), target.count(" ")) < longest:
                lowest.setdefault(rank, (source, target))
                if len(lowest) > 2 * wanted:
                    lowest = dict(sorted(lowest.items())[:wanted])
                    threshold = max(lowest)
    keys = min(len(lowest), wanted) // _SOURCES_PER_HELD_OUT
    if features and keys:  # each lemma brings all of its forms
        keys = max(1, min(keys, _MOST_HELD_OUT * len({lemma(source) for source, _ in sample}) // count))
    held_out = {key_of(lowest[rank][0], features): lowest[rank] for rank in sorted(lowest)[:keys]}
    warn_if_segmented(sample)
    kept = [pair for pair in sample if key_of(pair[0], features) not in held_out]
    return Survey(kept or sample, held_out, count)


def warn_if_segmented(sample: Sequence[tuple[str, str]]) -> str | None:
    """Warn of text that another toolkit has already split into subwords, and return its mark."""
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
