"""The sampler of a language model. A batch is a function of the seed, the epoch and the position in the epoch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seq2seq.data.batch import Batch, BPTTState, Ids, PackedSequences
from seq2seq.data.shuffling import hash_key, permute
from seq2seq.data.store import Indices


class LMSampler:
    """Draws batches of windows of `context` tokens from weighted corpora.

    Each epoch cuts a corpus into windows from a new random offset, and wraps round at its end. A Transformer takes
    the windows in random order. A recurrent model, which has `carried_floats` of state, is trained by truncated BPTT:
    the epoch is split into one stream for each row of the batch, and each window continues the last one in its stream.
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
        self._ids, self._corpus_sizes, self._seed, self._context = ids, np.array(corpus_sizes), seed, context
        self._corpus_windows = np.ceil(self._corpus_sizes * np.array(weights) / context).astype(np.int64)
        self.epoch_size = int(self._corpus_windows.sum())
        self._streams = min(batch_windows, self.epoch_size)
        # The truncated-BPTT state, [2, streams, floats]. A batch reads one half and writes the other, so that it can
        # be run again after a failure.
        self.carried: NDArray[np.float32] = np.zeros((2, self._streams, carried_floats), np.float32)

    def batch(self, epoch: int, position: int) -> Batch:
        """Return the batch that begins at this position. It stops at the epoch's end."""
        positions = np.arange(position, min(position + self._streams, self.epoch_size))
        if not self.carried.size:
            windows = permute(positions, self.epoch_size, f"{self._seed}/{epoch}/windows")
            return lm_batch(self._tokens_of(windows, epoch))
        step, stream = np.divmod(positions, self._streams)
        length, longer_streams = divmod(self.epoch_size, self._streams)  # the first few have one window more
        windows = stream * length + np.minimum(stream, longer_streams) + step
        before, after = (self.carried[(step[0] + half) % 2, : len(windows)] for half in (0, 1))
        return lm_batch(
            self._tokens_of(windows, epoch), BPTTState(before if position else np.zeros_like(before), after)
        )

    def _tokens_of(self, windows: Indices, epoch: int) -> Ids:
        """Return the tokens of these windows, [windows, context + 1]."""
        ends = np.cumsum(self._corpus_windows)
        corpus = np.searchsorted(ends, windows, "right")[:, None]
        offset = hash_key(f"{self._seed}/{epoch}") % 2**60
        starts = offset + (windows[:, None] - (ends - self._corpus_windows)[corpus]) * self._context
        places = (starts + np.arange(self._context + 1)) % self._corpus_sizes[corpus]
        corpus_starts = np.cumsum(self._corpus_sizes) - self._corpus_sizes
        tokens: Ids = self._ids[corpus_starts[corpus] + places].astype(np.int32)
        return tokens


def lm_batch(tokens: Ids, bptt_state: BPTTState | None = None) -> Batch:
    """Make a batch from tokens of shape [windows, length + 1]. Each token but the first is predicted."""
    offsets = np.arange(len(tokens) + 1, dtype=np.int32) * (tokens.shape[1] - 1)
    return Batch(
        PackedSequences(tokens[:, :-1].reshape(-1), offsets),
        PackedSequences(tokens[:, 1:].reshape(-1), offsets),
        bptt_state,
    )
