"""A replica that shares each training step and each validation with the replicas on the other ranks."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np

from seq2seq.data.batch import Batch
from seq2seq.errors import InputError, memory_errors
from seq2seq.kernels import Workers
from seq2seq.nn.network import Regularization
from seq2seq.training.distributed.device_context import DeviceContext
from seq2seq.training.distributed.process_group import CollectiveMemoryError, raise_first
from seq2seq.training.distributed.replica import Replica, ReplicaSpec
from seq2seq.training.micro_batching import NO_GRADIENT, StepResult
from seq2seq.training.signals import StopRequest

Task = TypeVar("Task")
Result = TypeVar("Result")


class DataParallelReplica(Replica):
    """`build`, `step` and `score` are collective: all ranks call them with the same arguments.

    Every rank applies the same summed gradient, so the replicas stay equal without ever exchanging weights.
    """

    def __init__(self, context: DeviceContext, spec: ReplicaSpec, stop: StopRequest) -> None:
        super().__init__(context, spec, stop)
        self._group = context.group

    @classmethod
    def build(cls, context: DeviceContext, spec: ReplicaSpec, stop: StopRequest) -> Self:
        """Build this rank's replica. If that fails on any rank, all raise the same error."""
        network = context.group.private_copy(spec.loaded.network)
        spec = spec._replace(loaded=replace(spec.loaded, network=network))
        failure: Exception | None = None
        try:
            with memory_errors():
                replica = cls(context, spec, stop)
        except InputError as error:
            failure = error
        except MemoryError:
            failure = CollectiveMemoryError()
        raise_first(context.group.gather(failure))
        return replica

    def interruptible(self) -> AbstractContextManager[None]:
        """Let a validation run to its end, since the other ranks would be left waiting in the middle of it."""
        return nullcontext()

    def _validation_workers(self, context: DeviceContext) -> Workers:
        return GroupWorkers(context)

    def _compute_gradient(self, batch: Batch, regularization: Regularization) -> StepResult:
        """Compute the gradient of this rank's shard, in as many parts as its own memory demands, and sum over ranks."""
        group, update = self._group, self.train_state.update
        shards = batch.split(group.size)
        result, final_state = NO_GRADIENT, None
        if group.rank < len(shards):  # a small batch may have fewer shards than there are ranks
            shard = shards[group.rank]
            result = super()._compute_gradient(shard, regularization)
            final_state = shard.bptt_state.after if shard.bptt_state else None
        if not result.tokens:
            update.zero_gradient()
        update.all_reduce(group.all_reduce)

        results, signals, final_states = zip(*group.gather((result, self.stop.signal, final_state)), strict=True)
        # A launcher may send its signal to any rank.
        self.stop.signal = self.stop.signal or next(filter(None, signals), None)
        if batch.bptt_state and group.rank == 0:  # its sampler carries the recurrent state into the next batch
            batch.bptt_state.after[:] = np.concatenate(final_states[: len(shards)])
        return StepResult.total(results)


class GroupWorkers(Workers):
    """The worker threads of all ranks, as one pool. An evaluator shares out its batches without knowing of ranks."""

    def __init__(self, context: DeviceContext) -> None:
        self.count = context.threads
        self._group, self._local_workers = context.group, context.workers

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Run every n-th task on this rank. All ranks pass the same tasks, and get all results or the same error."""
        rank, size = self._group.rank, self._group.size
        own_results: list[Result] = []
        failure: Exception | None = None
        try:
            own_results = self._local_workers.map(function, tasks[rank::size])
        except MemoryError:
            failure = CollectiveMemoryError()
        except FloatingPointError as error:
            failure = error
        results, failures = zip(*self._group.gather((own_results, failure)), strict=True)
        raise_first(failures)
        return [results[index % size][index // size] for index in range(len(tasks))]
