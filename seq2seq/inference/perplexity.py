"""A language model's loss on a text. `s2s valid` and validation during training are both this."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.data.batch import BPTTState
from seq2seq.data.corpus import Corpus
from seq2seq.data.lm_sampler import lm_batch
from seq2seq.data.monolingual import passages_of
from seq2seq.data.prepare_monolingual import encode_monolingual
from seq2seq.errors import InputError
from seq2seq.kernels import Array, Workers
from seq2seq.storage.loaded_model import LoadedModel

log = logging.getLogger(__name__)

_BATCH_TOKENS = 2048
_LANES, _LEAST_LANE = 16, 2000  # a recurrent model reads a long text as lanes side by side, of at least so many tokens


class TextScores(NamedTuple):
    loss: float
    perplexity: float
    tokens: int

    def __str__(self) -> str:
        return f"loss {self.loss:.4f}, perplexity {self.perplexity:.2f}, over {self.tokens:,} tokens"


class TestText:
    """Every token is predicted once: by a Transformer within its window, and by a recurrent model within its lane."""

    __test__ = False  # for pytest, which goes by the name

    def __init__(self, loaded: LoadedModel, passages: Sequence[str]) -> None:
        self._model, tokenizer = loaded.language_model(), loaded.tokenizers.target
        self._ids = np.insert(encode_monolingual(tokenizer, passages), 0, self._model.config.start_token)
        self.target_tokens = len(self._ids) - 1
        if unknown := int(np.sum(self._ids == tokenizer.unknown)):
            log.warning("%d tokens of the text to score never came up in training, and count as unknown.", unknown)

    def evaluate(self, workers: Workers, batch_tokens: int | None = None) -> TextScores:
        model, total, batch_tokens = self._model, self.target_tokens, batch_tokens or _BATCH_TOKENS
        length = -(-total // max(1, min(_LANES, total // _LEAST_LANE))) if model.carried_floats else model.context
        starts = np.arange(0, total, length)
        whole = starts[starts + length <= total]
        together = max(1, min(batch_tokens // model.context, -(-len(whole) // workers.count)))
        jobs = [(whole[first : first + together], length) for first in range(0, len(whole), together)]
        jobs += [(starts[-1:], total % length)] * (total % length > 0)
        loss = math.fsum(workers.map(lambda job: self._nats(*job), jobs)) / total
        if not math.isfinite(loss):
            raise FloatingPointError("the model's output is not finite")
        return TextScores(loss, math.exp(min(loss, 700)), total)

    def _nats(self, starts: Array, length: int) -> float:
        model, nats = self._model, 0.0
        state = np.zeros((len(starts), model.carried_floats), np.float32)
        for done in range(0, length, model.context):
            tokens = self._ids[starts[:, None] + np.arange(done, min(done + model.context, length) + 1)]
            nats -= float(model.token_log_probs(lm_batch(tokens, BPTTState(state, state))).sum(dtype=np.float64))
        return nats


def read_test_text(corpora: Sequence[Corpus], lowercase: bool) -> list[str]:
    passages = [passage for corpus in corpora for passage in passages_of(corpus, lowercase)]
    if not any(map(str.strip, passages)):
        raise InputError(f"{', '.join(corpus.name for corpus in corpora)}: there is no text to score.")
    return passages
