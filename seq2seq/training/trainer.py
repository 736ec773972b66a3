"""The training loop."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass, field

from seq2seq import kernels
from seq2seq.config.settings import Settings
from seq2seq.errors import TrainingError
from seq2seq.nn.network import Regularization
from seq2seq.optim.schedules import rate_factor
from seq2seq.tasks.base import TrainingSampler
from seq2seq.training import best_model
from seq2seq.training.checkpoints import Checkpoint, Checkpoints
from seq2seq.training.clock import Clock
from seq2seq.training.display import Display
from seq2seq.training.distributed.replica import Replica
from seq2seq.training.limits import Limits
from seq2seq.training.metrics import Metrics
from seq2seq.training.micro_batching import Computed
from seq2seq.training.plan import Recipe
from seq2seq.training.progress import Limit, Mark, Progress
from seq2seq.training.record import Record
from seq2seq.training.run_folder import RunFolder
from seq2seq.training.signals import Stopped
from seq2seq.training.validation import Validator

log = logging.getLogger(__name__)

_MOST_BAD_STEPS = 20  # in a row
_BAD_ENDING = 3  # so many at the very end mean that the run diverged, too late to reach the other limit
_SMOOTHING = 0.99  # of the logged loss, at each step
DIVERGED = "Lower train.learning_rate, raise train.warmup_steps, or set train.clip_norm."


@dataclass(kw_only=True)
class Trainer:
    settings: Settings
    recipe: Recipe
    progress: Progress
    replica: Replica
    order: TrainingSampler
    limits: Limits
    validator: Validator
    checkpoints: Checkpoints
    metrics: Metrics
    display: Display
    record: Record
    saved: Checkpoint | None  # the newest
    folder: RunFolder
    clock: Clock
    earlier_seconds: float  # that the run had taken before it was resumed
    _factor: int = field(default=1, init=False)

    def run(self) -> None:
        """Train until a limit is reached. On a signal to stop, save, and then do what the signal would have done."""
        with self.replica.stop:
            try:
                self._finish(self._train())
            except Stopped:
                self.validator.keep_if_first()
                log.info("Stopped at step %d, and saved. Run the same command to go on.", self.progress.step)

    def _train(self) -> Limit:
        progress = self.progress
        if self.settings.train.init_from and self.validator.tokens and progress.step == 0 and not progress.best:
            self._checkpoint()  # so that model/ cannot end worse than its parent
        while not (limit := self.limits.reached()):
            if self.replica.stop.signal:
                self._save()
                raise Stopped
            if self.limits.checkpoint_due():
                self._checkpoint()
            else:
                self._step()
        return limit

    def _finish(self, limit: Limit) -> None:
        progress = self.progress
        self._log_steps()
        if progress.bad_steps >= _BAD_ENDING:
            raise TrainingError(f"The run's last {progress.bad_steps} steps were skipped. {DIVERGED}")
        if progress.validated.step != progress.step:
            self._checkpoint()
        if not self.validator.has_model():
            raise TrainingError(f"The run has ended with no usable model: its loss is not finite. {DIVERGED}")
        progress.stopped_by = limit
        self.record.finish(progress)
        self._save()

    def _seconds(self) -> float:
        return self.earlier_seconds + self.clock.seconds()

    def _step(self) -> None:
        progress, train, began = self.progress, self.settings.train, self._seconds()
        batch = self.order.batch(progress.epoch, progress.position)
        progress.learning_rate = self._learning_rate()
        progress.step += 1
        model, seed = self.settings.model, f"{self.settings.seed}/{progress.step}"
        regularization = Regularization(model.dropout, train.label_smoothing, seed, model.input_dropout, train.r_drop)
        try:
            computed = self.replica.step(batch, regularization, progress.learning_rate)
            self._note_memory(computed)
            if not computed.tokens:
                self._note_bad_step("no pair fits in memory", "Allow more memory.")
        except FloatingPointError as error:
            computed = Computed(0.0, 0, 1, 0)
            self.metrics.write("skip", progress.step, reason=str(error))
            self._note_bad_step(str(error), DIVERGED)

        epochs, progress.position = divmod(progress.position + len(batch), self.order.epoch_size)
        progress.epoch += epochs
        progress.seconds = self._seconds()
        if computed.tokens:
            progress.bad_steps = 0
            progress.tokens += computed.tokens
            progress.since_log.add(computed.loss, computed.tokens)
            progress.smoothed.fade(_SMOOTHING)
            progress.smoothed.add(computed.loss, computed.tokens)
            progress.since_validation.add(computed.loss, computed.tokens)
            seconds = self._seconds() - began
            self.limits.note_step(seconds, computed.tokens)
            self.display.note_step(seconds, computed.tokens, computed.loss, self.limits.fraction())
        if progress.step % train.log_every == 0:
            self._log_steps()

    def _learning_rate(self) -> float:
        """For the coming step. A decay that aims at the run's limit starts where warm-up ended."""
        progress, train = self.progress, self.settings.train
        fraction = self.limits.fraction() or 0.0
        step = progress.step + train.schedule_start
        if step <= train.warmup_steps or fraction < progress.warm_fraction:  # the latter: a raised limit
            progress.warm_fraction = fraction
        decayed = (fraction - progress.warm_fraction) / max(1 - progress.warm_fraction, 1e-9)
        return train.learning_rate * rate_factor(train.schedule, step + 1, train.warmup_steps, decayed)

    def _note_memory(self, computed: Computed) -> None:
        step = self.progress.step
        if computed.factor > 1:
            self.metrics.write("split", step, factor=computed.factor)
            if computed.factor != self._factor:
                log.info(
                    "Step %d is split %d ways to fit in memory; metrics.jsonl lists every split.", step, computed.factor
                )
        self._factor = computed.factor
        if computed.dropped:
            self.metrics.write("skip", step, reason="out of memory", pairs=computed.dropped)
            log.warning("Step %d skips %d of its pairs, which do not fit in memory even alone.", step, computed.dropped)

    def _note_bad_step(self, reason: str, advice: str) -> None:
        self.progress.bad_steps += 1
        log.warning("Step %d is skipped: %s.", self.progress.step, reason)
        if self.progress.bad_steps >= _MOST_BAD_STEPS:
            raise TrainingError(f"{_MOST_BAD_STEPS} steps in a row were skipped: {reason}. {advice}")

    def _log_steps(self) -> None:
        progress = self.progress
        if (loss := progress.since_log.take_mean()) is not None:
            epoch = progress.epoch + (progress.position > 0)  # the one that the last step was in, from 1
            values = {"lr": progress.learning_rate, "tokens": progress.tokens, "seconds": round(progress.seconds, 3)}
            if self.settings.task == "lm":
                values["smoothed_loss"] = progress.smoothed.nats / progress.smoothed.tokens
            self.metrics.write("train", progress.step, epoch=epoch, loss=loss, **values)
            self.display.log_steps(epoch, loss, values.get("smoothed_loss"))

    def _checkpoint(self) -> None:
        """Save first: validation may run out of memory, be stopped or be killed, and is then done again on resume."""
        progress, began = self.progress, self._seconds()
        self._save()
        # A team's validation cannot be cut short, which would leave the others waiting in the middle of it.
        with self.replica.stop.at_once() if self.replica.group.size == 1 else nullcontext():
            self.validator.validate(progress, self.metrics, self.replica.search_tokens())
        if progress.best and progress.best.step == progress.step:
            best_model.back_up(self.folder, progress)
        self.metrics.write_weights(progress.step, self.replica.train_state.network)
        kernels.release_memory()
        now = self._seconds()
        progress.seconds = now
        progress.validated = Mark(
            step=progress.step,
            epoch=progress.epoch,
            seconds=progress.seconds,
            fraction=self.limits.fraction() or 0.0,
            cost=now - began,
        )
        self._save()

    def _save(self) -> None:
        progress, train = self.progress, self.settings.train
        progress.seconds = self._seconds()
        progress.metrics_bytes = self.metrics.flush()
        if self.saved and self.saved.step == progress.step:
            self.saved.restate(self.recipe, progress)
        else:
            kernels.release_memory()
            if train.keep_every:
                progress.kept_for_good.setdefault(int(progress.seconds // train.keep_every), progress.step)
            self.saved = self.checkpoints.write(self.replica.train_state, self.order.carried, self.recipe, progress)
        self.checkpoints.rotate(self.saved, train.keep_checkpoints, progress.kept_for_good.values())
