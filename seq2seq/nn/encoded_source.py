"""What a decoder and an output head know of the source sentences."""

from dataclasses import dataclass

import numpy as np

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
from seq2seq.caching import cached_property
from seq2seq.kernels import Ids


@dataclass
class EncodedSource:
    """A batch of source sentences after the encoder. Sentence s is the rows `offsets.bounds[s : s + 2]`."""

    ids: Ids  # [source tokens]
    states: Tensor  # [source tokens, dim]
    offsets: Offsets
    # If this is a list, each layer that attends to the source adds its weights: [target tokens, heads, longest source].
    attention: list[Tensor] | None = None

    @cached_property
    def padded_ids(self) -> Ids:
        """The ids as [sentences, longest source], padded with zeros. Its columns match those of attention weights."""
        padded = np.zeros((len(self.offsets.lengths), self.offsets.longest), np.int32)
        padded[np.arange(self.offsets.longest) < self.offsets.lengths[:, None]] = self.ids
        return padded
