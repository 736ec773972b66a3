"""The model's side of a search, for one network or for several that predict the mean of their probabilities."""

from collections.abc import Sequence

from seq2seq import kernels
from seq2seq.kernels import Array, Ids
from seq2seq.nn.encoder_decoder import Decoding


class EnsembleDecoding:
    def __init__(self, decodings: Sequence[Decoding]) -> None:
        self._decodings = decodings

    def step(self, tokens: Ids | None) -> Array:
        """Return the logarithm of the sum of the members' softmaxes, which serves as the logits of their mean."""
        logits = [decoding.step(tokens) for decoding in self._decodings]
        k = kernels.of(logits[0])
        total = k.empty(logits[0].shape)
        total.fill(1e-37)  # This keeps the logarithm finite.
        for one in logits:
            k.add_softmax(one, total)
        k.log(total)
        return total

    def select(self, hypotheses: Ids) -> None:
        for decoding in self._decodings:
            decoding.select(hypotheses)


def together(decodings: Sequence[Decoding]) -> Decoding | EnsembleDecoding:
    return decodings[0] if len(decodings) == 1 else EnsembleDecoding(decodings)
