"""The language model: a decoder alone, which predicts each token of a text from those before it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seq2seq import autodiff, kernels
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
from seq2seq.autodiff.tensor import array_of
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import Batch
from seq2seq.kernels import Array, Ids
from seq2seq.nn.heads import DecoderOutput
from seq2seq.nn.network import Network, Regularization
from seq2seq.nn.recurrent_stacks import RecurrentStack
from seq2seq.nn.transformer import TransformerDecoder


class LanguageModel(Network):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        assert config.context
        self.context = config.context
        self.decoder: TransformerDecoder | RecurrentStack
        if config.decoder == "transformer":
            self.decoder = TransformerDecoder(config, cross_attention=False)
        else:
            self.decoder = RecurrentStack(config, config.decoder)
        # A recurrent model carries a state of this size from one window to the next. A Transformer carries none.
        self.carried_floats = self.decoder.bptt_floats

    def start(self) -> "Continuation":
        return Continuation(self)

    def embed(self, ids: Ids, positions: Ids) -> Tensor:
        return self.embedding(ids, positions if self.config.embeds_positions("decoder") else None)

    def teacher_force(self, batch: Batch, regularization: Regularization) -> DecoderOutput:
        offsets, dropout = Offsets(batch.target.offsets), regularization.dropout_for("target", batch.target)
        x = dropout(self.embed(batch.source.ids, offsets.positions), rate=regularization.input_dropout)
        state: Any
        if batch.bptt_state and isinstance(self.decoder, RecurrentStack):
            state = self.decoder.unpack(batch.bptt_state.before)
            hidden = self.decoder(x, offsets, state, dropout)
            # A step that is not finite gets skipped, and its state must not spoil the steps after it.
            finite = np.nan_to_num(self.decoder.pack(state), posinf=0, neginf=0)
            kernels.copy_into(batch.bptt_state.after, finite)
        else:
            state = self.decoder.initial_state(len(batch))
            hidden = self.decoder(x, offsets, state, dropout)
        return DecoderOutput(hidden, offsets, None)

    def activation_floats(self, source_tokens: int, target_tokens: int, transient: int) -> int:
        return target_tokens * (self.decoder.floats_per_token + transient)


class Continuation:
    """One text that is being generated. The model reads each token once, until a Transformer's context is full.

    A Transformer then starts again from the last half of its context. So however long the text grows, each token is
    read at most twice.
    """

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._state: Any = model.decoder.initial_state(1)
        self._in_context: list[int] = []  # the tokens that a Transformer's state holds

    def extend(self, tokens: Sequence[int]) -> Array:
        """Read the prompt at first, and then one token at a time. Return the logits for the next token: [1, vocab]."""
        model = self._model
        if model.carried_floats:
            for start in range(0, len(tokens), model.context):
                hidden = self._read(tokens[start : start + model.context], 0)
        else:
            hidden = self._read_within_context(tokens)
        last = autodiff.embedding(hidden, [len(hidden) - 1])
        return kernels.to_host(array_of(model.head(last, Offsets([0, 1]), None)))

    def _read_within_context(self, tokens: Sequence[int]) -> Tensor:
        context = self._model.context
        if len(self._in_context) + len(tokens) > context:
            kept = (context + 1) // 2 if self._in_context else context  # A long prompt may fill the whole context.
            tokens = [*self._in_context, *tokens][-kept:]
            self._in_context, self._state = [], self._model.decoder.initial_state(1)
        hidden = self._read(tokens, len(self._in_context))
        self._in_context += tokens
        return hidden

    def _read(self, tokens: Sequence[int], position: int) -> Tensor:
        positions = np.arange(position, position + len(tokens), dtype=np.int32)
        return self._model.decoder.extend(self._model.embed(np.array(tokens, np.int32), positions), self._state)
