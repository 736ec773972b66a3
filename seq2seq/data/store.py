"""The token store: a corpus as token ids on disk. It is memory-mapped, so it may be larger than the memory.

Each side has two files. `SIDE.ids` holds all its sentences end to end, and `SIDE.offsets` says where each begins.
"""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from seq2seq.data.batch import Batch, PackedSequences, ranges

Indices = NDArray[np.int64]

TEXT_IDS = "text.ids"  # the one file of a language model's ids
_ID, _OFFSET = np.dtype("<i4"), np.dtype("<i8")
_SIDES = ("source", "target")
_COUNTED_BLOCK = 2**20  # So many tokens are counted at a time, since NumPy copies them.


def write_store(folder: Path, batches: Iterable[Batch]) -> list[Path]:
    """Write the batches one after another, flush the files to disk, and return their paths."""
    with ExitStack() as stack:
        ids = [stack.enter_context((folder / f"{side}.ids").open("wb")) for side in _SIDES]
        offsets = [stack.enter_context((folder / f"{side}.offsets").open("wb")) for side in _SIDES]
        for file in offsets:
            file.write(bytes(_OFFSET.itemsize))
        for batch in batches:
            for side, sentences in enumerate((batch.source, batch.target)):
                before = ids[side].tell() // _ID.itemsize
                offsets[side].write((sentences.offsets[1:].astype(_OFFSET) + before).tobytes())
                ids[side].write(sentences.ids.astype(_ID).tobytes())
        for file in (*ids, *offsets):
            file.flush()
            os.fsync(file.fileno())
    return [Path(file.name) for file in (*ids, *offsets)]


def stored_size(folder: Path, names: Collection[str]) -> int | None:
    """Return the number of pairs, or of tokens of monolingual text, in these files; or None if one is lacking."""
    if TEXT_IDS in names:
        return (folder / TEXT_IDS).stat().st_size // _ID.itemsize
    if all(f"{side}.{part}" in names for side in _SIDES for part in ("ids", "offsets")):
        return (folder / "target.offsets").stat().st_size // _OFFSET.itemsize - 1
    return None


class StoredSide:
    """The sentences of one side of the store."""

    def __init__(self, folder: Path, side: str) -> None:
        self._ids = np.asarray(np.memmap(folder / f"{side}.ids", _ID, "r"))
        self._offsets = np.asarray(np.memmap(folder / f"{side}.offsets", _OFFSET, "r"))
        self.tokens = len(self._ids)
        if self._offsets[-1] != self.tokens:
            raise ValueError(f"{side}.ids does not match its offsets")

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def tokens_before(self, sentence: int) -> int:
        return int(self._offsets[sentence])

    def lengths(self, pairs: Indices) -> Indices:
        """Return the lengths of these sentences, counting EOS."""
        lengths: Indices = self._offsets[pairs + 1] - self._offsets[pairs]
        return lengths

    def token_counts(self, vocab_size: int, first: int, stop: int) -> Indices:
        """Count each token of the vocabulary in the sentences from `first` up to `stop`."""
        ids = self._ids[self._offsets[first] : self._offsets[stop]]
        starts = range(0, len(ids), _COUNTED_BLOCK)
        blocks = (np.bincount(ids[start : start + _COUNTED_BLOCK], minlength=vocab_size) for start in starts)
        return sum(blocks, np.zeros(vocab_size, np.int64))

    def gather(self, pairs: Indices) -> PackedSequences:
        """Read these sentences into memory."""
        lengths = self.lengths(pairs)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        places = ranges(self._offsets[pairs], lengths)
        return PackedSequences(self._ids[places].astype(np.int32), offsets.astype(np.int32))


class TokenStore:
    """The stored pairs of all the corpora. Opening it raises OSError or ValueError if a file is missing or short."""

    def __init__(self, folder: Path, corpus_sizes: Sequence[int]) -> None:
        self.source, self.target = (StoredSide(folder, side) for side in _SIDES)
        self.corpus_sizes = corpus_sizes  # in pairs; the corpora follow one another
        if not len(self.source) == len(self.target) == sum(corpus_sizes):
            raise ValueError("pairs are missing")

    def __len__(self) -> int:
        return len(self.target)

    def target_counts(self, vocab_size: int, weights: Sequence[float]) -> NDArray[np.float64]:
        """Return how often an epoch has each target token, if it draws each corpus by its weight."""
        bounds = pairwise([0, *accumulate(self.corpus_sizes)])
        counts: NDArray[np.float64] = np.dot(weights, [self.target.token_counts(vocab_size, *one) for one in bounds])
        return counts

    def batch(self, pairs: Indices) -> Batch:
        return Batch(self.source.gather(pairs), self.target.gather(pairs))
