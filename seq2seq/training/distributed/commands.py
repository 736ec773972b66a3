"""The messages that rank 0 broadcasts, to tell the other ranks what to do next."""

from typing import Any, NamedTuple

from seq2seq.config.settings import Settings
from seq2seq.data.batch import Batch
from seq2seq.kernels import Array
from seq2seq.nn.network import Regularization
from seq2seq.training.distributed.replica import ReplicaSpec


class FindContext(NamedTuple):
    """Choose the device and start the threads."""

    settings: Settings


class BuildReplica(NamedTuple):
    spec: ReplicaSpec


class Restore(NamedTuple):
    """Load one array of a checkpoint."""

    name: str
    array: Array
    optimizer_steps: int


class Step(NamedTuple):
    """Take one training step. Each rank gets the whole batch, and cuts its own shard from it."""

    batch: Batch
    regularization: Regularization
    learning_rate: float


class Score(NamedTuple):
    """Score the weights on the validation set."""

    batch_tokens: int


class Finish(NamedTuple):
    """Training is over, with this result or this error."""

    result: Any
    error: BaseException | None


Command = FindContext | BuildReplica | Restore | Step | Score | Finish
