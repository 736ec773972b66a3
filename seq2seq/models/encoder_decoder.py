"""An encoder and a decoder between embeddings: the loss to train on, and the steps to search with."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
from seq2seq.autodiff.loss import LOGIT_ROWS, token_losses
from seq2seq.autodiff.tape import observing
from seq2seq.config.architecture import Architecture
from seq2seq.data.batch import Batch, Sentences
from seq2seq.kernels import Array, Ids
from seq2seq.models.transformer import TransformerDecoder, TransformerEncoder, TransformerState
from seq2seq.nn.layers import Dropout, Embedding
from seq2seq.nn.module import Module


class Regularization(NamedTuple):
    dropout: float = 0.0
    label_smoothing: float = 0.0
    seed: str = ""  # names the run and the step


class EncoderDecoder(Module):
    """The output layer is the target embedding, which with a joint vocabulary is the source embedding too."""

    def __init__(self, shape: Architecture) -> None:
        self.architecture = shape
        self.embedding = Embedding(shape.vocab_size, shape.dim)
        separate = shape.source_vocab_size
        self.source_embedding = Embedding(separate, shape.dim) if separate else self.embedding
        self.encoder = TransformerEncoder(shape)
        self.decoder = TransformerDecoder(shape)

    def loss(self, batch: Batch, regularization: Regularization) -> Tensor:
        """Summed over the target tokens."""
        hidden = self._teacher_force(batch, regularization)
        smoothing = regularization.label_smoothing
        return autodiff.linear_cross_entropy(hidden, self.embedding.weight, batch.target.ids, smoothing=smoothing)

    def log_probs(self, batch: Batch) -> Array:
        """Of each target given its source: [sentences]."""
        losses = token_losses(self._teacher_force(batch, Regularization()), self.embedding.weight, batch.target.ids)
        return -np.add.reduceat(losses, batch.target.offsets[:-1], dtype=np.float64)

    def start(self, source: Sentences) -> "Decoding":
        return Decoding(self, self._encode(source, Dropout()), len(source))

    def operations(self) -> Counter[str]:
        """How often each op runs in a forward pass with no dropout."""
        sentence = Sentences.of([[0]])
        counts: Counter[str] = Counter()
        with autodiff.Tape(), observing(lambda op, inputs, outputs: counts.update([op])):
            self.loss(Batch(sentence, sentence), Regularization())
        return counts

    def training_bytes(self, source_tokens: int, target_tokens: int) -> int:
        """About the most memory that `loss` and its backward pass hold at once, the gradient's buffer aside."""
        shape, decoder = self.architecture, self.decoder
        in_flight = 6 * shape.dim + shape.ffn_dim  # the ends of each stack, and the gradients inside one layer
        source = source_tokens * (self.encoder.floats_per_token + decoder.floats_per_source_token + in_flight)
        target = target_tokens * (decoder.floats_per_token + in_flight)
        # A block of logits, and the gradient of the output weights.
        output = shape.vocab_size * (min(target_tokens, LOGIT_ROWS) + shape.dim)
        return 4 * (source + target + output)

    def _encode(self, source: Sentences, dropout: Dropout) -> TransformerState:
        offsets = Offsets(source.offsets)
        x = dropout(self.source_embedding(source.ids, source.positions()))
        return self.decoder.start(self.encoder(x, offsets, dropout), offsets)

    def _teacher_force(self, batch: Batch, regularization: Regularization) -> Tensor:
        """The decoder's output for each target token, given the true tokens before it: [target tokens, dim]."""
        source, target = batch.source, batch.target
        rate, _, seed = regularization
        state = self._encode(source, Dropout(rate, f"{seed}/source", source.first_row))
        dropout = Dropout(rate, f"{seed}/target", target.first_row)
        x = dropout(self.embedding(target.shifted(self.architecture.start_token), target.positions()))
        return self.decoder(x, Offsets(target.offsets), state, dropout)


class Decoding:
    """A search in progress, with one hypothesis for each sentence at first."""

    def __init__(self, model: EncoderDecoder, state: TransformerState, sentences: int) -> None:
        self._model, self._state = model, state
        self._sentence_bounds = np.arange(sentences + 1)
        self._sentence_of = np.arange(sentences)  # by hypothesis, in rising order
        self._position = 0

    def step(self, tokens: Ids | None) -> Array:
        model = self._model
        if tokens is None:
            tokens = np.full(len(self._sentence_of), model.architecture.start_token, np.int32)
        x = model.embedding(tokens, np.full(len(tokens), self._position, np.int32))
        self._position += 1
        # A finished sentence has no hypotheses, so its part of the source is passed over and need not be removed.
        offsets = Offsets(np.searchsorted(self._sentence_of, self._sentence_bounds))
        return autodiff.linear(model.decoder.step(x, offsets, self._state), model.embedding.weight)._data

    def select(self, hypotheses: Ids) -> None:
        self._sentence_of = self._sentence_of[hypotheses]
        self._state.select(hypotheses)
