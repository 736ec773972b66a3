"""The gradient of a batch, computed in as many micro-batches (shards) as memory demands.

Linux kills a process that takes too much memory instead of refusing the allocation. So a batch is split beforehand, by
an estimate of its need, and is split further if an allocation fails all the same. A token's dropout mask depends on its
place in the whole batch, so every way of splitting gives the same gradient, apart from rounding.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from seq2seq import kernels
from seq2seq.autodiff import Tensor, Variable
from seq2seq.data.batch import Batch
from seq2seq.errors import InputError, memory_errors
from seq2seq.kernels import Array
from seq2seq.models.recorded_gradient import RecordedGradient, can_record_gradient
from seq2seq.nn.network import Network, Regularization
from seq2seq.optim.sharded import ShardedUpdate, useful_workers

_POOL_SLACK = 1.3  # the memory pool rounds sizes up, and keeps some idle blocks
_BACKOFF_STEPS = 50  # after an allocation has failed, larger shards are not tried again for this many steps


class StepResult(NamedTuple):
    """What came of computing the gradient of a batch."""

    loss: float  # summed over the tokens
    tokens: int  # the target tokens that are in the gradient; 0 if there is no gradient
    split_factor: int = 1  # how many times more shards there were than with memory to spare
    skipped_pairs: int = 0  # those that do not fit in memory even alone

    @classmethod
    def total(cls, parts: Iterable["StepResult"]) -> "StepResult":
        """Combine the results for the parts of one batch."""
        losses, tokens, split_factors, skipped_pairs = zip(*parts, strict=True)
        return cls(sum(losses), sum(tokens), max(split_factors), sum(skipped_pairs))


NO_GRADIENT = StepResult(loss=0.0, tokens=0)


class _Split(NamedTuple):
    """One way to compute a batch."""

    factor: int
    workers: int
    shards: list[Batch]


class MicroBatcher:
    def __init__(self, network: Network, update: ShardedUpdate, threads: int, budget: int, limit_is_set: bool) -> None:
        """Raise InputError if no batch fits in `budget` bytes. `limit_is_set` says if train.memory_limit gave them."""
        self._network = network
        self._update = update
        self._threads = threads
        self._budget = budget
        self._last_workers = threads
        self._parts = len(network.independent_parts())
        self._recorded: RecordedGradient | None = None
        self._longest = 0  # the tokens of the longest sentence in the batch
        self._passes = 1  # forward passes over each batch
        self._backoff_factor, self._backoff_steps_left = 1, 0
        missing_bytes = self._bytes_needed(workers=1, source_tokens=2, target_tokens=2) - self._budget
        if missing_bytes > 0:
            allowed = "train.memory_limit allows" if limit_is_set else "this process may use"
            raise InputError(
                f"This model needs about {missing_bytes // 10**6 + 1} MB more memory than {allowed}, even for one "
                "short pair. Allow more, or choose fewer threads or a smaller model."
            )

    def max_search_tokens(self) -> int:
        """Return how many source tokens each thread of a greedy search can be given at once."""
        floats = self._network.decoding_floats_per_token()
        # Each worker keeps its gradient buffer during validation, and decoding adds a packed copy of the weights.
        spare_bytes = self._budget - self._last_workers * self._update.gradient_bytes - self._weight_bytes()
        return max(1, int(spare_bytes / (self._threads * 4 * floats * _POOL_SLACK)))

    def compute(self, batch: Batch, regularization: Regularization) -> StepResult:
        """Compute the batch's gradient into the sharded update, by the fastest split that fits in memory."""
        self._passes = 2 if regularization.r_drop else 1
        self._longest = max(batch.source.longest(), batch.target.longest())
        self._backoff_steps_left -= 1
        min_factor = self._backoff_factor if self._backoff_steps_left > 0 else 1
        for factor, workers, shards in self._splits(batch):
            if factor < min_factor or not all(self._fits(shard, workers) for shard in shards):
                continue
            loss = self._attempt(shards, workers, regularization)
            if loss is not None:
                return StepResult(loss, len(batch.target.ids), factor)
            self._backoff_factor, self._backoff_steps_left = 2 * factor, _BACKOFF_STEPS
        self._backoff_steps_left = 0  # one huge pair should not slow down the batches after it
        return self._compute_pair_by_pair(batch, regularization)

    def _compute_pair_by_pair(self, batch: Batch, regularization: Regularization) -> StepResult:
        """Compute one pair at a time, and skip those that do not fit even alone. This is the last resort."""
        factor = 1 << (len(batch) - 1).bit_length()  # the next power of two
        pairs = [pair for pair in batch.split(len(batch)) if self._fits(pair, workers=1)]
        while pairs:
            started: list[Batch] = []
            loss = self._attempt(pairs, 1, regularization, started)
            if loss is not None:
                tokens = sum(len(pair.target.ids) for pair in pairs)
                return StepResult(loss, tokens, factor, skipped_pairs=len(batch) - len(pairs))
            del pairs[max(len(started) - 1, 0)]  # memory ran out in the pair that was started last
        return StepResult(0.0, 0, factor, skipped_pairs=len(batch))

    def _attempt(
        self, shards: list[Batch], workers: int, regularization: Regularization, started: list[Batch] | None = None
    ) -> float | None:
        """Compute the gradient and return the loss, or None if memory ran out. Add each shard to `started` in turn."""

        def loss(job: tuple[Batch, int]) -> Tensor:
            shard, part = job
            if started is not None and part == 0:
                started.append(shard)
            return self._network.loss_of_part(part, shard, regularization)

        def replay(recorded: RecordedGradient, own_shards: Sequence[Batch], buffers: dict[Variable, Array]) -> float:
            total = 0.0
            for shard in own_shards:
                if started is not None:
                    started.append(shard)
                total += recorded.accumulate(shard, regularization, buffers.values())
            return total

        if workers != self._last_workers:  # each thread has its own memory pool, and its share has just changed
            kernels.release_memory()
        self._last_workers = workers
        with suppress(MemoryError), memory_errors():
            if recorded := self._recorded_for(shards, regularization):
                return self._update.compute_by(functools.partial(replay, recorded), shards, workers)
            return self._update.compute(loss, list(itertools.product(shards, range(self._parts))), workers)
        # This has to wait until the exception is gone, since that keeps the arrays of the failed pass alive.
        kernels.release_memory()
        return None

    def _recorded_for(self, shards: list[Batch], regularization: Regularization) -> RecordedGradient | None:
        """Return a program that computes the gradient of these shards, if this model's can be recorded."""
        longest = self._longest
        if self._recorded and self._recorded.serves(shards[0], longest, regularization):
            return self._recorded
        if (variables := self._update.plain_variables) and can_record_gradient(self._network):
            self._recorded = RecordedGradient(self._network, variables, shards[0], longest, regularization)
            return self._recorded
        return None

    def _splits(self, batch: Batch) -> Iterator[_Split]:
        """Yield the splits from the fastest to the most frugal: ever smaller shards, then again on half the workers."""
        max_workers = useful_workers(self._parts * len(batch.target.ids), self._threads)
        # The members of an ensemble are shared out first, since smaller shards spend more time in the interpreter.
        least_shards = max_workers // math.gcd(max_workers, self._parts)
        for halvings in range(max_workers.bit_length()):
            workers = max_workers // 2**halvings
            for doublings in itertools.count(halvings):
                factor = 2**doublings
                shards = batch.split(least_shards * factor)
                yield _Split(factor, workers, shards)
                if len(shards) == len(batch):  # each shard is a single pair
                    break

    def _fits(self, shard: Batch, workers: int) -> bool:
        return self._bytes_needed(workers, len(shard.source.ids), len(shard.target.ids)) <= self._budget

    def _bytes_needed(self, workers: int, source_tokens: int, target_tokens: int) -> int:
        """Estimate the memory that these workers need, if each has a shard of this size."""
        activations = self._network.training_bytes(self._passes * source_tokens, self._passes * target_tokens)
        return workers * (self._update.gradient_bytes + int(_POOL_SLACK * activations))

    def _weight_bytes(self) -> int:
        return sum(4 * math.prod(parameter.shape) for parameter in self._network.parameters().values())
