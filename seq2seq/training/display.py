"""The record of a run for people: lines in the log, and on a terminal a progress bar under them."""

import logging
from collections import deque

from tqdm import tqdm

from seq2seq.config.units import format_duration
from seq2seq.training.progress import Progress

log = logging.getLogger(__name__)


class Display:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._start: tuple[float, float] | None = None  # the seconds and the fraction at this process's first step
        self._recent: deque[tuple[float, int, float]] = deque(maxlen=50)  # each step's seconds, tokens and nats
        self._fraction: float | None = None
        layout = "{percentage:3.0f}%|{bar}| {desc}"
        self._bar = tqdm(total=1, bar_format=layout, disable=None, leave=False, dynamic_ncols=True, miniters=0)

    def note_step(self, seconds: float, tokens: int, nats: float, fraction: float | None) -> None:
        self._recent.append((seconds, tokens, nats))
        self._fraction = fraction
        self._start = self._start or (self._progress.seconds, fraction or 0.0)
        if not self._bar.disable:
            loss = sum(step[2] for step in self._recent) / sum(step[1] for step in self._recent)
            self._bar.set_description_str(f"step {self._progress.step}, loss {loss:.2f}, {self._pace()}", False)
            self._bar.update((fraction or 0) - self._bar.n)

    def log_steps(self, epoch: int, loss: float, smoothed: float | None) -> None:
        step, rate, also = self._progress.step, self._progress.learning_rate, ""
        if smoothed is not None:
            also = f" (smoothed {smoothed:.3f})"
        log.info("Step %d, epoch %d: loss %.3f%s, rate %.2g, %s", step, epoch, loss, also, rate, self._pace())

    def close(self) -> None:
        self._bar.close()

    def _pace(self) -> str:
        seconds, tokens = sum(step[0] for step in self._recent), sum(step[1] for step in self._recent)
        pace = f"{tokens / seconds if seconds else 0:,.0f} tokens/s"
        began_seconds, began_fraction = self._start or (0.0, 1.0)
        if self._fraction is not None and self._fraction > began_fraction:
            left = (self._progress.seconds - began_seconds) * (1 - self._fraction) / (self._fraction - began_fraction)
            pace += f", {format_duration(round(left))} left"
        return pace
