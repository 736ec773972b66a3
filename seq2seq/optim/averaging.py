"""A running mean of the weights, which is smoother than the weights themselves, and usually better."""

from collections.abc import Iterable

from seq2seq import kernels
from seq2seq.autodiff import Variable
from seq2seq.kernels import Workers


class Average:
    """An exponential mean over about `horizon` steps; early in a run, over about the last tenth of it."""

    def __init__(self, live: Iterable[Variable], means: Iterable[Variable], horizon: int, workers: Workers) -> None:
        self._pairs, self._horizon, self._workers = list(zip(live, means, strict=True)), horizon, workers

    def update(self, step: int) -> None:
        share = max(1 / self._horizon, 10 / (step + 9))

        def blend(pair: tuple[Variable, Variable]) -> None:
            live, mean = pair[0]._data.reshape(-1), pair[1]._for_update()
            mean *= 1 - share
            kernels.of(mean).add_scaled(live, share, mean)

        self._workers.map(blend, self._pairs)
