"""The model's side of a search, for one network or for several that predict the mean of their probabilities."""

from collections.abc import Sequence

from seq2seq import kernels
from seq2seq.kernels import Array, Ids
from seq2seq.nn.encoded_source import EncodedSource
from seq2seq.nn.encoder_decoder import Decoding, EncoderDecoder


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


def start_decoding(
    members: Sequence[EncoderDecoder], sources: Sequence[EncodedSource], with_head: bool
) -> Decoding | EnsembleDecoding:
    """Return the state in which a search begins. Only a single member can do without its head."""
    if len(members) == 1:
        return Decoding(members[0], sources[0], with_head)
    return EnsembleDecoding([Decoding(member, source) for member, source in zip(members, sources, strict=True)])
