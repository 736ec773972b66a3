"""One copy of the model in training. The trainer changes and scores the weights only through this."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from seq2seq import kernels
from seq2seq.config.settings import Settings
from seq2seq.data.batch import Batch
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.perplexity import TextScores
from seq2seq.kernels import Array, Workers
from seq2seq.nn.network import Regularization
from seq2seq.storage.calibration import Calibration
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.search_defaults import SearchDefaults
from seq2seq.tasks.base import Evaluator, TuningBudget
from seq2seq.training.distributed.device_context import DeviceContext
from seq2seq.training.micro_batching import MicroBatcher, StepResult
from seq2seq.training.signals import StopRequest
from seq2seq.training.train_state import TrainState


class ReplicaSpec(NamedTuple):
    """All that a rank needs to build its replica. It is pickled to reach other processes."""

    settings: Settings
    loaded: LoadedModel
    make_evaluator: Callable[[LoadedModel, Workers], Evaluator]


class Replica:
    """A replica that works alone. `DataParallelReplica` extends it to several ranks."""

    def __init__(self, context: DeviceContext, spec: ReplicaSpec, stop: StopRequest) -> None:
        train = spec.settings.train
        spec.loaded.network.move_to(context.kernels)
        self.stop, self._context = stop, context
        self.train_state = TrainState(spec.settings, spec.loaded, context.workers)
        self.evaluator = spec.make_evaluator(self.train_state.loaded, self._validation_workers(context))
        self._normalize_by_tokens = train.gradient_per == "token"
        # This comes last, since it takes the memory that is free now as its budget.
        self._micro_batcher = MicroBatcher(
            self.train_state.network,
            self.train_state.update,
            context.workers.count,
            context.memory_budget(train.memory_limit),
            limit_is_set=bool(train.memory_limit),
        )

    def step(self, batch: Batch, regularization: Regularization, learning_rate: float) -> StepResult:
        """Update the weights. If the loss or the gradient is not finite, raise FloatingPointError instead."""
        result = self._compute_gradient(batch, regularization)
        self._apply_gradient(result, len(batch), learning_rate)
        return result

    def score(self, batch_tokens: int) -> Scores | TextScores:
        """Score the weights on the validation set."""
        try:
            return self.evaluator.score(batch_tokens)
        finally:
            self.train_state.loaded.network.drop_packed()
            kernels.release_memory()

    def calibrate(self, best: LoadedModel, batch_tokens: int) -> Calibration | None:
        """Fit the confidence of the run's best model, on this replica's device alone."""
        context = self._context
        best.network.move_to(context.kernels)
        try:
            return self.evaluator.calibrate(best, context.workers, batch_tokens, context.group.size)
        finally:
            kernels.release_memory()

    def tune_search(self, best: LoadedModel, batch_tokens: int, budget: TuningBudget) -> tuple[SearchDefaults, ...]:
        """Tune the search of the run's best model, on this replica's device alone."""
        context = self._context
        best.network.move_to(context.kernels)
        try:
            alone = budget._replace(passes=budget.passes / context.group.size)
            return self.evaluator.tune_search(best, context.workers, batch_tokens, alone)
        finally:
            kernels.release_memory()

    def restore(self, name: str, array: Array, optimizer_steps: int) -> None:
        """Load one array of a checkpoint into the train state."""
        self.train_state.restore(name, array, optimizer_steps)

    def max_search_tokens(self) -> int:
        """Return the largest batch, in source tokens, that each thread has the memory to decode in validation."""
        return self._micro_batcher.max_search_tokens()

    def interruptible(self) -> AbstractContextManager[None]:
        """Wrap a validation, so that a signal to stop need not wait for its end."""
        return self.stop.interrupting()

    def _validation_workers(self, context: DeviceContext) -> Workers:
        return context.workers

    def _compute_gradient(self, batch: Batch, regularization: Regularization) -> StepResult:
        return self._micro_batcher.compute(batch, regularization)

    def _apply_gradient(self, result: StepResult, sentences: int, learning_rate: float) -> None:
        if not math.isfinite(result.loss):
            raise FloatingPointError("the loss is not finite")
        if result.tokens:
            normalizer = result.tokens if self._normalize_by_tokens else sentences
            self.train_state.apply(1 / normalizer, learning_rate)
