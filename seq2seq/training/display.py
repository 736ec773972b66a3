"""What a person sees of the training steps: lines in the log, and on a terminal a progress bar below them."""

import logging
from collections import deque
from typing import NamedTuple

from tqdm import tqdm

from seq2seq.config.units import format_duration
from seq2seq.training.progress import Progress

log = logging.getLogger(__name__)

_RECENT_STEPS = 50  # the speed, and the bar's loss, are means over so many steps


class _Step(NamedTuple):
    seconds: float
    tokens: int
    loss: float  # summed over the tokens


class Display:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._recent: deque[_Step] = deque(maxlen=_RECENT_STEPS)
        self._fraction: float | None = None
        self._start: tuple[float, float] | None = None  # the run's seconds and fraction at this process's first step
        layout = "{percentage:3.0f}%|{bar}| {desc}"
        self._bar = tqdm(total=1, bar_format=layout, disable=None, leave=False, dynamic_ncols=True, miniters=0)

    def record_step(self, seconds: float, tokens: int, loss: float, fraction: float | None) -> None:
        """Count a step, and move the bar. `fraction` is how much of the run is done, if that is known."""
        self._recent.append(_Step(seconds, tokens, loss))
        self._fraction = fraction
        if self._start is None:
            self._start = self._progress.seconds, fraction or 0.0
        if not self._bar.disable:
            mean_loss = sum(step.loss for step in self._recent) / sum(step.tokens for step in self._recent)
            description = f"step {self._progress.step}, loss {mean_loss:.2f}, {self._speed_and_time_left()}"
            self._bar.set_description_str(description, refresh=False)
            self._bar.update((fraction or 0) - self._bar.n)

    def log_loss(self, epoch: int, loss: float, smoothed_loss: float | None) -> None:
        losses = f"{loss:.3f}" if smoothed_loss is None else f"{loss:.3f} (smoothed {smoothed_loss:.3f})"
        step, rate = self._progress.step, self._progress.learning_rate
        log.info("Step %d, epoch %d: loss %s, rate %.2g, %s", step, epoch, losses, rate, self._speed_and_time_left())

    def close(self) -> None:
        self._bar.close()

    def _speed_and_time_left(self) -> str:
        seconds, tokens = sum(step.seconds for step in self._recent), sum(step.tokens for step in self._recent)
        speed = f"{tokens / seconds if seconds else 0:,.0f} tokens/s"
        seconds_left = self._seconds_left()
        return speed if seconds_left is None else f"{speed}, {format_duration(round(seconds_left))} left"

    def _seconds_left(self) -> float | None:
        """Extrapolate from what this process has done, since a resumed run may be on another machine."""
        if self._start is None or self._fraction is None:
            return None
        start_seconds, start_fraction = self._start
        if self._fraction <= start_fraction:
            return None
        return (self._progress.seconds - start_seconds) * (1 - self._fraction) / (self._fraction - start_fraction)
