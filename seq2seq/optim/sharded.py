"""One update from a batch that is cut into shards.

Each worker thread adds the gradients of its shards to a flat buffer of its own. The buffers are then summed in a fixed
order, so the result does not depend on which thread ran first. Shards that run side by side save time, and shards that
run one after another (gradient accumulation) save memory.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tape import accumulate
from seq2seq.kernels import Array, Workers
from seq2seq.optim.adapters import Adapter
from seq2seq.optim.flat_layout import Chunk
from seq2seq.optim.rules import UpdateRule

Shard = TypeVar("Shard")

_MIN_SHARD_TOKENS = 128  # with fewer target tokens each, workers mostly wait for the interpreter's lock


def useful_workers(target_tokens: int, threads: int) -> int:
    """Return how many of the threads a batch of this size can keep busy."""
    return max(1, min(threads, target_tokens // _MIN_SHARD_TOKENS))


class ShardedUpdate:
    """Call `compute` for a gradient and `apply` to update by it. Only the rule's variables get a gradient."""

    def __init__(
        self, rule: UpdateRule, workers: Workers, bfloat16: bool = False, adapters: Sequence[Adapter] = ()
    ) -> None:
        """With `bfloat16`, the matrix products of the forward and backward passes may use that precision.

        The steps of the `adapters` must be among the rule's variables.
        """
        self._adapters = adapters
        self._rule = rule
        self._workers = workers
        self._bfloat16 = bfloat16
        self._layout, self._kernels = rule.layout, rule.layout.kernels
        self._chunks = rule.chunks(self._kernels.update_piece)
        self._buffers: list[Array] = []  # one gradient for each worker; the first ends up with their sum
        self._gradient_norm = 0.0
        self.gradient_bytes: int = self._layout.size * self._kernels.dtype.itemsize

    @property
    def gradient(self) -> Array:
        """The flat gradient that was computed last."""
        return self._buffers[0]

    def compute(self, loss: Callable[[Shard], Tensor], shards: Sequence[Shard], workers: int) -> float:
        """Compute the gradient of the shards' summed loss on up to `workers` threads, and return that loss.

        This changes no variable, so it can simply be called again after any exception.
        """
        workers = min(workers, len(shards))
        del self._buffers[workers:]
        while len(self._buffers) < workers:
            self._buffers.append(self._layout.zeros())

        def work(worker: int) -> Any:
            self._buffers[worker].fill(0)
            views = dict(zip(self._layout.variables, self._layout.views(self._buffers[worker]), strict=True))
            adapted = {one.weight: one.gradient([views[step] for step in one.steps.values()]) for one in self._adapters}
            self._kernels.allow_bfloat16(self._bfloat16)
            try:
                own_shards, sums = shards[worker::workers], views | adapted
                total = sum(accumulate(functools.partial(loss, shard), sums) for shard in own_shards)
                for gradient in adapted.values():
                    gradient.finish()
                return total
            finally:
                self._kernels.allow_bfloat16(False)

        summed_loss = sum(self._workers.map(work, range(workers)))
        # On a GPU both numbers are still on the device, and one transfer fetches them.
        total_loss, squared_norm = self._kernels.to_floats(summed_loss, self._add_to_gradient(self._buffers[1:]))
        self._gradient_norm = math.sqrt(squared_norm)
        return total_loss

    def zero_gradient(self) -> None:
        """Set the gradient to zero. A replica that has no data in a step calls this in place of `compute`."""
        self._buffers = self._buffers[:1] or [self._layout.zeros()]
        self.gradient.fill(0)

    def all_reduce(self, sum_over_replicas: Callable[[Array], None]) -> None:
        """Replace the gradient by its sum over all replicas, which the given function computes in place."""
        sum_over_replicas(self.gradient)
        (squared_norm,) = self._kernels.to_floats(self._add_to_gradient([]))
        self._gradient_norm = math.sqrt(squared_norm)

    def apply(self, scale: float, learning_rate: float) -> None:
        """Update the variables by `gradient * scale`. If that is not finite, raise FloatingPointError instead."""
        scale *= self._rule.begin_step(self._gradient_norm * scale)

        def update(chunk: Chunk) -> None:
            self._rule.update(chunk, self.gradient[chunk.in_buffer], scale, learning_rate)

        self._workers.map(update, self._chunks)
        if self._adapters:
            self._workers.map(lambda adapter: adapter.merge(), self._adapters)

    def _add_to_gradient(self, others: Sequence[Array]) -> Any:
        """Add these buffers to the gradient, and return its squared norm. One pass does both, while it is in cache."""
        size = self._kernels.update_piece

        def add(start: int) -> Any:
            total = self.gradient[start : start + size]
            for other in others:
                self._kernels.add_scaled(other[start : start + size], 1.0, total)
            return self._kernels.squared_norm(total)

        return sum(self._workers.map(add, range(0, len(self.gradient), size)))
