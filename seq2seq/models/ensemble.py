"""Translation models with the same vocabulary, which predict the mean of their probabilities.

An `EnsembleNetwork` is trained and stored as one model. An `Ensemble` searches with any networks, from any folders.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from seq2seq import autodiff, kernels
from seq2seq.autodiff import Tensor
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.kernels import Array, Ids
from seq2seq.nn.encoder_decoder import Decoding, EncoderDecoder
from seq2seq.nn.heads import DecoderOutput
from seq2seq.nn.layers import Embedding
from seq2seq.nn.network import Network, Regularization


class EnsembleNetwork(Network):
    """The network of `model.members`. Each member learns by itself, from its own starting weights and dropout."""

    def __init__(self, config: ModelConfig, members: Sequence[EncoderDecoder]) -> None:
        self.config, self.members = config, list(members)

    def independent_parts(self) -> Sequence[Network]:
        return self.members

    def teacher_force(self, batch: Batch, regularization: Regularization) -> DecoderOutput:
        raise TypeError("Each member of an ensemble has decoder states of its own.")

    def logits(self, batch: Batch) -> Tensor:
        first, *others = (autodiff.softmax(member.logits(batch)) for member in self.members)
        return autodiff.log(sum(others, first) / len(self.members))

    def token_log_probs(self, batch: Batch) -> Array:
        return _mean_of_probabilities([member.token_log_probs(batch) for member in self.members])

    def loss(self, batch: Batch, regularization: Regularization) -> Tensor:
        first, *others = (self.loss_of_part(index, batch, regularization) for index in range(len(self.members)))
        return sum(others, first)

    def loss_of_part(self, index: int, batch: Batch, regularization: Regularization) -> Tensor:
        own_dropout = regularization._replace(seed=f"{regularization.seed}/member {index}")
        return self.members[index].loss(batch, own_dropout) / len(self.members)

    def embeddings(self) -> dict[str, Embedding]:
        return self.members[0].embeddings()

    def training_bytes(self, source_tokens: int, target_tokens: int) -> int:
        return self.members[0].training_bytes(source_tokens, target_tokens)  # A thread trains one at a time.

    def activation_floats(self, source_tokens: int, target_tokens: int, transient: int) -> int:
        return self.members[0].activation_floats(source_tokens, target_tokens, transient)

    def decoding_floats_per_token(self) -> int:
        return sum(member.decoding_floats_per_token() for member in self.members)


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
        by_token = _mean_of_probabilities([member.token_log_probs(batch) for member in next(self._members)])
        by_sentence: Array = np.add.reduceat(by_token, batch.target.offsets[:-1])
        return by_sentence

    def attention_weights(self, batch: Batch) -> list[Array]:
        """Return each member's attention: [layers, heads, target tokens, longest source]."""
        return [member.attention_weights(batch) for member in next(self._members)]


def _mean_of_probabilities(log_probs: Sequence[Array]) -> Array:
    mean: Array = np.logaddexp.reduce(np.array(log_probs, np.float64)) - math.log(len(log_probs))
    return mean


class _EnsembleDecoding:
    def __init__(self, decodings: Sequence[Decoding]) -> None:
        self._decodings = decodings

    def step(self, tokens: Ids | None) -> Array:
        logits = [decoding.step(tokens) for decoding in self._decodings]
        return kernels.of(logits[0]).mix_distributions(logits)

    def select(self, hypotheses: Ids) -> None:
        for decoding in self._decodings:
            decoding.select(hypotheses)
