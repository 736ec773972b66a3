"""The order in which a language model reads its text. It is a function of the seed, the epoch and the position."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seq2seq.data.batch import Batch, BPTTState, Ids, PackedSequences
from seq2seq.data.batch_sampler import digest, permute


class LMSampler:
    """An epoch cuts each corpus, read as a ring, into windows of `context` tokens, from another point each time.

    A Transformer takes them at random. A model with `carried_floats` of state takes them in as many lanes as a batch
    has windows, so that each goes on where the one before it in its lane left off.
    """

    def __init__(
        self,
        ids: Ids,
        corpus_sizes: Sequence[int],
        weights: Sequence[float],
        seed: int,
        context: int,
        batch_windows: int,
        carried_floats: int,
    ) -> None:
        self._ids, self._sizes, self._seed, self._context = ids, np.array(corpus_sizes), seed, context
        self._slots = np.ceil(self._sizes * np.array(weights) / context).astype(np.int64)
        self.epoch_size = int(self._slots.sum())
        self._lanes = min(batch_windows, self.epoch_size)
        # A batch reads one half and writes the other, so it can be run again after a failure.
        self.carried: NDArray[np.float32] = np.zeros((2, self._lanes, carried_floats), np.float32)

    def batch(self, epoch: int, position: int) -> Batch:
        positions, bptt_state = np.arange(position, min(position + self._lanes, self.epoch_size)), None
        if self.carried.size:
            (turn, lane), (length, longer) = np.divmod(positions, self._lanes), divmod(self.epoch_size, self._lanes)
            slots = lane * length + np.minimum(lane, longer) + turn
            before, after = (self.carried[(turn[0] + half) % 2, : len(slots)] for half in (0, 1))
            bptt_state = BPTTState(before if position else np.zeros_like(before), after)
        else:
            slots = permute(positions, self.epoch_size, f"{self._seed}/{epoch}/windows")

        ends = np.cumsum(self._slots)
        corpus = np.searchsorted(ends, slots, "right")[:, None]
        starts = (slots[:, None] - (ends - self._slots)[corpus]) * self._context + digest(
            f"{self._seed}/{epoch}"
        ) % 2**60
        places = (starts + np.arange(self._context + 1)) % self._sizes[corpus]
        tokens = self._ids[(np.cumsum(self._sizes) - self._sizes)[corpus] + places].astype(np.int32)
        return lm_batch(tokens, bptt_state)


def lm_batch(tokens: Ids, bptt_state: BPTTState | None = None) -> Batch:
    """From [windows, length + 1]: each token but the first is predicted."""
    offsets = np.arange(len(tokens) + 1, dtype=np.int32) * (tokens.shape[1] - 1)
    return Batch(
        PackedSequences(tokens[:, :-1].reshape(-1), offsets),
        PackedSequences(tokens[:, 1:].reshape(-1), offsets),
        bptt_state,
    )
