"""One update from a batch that is cut into shards.

Each worker thread adds the gradients of its shards to a flat buffer of its own. The buffers are then summed in a fixed
order, so the result does not depend on which thread ran first. Shards that run side by side save time, and shards that
run one after another (gradient accumulation) save memory.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from seq2seq.autodiff import Tensor, Variable
from seq2seq.autodiff.tape import accumulate
from seq2seq.kernels import Array, Workers
from seq2seq.optim.adapters import Adapter
from seq2seq.optim.flat_layout import Chunk
from seq2seq.optim.rules import UpdateRule

Shard = TypeVar("Shard")

_MIN_SHARD_TOKENS = 128  # with fewer target tokens each, workers mostly wait for the interpreter's lock
_BUFFERS_IN_A_PIECE = 8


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
        self._buffers = self._kernels.empty((0, self._layout.size))  # a row for each worker; the first gets their sum
        self._views: list[dict[Variable, Array]] = []  # of each row
        self._gradient_norm = 0.0
        self.gradient_bytes: int = self._layout.size * self._kernels.dtype.itemsize

    @property
    def gradient(self) -> Array:
        """The flat gradient that was computed last."""
        gradient: Array = self._buffers[0]
        return gradient

    @property
    def plain_variables(self) -> Sequence[Variable] | None:
        """The variables that get a gradient, unless they get it through adapters."""
        return None if self._adapters else self._layout.variables

    def compute(self, loss: Callable[[Shard], Tensor], shards: Sequence[Shard], workers: int) -> float:
        """Compute the gradient of the shards' summed loss on up to `workers` threads, and return that loss.

        This changes no variable, so it can simply be called again after any exception.
        """

        def add_gradients(own_shards: Sequence[Shard], views: dict[Variable, Array]) -> Any:
            adapted = {one.weight: one.gradient([views[step] for step in one.steps.values()]) for one in self._adapters}
            total = sum(accumulate(functools.partial(loss, shard), views | adapted) for shard in own_shards)
            for gradient in adapted.values():
                gradient.finish()
            return total

        return self.compute_by(add_gradients, shards, workers)

    def compute_by(
        self,
        add_gradients: Callable[[Sequence[Shard], dict[Variable, Array]], Any],
        shards: Sequence[Shard],
        workers: int,
    ) -> float:
        """Do the same by a function that adds the gradients of some shards to buffers, and returns their loss."""
        workers = min(workers, len(shards))
        self._keep_buffers(workers)

        def work(worker: int) -> Any:
            self._kernels.fill(0, self._buffers[worker])
            self._kernels.allow_bfloat16(self._bfloat16)
            try:
                return add_gradients(shards[worker::workers], self._views[worker])
            finally:
                self._kernels.allow_bfloat16(False)

        summed_loss = sum(self._workers.map(work, range(workers)))
        # On a GPU both numbers are still on the device, and one transfer fetches them.
        total_loss, squared_norm = self._kernels.to_floats(summed_loss, self._sum_buffers(workers))
        self._gradient_norm = math.sqrt(squared_norm)
        return total_loss

    def zero_gradient(self) -> None:
        """Set the gradient to zero. A replica that has no data in a step calls this in place of `compute`."""
        self._keep_buffers(1)
        self.gradient.fill(0)

    def all_reduce(self, sum_over_replicas: Callable[[Array], None]) -> None:
        """Replace the gradient by its sum over all replicas, which the given function computes in place."""
        sum_over_replicas(self.gradient)
        (squared_norm,) = self._kernels.to_floats(self._sum_buffers(1))
        self._gradient_norm = math.sqrt(squared_norm)

    def apply(self, scale: float, learning_rate: float) -> None:
        """Update the variables by `gradient * scale`. If that is not finite, raise FloatingPointError instead."""
        scale *= self._rule.begin_step(self._gradient_norm * scale)

        gradient = self.gradient

        def update(chunk: Chunk) -> None:
            self._rule.update(chunk, gradient[chunk.in_buffer], scale, learning_rate)

        with self._kernels.updating_together():
            self._workers.map(update, self._chunks)
        if self._adapters:
            self._workers.map(lambda adapter: adapter.merge(), self._adapters)

    def _keep_buffers(self, count: int) -> None:
        """Have at least so many, and fewer than twice as many: halving the workers is meant to save memory."""
        if count <= len(self._buffers) < 2 * count:
            return
        self._views, self._buffers = [], self._kernels.empty((0, self._layout.size))  # The old ones go first.
        self._buffers = self._layout.zeros(count).reshape(count, -1)
        rows = (self._layout.views(self._buffers[worker]) for worker in range(count))
        self._views = [dict(zip(self._layout.variables, views, strict=True)) for views in rows]

    def _sum_buffers(self, count: int) -> Any:
        """Sum so many buffers into the first, and return its squared norm. One pass does both, while it is in cache."""
        # With many buffers a piece is narrower, so that there is a piece for each thread.
        size = self._kernels.update_piece // max(1, count // _BUFFERS_IN_A_PIECE)

        def add(start: int) -> Any:
            total = self._buffers[0, start : start + size]
            if count > 1:
                self._kernels.add_column_sums(self._buffers[1:count, start : start + size], total)
            return self._kernels.squared_norm(total)

        return sum(self._workers.map(add, range(0, self._layout.size, size)))
