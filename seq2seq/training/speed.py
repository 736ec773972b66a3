"""Measuring how fast this machine trains, so that a run with a time limit gets a model that it can finish."""

import math
import time

import numpy as np

from seq2seq import models
from seq2seq.autodiff import Tape
from seq2seq.config import sizing
from seq2seq.config.model import ModelConfig
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.nn.network import Regularization
from seq2seq.training.distributed.device_context import DeviceContext

_CONFIG = ModelConfig(encoder_layers=1, decoder_layers=1, vocab_size=1000, start_token=0)
_SENTENCES, _LENGTH = 24, 16  # for each thread
_SHARE_OF_RUN, _MAX_SECONDS = 0.01, 1.0  # how long to measure; a core may be busy with other work for a moment
_MIN_ROUNDS = 3
_SHARE_OF_STEP = 0.8  # The rest of a step is the optimizer's.


def measure_speed(context: DeviceContext, max_time: float) -> float | None:
    """Return the billions of operations a second that all threads reach together in a small model's gradient.

    It is rounded to a power of √2, so that noise seldom changes a choice. A GPU is not measured, since so small a
    model would leave it idle.
    """
    if not context.kernels.on_host:
        return None
    network = models.build_new(_CONFIG, seed=0)
    ids = np.arange(_SENTENCES * _LENGTH).reshape(_SENTENCES, _LENGTH).tolist()
    batch, variables = Batch(PackedSequences.of(ids), PackedSequences.of(ids)), list(network.parameters().values())

    def gradient(_: int) -> None:
        with Tape() as tape:
            loss = network.loss(batch, Regularization())
        tape.gradients(loss, variables)

    rounds: list[float] = []
    while len(rounds) < _MIN_ROUNDS or sum(rounds) < min(_SHARE_OF_RUN * max_time, _MAX_SECONDS):
        start = time.perf_counter()
        context.workers.map(gradient, range(context.workers.count))
        rounds.append(time.perf_counter() - start)
    # The first round fills the memory pools, and any may be held up by another program. So the quickest counts.
    tokens = _SENTENCES * _LENGTH
    corpus = sizing.CorpusStatistics(_SENTENCES, tokens, tokens, _CONFIG.vocab_size, word_list=False)
    operations = sizing.cost(_CONFIG.model_dump(), corpus).operations * tokens * context.threads
    speed = _SHARE_OF_STEP * operations / min(rounds) / 1e9
    return float(f"{2 ** (round(2 * math.log2(speed)) / 2):.2g}")
