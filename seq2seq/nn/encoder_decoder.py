"""The translation model: embeddings, an encoder, a decoder and an output head, each of which can be replaced."""

from typing import Any, Protocol

import numpy as np

from seq2seq import autodiff
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
from seq2seq.autodiff.tensor import array_of
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import Batch, PackedSequences, group_by_tokens
from seq2seq.errors import InputError
from seq2seq.kernels import Array, Ids
from seq2seq.nn.encoded_source import EncodedSource
from seq2seq.nn.heads import DecoderOutput
from seq2seq.nn.layers import Dropout, Embedding
from seq2seq.nn.network import Network, Regularization
from seq2seq.nn.recurrent_stacks import AttentionLSTMDecoder, BiLSTMEncoder
from seq2seq.nn.transformer import TransformerDecoder, TransformerEncoder


class Encoder(Protocol):
    def __call__(self, x: Tensor, offsets: Offsets, dropout: Dropout) -> Tensor:
        """Turn the embedded source tokens into their states. Both are [source tokens, dim]."""


class DecoderState(Protocol):
    def select(self, hypotheses: Ids) -> None:
        """Keep the state of these hypotheses, in this order. One may be listed several times."""


class Decoder(Protocol):
    """`offsets` groups the rows of x by source sentence, and the result has the shape of x: [rows, dim]."""

    def start(self, source: EncodedSource) -> DecoderState:
        """Return the state before the first target token, with one hypothesis for each sentence."""

    def __call__(self, x: Tensor, offsets: Offsets, state: Any, dropout: Dropout) -> Tensor:
        """Decode all positions of whole targets at once, from a new state."""

    def step(self, x: Tensor, offsets: Offsets, state: Any) -> Tensor:
        """Decode one more position of each hypothesis, and update the state."""


class EncoderDecoder(Network):
    """The model that a config describes: a Transformer or BiLSTM encoder, and a Transformer or LSTM decoder.

    A subclass calls this constructor, and then replaces or wraps `encoder`, `decoder` or `head`.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.source_embedding = self.embedding
        if config.source_vocab_size:
            self.source_embedding = Embedding(
                config.source_vocab_size, config.dim, width=config.source_embedding_dim, scaled=config.scale_embeddings
            )
        self.encoder: Encoder = BiLSTMEncoder(config) if config.encoder == "bilstm" else TransformerEncoder(config)
        self.decoder: Decoder = AttentionLSTMDecoder(config) if config.decoder == "lstm" else TransformerDecoder(config)

    def teacher_force(self, batch: Batch, regularization: Regularization) -> DecoderOutput:
        return self._decode(self._encode(batch.source, regularization), batch.target, regularization)

    def start(self, sentences: PackedSequences) -> "Decoding":
        """Encode a batch, and return the state in which a search begins."""
        return Decoding(self, encode(self, sentences))

    def attention_weights(self, batch: Batch) -> Array:
        """Return how much each target token attends to each token of its source, as it is being predicted.

        The result is on the host, and is [layers, heads, target tokens, longest source], with zeros past a source's
        end. If the head attends to the source too, it counts as the last layer.
        """
        source = self._encode(batch.source, Regularization())
        source.attention = []
        self.head(*self._decode(source, batch.target, Regularization()))
        layers = [weights.numpy().swapaxes(0, 1) for weights in source.attention]
        if not layers:
            raise InputError("This model has no attention over its source to read: it does not use nn.CrossAttention.")
        heads = max(map(len, layers))  # A layer with fewer heads repeats them, so that all layers have one shape.
        return np.array([np.resize(layer, (heads, *layer.shape[1:])) for layer in layers])

    def embeddings(self) -> dict[str, Embedding]:
        return {"source": self.source_embedding, "target": self.embedding}

    def activation_floats(self, source_tokens: int, target_tokens: int, transient: int) -> int:
        # A user's own stack does not count its floats, and is taken to need as many as a Transformer's decoder.
        config = self.config
        usual = max(config.encoder_layers, config.decoder_layers) * (12 * config.dim + 2 * config.ffn_dim)
        source = getattr(self.encoder, "floats_per_token", usual) + getattr(self.decoder, "floats_per_source_token", 0)
        target = getattr(self.decoder, "floats_per_token", usual)
        return source_tokens * (source + transient) + target_tokens * (target + transient)

    def _encode(self, sentences: PackedSequences, regularization: Regularization) -> EncodedSource:
        offsets, dropout = Offsets(sentences.offsets), regularization.dropout_for("source", sentences)
        positions = offsets.positions if self.config.embeds_positions("encoder") else None
        x = dropout(self.source_embedding(sentences.ids, positions), rate=regularization.input_dropout)
        return EncodedSource(sentences.ids, _checked("encoder", self.encoder(x, offsets, dropout)), offsets)

    def _decode(self, source: EncodedSource, targets: PackedSequences, regularization: Regularization) -> DecoderOutput:
        state = self.decoder.start(source)
        offsets, dropout = Offsets(targets.offsets), regularization.dropout_for("target", targets)
        positions = offsets.positions if self.config.embeds_positions("decoder") else None
        inputs = targets.shifted(self.config.start_token)
        x = dropout(self.embedding(inputs, positions), rate=regularization.input_dropout)
        hidden = _checked("decoder", self.decoder(x, offsets, state, dropout))
        return DecoderOutput(hidden, offsets, self.head.start(source))


# These two are no methods, since a plugin's subclass may have its own by such names.


def encode(model: EncoderDecoder, sentences: PackedSequences) -> EncodedSource:
    """Encode a batch for a search."""
    parts = [model._encode(group, Regularization()).states for group in encoding_groups(model, sentences)]  # noqa: SLF001
    states = autodiff.concatenate(parts) if len(parts) > 1 else parts[0]
    return EncodedSource(sentences.ids, states, Offsets(sentences.offsets))


def encoding_groups(model: EncoderDecoder, sentences: PackedSequences) -> list[PackedSequences]:
    """A Transformer encodes a few sentences at a time, so that their activations stay in the processor's cache."""
    most_tokens = 3 * model.kernels.logit_rows
    if model.config.encoder != "transformer" or len(sentences.ids) <= most_tokens:
        return [sentences]
    groups = group_by_tokens(range(len(sentences)), np.diff(sentences.offsets).tolist(), most_tokens)
    return [sentences.cut(group[0], group[-1] + 1) for group in groups]


