"""Rank 0's side of a run: it broadcasts a command, and then does the same work as the ranks that obey it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from seq2seq import kernels
from seq2seq.config.settings import Settings
from seq2seq.data.batch import Batch, BPTTState
from seq2seq.errors import InputError, TrainingError, memory_errors
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.perplexity import TextScores
from seq2seq.kernels import Array
from seq2seq.nn.network import Regularization
from seq2seq.training.distributed.commands import BuildReplica, Command, FindContext, Finish, Restore, Score, Step
from seq2seq.training.distributed.data_parallel import DataParallelReplica
from seq2seq.training.distributed.device_context import DeviceContext
from seq2seq.training.distributed.follower import obey_commands
from seq2seq.training.distributed.process_group import COLLECTIVE_ERRORS, ProcessGroup
from seq2seq.training.distributed.replica import Replica, ReplicaSpec
from seq2seq.training.micro_batching import StepResult
from seq2seq.training.signals import StopRequest


class RankZero:
    """Sets up all ranks: call `find_context`, and then `build`."""

    def __init__(self, group: ProcessGroup) -> None:
        self._group = group
        self.result: Any = None  # what `follow` will return on the other ranks

    def find_context(self, settings: Settings) -> DeviceContext:
        """Have each rank choose its device and start its threads, and return rank 0's context."""
        with _on_all_ranks(self._group, FindContext(settings), InputError):
            self._context = DeviceContext.find(self._group, settings)
        return self._context

    def build(self, spec: ReplicaSpec) -> Replica:
        """Have each rank build its replica, and return rank 0's. The trainer uses that as if it were the only one."""
        if self._group.size == 1:
            with memory_errors():
                return Replica(self._context, spec, StopRequest())
        with _on_all_ranks(self._group, BuildReplica(spec), InputError, *COLLECTIVE_ERRORS):
            return RankZeroReplica.build(self._context, spec, StopRequest())


class RankZeroReplica(DataParallelReplica):
    """Has the other ranks repeat each call that the trainer makes."""

    def step(self, batch: Batch, regularization: Regularization, learning_rate: float) -> StepResult:
        host_batch = _on_host(batch)
        with _on_all_ranks(self._group, Step(host_batch, regularization, learning_rate), *COLLECTIVE_ERRORS):
            result = self._compute_gradient(host_batch, regularization)
        if batch.bptt_state and host_batch.bptt_state:
            kernels.copy_into(batch.bptt_state.after, host_batch.bptt_state.after)
        self._apply_gradient(result, len(batch), learning_rate)
        return result

    def score(self, batch_tokens: int) -> Scores | TextScores:
        with _on_all_ranks(self._group, Score(batch_tokens), *COLLECTIVE_ERRORS):
            return super().score(batch_tokens)

    def restore(self, name: str, array: Array, optimizer_steps: int) -> None:
        with _on_all_ranks(self._group, Restore(name, array, optimizer_steps), *COLLECTIVE_ERRORS):
            super().restore(name, array, optimizer_steps)


@contextmanager
def as_rank_zero(group: ProcessGroup, device: str) -> Iterator[RankZero]:
    """Command the other ranks until the block ends, and then tell them how it ended.

    If there is no launcher and `device` names several, as "cuda:0,1" does, this starts a thread for each further one.
    """
    group, *local_followers = group.for_devices(len(device.split(",")))
    threads = [
        threading.Thread(target=obey_commands, args=[follower], name="s2s-device", daemon=True)
        for follower in local_followers
    ]
    for thread in threads:
        thread.start()
    rank_zero = RankZero(group)
    failure: BaseException | None = None
    try:
        yield rank_zero
    except (InputError, TrainingError, KeyboardInterrupt, SystemExit) as error:
        failure = error
        raise
    except BaseException as error:
        failure = TrainingError(f"Rank 0 has failed: {error!r}")  # only rank 0 shows the traceback
        raise
    finally:
        with suppress(threading.BrokenBarrierError):  # the threads have been aborted already
            group.broadcast(Finish(rank_zero.result, failure))
        for thread in threads:
            thread.join()


@contextmanager
def _on_all_ranks(group: ProcessGroup, command: Command, *collective_errors: type[Exception]) -> Iterator[None]:
    """Broadcast the command. The body of the `with` block is rank 0's part of the work."""
    with group.aborting_on_error(*collective_errors):
        group.broadcast(command)
        yield


def _on_host(batch: Batch) -> Batch:
    """Return the batch with a copy of its recurrent state in the host's memory, where other ranks can receive it."""
    if not batch.bptt_state:
        return batch
    before, after = (np.array(kernels.to_host(rows)) for rows in batch.bptt_state)
    return replace(batch, bptt_state=BPTTState(before, after))
