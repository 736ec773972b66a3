"""The batch sampler, which shuffles the training pairs and groups them into batches.

A batch is a function of the seed, the epoch and the position in the epoch. So shuffling takes no memory however large
the corpus is, and those three numbers are all that a resumed run needs.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seq2seq.data.batch import Batch
from seq2seq.data.candidates import CandidateSampler
from seq2seq.data.shuffling import hash_key, permute
from seq2seq.data.store import Indices, TokenStore

_LOOKAHEAD = 4096  # so many positions are shuffled at a time, beyond those of the batch


class BatchSampler:
    """Draws batches of at most `tokens` target tokens, or of `sentences` pairs, from weighted corpora.

    An epoch is a row of slots, of which a corpus has ceil(weight × pairs). The slots are visited in random order, and
    each stands for one pair. With `block`, the slots are shuffled in blocks of that many, which keeps disk reads local.
    """

    carried = np.zeros(0, np.float32)  # no state is carried from one batch of pairs to the next

    def __init__(
        self,
        store: TokenStore,
        weights: Sequence[float],
        seed: int,
        block: int | None = None,
        *,
        tokens: int | None = None,
        sentences: int | None = None,
        candidates: CandidateSampler | None = None,
    ) -> None:
        self._candidates = candidates
        self._store, self._seed, self._tokens, self._sentences = store, seed, tokens, sentences
        self._corpus_sizes = np.array(store.corpus_sizes)
        self._corpus_slots = np.ceil(np.round(self._corpus_sizes * np.array(weights), 6)).astype(np.int64)
        self.epoch_size = int(self._corpus_slots.sum())
        self._block = min(block or self.epoch_size, self.epoch_size)
        self._cache = (-1, 0, np.empty(0, np.int64))  # an epoch, a position, and the pairs from there on

    def batch(self, epoch: int, position: int) -> Batch:
        """Return the batch that begins at this position. It has at least one pair, and stops at the epoch's end."""
        # A target has at least two tokens, counting EOS, which bounds the number of pairs.
        pairs = self._next_pairs(epoch, position, self._sentences or (self._tokens or 0) // 2 + 1)
        if self._tokens:
            fitting = int(np.searchsorted(np.cumsum(self._store.target.lengths(pairs)), self._tokens, "right"))
            pairs = pairs[: max(1, fitting)]
        batch = self._store.batch(pairs)
        if self._candidates:
            return replace(batch, candidates=self._candidates.draw(batch, f"{self._seed}/{epoch}/{position}"))
        return batch

    def pairs(self, epoch: int, positions: Indices) -> Indices:
        """Return the store's index of the pair at each of these positions in the epoch."""
        key = f"{self._seed}/{epoch}"
        return self._pairs_in(self._shuffled_slots(positions, key), key)

    def _shuffled_slots(self, positions: Indices, key: str) -> Indices:
        """Shuffle the blocks, and the slots inside each block."""
        blocks, rest = divmod(self.epoch_size, self._block)
        block, inside = np.divmod(positions, self._block)
        whole = block < blocks  # the short block at the end keeps its place
        inside[whole] = permute(inside[whole], self._block, f"{key}/inside", block[whole])
        inside[~whole] = permute(inside[~whole], rest, f"{key}/rest")
        block[whole] = permute(block[whole], blocks, f"{key}/blocks")
        slots: Indices = block * self._block + inside
        return slots

    def _pairs_in(self, slots: Indices, key: str) -> Indices:
        """Return the pair that each slot stands for. A corpus's slots are spread evenly over its pairs."""
        ends = np.cumsum(self._corpus_slots)
        corpus = np.searchsorted(ends, slots, "right")
        size, count = self._corpus_sizes[corpus], self._corpus_slots[corpus]
        # If the weight is not a whole number, some pairs get one slot more than the others. The phase decides which,
        # and changes with the epoch.
        phase = hash_key(f"{key}/phase") % 997 / 997 * 0.998 + 0.001
        within = ((slots - (ends[corpus] - count) + phase) / count * size).astype(np.int64)
        pairs: Indices = np.cumsum(self._corpus_sizes)[corpus] - size + within
        return pairs

    def _next_pairs(self, epoch: int, position: int, count: int) -> Indices:
        stop = min(position + count, self.epoch_size)
        cached_epoch, start, pairs = self._cache
        if epoch != cached_epoch or position < start or stop > start + len(pairs):
            start, pairs = position, self.pairs(epoch, np.arange(position, min(stop + _LOOKAHEAD, self.epoch_size)))
            self._cache = epoch, start, pairs
        return pairs[position - start : stop - start]
