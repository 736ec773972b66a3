"""The training loop. It decides what happens next, and leaves the work to its parts."""

import logging
from dataclasses import dataclass, field

from seq2seq import kernels
from seq2seq.config.settings import Settings
from seq2seq.config.sizing import CorpusStatistics
from seq2seq.errors import TrainingError
from seq2seq.nn.network import Regularization
from seq2seq.optim.schedules import rate_factor
from seq2seq.storage.events import EventKind
from seq2seq.tasks.base import TrainingSampler
from seq2seq.training import best_model
from seq2seq.training.checkpoints import Checkpoint, Checkpoints
from seq2seq.training.clock import Clock
from seq2seq.training.display import Display
from seq2seq.training.distributed.replica import Replica
from seq2seq.training.limits import Limits
from seq2seq.training.metrics import Metrics
from seq2seq.training.micro_batching import NO_GRADIENT, StepResult
from seq2seq.training.progress import LastValidation, Limit, Progress
from seq2seq.training.recipe import Recipe
from seq2seq.training.record import Record
from seq2seq.training.run_folder import RunFolder
from seq2seq.training.signals import Stopped
from seq2seq.training.validation import Validator

log = logging.getLogger(__name__)

DIVERGENCE_ADVICE = "Lower train.learning_rate, raise train.warmup_steps, or set train.clip_norm."
_MAX_CONSECUTIVE_SKIPS = 20
_MAX_FINAL_SKIPS = 3  # a run that ends with this many has diverged, but too late to reach the limit above
_SMOOTHED_LOSS_DECAY = 0.99  # at each step


