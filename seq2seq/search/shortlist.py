"""Finding the best next tokens without computing most of the output layer.

A row gets logits for the common tokens, for its sentence's own list, and for "the rest", which estimates the summed
chance of all other tokens. If the best token does not lead the rest by a margin, the row gets the whole layer.
A list depends on its sentence alone, so a translation does not depend on its batch.
"""

from typing import NamedTuple

import numpy as np

from seq2seq import kernels
from seq2seq.caching import cached_property
from seq2seq.data.batch import ranges
from seq2seq.kernels import Array, Ids, Packed


class ShortlistedLayer(NamedTuple):
    """An output layer with its shortlist. kernels/native/shortlist.h has the same fields."""

    weight: Array  # [vocab, dim]
    bias: Array | None
    packed: Packed  # the weight's transpose
    common: Ids  # the tokens of the first columns of the logits. The last is a mere filler, for the rest.
    common_bias: Array
    common_packed: Packed
    offsets: Ids  # The source token s adds `targets[offsets[s] : offsets[s + 1]]` to its sentence's list.
    targets: Ids
    masks: Array  # those of LogitsMask, for the common columns and then for a list of any length
    margin: float


class ShortlistedBatch:
    """The layer for a batch of sources. With it, a search takes the decoder's states and not logits."""

    def __init__(self, layer: ShortlistedLayer, source_ids: Ids, source_offsets: Ids) -> None:
        self.layer, self.source_ids, self.source_offsets = layer, source_ids, source_offsets

    @cached_property
    def lists(self) -> Ids:
        """The union of the lists of each sentence's tokens, in order: [sentences, longest list], padded with -1."""
        layer, count, size = self.layer, len(self.source_offsets) - 1, len(self.layer.weight)
        starts = layer.offsets[self.source_ids]
        counts = layer.offsets[self.source_ids + 1] - starts
        targets = layer.targets[ranges(starts, counts)]
        sentences = np.arange(count).repeat(np.diff(self.source_offsets)).repeat(counts)
        sentences, targets = np.divmod(np.unique(sentences * size + targets), size)
        lengths = np.bincount(sentences, minlength=count)
        lists = np.full((count, lengths.max()), -1, np.int32)
        lists[np.arange(lengths.max()) < lengths[:, None]] = targets
        return lists

    def logits(self, states: Array, sentences: Array) -> Array:
        """Return [rows, common + longest list], for rows that belong to these sentences, in rising order."""
        k, layer, shared = kernels.of(states), self.layer, len(self.layer.common)
        offsets = np.searchsorted(sentences, np.arange(len(self.lists) + 1)).astype(np.int32)
        logits = k.empty((len(states), shared + self.lists.shape[1]))
        k.matmul(states, layer.common_packed, logits[:, :shared], False, layer.common_bias)
        k.matmul_listed(states, offsets, layer.weight, layer.bias, self.lists, logits[:, shared:])
        return logits

    def top_tokens(
        self, states: Array, sentences: Array, masks: Array, mask_of_row: Ids, found: tuple[Array, Ids, Array]
    ) -> None:
        """Fill in `found`, which is the log-probabilities, tokens and normalizers of the kernel `top_tokens`."""
        k, layer, (log_probs, tokens, normalizers) = kernels.of(states), self.layer, found
        logits = self.logits(states, sentences)
        k.top_tokens(logits, layer.masks[:, : logits.shape[1]], mask_of_row, *found)
        columns = np.hstack([np.broadcast_to(layer.common, (len(states), len(layer.common))), self.lists[sentences]])
        tokens[:] = np.take_along_axis(columns, tokens, 1)

        leads = log_probs[:, 0] + normalizers - logits[:, len(layer.common) - 1]
        if len(unsure := np.flatnonzero(leads < np.float32(layer.margin))):
            logits, exact = k.empty((len(unsure), len(layer.weight))), [one[unsure] for one in found]
            k.matmul(states[unsure], layer.packed, logits, False, layer.bias)
            k.top_tokens(logits, masks, mask_of_row[unsure], *exact)
            log_probs[unsure], tokens[unsure], normalizers[unsure] = exact
