"""The first pass over the training data. It draws the held-out slice and the tokenizer's sample from all of it."""

import hashlib
import logging
import random
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from seq2seq.data.corpus import Pair

log = logging.getLogger(__name__)

SAMPLE_PAIRS = 100_000
_MOST_HELD_OUT = 1000
_SOURCES_PER_HELD_OUT = 20


class Survey(NamedTuple):
    sample: list[tuple[str, str]]  # of the pairs that are not held out
    held_out: dict[str, str]  # by source. Every pair with one of these sources stays out of training


def survey(pairs: Iterable[Pair], seed: int, hold_out: bool, longest: int) -> Survey:
    """Hold out one distinct source in twenty, up to a thousand, of at most `longest` words a side."""
    chance = random.Random(seed)
    sample: list[tuple[str, str]] = []
    # The sources with the lowest hashes are a uniform sample of the distinct ones, however often each is repeated.
    lowest: dict[bytes, tuple[str, str]] = {}
    wanted, threshold = _MOST_HELD_OUT * _SOURCES_PER_HELD_OUT, b"\xff" * 9
    salted = hashlib.blake2s(str(seed).encode(), digest_size=8)
    for count, (source, target, _, _) in enumerate(pairs):
        if count < SAMPLE_PAIRS:
            sample.append((source, target))
        elif (place := int(chance.random() * (count + 1))) < SAMPLE_PAIRS:
            sample[place] = source, target
        if hold_out:
            digest = salted.copy()
            digest.update(source.encode())
            if (rank := digest.digest()) < threshold and max(source.count(" "), target.count(" ")) < longest:
                lowest.setdefault(rank, (source, target))
                if len(lowest) > 2 * wanted:
                    lowest = dict(sorted(lowest.items())[:wanted])
                    threshold = max(lowest)
    held_out = dict(lowest[rank] for rank in sorted(lowest)[: min(len(lowest), wanted) // _SOURCES_PER_HELD_OUT])
    warn_if_segmented(sample)
    return Survey([pair for pair in sample if pair[0] not in held_out] or sample, held_out)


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
