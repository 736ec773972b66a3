"""The order in which training meets the pairs.

It is a function of the seed, the epoch and the position, so it takes no memory however large the corpus, and those
three numbers are all that resuming needs.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seq2seq.data.batch import Batch
from seq2seq.data.store import Indices, TokenStore

Bits = NDArray[np.uint64]

_LOOKAHEAD = 4096  # positions worked out at a time


class BatchSampler:
    """An epoch has `weight` slots for each pair of a corpus. With `block`, runs of that many slots stay together."""

    carried = np.zeros(0, np.float32)  # pairs hand nothing on to the next batch

    def __init__(
        self,
        store: TokenStore,
        weights: Sequence[float],
        seed: int,
        block: int | None = None,
        *,
        tokens: int | None = None,
        sentences: int | None = None,
    ) -> None:
        self._store, self._seed, self._tokens, self._sentences = store, seed, tokens, sentences
        self._sizes = np.array(store.corpus_sizes)
        self._slots = np.ceil(np.round(self._sizes * np.array(weights), 6)).astype(np.int64)
        self.epoch_size = int(self._slots.sum())
        self._block = min(block or self.epoch_size, self.epoch_size)
        self._window = (-1, 0, np.empty(0, np.int64))  # an epoch, a position, and the pairs from there on

    def batch(self, epoch: int, position: int) -> Batch:
        """The next `sentences` pairs, or as many as have at most `tokens` target tokens; never past the epoch's end."""
        tokens, sentences = self._tokens, self._sentences
        pairs = self._ahead(epoch, position, sentences or (tokens or 0) // 2 + 1)  # a target has two tokens at least
        if tokens:
            pairs = pairs[: max(1, int(np.searchsorted(np.cumsum(self._store.target.lengths(pairs)), tokens, "right")))]
        return self._store.batch(pairs)

    def pairs(self, epoch: int, positions: Indices) -> Indices:
        key = f"{self._seed}/{epoch}"
        blocks, rest = divmod(self.epoch_size, self._block)
        block, inside = np.divmod(positions, self._block)
        whole = block < blocks  # the short block at the end keeps its place
        inside[whole] = permute(inside[whole], self._block, f"{key}/inside", block[whole])
        inside[~whole] = permute(inside[~whole], rest, f"{key}/rest")
        block[whole] = permute(block[whole], blocks, f"{key}/blocks")
        slots = block * self._block + inside

        ends = np.cumsum(self._slots)
        corpus = np.searchsorted(ends, slots, "right")
        size, count = self._sizes[corpus], self._slots[corpus]
        # Slots are spread evenly over their corpus. Where the weight is not whole, the phase decides which pairs get
        # one more, and changes with the epoch.
        phase = digest(f"{key}/phase") % 997 / 997 * 0.998 + 0.001
        within = ((slots - (ends[corpus] - count) + phase) / count * size).astype(np.int64)
        pairs: Indices = np.cumsum(self._sizes)[corpus] - size + within
        return pairs

    def _ahead(self, epoch: int, position: int, count: int) -> Indices:
        stop = min(position + count, self.epoch_size)
        known_epoch, start, pairs = self._window
        if epoch != known_epoch or position < start or stop > start + len(pairs):
            start, pairs = position, self.pairs(epoch, np.arange(position, min(stop + _LOOKAHEAD, self.epoch_size)))
            self._window = epoch, start, pairs
        return pairs[position - start : stop - start]


def permute(values: Indices, size: int, key: str, tweaks: Indices | None = None) -> Indices:
    """Where a pseudo-random permutation of range(size) sends each value; another tweak gives another permutation.

    A Feistel network permutes a range of 4^n numbers, and is applied again to those that land outside ours.
    """
    half = max(1, ((size - 1).bit_length() + 1) // 2)
    mask = np.uint64(2**half - 1)
    result = values.astype(np.uint64)
    salts = _mix(np.zeros_like(result) if tweaks is None else tweaks.astype(np.uint64))
    outside = np.arange(len(result))
    while len(outside):
        left, right = result[outside] >> np.uint64(half), result[outside] & mask
        for round in range(6):
            left, right = right, left ^ (_mix(right + salts[outside] + np.uint64(digest(f"{key}/{round}"))) & mask)
        result[outside] = left << np.uint64(half) | right
        outside = outside[result[outside] >= size]
    return result.astype(np.int64)


def _mix(bits: Bits) -> Bits:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def digest(key: str) -> int:
    return int.from_bytes(hashlib.blake2s(key.encode(), digest_size=8).digest())
