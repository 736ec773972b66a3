"""When a run ends, how far along it is, and when its next checkpoint and its next validation are due."""

import math
import statistics
from collections import deque
from typing import NamedTuple

from seq2seq.config.settings import TrainSettings
from seq2seq.config.units import parse_duration
from seq2seq.training.progress import Cooldown, Limit, Progress

_HOUR = 3600.0
_EXIT_SECONDS = 0.6  # the time to start and to end the process, which its own clock does not see
_CALIBRATION_SHARE = 0.7  # the time to fit the confidence, beside that of a checkpoint with its validation
_TUNING_SHARE, _MAX_TUNING_TIME = 4, 0.03  # the time to tune the search, likewise, and at most as a share of the whole
_PLATEAU = 3  # validations in a row that gain nothing
_MIN_TOKENS_FOR_PLATEAU = 500  # A smaller validation set cannot tell a plateau from chance.
_COOLDOWN = 0.1  # as a share of train.max_time
_VALIDATION_SHARE, _SAVING_SHARE = 0.04, 0.1  # of the time, at most, unless train.checkpoint_every is set
_TIMED_STEPS = 21  # the speed of training is that of the last so many steps


class _LastSave(NamedTuple):
    seconds: float  # of the run, when it was saved
    fraction: float
    cost: float


class Limits:
    def __init__(
        self,
        settings: TrainSettings,
        progress: Progress,
        epoch_size: int,
        valid_tokens: int,
        tunes_search: bool = False,
    ) -> None:
        self._tunes_search = tunes_search
        self._settings = settings
        self._progress = progress
        self._epoch_size = epoch_size
        self._valid_tokens = valid_tokens
        self._recent_steps: deque[tuple[float, int]] = deque(maxlen=_TIMED_STEPS)
        self._seconds_per_step = self._seconds_per_token = 0.0
        self._last_save = _LastSave(progress.seconds, self.fraction() or 0.0, cost=0.1)

    def record_step(self, seconds: float, tokens: int) -> None:
        """Update the estimates of the training speed."""
        self._recent_steps.append((seconds, tokens))
        # These are medians, so that one stall or an epoch's tiny last batch does not bring the deadline forward.
        self._seconds_per_step = statistics.median(seconds for seconds, _ in self._recent_steps)
        self._seconds_per_token = statistics.median(seconds / tokens for seconds, tokens in self._recent_steps)

    def record_save(self, seconds: float) -> None:
        """Note that a checkpoint has just been written, in so many seconds."""
        self._last_save = _LastSave(self._progress.seconds + seconds, self.fraction() or 0.0, seconds)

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

    def begins_cooldown(self) -> bool:
        """Cut a run short that has stopped gaining, if it goes by its time. Return whether that has just happened.

        The learning rate still falls to zero first, since a plateau at a high rate often ends in a gain.
        """
        settings, progress, fraction = self._settings, self._progress, self.fraction() or 0.0
        has_other_limit = settings.max_steps or settings.patience or settings.checkpoint_every
        if not settings.decays_to_zero:
            return False
        if not settings.max_time or has_other_limit or self.cooldown or self._valid_tokens < _MIN_TOKENS_FOR_PLATEAU:
            return False
        if progress.validations_on_plateau < _PLATEAU or fraction > 1 - 3 * _COOLDOWN:
            return False
        progress.cooldown = Cooldown(start=progress.seconds, fraction=fraction, max_time=settings.max_time)
        progress.validations_on_plateau = 0
        return True

    @property
    def cooldown(self) -> Cooldown | None:
        """The cooldown that is in force. A resumed run with another time limit has none."""
        cooldown = self._progress.cooldown
        return cooldown if cooldown and cooldown.max_time == self._settings.max_time else None

    def seconds_to_finish(self) -> float:
        """Return how long before train.max_time the last step begins."""
        max_time = self._settings.max_time
        return max_time - self._deadline(max_time) if max_time else 0.0

    def seconds_left(self, used: float) -> float:
        """Return the time that is left for what follows training."""
        max_time = self._settings.max_time
        return max_time - used - _EXIT_SECONDS if max_time else math.inf

    def save_due(self) -> bool:
        """Tell whether to write a checkpoint without validating it, which is too slow to do so often."""
        if self._settings.checkpoint_every or self._progress.consecutive_skips or self._ends_soon():
            return False
        last = self._last_save
        return self._is_time_again(last.seconds, last.fraction, last.cost / _SAVING_SHARE)

    def checkpoint_due(self) -> bool:
        """Tell whether to write a checkpoint and validate it."""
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
        if self._ends_soon():
            return False
        if interval:
            return progress.seconds - last.seconds >= parse_duration(interval)
        return self._is_time_again(last.seconds, last.fraction, self._checkpoint_seconds() / _VALIDATION_SHARE)

    def _ends_soon(self) -> bool:
        """Tell whether the final checkpoint is about to come anyway."""
        max_time = self._settings.max_time
        return bool(max_time and self._deadline(max_time) - self._progress.seconds < self._checkpoint_seconds())

    def _is_time_again(self, last_seconds: float, last_fraction: float, least_wait: float) -> bool:
        """Tell whether an hour has passed since that point of the run, or both a tenth of the run and `least_wait`."""
        waited, fraction = self._progress.seconds - last_seconds, self.fraction()
        if fraction is None:  # the run has no known end, so its length so far stands in
            tenth_is_done = waited >= self._progress.seconds / 10
        else:
            tenth_is_done = abs(fraction - last_fraction) >= 0.1
        return waited >= _HOUR or (tenth_is_done and waited >= least_wait)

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
        if cooldown := self.cooldown:
            done = (progress.seconds - cooldown.start) / (_COOLDOWN * cooldown.max_time)
            fractions["max_time"] = max(fractions["max_time"], cooldown.fraction + (1 - cooldown.fraction) * done)
        return fractions

    def _deadline(self, max_time: float) -> float:
        """Return the latest time at which a step may begin.

        That step, the final checkpoint and the fit of the confidence then end within `max_time`, even if the machine
        slows to half its speed. Tuning the search takes whatever time is left.
        """
        needed = (1 + _CALIBRATION_SHARE) * self._checkpoint_seconds() + self._seconds_per_step
        for_tuning = min(_TUNING_SHARE * self._checkpoint_seconds(), _MAX_TUNING_TIME * max_time)
        spare = max(needed, for_tuning) if self._tunes_search else needed
        return max(max_time / 2, max_time - needed - spare - _EXIT_SECONDS)

    def _checkpoint_seconds(self) -> float:
        """Return how long a checkpoint takes, with its validation."""
        if (measured := self._progress.last_validation.cost) is not None:
            return measured
        return 0.1 + self._valid_tokens * self._seconds_per_token  # decoding a token takes about as long as training
