"""The gradient of a batch, in as many parts as memory demands.

Linux kills a process that takes too much memory instead of refusing it, so a batch is split ahead of the limit by an
estimate of its need, and split further if an allocation fails all the same. Dropout goes by a token's place in the
whole batch, so every split has the same gradient, but for rounding.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from seq2seq import kernels, machine
from seq2seq.autodiff import Tensor
from seq2seq.data.batch import Batch
from seq2seq.errors import InputError, memory_errors
from seq2seq.nn.network import Network, Regularization
from seq2seq.optim.sharded import ShardedUpdate, useful_workers

_HEADROOM = 24 * 2**20  # for all that is not an array of the step: validation's text, the logs, Python's own growth
_POOL_SLACK = 1.3  # the pool rounds sizes up, and keeps some idle blocks
_DEVICE_SLACK = 2  # its kernels keep several blocks of logits, and pad sentences for attention
_CAUTIOUS_STEPS = 50  # after an allocation fails, before coarser splits are tried again


class Computed(NamedTuple):
    loss: float
    tokens: int  # zero if there is no gradient
    factor: int  # times as many shards as there would be with memory to spare
    dropped: int  # pairs that do not fit even alone


class MicroBatcher:
    def __init__(self, network: Network, update: ShardedUpdate, threads: int, limit: int | None, sharing: int) -> None:
        """Without a `limit`, the free memory is divided among the replicas that are `sharing` it."""
        self._network, self._update, self._threads = network, update, threads
        kernels.release_memory()
        if (free := network.kernels.free_memory()) is None:
            self._budget = machine.free_memory(limit) // (1 if limit else sharing) - _HEADROOM
        else:
            self._budget = min(free // sharing, limit or free) // _DEVICE_SLACK
        self._least_factor, self._cautious_for, self._workers, self._passes = 1, 0, threads, 1
        if (short := self._need(1, 2, 2) - self._budget) > 0:
            allowed = "train.memory_limit allows" if limit else "this process may use"
            raise InputError(
                f"This model needs about {short // 10**6 + 1} MB more memory than {allowed}, even for one short pair. "
                "Allow more, or choose fewer threads or a smaller model."
            )

    def search_tokens(self) -> int:
        """How many source tokens each thread of a greedy search can be given at once."""
        shape = self._network.config
        # Its logits, if every sentence is short; and a cache that may be a few times its length, with room to grow.
        floats = shape.vocab_size // 2 + 20 * shape.decoder_layers * shape.dim + shape.ffn_dim
        spare = self._budget - (self._workers + 1) * self._update.gradient_bytes  # the one more is packed weights
        return max(1, int(spare / (self._threads * 4 * floats * _POOL_SLACK)))

    def compute(self, batch: Batch, regularization: Regularization) -> Computed:
        self._cautious_for -= 1
        self._passes = 2 if regularization.consistency else 1
        least_factor = self._least_factor if self._cautious_for > 0 else 1
        for factor, workers, shards in self._plans(batch):
            if factor < least_factor or not all(self._fits(shard, workers) for shard in shards):
                continue
            loss = self._attempt(shards, workers, regularization)
            if loss is not None:
                return Computed(loss, len(batch.target.ids), factor, 0)
            self._least_factor, self._cautious_for = 2 * factor, _CAUTIOUS_STEPS
        self._cautious_for = 0  # one outsize pair should not slow the batches to come
        return self._pair_by_pair(batch, regularization)

    def _pair_by_pair(self, batch: Batch, regularization: Regularization) -> Computed:
        """The last resort, which goes on without the pairs that do not fit even alone."""
        factor = 1 << (len(batch) - 1).bit_length()
        pairs = [pair for pair in batch.split(len(batch)) if self._fits(pair, 1)]
        while pairs:
            begun: list[Batch] = []
            loss = self._attempt(pairs, 1, regularization, begun)
            if loss is not None:
                return Computed(loss, sum(len(pair.target.ids) for pair in pairs), factor, len(batch) - len(pairs))
            del pairs[max(len(begun) - 1, 0)]
        return Computed(0.0, 0, factor, len(batch))

    def _attempt(
        self, shards: list[Batch], workers: int, regularization: Regularization, begun: list[Batch] | None = None
    ) -> float | None:
        """The loss, or None if memory ran out. Each shard is added to `begun` as its turn comes."""

        def loss(shard: Batch) -> Tensor:
            if begun is not None:
                begun.append(shard)
            return self._network.loss(shard, regularization)

        if workers != self._workers:  # memory is pooled by thread, and each thread's allowance has changed
            kernels.release_memory()
        self._workers = workers
        with suppress(MemoryError), memory_errors():
            return self._update.compute(loss, shards, workers)
        kernels.release_memory()  # only now: the exception kept the failed pass's arrays alive
        return None

    def _plans(self, batch: Batch) -> Iterator[tuple[int, int, list[Batch]]]:
        """Factor, workers and shards, from the fastest to the most frugal: finer shards, then fewer workers."""
        most = useful_workers(len(batch.target.ids), self._threads)
        for halvings in range(most.bit_length()):
            for power in itertools.count(halvings):
                shards = batch.split(most << power)
                yield 1 << power, most >> halvings, shards
                if len(shards) == len(batch):
                    break

    def _fits(self, shard: Batch, workers: int) -> bool:
        return self._need(workers, len(shard.source.ids), len(shard.target.ids)) <= self._budget

    def _need(self, workers: int, source_tokens: int, target_tokens: int) -> int:
        activations = self._network.training_bytes(self._passes * source_tokens, self._passes * target_tokens)
        return workers * (self._update.gradient_bytes + int(_POOL_SLACK * activations))
