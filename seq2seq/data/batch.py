"""Token ids without padding."""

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
    """Sentence s is `ids[offsets[s] : offsets[s + 1]]`, its end mark included."""

    ids: Ids
    offsets: Ids
    first_row: int = 0  # where these tokens begin in the batch that they were cut from; dropout is keyed on it

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]]) -> PackedSequences:
        offsets = np.cumsum([0, *map(len, sentences)], dtype=np.int32)
        return cls(np.fromiter(chain.from_iterable(sentences), np.int32, offsets[-1]), offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def cut(self, start: int, stop: int) -> PackedSequences:
        first, last = int(self.offsets[start]), int(self.offsets[stop])
        return PackedSequences(self.ids[first:last], self.offsets[start : stop + 1] - first, self.first_row + first)

    def shifted(self, start_token: int) -> Ids:
        """The token before each token."""
        before = np.roll(self.ids, 1)
        before[self.offsets[:-1]] = start_token
        return before


class BPTTState(NamedTuple):
    """A recurrent language model's state for each window: where it begins, and where to put how it ends."""

    before: NDArray[np.float32]  # [windows, floats]
    after: NDArray[np.float32]


@dataclass(frozen=True)
class Batch:
    """Pairs; or for a language model, windows of text, whose source is the token before each of the target's."""

    source: PackedSequences
    target: PackedSequences
    bptt_state: BPTTState | None = None

    def __len__(self) -> int:
        return len(self.target)

    def cut(self, start: int, stop: int) -> Batch:
        bptt_state = self.bptt_state and BPTTState(
            self.bptt_state.before[start:stop], self.bptt_state.after[start:stop]
        )
        return Batch(self.source.cut(start, stop), self.target.cut(start, stop), bptt_state)

    def split(self, parts: int) -> list[Batch]:
        """At most `parts` runs of pairs, none empty, of about equal work."""
        if parts >= len(self):
            return [self.cut(pair, pair + 1) for pair in range(len(self))]
        work = self.source.offsets + 3 * self.target.offsets  # a target token also pays for the output layer
        middles = (work[:-1] + work[1:]) / 2
        bounds = np.unique(np.searchsorted(middles, np.linspace(0, work[-1], parts + 1)))
        return [self.cut(start, stop) for start, stop in pairwise(bounds)]


def group_by_tokens(indices: Iterable[int], lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Runs of `indices` whose lengths sum to at most `tokens`; one that is longer by itself makes a run alone."""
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
