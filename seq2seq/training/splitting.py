"""The gradient of a batch, in as many parts as memory demands.

Linux kills a process that takes too much memory instead of refusing it, so a batch is split ahead of the limit by an
estimate of its need, and split further if an allocation fails all the same. Dropout goes by a token's place in the
whole batch, so every split has the same gradient, but for rounding.
"""

from collections.abc import Iterator
from typing import NamedTuple

from seq2seq import kernels, machine
from seq2seq.autodiff import Tensor
from seq2seq.data.batch import Batch
from seq2seq.errors import InputError
from seq2seq.models.encoder_decoder import EncoderDecoder, Regularization
from seq2seq.optim.sharded import ShardedUpdate, useful_workers

_HEADROOM = 24 * 2**20  # for all that is not an array of the step: validation's text, the logs, Python's own growth
_POOL_SLACK = 1.3  # the pool rounds sizes up, and keeps some idle blocks
_CAUTIOUS_STEPS = 50  # after an allocation fails, before coarser splits are tried again


class _Plan(NamedTuple):
    factor: int  # times as many shards as there would be with memory to spare
    workers: int
    shards: list[Batch]


class Computed(NamedTuple):
    loss: float
    tokens: int  # zero if there is no gradient
    factor: int
    dropped: int  # pairs that do not fit even alone


class Splitter:
    def __init__(self, network: EncoderDecoder, update: ShardedUpdate, threads: int, limit: int | None) -> None:
        self._network, self._update, self._threads = network, update, threads
        kernels.release_memory()
        self._budget = machine.free_memory(limit or machine.usable_memory()) - _HEADROOM
        self._least_factor, self._cautious_for, self._workers = 1, 0, threads
        self._current: Batch | None = None
        if (short := self._need(1, 2, 2) - self._budget) > 0:
            allowed = "train.memory_limit allows" if limit else "this process may use"
            raise InputError(
                f"This model needs about {short // 10**6 + 1} MB more memory than {allowed}, even for one short pair. "
                "Allow more, or choose a smaller model or vocabulary."
            )

    def search_rows(self) -> int:
        """How many source tokens each thread of a greedy search can be given at once."""
        shape = self._network.architecture
        # Its logits, if every sentence is short; and a cache that may be a few times its length, with room to grow.
        floats = shape.vocab_size // 2 + 20 * shape.decoder_layers * shape.dim + shape.ffn_dim
        spare = self._budget - (self._workers + 1) * self._update.gradient_bytes  # the one more is packed weights
        return max(1, int(spare / (self._threads * 4 * floats * _POOL_SLACK)))

    def compute(self, batch: Batch, regularization: Regularization) -> Computed:
        def loss(shard: Batch) -> Tensor:
            self._current = shard
            return self._network.loss(shard, regularization)

        self._cautious_for -= 1
        least_factor = self._least_factor if self._cautious_for > 0 else 1
        for plan in self._plans(batch):
            if plan.factor < least_factor and len(plan.shards) < len(batch):
                continue
            if not all(self._fits(shard, plan.workers) for shard in plan.shards):
                continue
            if plan.workers != self._workers:  # memory is pooled by thread, and each thread's allowance has changed
                kernels.release_memory()
                self._workers = plan.workers
            try:
                total = self._update.compute(loss, plan.shards, plan.workers)
                return Computed(total, len(batch.target.ids), plan.factor, 0)
            except MemoryError:
                self._least_factor, self._cautious_for = 2 * plan.factor, _CAUTIOUS_STEPS
            kernels.release_memory()  # here, since the exception kept the failed pass's arrays alive

        # Some pair is too large even alone. Go on without it, and do not let it slow the batches to come.
        self._cautious_for = 0
        pairs = [shard for shard in plan.shards if self._fits(shard, 1)]
        while pairs:
            kernels.release_memory()
            try:
                total = self._update.compute(loss, pairs, 1)
                tokens = sum(len(pair.target.ids) for pair in pairs)
                return Computed(total, tokens, plan.factor, len(batch) - len(pairs))
            except MemoryError:
                pairs = [pair for pair in pairs if pair is not self._current][: len(pairs) - 1]
        return Computed(0.0, 0, plan.factor, len(batch))

    def _plans(self, batch: Batch) -> Iterator[_Plan]:
        """From the fastest to the most frugal: finer shards first, and then fewer workers."""
        workers = most = useful_workers(len(batch.target.ids), self._threads)
        while workers:
            factor = 1
            while True:
                shards = batch.split(most * factor)
                if workers == most or factor * workers >= most:
                    yield _Plan(factor, workers, shards)
                if len(shards) == len(batch) and factor * workers >= most:
                    break
                factor *= 2
            workers //= 2

    def _fits(self, shard: Batch, workers: int) -> bool:
        return self._need(workers, len(shard.source.ids), len(shard.target.ids)) <= self._budget

    def _need(self, workers: int, source_tokens: int, target_tokens: int) -> int:
        activations = self._network.training_bytes(source_tokens, target_tokens)
        return workers * (self._update.gradient_bytes + int(_POOL_SLACK * activations))
