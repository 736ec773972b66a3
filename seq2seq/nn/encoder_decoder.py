"""Either encoder with either decoder: the pass to train on, and the steps to search with."""

from typing import Any, Protocol

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import Batch, PackedSequences, group_by_tokens
from seq2seq.kernels import Array, Ids
from seq2seq.nn.layers import Dropout, Embedding
from seq2seq.nn.network import Network, Regularization
from seq2seq.nn.recurrent_stacks import AttentionLSTMDecoder, BiLSTMEncoder
from seq2seq.nn.transformer import TransformerDecoder, TransformerEncoder


class DecoderState(Protocol):
    def select(self, hypotheses: Ids) -> None: ...


class Decoder(Protocol):
    floats_per_token: int  # kept for the backward pass
    floats_per_source_token: int

    def start(self, encoded: Tensor, offsets: Offsets) -> DecoderState: ...

    def __call__(self, x: Tensor, offsets: Offsets, state: Any, dropout: Dropout) -> Tensor:
        """All positions of whole targets at once."""

    def step(self, x: Tensor, offsets: Offsets, state: Any) -> Tensor:
        """One more position of each hypothesis. `offsets` groups them by source sentence."""


class EncoderDecoder(Network):
    """With no vocabulary size of its own, the source shares the target's embedding."""

    def __init__(self, shape: ModelConfig) -> None:
        super().__init__(shape)
        self.source_embedding = self.embedding
        if shape.source_vocab_size:
            width = shape.source_embedding_dim or shape.dim
            self.source_embedding = Embedding(shape.source_vocab_size, width, shape.dim, shape.scale_embeddings, None)
        self.encoder = BiLSTMEncoder(shape) if shape.encoder == "bilstm" else TransformerEncoder(shape)
        self.decoder: Decoder = AttentionLSTMDecoder(shape) if shape.decoder == "lstm" else TransformerDecoder(shape)

    def start(self, source: PackedSequences) -> "Decoding":
        # In parts, whose activations stay in the processor's cache from one layer to the next.
        lengths, rows = np.diff(source.offsets).tolist(), 2 * self.kernels.logit_rows
        groups = group_by_tokens(range(len(source)), lengths, rows if self.config.encoder == "transformer" else 2**31)
        parts = [self._encode(source.cut(group[0], group[-1] + 1), Regularization()) for group in groups]
        encoded = autodiff.concatenate(parts) if len(parts) > 1 else parts[0]
        return Decoding(self, self.decoder.start(encoded, Offsets(source.offsets)), len(source))

    def _encode(self, source: PackedSequences, regularization: Regularization) -> Tensor:
        offsets, dropout = Offsets(source.offsets), regularization.sites("source", source)
        positions = offsets.positions if self._adds_positions(self.config.encoder) else None
        x = dropout(self.source_embedding(source.ids, positions), rate=regularization.input_dropout)
        return self.encoder(x, offsets, dropout)

    def _teacher_force(self, batch: Batch, regularization: Regularization) -> Tensor:
        shape, target = self.config, batch.target
        state = self.decoder.start(self._encode(batch.source, regularization), Offsets(batch.source.offsets))
        offsets, dropout = Offsets(target.offsets), regularization.sites("target", target)
        positions = offsets.positions if self._adds_positions(shape.decoder) else None
        x = dropout(self.embedding(target.shifted(shape.start_token), positions), rate=regularization.input_dropout)
        return self.decoder(x, offsets, state, dropout)

    def _activations(self, source_tokens: int, target_tokens: int) -> int:
        source = self.encoder.floats_per_token + self.decoder.floats_per_source_token + self._in_flight()
        return source_tokens * source + target_tokens * (self.decoder.floats_per_token + self._in_flight())


class Decoding:
    """A search in progress, with one hypothesis for each sentence at first."""

    def __init__(self, model: EncoderDecoder, state: DecoderState, sentences: int) -> None:
        self._model, self._state = model, state
        self._sentence_bounds = np.arange(sentences + 1)
        self._sentence_of = np.arange(sentences)  # by hypothesis, in rising order
        self._position = 0

    def step(self, tokens: Ids | None) -> Array:
        model, shape = self._model, self._model.config
        if tokens is None:
            tokens = np.full(len(self._sentence_of), shape.start_token, np.int32)
        positions = np.full(len(tokens), self._position, np.int32) if model._adds_positions(shape.decoder) else None
        self._position += 1
        # A finished sentence has no hypotheses, so its part of the source is passed over and need not be removed.
        offsets = Offsets(np.searchsorted(self._sentence_of, self._sentence_bounds))
        return model.logits(model.decoder.step(model.embedding(tokens, positions), offsets, self._state))

    def select(self, hypotheses: Ids) -> None:
        self._sentence_of = self._sentence_of[hypotheses]
        self._state.select(hypotheses)
