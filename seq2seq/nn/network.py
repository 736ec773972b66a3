"""What every network has: embeddings, an output layer, and a loss."""

from abc import ABC, abstractmethod
from collections import Counter
from typing import NamedTuple

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.loss import token_losses
from seq2seq.autodiff.tape import observing
from seq2seq.autodiff.tensor import kernels_of
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.kernels import Array, KernelSet
from seq2seq.nn.layers import Dropout, Embedding, Table
from seq2seq.nn.module import Module, Parameter


class Regularization(NamedTuple):
    dropout: float = 0.0
    label_smoothing: float = 0.0
    seed: str = ""  # names the run and the step
    input_dropout: float | None = None  # on the embeddings; None: as elsewhere
    consistency: float = 0.0  # R-Drop's weight

    def sites(self, side: str, sentences: PackedSequences) -> Dropout:
        return Dropout(self.dropout, f"{self.seed}/{side}", sentences.first_row)


class Network(Module, ABC):
    """The output layer is the target's embedding, unless the architecture unties them."""

    def __init__(self, shape: ModelConfig) -> None:
        self.config = shape
        learned = shape.context if shape.positions == "learned" else None
        width = shape.embedding_dim or shape.dim
        self.embedding = Embedding(shape.vocab_size, width, shape.dim, shape.scale_embeddings, learned)
        self.output = self.embedding.weight if shape.tied_output else Table(shape.vocab_size, shape.dim)
        self.output_bias = Parameter(shape.vocab_size) if shape.output_bias else None

    @property
    def kernels(self) -> KernelSet:
        """Those of the device that it is on."""
        return kernels_of(self.output)

    def loss(self, batch: Batch, regularization: Regularization) -> Tensor:
        """Summed over the target tokens. With R-Drop, the mean of two passes, each with dropout of its own."""
        hidden, targets = self._teacher_force(batch, regularization), batch.target.ids
        if consistency := regularization.consistency:
            again = self._teacher_force(batch, regularization._replace(seed=f"{regularization.seed}/again"))
            hidden = autodiff.concatenate([hidden, again], 1).reshape(-1, hidden.shape[1])  # a token's two rows adjoin
            targets = np.repeat(targets, 2)
        smoothing, bias = regularization.label_smoothing, self.output_bias
        total = autodiff.linear_cross_entropy(
            hidden, self.output, targets, bias=bias, smoothing=smoothing, consistency=consistency
        )
        return total / 2 if consistency else total

    def token_log_probs(self, batch: Batch) -> Array:
        """Of each target token, given all before it."""
        hidden = self._teacher_force(batch, Regularization())
        return -token_losses(hidden, self.output, self.output_bias, batch.target.ids)

    def logits(self, hidden: Tensor) -> Array:
        return autodiff.linear(hidden, self.output, self.output_bias)._data

    def operations(self) -> Counter[str]:
        """How often each op runs for one token, with no dropout."""
        sentence = PackedSequences.of([[0]])
        counts: Counter[str] = Counter()
        with observing(lambda op, inputs, outputs: counts.update([op])):
            self.loss(Batch(sentence, sentence), Regularization())
        return counts

    def training_bytes(self, source_tokens: int, target_tokens: int) -> int:
        """About the most memory that `loss` and its backward pass hold at once, the gradient's buffer aside."""
        shape = self.config
        # A block of logits, and the gradient of the output weights.
        output = shape.vocab_size * (min(target_tokens, self.kernels.logit_rows) + shape.dim)
        return 4 * (self._activations(source_tokens, target_tokens) + output)

    def _in_flight(self) -> int:
        """Floats for each token: the ends of a stack, and the gradients inside one layer."""
        return 6 * self.config.dim + self.config.ffn_dim

    def _adds_positions(self, stack: str | None) -> bool:
        return stack == "transformer" and self.config.positions != "rotary"

    @abstractmethod
    def _activations(self, source_tokens: int, target_tokens: int) -> int:
        """Floats."""

    @abstractmethod
    def _teacher_force(self, batch: Batch, regularization: Regularization) -> Tensor:
        """The decoder's output for each target token, given the true tokens before it: [target tokens, dim]."""
