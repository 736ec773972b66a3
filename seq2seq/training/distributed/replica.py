"""One copy of the model in training, and how the copies of a team keep in step.

The leader alone has the corpus, the run folder and the trainer. Whatever it asks of its replica, it first tells the
others, who do the same on theirs. So they cannot disagree on when to stop, save or skip, and need none of its files.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from seq2seq import kernels
from seq2seq.config.settings import Settings
from seq2seq.data.batch import Batch, BPTTState
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.perplexity import TextScores
from seq2seq.kernels import Array, Workers
from seq2seq.nn.network import Regularization
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.tasks.base import Evaluator
from seq2seq.training.distributed.device_context import DeviceContext, _raise_first
from seq2seq.training.micro_batching import Computed, MicroBatcher
from seq2seq.training.signals import StopRequest
from seq2seq.training.train_state import TrainState

Task = TypeVar("Task")
Result = TypeVar("Result")


class ReplicaSpec(NamedTuple):
    settings: Settings
    loaded: LoadedModel
    make_evaluator: Callable[[LoadedModel, Workers], Evaluator]


class Replica:
    def __init__(self, context: DeviceContext, spec: ReplicaSpec, stop: StopRequest) -> None:
        settings, loaded, self.group, self.stop = spec.settings, spec.loaded, context.group, stop
        loaded.network.move_to(context.kernels)
        self.train_state, self._per_token = (
            TrainState(settings, loaded, context.workers),
            settings.train.gradient_per == "token",
        )
        self.evaluator = spec.make_evaluator(
            self.train_state.loaded, _GroupWorkers(context) if self.group.size > 1 else context.workers
        )
        limit, sharing = settings.train.memory_limit, context.sharing_memory
        self._micro_batcher = MicroBatcher(
            self.train_state.network, self.train_state.update, context.workers.count, limit, sharing
        )

    def step(self, batch: Batch, regularization: Regularization, learning_rate: float) -> Computed:
        """One update. Raises FloatingPointError, and changes nothing, if the loss or the gradient is not finite."""
        if self.group.size == 1:
            computed = self._micro_batcher.compute(batch, regularization)
        else:
            computed = self._lead("_compute_share", _on_host(batch), regularization, learning_rate)
            if batch.bptt_state:
                kernels.copy_into(batch.bptt_state.after, self._carried)
        self._apply(computed, len(batch), learning_rate)
        return computed

    def score(self, batch_tokens: int) -> Scores | TextScores:
        scores: Scores | TextScores = self._lead("_score", batch_tokens)
        return scores

    def restore(self, name: str, array: Array, optimizer_steps: int) -> None:
        """One array of the learner's state at a time, which spares memory."""
        self._lead("_restore", name, array, optimizer_steps)

    def search_tokens(self) -> int:
        return self._micro_batcher.search_tokens()

    def _lead(self, name: str, *arguments: Any) -> Any:
        with self.group.together(*_SHARED):
            self.group.broadcast((name, arguments))
            return getattr(self, name)(*arguments)

    def _restore(self, name: str, array: Array, optimizer_steps: int) -> None:
        kernels.copy_into(self.train_state.state()[name], array)
        self.train_state.optimizer._steps = optimizer_steps

    def _score(self, batch_tokens: int) -> Scores | TextScores:
        try:
            return self.evaluator.score(batch_tokens)
        finally:
            kernels.release_memory()

    def _compute_share(self, batch: Batch, regularization: Regularization, learning_rate: float) -> Computed:
        """Each member splits its own share as its own memory demands, and then they meet once."""
        group = self.group
        shares = batch.split(group.size)[group.rank :][:1]
        own = self._micro_batcher.compute(shares[0], regularization) if shares else Computed(0.0, 0, 1, 0)
        self.train_state.update.combine(bool(own.tokens), group.all_reduce)
        carried = [share.bptt_state.after for share in shares if share.bptt_state]
        results, signals, states = zip(*group.gather((own, self.stop.signal, carried)), strict=True)
        self.stop.signal = self.stop.signal or next(filter(None, signals), None)  # a launcher may signal any rank
        if batch.bptt_state:
            self._carried = np.concatenate([rows for state in states for rows in state])
        losses, tokens, factors, dropped = zip(*results, strict=True)
        computed = Computed(sum(losses), sum(tokens), max(factors), sum(dropped))
        if group.rank:
            self._apply(computed, len(batch), learning_rate)
        return computed

    def _apply(self, computed: Computed, sentences: int, learning_rate: float) -> None:
        if not math.isfinite(computed.loss):
            raise FloatingPointError("the loss is not finite")
        if computed.tokens:
            self.train_state.optimizer.learning_rate = learning_rate
            self.train_state.apply(1 / (computed.tokens if self._per_token else sentences))


class _SharedMemoryError(MemoryError):
    """One member has run out of memory, and all know it."""


_SHARED = (FloatingPointError, _SharedMemoryError)  # errors that all members raise at the same point


class _GroupWorkers(Workers):
    """All members call `map` with the same tasks. Each does some, and all get every result or the same error."""

    def __init__(self, context: DeviceContext) -> None:
        self.count, self._context = context.threads, context

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        group, own, failure = self._context.group, [], None
        try:
            own = self._context.workers.map(function, tasks[group.rank :: group.size])
        except (MemoryError, FloatingPointError) as error:
            failure = _SharedMemoryError() if isinstance(error, MemoryError) else error
        results, failures = zip(*group.gather((own, failure)), strict=True)
        _raise_first(failures)
        return [results[index % group.size][index // group.size] for index in range(len(tasks))]


def _on_host(batch: Batch) -> Batch:
    return (
        replace(batch, bptt_state=BPTTState(*(np.array(kernels.to_host(rows)) for rows in batch.bptt_state)))
        if batch.bptt_state
        else batch
    )