@dataclass(kw_only=True)
class Trainer:
    settings: Settings
    recipe: Recipe
    progress: Progress
    replica: Replica
    sampler: TrainingSampler
    limits: Limits
    validator: Validator
    checkpoints: Checkpoints
    metrics: Metrics
    display: Display
    record: Record
    saved: Checkpoint | None  # the newest checkpoint
    folder: RunFolder
    clock: Clock
    earlier_seconds: float  # the time that the run had taken before it was resumed, less that of any download
    corpus: CorpusStatistics
    logs_smoothed_loss: bool  # whether a moving average of the loss is logged beside the loss
    _last_split_factor: int = field(default=1, init=False)

    def run(self) -> None:
        """Train until a limit is reached. On a signal to stop, save the run and then let the signal take effect."""
        with self.replica.stop:
            try:
                limit = self._train_to_limit()
                self._finish(limit)
            except Stopped:
                self.validator.save_if_no_model()
                # This comes after the checkpoint, so resuming removes it from the file again.
                self.metrics.write(EventKind.STOP, self.progress.step)
                log.info("Stopped at step %d, and saved. Run the same command to go on.", self.progress.step)

    def _train_to_limit(self) -> Limit:
        progress = self.progress
        if self.settings.train.init_from and self.validator.tokens and progress.step == 0 and not progress.best:
            self._save_and_validate()  # the parent competes too, so that model/ cannot end up worse than it
        while not (limit := self.limits.reached()):
            if self.replica.stop.signal:
                self._save()
                raise Stopped
            if self.limits.checkpoint_due():
                self._save_and_validate()
                if self.limits.begins_cooldown():
                    log.info("The run has stopped gaining, so it now lowers its learning rate to zero and ends early.")
                continue
            if self.limits.save_due():
                self._save()
            self._step()
        return limit

    def _finish(self, limit: Limit) -> None:
        progress = self.progress
        self._log_loss()
        if progress.consecutive_skips >= _MAX_FINAL_SKIPS:
            raise TrainingError(f"The run's last {progress.consecutive_skips} steps were skipped. {DIVERGENCE_ADVICE}")
        if progress.last_validation.step != progress.step:
            self._save_and_validate()
        if not self.validator.has_model():
            raise TrainingError(f"The run has ended with no usable model: its loss is not finite. {DIVERGENCE_ADVICE}")
        with self.replica.interruptible():
            self.validator.make_shortlist(progress)
            self.validator.calibrate(progress)
            self.validator.tune_search(progress, self.limits.seconds_left(self._seconds()))
        progress.stopped_by = limit
        self.record.finish(progress)
        self._save()

    def _step(self) -> None:
        """Train on the next batch. A batch that gives no usable gradient is skipped."""
        progress, start = self.progress, self._seconds()
        batch = self.sampler.batch(progress.epoch, progress.position)
        progress.learning_rate = self._next_learning_rate()
        progress.step += 1
        try:
            result = self.replica.step(batch, self._regularization(), progress.learning_rate)
            self._report_memory_shortage(result)
            if not result.tokens:
                self._count_skip("no pair fits in memory", advice="Allow more memory.")
        except FloatingPointError as error:
            result = NO_GRADIENT
            self.metrics.write(EventKind.SKIP, progress.step, reason=str(error))
            self._count_skip(str(error), advice=DIVERGENCE_ADVICE)

        epochs_completed, progress.position = divmod(progress.position + len(batch), self.sampler.epoch_size)
        progress.epoch += epochs_completed
        progress.seconds = self._seconds()
        if result.tokens:
            self._count_update(result, self._seconds() - start)
        if progress.step % self.settings.train.log_every == 0:
            self._log_loss()

    def _next_learning_rate(self) -> float:
        """Return the rate for the coming step. A linear or cosine decay runs from the end of warm-up to the limit."""
        progress, train = self.progress, self.settings.train
        fraction = self.limits.fraction() or 0.0
        schedule_step = progress.step + train.schedule_start
        # The fraction falls when a resumed run is given a higher limit. The decay may then start again.
        if schedule_step <= train.warmup_steps or fraction < progress.warmup_fraction:
            progress.warmup_fraction = fraction
        decay_progress = (fraction - progress.warmup_fraction) / max(1 - progress.warmup_fraction, 1e-9)
        return train.learning_rate * rate_factor(train.schedule, schedule_step + 1, train.warmup_steps, decay_progress)

    def _regularization(self) -> Regularization:
        """Return the current step's. Dropout is seeded by the step, so a checkpoint needs no random state."""
        model, train = self.settings.model, self.settings.train
        seed = f"{self.settings.seed}/{self.progress.step}"
        return Regularization(model.dropout, train.label_smoothing, seed, model.input_dropout, train.r_drop)

    def _count_update(self, result: StepResult, seconds: float) -> None:
        progress = self.progress
        progress.consecutive_skips = 0
        progress.tokens += result.tokens
        progress.smoothed.decay(_SMOOTHED_LOSS_DECAY)
        for loss_sum in (progress.since_log, progress.smoothed, progress.since_validation):
            loss_sum.add(result.loss, result.tokens)
        self.limits.record_step(seconds, result.tokens)
        self.display.record_step(seconds, result.tokens, result.loss, self.limits.fraction())

    def _count_skip(self, reason: str, advice: str) -> None:
        self.progress.consecutive_skips += 1
        log.warning("Step %d is skipped: %s.", self.progress.step, reason)
        if self.progress.consecutive_skips >= _MAX_CONSECUTIVE_SKIPS:
            raise TrainingError(f"{_MAX_CONSECUTIVE_SKIPS} steps in a row were skipped: {reason}. {advice}")

    def _report_memory_shortage(self, result: StepResult) -> None:
        """Report a batch that had to be split or to lose pairs. The log tells of a split only if the factor is new."""
        step, factor, skipped = self.progress.step, result.split_factor, result.skipped_pairs
        if factor > 1:
            self.metrics.write(EventKind.SPLIT, step, factor=factor)
            if factor != self._last_split_factor:
                log.info("Step %d is split %d ways to fit in memory; metrics.jsonl lists every split.", step, factor)
        self._last_split_factor = factor
        if skipped:
            self.metrics.write(EventKind.SKIP, step, reason="out of memory", pairs=skipped)
            log.warning("Step %d skips %d of its pairs, which do not fit in memory even alone.", step, skipped)

    def _log_loss(self) -> None:
        """Report the mean loss of the steps since the last report, if there were any."""
        progress = self.progress
        if (loss := progress.since_log.pop_mean()) is None:
            return
        # This is the epoch that the last step was in, counted from 1. At position 0, that step has just ended one.
        epoch = progress.epoch + 1 if progress.position > 0 else progress.epoch
        values = {"lr": progress.learning_rate, "tokens": progress.tokens, "seconds": round(progress.seconds, 3)}
        smoothed_loss = progress.smoothed.mean() if self.logs_smoothed_loss else None
        if smoothed_loss is not None:
            values["smoothed_loss"] = smoothed_loss
        self.metrics.write(EventKind.TRAIN, progress.step, epoch=epoch, loss=loss, **values)
        self.display.log_loss(epoch, loss, smoothed_loss)

    def _save_and_validate(self) -> None:
        """Write a checkpoint, validate its weights, and add the outcome to the checkpoint.

        Saving comes first because validation may run out of memory, be stopped or be killed. A resumed run then loses
        no step, and validates again.
        """
        progress, start = self.progress, self._seconds()
        self._save()
        with self.replica.interruptible():
            self.validator.validate(progress, self.metrics)
        if progress.best and progress.best.step == progress.step:
            best_model.back_up(self.folder, progress)
        self.metrics.write_histograms(progress.step, self.replica.train_state.network)
        kernels.release_memory()
        progress.seconds = self._seconds()
        progress.last_validation = LastValidation(
            step=progress.step,
            epoch=progress.epoch,
            seconds=progress.seconds,
            fraction=self.limits.fraction() or 0.0,
            cost=progress.seconds - start,
        )
        self._save()

    def _save(self) -> None:
        """Write the current step's checkpoint. If that exists already, only its state.json needs to change."""
        progress, train = self.progress, self.settings.train
        progress.seconds = self._seconds()
        progress.metrics_bytes = self.metrics.flush()
        if self.saved and self.saved.step == progress.step:
            self.saved.update_state(self.recipe, progress)
        else:
            kernels.release_memory()
            if train.keep_every:  # the first checkpoint of each such period is never deleted
                progress.permanent_checkpoints.setdefault(int(progress.seconds // train.keep_every), progress.step)
            self.saved = self.checkpoints.write(self.replica.train_state, self.sampler.carried, self.recipe, progress)
            self.limits.record_save(self._seconds() - progress.seconds)
        self.checkpoints.rotate(self.saved, train.keep_checkpoints, progress.permanent_checkpoints.values())

    def _seconds(self) -> float:
        """Return how long the run has trained, over all of its starts."""
        return self.earlier_seconds + self.clock.seconds()
