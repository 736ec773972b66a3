"""When a run ends, how far along it is, and when its next checkpoint is due."""

import statistics
from collections import deque

from seq2seq.config.settings import TrainSettings
from seq2seq.config.units import parse_duration
from seq2seq.training.progress import Limit, Progress

_HOUR = 3600.0
_EXIT_SECONDS = 0.6  # the time to start and to end the process, which its own clock does not see
_CALIBRATION_SHARE = 0.7  # the time to fit the confidence, beside that of a checkpoint with its validation
_TIMED_STEPS = 21  # the speed of training is that of the last so many steps


class Limits:
    def __init__(self, settings: TrainSettings, progress: Progress, epoch_size: int, valid_tokens: int) -> None:
        self._settings = settings
        self._progress = progress
        self._epoch_size = epoch_size
        self._valid_tokens = valid_tokens
        self._recent_steps: deque[tuple[float, int]] = deque(maxlen=_TIMED_STEPS)
        self._seconds_per_step = self._seconds_per_token = 0.0

    def record_step(self, seconds: float, tokens: int) -> None:
        """Update the estimates of the training speed."""
        self._recent_steps.append((seconds, tokens))
        # These are medians, so that one stall or an epoch's tiny last batch does not bring the deadline forward.
        self._seconds_per_step = statistics.median(seconds for seconds, _ in self._recent_steps)
        self._seconds_per_token = statistics.median(seconds / tokens for seconds, tokens in self._recent_steps)

    def reached(self) -> Limit | None:
        """Return the setting that ends the run now, or None. Only patience can end it before its first step."""
        progress, patience = self._progress, self._settings.patience
        if patience and progress.validations_without_gain >= patience:
            return "patience"
        if progress.step == 0:
            return None
        return next((limit for limit, fraction in self._fractions().items() if fraction >= 1), None)

    def fraction(self) -> float | None:
        """Return how far the run is on its way to the nearest limit, from 0 to 1; or None if only patience ends it."""
        fractions = self._fractions()
        return min(1.0, max(fractions.values())) if fractions else None

    def checkpoint_due(self) -> bool:
        progress, every = self._progress, self._settings.checkpoint_every
        if progress.step == progress.last_validation.step:
            return False
        if progress.consecutive_skips:  # weights that give NaN are not worth coming back to
            return False
        intervals = every if isinstance(every, list) else [every]
        return any(self._has_passed(interval) for interval in intervals)

    def _has_passed(self, interval: int | str | None) -> bool:
        """Test one value of train.checkpoint_every: a number of steps, "epoch", a duration, or None for the default."""
        progress, last = self._progress, self._progress.last_validation
        if isinstance(interval, int):
            return progress.step // interval > last.step // interval
        if interval == "epoch":
            return progress.epoch > last.epoch
        max_time = self._settings.max_time
        if max_time and self._deadline(max_time) - progress.seconds < self._checkpoint_seconds():
            return False  # the final checkpoint is about to come anyway
        waited = progress.seconds - last.seconds
        if interval:
            return waited >= parse_duration(interval)
        return self._default_interval_has_passed(waited)

    def _default_interval_has_passed(self, waited: float) -> bool:
        """Checkpoint after each tenth of the run, if that takes at most a tenth of the time, and at least hourly."""
        fraction = self.fraction()
        if fraction is None:  # the run has no known end, so its length so far stands in
            tenth_is_done = waited >= self._progress.seconds / 10
        else:
            tenth_is_done = abs(fraction - self._progress.last_validation.fraction) >= 0.1
        return waited >= _HOUR or (tenth_is_done and waited >= 10 * self._checkpoint_seconds())

    def _fractions(self) -> dict[Limit, float]:
        """Return how much of each limit is used up."""
        settings, progress = self._settings, self._progress
        fractions: dict[Limit, float] = {}
        if settings.max_steps:
            fractions["max_steps"] = progress.step / settings.max_steps
        if settings.max_epochs:
            fractions["max_epochs"] = (progress.epoch + progress.position / self._epoch_size) / settings.max_epochs
        if settings.max_time:
            fractions["max_time"] = progress.seconds / self._deadline(settings.max_time)
        return fractions

    def _deadline(self, max_time: float) -> float:
        """Return the latest time at which a step may begin.

        That step, the final checkpoint and the fit of the confidence then end within `max_time`, even if the machine
        slows to half its speed.
        """
        reserve = 2 * ((1 + _CALIBRATION_SHARE) * self._checkpoint_seconds() + self._seconds_per_step)
        return max(max_time / 2, max_time - reserve - _EXIT_SECONDS)

    def _checkpoint_seconds(self) -> float:
        """Return how long a checkpoint takes, with its validation."""
        if (measured := self._progress.last_validation.cost) is not None:
            return measured
        return 0.1 + self._valid_tokens * self._seconds_per_token  # decoding a token takes about as long as training
