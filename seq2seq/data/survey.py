"""The first pass over the training pairs, which draws the held-out slice and the tokenizer's sample from them all."""

import hashlib
import logging
import random
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from seq2seq.config.settings import DataSettings
from seq2seq.data.corpus import Pair
from seq2seq.text.special_tokens import SYNTHETIC, TagSet

log = logging.getLogger(__name__)

SAMPLE_PAIRS = 100_000
_MAX_HELD_OUT = 1000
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


def survey(pairs: Iterable[Pair], settings: DataSettings, tags: TagSet) -> Survey:
    """Hold out one distinct key in twenty, up to about a thousand pairs. Synthetic pairs are never among them."""
    rng, count = random.Random(1), 0
    holds_out, max_length = settings.valid is None, settings.max_length
    sample: list[tuple[str, str]] = []
    # The keys with the lowest hashes are a uniform sample of the distinct ones, however often each is repeated.
    lowest: dict[bytes, tuple[str, str]] = {}
    wanted, threshold = _MAX_HELD_OUT * _KEYS_PER_HELD_OUT, b"\xff" * 9
    salted = hashlib.blake2s(b"1", digest_size=8)
    for count, (source, target, _, _) in enumerate(pairs, 1):
        if count <= SAMPLE_PAIRS:  # reservoir sampling
            sample.append((source, target))
        elif (place := int(rng.random() * count)) < SAMPLE_PAIRS:
            sample[place] = source, target
        if holds_out and not tags.has_prefix(source, SYNTHETIC):
            digest = salted.copy()
            digest.update(tags.strip(source).encode())
            if (rank := digest.digest()) < threshold and max(source.count(" "), target.count(" ")) < max_length:
                lowest.setdefault(rank, (source, target))
                if len(lowest) > 2 * wanted:
                    lowest = dict(sorted(lowest.items())[:wanted])
                    threshold = max(lowest)
    keys = min(len(lowest), wanted) // _KEYS_PER_HELD_OUT
    if tags.features and keys:  # each lemma brings all of its forms, so fewer lemmas fill the slice
        lemmas = set(map(TagSet(features=True).strip, (source for source, _ in sample)))
        keys = max(1, min(keys, _MAX_HELD_OUT * len(lemmas) // count))
    held_out = {tags.strip(lowest[rank][0]): lowest[rank] for rank in sorted(lowest)[:keys]}
    warn_if_segmented(sample)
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
