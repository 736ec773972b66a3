"""A running mean of the weights, which is smoother than the weights themselves, and usually better."""

from collections.abc import Iterable

from seq2seq import kernels
from seq2seq.autodiff import Variable
from seq2seq.autodiff.tensor import array_of, array_to_update
from seq2seq.kernels import Workers


class EMA:
    """An exponential mean over about `horizon` steps; early in a run, over about the last tenth of it."""

    def __init__(self, live: Iterable[Variable], means: Iterable[Variable], horizon: int, workers: Workers) -> None:
        self._pairs, self._horizon, self._workers = list(zip(live, means, strict=True)), horizon, workers

    def update(self, step: int) -> None:
        share = max(1 / self._horizon, 10 / (step + 9))

        def blend(pair: tuple[Variable, Variable]) -> None:
            live, mean = array_of(pair[0]).reshape(-1), array_to_update(pair[1])
            mean *= 1 - share
            kernels.of(mean).add_scaled(live, share, mean)

        self._workers.map(blend, self._pairs)
