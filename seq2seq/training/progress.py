"""Where a run stands: with the weights and the optimizer, all that resuming needs."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Limit = Literal["max_steps", "max_epochs", "max_time", "patience"]

# The bounds are checked when a checkpoint is read. No run comes near the upper ones, and no sum within them overflows.
Counter = Annotated[int, Field(ge=0, lt=2**62)]
Seconds = Annotated[float, Field(ge=0, lt=1e10)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Finite = Annotated[float, Field(allow_inf_nan=False)]


class LossSum(BaseModel):
    nats: Annotated[float, Field(gt=-1e50, lt=1e50)] = 0.0
    tokens: Annotated[float, Field(ge=0, lt=1e50)] = 0

    def add(self, nats: float, tokens: int) -> None:
        self.nats += nats
        self.tokens += tokens

    def fade(self, keep: float) -> None:
        self.nats *= keep
        self.tokens *= keep

    def take_mean(self) -> float | None:
        mean = self.nats / self.tokens if self.tokens else None
        self.nats, self.tokens = 0.0, 0
        return mean


class Mark(BaseModel):
    """The run's last validation."""

    step: Counter = 0
    epoch: Counter = 0
    seconds: Seconds = 0.0
    fraction: Fraction = 0.0  # of the run
    cost: Seconds | None = None  # seconds that it took, with its checkpoint


class Best(BaseModel):
    step: Counter
    metric: str  # with no validation set, "loss" is the training loss
    score: Finite
    loss: Finite

    def as_metadata(self) -> dict[str, str]:
        """To be noted beside the weights in model/."""
        return {"best": self.model_dump_json()}

    def beats(self, other: "Best | None") -> bool:
        """Between equal scores, such as a BLEU of zero early on, the lower loss wins."""
        sign = -1 if self.metric == "loss" else 1
        return other is None or (sign * self.score, -self.loss) > (sign * other.score, -other.loss)


class Progress(BaseModel):
    model_config = ConfigDict(extra="forbid")

    step: Counter = 0  # batches taken, skipped ones too
    epoch: Counter = 0  # whole ones behind us
    position: Counter = 0  # in this epoch's order
    tokens: Counter = 0
    seconds: Seconds = 0.0
    warm_fraction: Fraction = 0.0  # of the run that warm-up took
    learning_rate: Finite = 0.0  # of the last step
    bad_steps: Counter = 0  # skipped in a row

    since_log: LossSum = LossSum()
    smoothed: LossSum = LossSum()
    since_validation: LossSum = LossSum()
    validated: Mark = Mark()
    best: Best | None = None
    best_checksum: int | None = None  # CRC-32 of the weights in model/, when `best` was found
    stale: Counter = 0  # validations since the best

    kept_for_good: dict[Counter, Counter] = {}  # a checkpoint's step, by span of keep_every
    metrics_bytes: Counter = 0  # of metrics.jsonl that belong to this state
    stopped_by: Limit | None = None  # the setting that ended the run

    def contradiction(self) -> str | None:
        """Say which of the values cannot go together, if any cannot."""
        for name, value, bound_name, bound in (
            ("epoch", self.epoch, "step", self.step),
            ("bad_steps", self.bad_steps, "step", self.step),
            ("stale", self.stale, "step", self.step + 1),  # A fine-tuned model is validated at step 0 too.
            ("best.step", self.best.step if self.best else 0, "step", self.step),
            ("validated.step", self.validated.step, "step", self.step),
            ("validated.epoch", self.validated.epoch, "epoch", self.epoch),
            ("validated.seconds", self.validated.seconds, "seconds", self.seconds),
        ):
            if value > bound:
                return f"progress.{name} is too high for progress.{bound_name}"
        if any(0 < loss.tokens < 1 for loss in (self.since_log, self.smoothed, self.since_validation)):
            return "progress has a loss over less than one token"
        if self.since_log.tokens and not self.smoothed.tokens:
            return "progress.smoothed lacks the tokens of progress.since_log"
        return None
