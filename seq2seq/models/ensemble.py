"""One or more translation models over the same tokens, which predict the mean of their probabilities."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from seq2seq import kernels
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.kernels import Array, Ids
from seq2seq.nn.encoder_decoder import Decoding, EncoderDecoder


class Ensemble:
    """Given the members once for each of several devices, it gives batches to the devices in turn."""

    def __init__(self, *on_each_device: Sequence[EncoderDecoder]) -> None:
        self._members = itertools.cycle(on_each_device)

    def start(self, source: PackedSequences) -> "Decoding | _Decodings":
        decodings = [member.start(source) for member in next(self._members)]
        return decodings[0] if len(decodings) == 1 else _Decodings(decodings)

    def log_probs(self, batch: Batch) -> Array:
        """Of each target given its source: [sentences]."""
        each = np.array([member.token_log_probs(batch) for member in next(self._members)], np.float64)
        log_probs: Array = np.add.reduceat(np.logaddexp.reduce(each) - math.log(len(each)), batch.target.offsets[:-1])
        return log_probs


class _Decodings:
    def __init__(self, decodings: Sequence[Decoding]) -> None:
        self._decodings = decodings

    def step(self, tokens: Ids | None) -> Array:
        logits = [decoding.step(tokens) for decoding in self._decodings]
        return kernels.of(logits[0]).mix_distributions(logits)

    def select(self, hypotheses: Ids) -> None:
        for decoding in self._decodings:
            decoding.select(hypotheses)
