"""Translation models with the same vocabulary, which predict the mean of their probabilities.

An `EnsembleNetwork` is trained and stored as one model. An `Ensemble` searches with any networks, from any folders.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.caching import cached_property
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.kernels import Array
from seq2seq.kernels.replay import ReplayedDecoding
from seq2seq.models.decoding import EnsembleDecoding, together
from seq2seq.models.replay import MOST_POSITIONS, RecordedModel, is_recordable
from seq2seq.nn.encoder_decoder import Decoding, EncoderDecoder, encode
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
        self._on_first_device = on_each_device[0]
        self._recordings: dict[bool, RecordedModel] = {}

    def start(self, source: PackedSequences, with_head: bool = True) -> Decoding | EnsembleDecoding:
        """Encode a batch, and return the state in which a search begins. The layers compute each step.

        Without the head, which only a single member can do, a step gives the decoder's states instead of logits.
        """
        members = next(self._members)
        return together(
            [one.start(source) if with_head else Decoding(one, encode(one, source), False) for one in members]
        )

    def start_replay(
        self, source: PackedSequences, positions: int, threads: int = 1, with_head: bool = True
    ) -> ReplayedDecoding | Decoding | EnsembleDecoding:
        """Do what `start` does, but by recorded programs if that is possible.

        No source and no output may have more than `positions` tokens. The `threads` share the large products.
        """
        if positions > MOST_POSITIONS or not self.can_replay:
            return self.start(source, with_head)
        return self.recorded(positions, with_head).start(source, threads)

    def recorded(self, positions: int, with_head: bool) -> RecordedModel:
        """Return the programs, and record them if need be. Threads that did so at once would each pack weights."""
        recorded, positions = self._recordings.get(with_head), min(positions, MOST_POSITIONS)
        if not (recorded and recorded.positions >= positions and recorded.is_current()):
            recorded = self._recordings[with_head] = RecordedModel(self._on_first_device, with_head, positions)
        return recorded

    @cached_property
    def can_replay(self) -> bool:
        return all(map(is_recordable, self._on_first_device))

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