def _checked(part: str, result: object) -> Tensor:
    """Name a user's part that returns the wrong thing. Otherwise the error would come from the next layer."""
    if not isinstance(result, Tensor):
        raise InputError(f"The model's {part} must return one Tensor of [tokens, dim], not {type(result).__name__}.")
    return result


class Decoding:
    """The model's side of a search, which knows it only by `step` and `select`."""

    def __init__(self, model: EncoderDecoder, source: EncodedSource, with_head: bool = True) -> None:
        """Without the head, a step returns the decoder's states instead of logits."""
        sentences = len(source.offsets.lengths)
        self._model, self._with_head = model, with_head
        self._state, self._head_memory = model.decoder.start(source), model.head.start(source)
        self._embeds_positions = model.config.embeds_positions("decoder")
        self._sentence_bounds = np.arange(sentences + 1)
        self._sentence_of = np.arange(sentences)  # [hypotheses], in rising order
        self._position = 0

    def step(self, tokens: Ids | None) -> Array:
        """Extend each hypothesis by its token, or at first by BOS. Return the next logits: [hypotheses, vocab]."""
        model = self._model
        if tokens is None:
            tokens = np.full(len(self._sentence_of), model.config.start_token, np.int32)
        positions = np.full(len(tokens), self._position, np.int32) if self._embeds_positions else None
        self._position += 1
        # A finished sentence has no hypotheses, so attention passes over its source, which need not be removed.
        offsets = Offsets(np.searchsorted(self._sentence_of, self._sentence_bounds))
        hidden = model.decoder.step(model.embedding(tokens, positions), offsets, self._state)
        return array_of(model.head(hidden, offsets, self._head_memory) if self._with_head else hidden)

    def select(self, hypotheses: Ids) -> None:
        self._sentence_of = self._sentence_of[hypotheses]
        self._state.select(hypotheses)
