"""One update from a batch that is cut into shards.

Each worker adds its shards' gradients to a flat buffer of its own, and the buffers are summed in a fixed order, so
the result does not depend on which thread ran first. Running shards one after another saves memory in the same way
that running them side by side saves time.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from seq2seq.autodiff import Tensor
from seq2seq.autodiff.tape import accumulate
from seq2seq.kernels import Array, Workers
from seq2seq.optim.optimizers import Optimizer, Piece

Shard = TypeVar("Shard")

_LEAST_SHARD = 128  # target tokens; with fewer, workers mostly wait for the interpreter's lock


def useful_workers(target_tokens: int, threads: int) -> int:
    return max(1, min(threads, target_tokens // _LEAST_SHARD))


class ShardedUpdate:
    def __init__(self, optimizer: Optimizer, workers: Workers, bfloat16: bool = False) -> None:
        """With `bfloat16`, the products of the forward and the backward pass may be in that precision."""
        self.optimizer, self._workers, self._bfloat16 = optimizer, workers, bfloat16
        self._buffers: list[Array] = []
        self._norm, self._kernels = 0.0, optimizer._kernels
        self._pieces = optimizer._pieces(self._kernels.update_piece)
        self.gradient_bytes: int = optimizer._starts[-1] * optimizer._kernels.dtype.itemsize

    def compute(self, loss: Callable[[Shard], Tensor], shards: Sequence[Shard], workers: int) -> float:
        """Find the gradient of the shards' summed loss, and return that loss. They are dealt out to `workers`.

        This changes no variable, so after any exception it can simply be called again.
        """
        workers = min(workers, len(shards))
        del self._buffers[workers:]
        while len(self._buffers) < workers:
            self._buffers.append(self.optimizer._flat_zeros())

        def work(worker: int) -> Any:
            self._buffers[worker].fill(0)
            views = self.optimizer._views(self._buffers[worker])
            self._kernels.allow_bfloat16(self._bfloat16)
            try:
                return sum(accumulate(functools.partial(loss, shard), views) for shard in shards[worker::workers])
            finally:
                self._kernels.allow_bfloat16(False)

        summed = sum(self._workers.map(work, range(workers)))
        total, squared_norm = self._kernels.to_floats(summed, self._sum_buffers())
        self._norm = math.sqrt(squared_norm)
        return total

    def combine(self, computed: bool, all_reduce: Callable[[Array], None]) -> None:
        """Sum the gradient over several replicas. This one adds nothing unless it has `computed` a gradient."""
        if not computed:
            self._buffers = self._buffers[:1] or [self.optimizer._flat_zeros()]
            self.gradient.fill(0)
        all_reduce(self.gradient)
        self._norm = math.sqrt(*self._kernels.to_floats(self._sum_buffers(others=False)))

    @property
    def gradient(self) -> Array:
        """The last gradient computed, flat."""
        return self._buffers[0]

    def apply(self, scale: float) -> None:
        """Update the variables by the last gradient times `scale`, or raise FloatingPointError and change nothing."""
        scale *= self.optimizer._begin_step(self._norm * scale)

        def update(piece: Piece) -> None:
            self.optimizer._update(piece, self.gradient[piece.flat], scale)

        self._workers.map(update, self._pieces)

    def _sum_buffers(self, others: bool = True) -> Any:
        """Add the `others` to the first, and return its squared norm."""
        size = self._kernels.update_piece

        def add(start: int) -> Any:
            total = self.gradient[start : start + size]
            for other in self._buffers[1:] if others else ():
                self._kernels.add_scaled(other[start : start + size], 1.0, total)
            return self._kernels.squared_norm(total)

        return sum(self._workers.map(add, range(0, len(self.gradient), size)))
