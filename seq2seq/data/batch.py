"""Batches of token ids. Sentences are packed end to end, with no padding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]


@dataclass(frozen=True)
class PackedSequences:
    """Sentences of any lengths in one array. Sentence s is `ids[offsets[s] : offsets[s + 1]]`, including its EOS."""

    ids: Ids  # [tokens]
    offsets: Ids  # [sentences + 1]
    first_row: int = 0  # where these tokens begin in the batch that they were cut from; dropout masks depend on it

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]]) -> PackedSequences:
        """Pack these lists of token ids."""
        offsets = np.cumsum([0, *map(len, sentences)], dtype=np.int32)
        return cls(np.fromiter(chain.from_iterable(sentences), np.int32, offsets[-1]), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def cut(self, start: int, stop: int) -> PackedSequences:
        """Return the sentences from `start` up to `stop`."""
        first, last = int(self.offsets[start]), int(self.offsets[stop])
        return PackedSequences(self.ids[first:last], self.offsets[start : stop + 1] - first, self.first_row + first)

    def longest(self) -> int:
        return int((self.offsets[1:] - self.offsets[:-1]).max())

    def positions(self) -> Ids:
        """Return the position of each token in its sentence."""
        return positions_in(self.offsets)

    def shifted(self, start_token: int) -> Ids:
        """Return the decoder's input for teacher forcing: each sentence moved right by one, after `start_token`."""
        before = np.empty_like(self.ids)
        before[1:] = self.ids[:-1]
        before[self.offsets[:-1]] = start_token
        return before


class BPTTState(NamedTuple):
    """A recurrent language model's state in truncated BPTT. The model reads `before`, and writes into `after`."""

    before: NDArray[np.float32]  # [windows, floats]
    after: NDArray[np.float32]  # [windows, floats]


class Candidates(NamedTuple):
    """The tokens that a batch's sampled softmax is over: those of its targets, and some others."""

    ids: Ids  # sorted
    chances: NDArray[np.float32]  # of each one to be among them

    @property
    def bias(self) -> NDArray[np.float32]:
        return -np.log(self.chances)

    def index_of(self, targets: Ids) -> Ids:
        return np.searchsorted(self.ids, targets).astype(np.int32)


@dataclass(frozen=True)
class Batch:
    """Source and target sentences.

    For a language model they are windows of text, and `source` holds the token before each of `target`'s.
    """

    source: PackedSequences
    target: PackedSequences
    bptt_state: BPTTState | None = None
    candidates: Candidates | None = None  # All shards have those of the whole batch, so a split changes no gradient.

    def __len__(self) -> int:
        return len(self.target)

    def cut(self, start: int, stop: int) -> Batch:
        """Return the pairs from `start` up to `stop`."""
        state = self.bptt_state
        if state:
            state = BPTTState(state.before[start:stop], state.after[start:stop])
        return Batch(self.source.cut(start, stop), self.target.cut(start, stop), state, self.candidates)

    def split(self, parts: int) -> list[Batch]:
        """Split the batch into at most `parts` shards of consecutive pairs, none empty, of about equal work."""
        if parts >= len(self):
            return [self.cut(pair, pair + 1) for pair in range(len(self))]
        work = self.source.offsets + 3 * self.target.offsets  # a target token also pays for the output layer
        middles = (work[:-1] + work[1:]) / 2
        bounds = dict.fromkeys(middles.searchsorted(np.arange(parts + 1) * (work[-1] / parts)).tolist())
        return [self.cut(start, stop) for start, stop in pairwise(bounds)]


def positions_in(offsets: Ids) -> Ids:
    """Return the position of each row in its own sentence. For the offsets [0, 2, 5], they are [0, 1, 0, 1, 2]."""
    starts = offsets[:-1]
    return np.arange(offsets[-1], dtype=np.int32) - starts.repeat(offsets[1:] - starts)


def ranges(starts: NDArray[np.integer], lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return the ranges end to end. The starts [7, 2] with the lengths [3, 2] give [7, 8, 9, 2, 3]."""
    indices: NDArray[np.int64] = np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)
    return indices


def group_by_tokens(indices: Iterable[int], lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Group consecutive `indices` so that their `lengths` sum to at most `tokens`. A longer one is a group alone."""
    group: list[int] = []
    total = 0
    for index in indices:
        if group and total + lengths[index] > tokens:
            yield group
            group, total = [], 0
        group.append(index)
        total += lengths[index]
    if group:
        yield group
