"""One or more translation models with the same vocabulary, which predict the mean of their probabilities."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from seq2seq import kernels
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.kernels import Array, Ids
from seq2seq.nn.encoder_decoder import Decoding, EncoderDecoder


class Ensemble:
    """It takes one list of its members for each device, and gives the batches to the devices in turn."""

    def __init__(self, *on_each_device: Sequence[EncoderDecoder]) -> None:
        self._members = itertools.cycle(on_each_device)

    def start(self, source: PackedSequences) -> "Decoding | _EnsembleDecoding":
        """Encode a batch, and return the state in which a search begins."""
        decodings = [member.start(source) for member in next(self._members)]
        return decodings[0] if len(decodings) == 1 else _EnsembleDecoding(decodings)

    def log_probs(self, batch: Batch) -> Array:
        """Return the log-probability of each target given its source: [sentences]."""
        by_member = np.array([member.token_log_probs(batch) for member in next(self._members)], np.float64)
        by_token = np.logaddexp.reduce(by_member) - math.log(len(by_member))
        by_sentence: Array = np.add.reduceat(by_token, batch.target.offsets[:-1])
        return by_sentence

    def attention_weights(self, batch: Batch) -> list[Array]:
        """Return each member's attention: [layers, heads, target tokens, longest source]."""
        return [member.attention_weights(batch) for member in next(self._members)]


class _EnsembleDecoding:
    def __init__(self, decodings: Sequence[Decoding]) -> None:
        self._decodings = decodings

    def step(self, tokens: Ids | None) -> Array:
        logits = [decoding.step(tokens) for decoding in self._decodings]
        return kernels.of(logits[0]).mix_distributions(logits)

    def select(self, hypotheses: Ids) -> None:
        for decoding in self._decodings:
            decoding.select(hypotheses)
