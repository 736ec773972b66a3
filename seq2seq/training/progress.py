"""The counters of a run. Together with the weights and the optimizer's state, they are all that resuming needs.

A checkpoint stores them in state.json. Where a field has an alias, that is its key in the file.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from seq2seq.evaluation.metrics import MIN_TELLING_BLEU
from seq2seq.storage.calibration import Calibration
from seq2seq.storage.search_defaults import SearchDefaults

Limit = Literal["max_steps", "max_epochs", "max_time", "patience"]

# Reading a checkpoint checks these bounds. No run comes near the upper ones, and no sum within them overflows.
Counter = Annotated[int, Field(ge=0, lt=2**62)]
Seconds = Annotated[float, Field(ge=0, lt=1e10)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Finite = Annotated[float, Field(allow_inf_nan=False)]


class LossSum(BaseModel):
    """The training loss of several steps, summed over their target tokens."""

    nats: Annotated[float, Field(gt=-1e50, lt=1e50)] = 0.0
    tokens: Annotated[float, Field(ge=0, lt=1e50)] = 0

    def add(self, nats: float, tokens: int) -> None:
        self.nats += nats
        self.tokens += tokens

    def decay(self, factor: float) -> None:
        """Give the steps so far less weight. Doing this before each `add` makes the mean a moving average."""
        self.nats *= factor
        self.tokens *= factor

    def mean(self) -> float | None:
        """Return the loss for each token, or None if there has been no step."""
        return self.nats / self.tokens if self.tokens else None

    def pop_mean(self) -> float | None:
        """Return the mean, and start again from nothing."""
        mean = self.mean()
        self.nats, self.tokens = 0.0, 0
        return mean


class LastValidation(BaseModel):
    """When the run was last validated. The time of the next validation is worked out from this."""

    step: Counter = 0
    epoch: Counter = 0
    seconds: Seconds = 0.0
    fraction: Fraction = 0.0  # how much of the run was done
    cost: Seconds | None = None  # how long the validation and its checkpoint took


class Cooldown(BaseModel):
    """A run that has stopped gaining lets its learning rate fall to zero early, over this stretch of its time."""

    start: Seconds
    fraction: Fraction  # how much of the run was done by then
    max_time: Seconds  # the limit that it cuts short; with another one, the run goes on as usual


class Best(BaseModel):
    """The score of the weights at one step. A run keeps the best of these."""

    step: Counter
    metric: str  # with no validation set this is "loss", and means the training loss
    score: Finite
    loss: Finite
    chrf: Finite | None = None  # It is given if the metric is BLEU.

    def as_metadata(self) -> dict[str, str]:
        """Return the metadata to store with these weights in model/."""
        return {"best": self.model_dump_json(exclude_none=True)}

    def beats(self, other: "Best | None") -> bool:
        """Compare by score, or by chrF if both have a BLEU near zero. Between equal scores the lower loss wins."""
        if other is None:
            return True
        if self.chrf is not None and other.chrf is not None and max(self.score, other.score) < MIN_TELLING_BLEU:
            return (self.chrf, -self.loss) > (other.chrf, -other.loss)
        sign = -1 if self.metric == "loss" else 1
        return (sign * self.score, -self.loss) > (sign * other.score, -other.loss)


class Progress(BaseModel):
    model_config = ConfigDict(extra="forbid")

    step: Counter = 0  # the number of batches taken, including skipped ones
    epoch: Counter = 0  # the number of epochs completed
    position: Counter = 0  # the number of examples taken in the current epoch
    tokens: Counter = 0  # the number of target tokens trained on
    seconds: Seconds = 0.0
    warmup_fraction: Fraction = Field(default=0.0, alias="warm_fraction")  # how much of the run the warm-up took
    learning_rate: Finite = 0.0  # that of the last step
    consecutive_skips: Counter = Field(default=0, alias="bad_steps")

    since_log: LossSum = LossSum()
    smoothed: LossSum = LossSum()
    since_validation: LossSum = LossSum()
    last_validation: LastValidation = Field(default=LastValidation(), alias="validated")
    best: Best | None = None
    best_checksum: int | None = None  # the CRC-32 of the weights in model/ when `best` was found
    calibration: Calibration | None = None  # that of the confidence of `best`, once the run has ended
    search_defaults: tuple[SearchDefaults, ...] = ()  # likewise
    lowest_loss: Finite | None = None  # on the validation set
    validations_on_plateau: Counter = 0  # in a row, with neither a better score nor a lower loss
    cooldown: Cooldown | None = None
    validations_without_gain: Counter = Field(default=0, alias="stale")

    # The step of the checkpoint that is never deleted, for each period of train.keep_every.
    permanent_checkpoints: dict[Counter, Counter] = Field(default={}, alias="kept_for_good")
    metrics_bytes: Counter = 0  # the size of metrics.jsonl when this state was saved
    stopped_by: Limit | None = None  # the setting that ended the run

    def contradiction(self) -> str | None:
        """Return a description of values that no run can have together, or None. It uses their keys in state.json."""
        last = self.last_validation
        for name, value, bound_name, bound in (
            ("epoch", self.epoch, "step", self.step),
            ("bad_steps", self.consecutive_skips, "step", self.step),
            ("stale", self.validations_without_gain, "step", self.step + 1),  # fine-tuning validates at step 0 too
            ("best.step", self.best.step if self.best else 0, "step", self.step),
            ("validated.step", last.step, "step", self.step),
            ("validated.epoch", last.epoch, "epoch", self.epoch),
            ("validated.seconds", last.seconds, "seconds", self.seconds),
        ):
            if value > bound:
                return f"progress.{name} is too high for progress.{bound_name}"
        if any(0 < loss.tokens < 1 for loss in (self.since_log, self.smoothed, self.since_validation)):
            return "progress has a loss over less than one token"
        if self.since_log.tokens and not self.smoothed.tokens:
            return "progress.smoothed lacks the tokens of progress.since_log"
        return None
