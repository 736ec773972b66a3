"""An exponential moving average (EMA) of the weights. It is smoother than the weights, and usually scores better."""

from collections.abc import Iterable

from seq2seq import kernels
from seq2seq.autodiff import Variable
from seq2seq.autodiff.tensor import array_of, array_to_update
from seq2seq.kernels import Workers


class EMA:
    """average = (1 - rate) * average + rate * weights, where rate = max(1 / horizon, 10 / (step + 9)).

    So the average covers about the last `horizon` steps, or the last tenth of the run while that is shorter.
    """

    def __init__(
        self, weights: Iterable[Variable], averages: Iterable[Variable], horizon: int, workers: Workers
    ) -> None:
        self._pairs = list(zip(weights, averages, strict=True))
        self._horizon = horizon
        self._workers = workers

    def update(self, step: int) -> None:
        """Blend the current weights in, after the update with this number. The first is number 1."""
        rate = max(1 / self._horizon, 10 / (step + 9))

        def blend(pair: tuple[Variable, Variable]) -> None:
            weights, average = array_of(pair[0]).reshape(-1), array_to_update(pair[1])
            average *= 1 - rate
            kernels.of(average).add_scaled(weights, rate, average)

        self._workers.map(blend, self._pairs)
