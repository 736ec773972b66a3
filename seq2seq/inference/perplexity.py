"""A language model's loss on a text, for `Model.evaluate` and validation during training."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.data.batch import BPTTState
from seq2seq.data.lm_sampler import lm_batch
from seq2seq.data.prepare_monolingual import encode_monolingual
from seq2seq.kernels import Array, Workers
from seq2seq.storage.loaded_model import LoadedModel

log = logging.getLogger(__name__)

_BATCH_TOKENS = 2048
# A recurrent model reads a long text as several streams side by side, and carries its state along each.
_MAX_STREAMS, _MIN_STREAM_TOKENS = 16, 2000


class TextScores(NamedTuple):
    """A language model's scores on a text. The fields are the keys of `s2s valid --json`."""

    loss: float  # in nats for each token
    perplexity: float
    tokens: int

    def as_dict(self) -> dict[str, float]:
        return self._asdict()

    def __str__(self) -> str:
        return f"loss {self.loss:.4f}, perplexity {self.perplexity:.2f}, over {self.tokens:,} tokens"


class TestText:
    """A text to score a language model on.

    It is cut into segments that do not overlap, and each token is predicted from those before it in its segment. A
    Transformer's segment is one context window. A recurrent model's is a stream of many windows.
    """

    __test__ = False  # pytest would take it for a test by its name

    def __init__(self, loaded: LoadedModel, passages: Sequence[str]) -> None:
        self._model, tokenizer = loaded.language_model(), loaded.tokenizers.target
        self._ids = np.insert(encode_monolingual(tokenizer, passages), 0, self._model.config.start_token)
        self.target_tokens = len(self._ids) - 1
        if unknown := int(np.sum(self._ids == tokenizer.unknown)):
            log.warning("%d tokens of the text to score never came up in training, and count as unknown.", unknown)

    def evaluate(self, workers: Workers, batch_tokens: int | None = None) -> TextScores:
        total, length = self.target_tokens, self._segment_length()
        full_segments, rest = divmod(total, length)
        starts = np.arange(full_segments) * length
        fit_in_batch = (batch_tokens or _BATCH_TOKENS) // self._model.context
        per_batch = max(1, min(fit_in_batch, math.ceil(full_segments / workers.count)))
        batches = [(starts[first : first + per_batch], length) for first in range(0, full_segments, per_batch)]
        if rest:
            batches.append((np.array([total - rest]), rest))
        loss = math.fsum(workers.map(lambda batch: self._summed_loss(*batch), batches)) / total
        if not math.isfinite(loss):
            raise FloatingPointError("the model's output is not finite")
        return TextScores(loss, math.exp(min(loss, 700)), total)  # a float overflows a little past e ** 700

    def _segment_length(self) -> int:
        if not self._model.carried_floats:
            return self._model.context
        streams = max(1, min(_MAX_STREAMS, self.target_tokens // _MIN_STREAM_TOKENS))
        return math.ceil(self.target_tokens / streams)

    def _summed_loss(self, starts: Array, length: int) -> float:
        """Return the loss of the segments of `length` tokens that begin at `starts`, read one window at a time."""
        model, loss = self._model, 0.0
        state = np.zeros((len(starts), model.carried_floats), np.float32)  # each window updates it in place
        for done in range(0, length, model.context):
            tokens = self._ids[starts[:, None] + np.arange(done, min(done + model.context, length) + 1)]
            loss -= float(model.token_log_probs(lm_batch(tokens, BPTTState(state, state))).sum(dtype=np.float64))
        return loss
