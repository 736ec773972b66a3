"""Making a model multiply in 8 bits."""

from collections.abc import Sequence

import numpy as np

from seq2seq.autodiff import Tape, Tensor, Variable
from seq2seq.autodiff.tape import observing
from seq2seq.autodiff.tensor import array_of, smooth
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.nn.network import Network

_SENTENCE = "On 3 May, the old town's council said that it would not sell the house."
_OUTLIER = 30  # A feature is one if it is so many times as large as the median feature.


def quantize(network: Network, tokenizers: Tokenizers) -> None:
    if tokenizers.target.type == "t5":
        _smooth_outliers(network, tokenizers)
    network.quantize()


def _smooth_outliers(network: Network, tokenizers: Tokenizers) -> None:
    """Move half of each outlier's size, as a factor, from a layer's input to its weights (Xiao et al., 2023).

    A few features before T5's output layer are a hundred times the others, which would then keep only one or two of
    their 7 bits. They are the same features in any text, so one sentence finds them.
    """

    def observe(op: str, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor]) -> None:
        if op == "linear" and inputs[0] is not None and isinstance(weight := inputs[1], Variable):
            sizes = np.sqrt(np.mean(np.square(array_of(inputs[0])), 0))
            if 0 < (usual := np.median(sizes)) < sizes.max() / _OUTLIER:
                smooth(weight, np.sqrt(np.maximum(sizes / usual, 1)))

    source, target = (PackedSequences.of(side.encode([_SENTENCE])) for side in (tokenizers.source, tokenizers.target))
    with Tape(), observing(observe):  # On a tape, the weights are not packed for this one use.
        network.logits(Batch(source, target))
