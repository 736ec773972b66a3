"""When a run ends, how far along it is, and when it is time for a checkpoint."""

import statistics
from collections import deque

from seq2seq.config.settings import TrainSettings
from seq2seq.config.units import parse_duration
from seq2seq.training.progress import Limit, Progress

_HOUR = 3600.0
_EXIT_SECONDS = 0.6  # for starting and ending the process, which its own clock does not see


class Limits:
    def __init__(self, settings: TrainSettings, progress: Progress, epoch_size: int, valid_tokens: int) -> None:
        self._settings, self._progress = settings, progress
        self._epoch_size, self._valid_tokens = epoch_size, valid_tokens
        self._recent: deque[tuple[float, int]] = deque(maxlen=21)
        self._step_seconds = self._token_seconds = 0.0

    def note_step(self, seconds: float, tokens: int) -> None:
        # Medians, since one stall or an epoch's tiny last batch must not pull the deadline forward.
        self._recent.append((seconds, tokens))
        self._step_seconds = statistics.median(seconds for seconds, _ in self._recent)
        self._token_seconds = statistics.median(seconds / tokens for seconds, tokens in self._recent)

    def reached(self) -> Limit | None:
        """The setting that ends the run now, if one does."""
        progress, patience = self._progress, self._settings.patience
        if patience and progress.stale >= patience:
            return "patience"
        return next((name for name, share in self._shares().items() if share >= 1 and progress.step), None)

    def fraction(self) -> float | None:
        """Of the way to the nearest limit; None if only patience ends the run."""
        shares = self._shares()
        return min(1.0, max(shares.values())) if shares else None

    def checkpoint_due(self) -> bool:
        progress, last, every = self._progress, self._progress.validated, self._settings.checkpoint_every
        if progress.step == last.step or progress.bad_steps:  # weights that give NaN are not worth coming back to
            return False
        return any(map(self._has_passed, every if isinstance(every, list) else [every]))

    def _has_passed(self, every: int | str | None) -> bool:
        progress, last = self._progress, self._progress.validated
        if isinstance(every, int):
            return progress.step // every > last.step // every
        if every == "epoch":
            return progress.epoch > last.epoch
        waited = progress.seconds - last.seconds
        if self._settings.max_time and self._deadline(self._settings.max_time) - progress.seconds < self._cost():
            return False  # the last one is about to come
        if every:
            return waited >= parse_duration(every)
        # Every tenth of the run, but at no more than a tenth of its time. A run with no known end has lasted so far.
        fraction = self.fraction()
        tenth_done = waited >= progress.seconds / 10 if fraction is None else abs(fraction - last.fraction) >= 0.1
        return waited >= _HOUR or (tenth_done and waited >= 10 * self._cost())

    def _shares(self) -> dict[Limit, float]:
        settings, progress = self._settings, self._progress
        shares: dict[Limit, float] = {}
        if settings.max_steps:
            shares["max_steps"] = progress.step / settings.max_steps
        if settings.max_epochs:
            shares["max_epochs"] = (progress.epoch + progress.position / self._epoch_size) / settings.max_epochs
        if settings.max_time:
            shares["max_time"] = progress.seconds / self._deadline(settings.max_time)
        return shares

    def _deadline(self, max_time: float) -> float:
        """For the last step to begin, so that it and the last checkpoint end in time even if the machine slows."""
        return max(max_time / 2, max_time - 2 * (self._cost() + self._step_seconds) - _EXIT_SECONDS)

    def _cost(self) -> float:
        """Of a checkpoint. Until one is timed: searching a token takes about as long as training on it."""
        measured = self._progress.validated.cost
        return 0.1 + self._valid_tokens * self._token_seconds if measured is None else measured
