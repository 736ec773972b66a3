"""A decoder alone, which predicts each token of a text from those before it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seq2seq import autodiff, kernels
from seq2seq.autodiff import Tensor
from seq2seq.autodiff.checks import Offsets
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import Batch
from seq2seq.kernels import Array, Ids
from seq2seq.nn.network import Network, Regularization
from seq2seq.nn.recurrent_stacks import RecurrentStack
from seq2seq.nn.transformer import TransformerDecoder


class LanguageModel(Network):
    def __init__(self, shape: ModelConfig) -> None:
        super().__init__(shape)
        assert shape.context
        self.context = shape.context
        self.decoder = (
            TransformerDecoder(shape) if shape.decoder == "transformer" else RecurrentStack(shape, shape.decoder)
        )
        # Of the state that goes on from one window to the next; a Transformer has none.
        self.carried_floats = self.decoder.state_floats if isinstance(self.decoder, RecurrentStack) else 0

    def start(self) -> "Continuation":
        return Continuation(self)

    def _embed(self, ids: Ids, positions: Ids) -> Tensor:
        return self.embedding(ids, positions if self._adds_positions(self.config.decoder) else None)

    def _teacher_force(self, batch: Batch, regularization: Regularization) -> Tensor:
        offsets, dropout = Offsets(batch.target.offsets), regularization.sites("target", batch.target)
        x = dropout(self._embed(batch.source.ids, offsets.positions), rate=regularization.input_dropout)
        if batch.bptt_state and isinstance(self.decoder, RecurrentStack):
            carried = self.decoder.unpack(batch.bptt_state.before)
            hidden = self.decoder(x, offsets, carried, dropout)
            finite = np.nan_to_num(self.decoder.pack(carried), posinf=0, neginf=0)  # a bad step ends here
            kernels.copy_into(batch.bptt_state.after, finite)
            return hidden
        state: Any = self.decoder.begin(len(batch))
        return self.decoder(x, offsets, state, dropout)

    def _activations(self, source_tokens: int, target_tokens: int) -> int:
        return target_tokens * (self.decoder.floats_per_token + self._in_flight())


class Continuation:
    """One text that is being written. Each token is computed once, until a Transformer's context is full.

    It then starts again from the last half of its context, so a text of any length costs at most twice as much a token.
    """

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._state: Any = model.decoder.begin(1)
        self._seen: list[int] = []  # by a Transformer, in this state

    def extend(self, tokens: Sequence[int]) -> Array:
        """Read a prompt at first, and then one token at a time. Returns the logits for the next: [1, vocab]."""
        model, context = self._model, self._model.context
        if model.carried_floats:
            for start in range(0, len(tokens), context):
                hidden = self._read(tokens[start : start + context], 0)
        else:
            if len(self._seen) + len(tokens) > context:
                kept = (context + 1) // 2 if self._seen else context
                tokens, self._seen, self._state = [*self._seen, *tokens][-kept:], [], model.decoder.begin(1)
            hidden = self._read(tokens, len(self._seen))
            self._seen += tokens
        return kernels.to_host(model.logits(autodiff.embedding(hidden, [len(hidden) - 1])))

    def _read(self, tokens: Sequence[int], position: int) -> Tensor:
        positions = np.arange(position, position + len(tokens), dtype=np.int32)
        return self._model.decoder.extend(self._model._embed(np.array(tokens, np.int32), positions), self._state)
