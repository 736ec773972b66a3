"""Where a run stands: with the weights and the optimizer, all that resuming needs."""

from pydantic import BaseModel, ConfigDict


class LossSum(BaseModel):
    nats: float = 0.0
    tokens: float = 0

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

    step: int = 0
    epoch: int = 0
    seconds: float = 0.0
    fraction: float = 0.0  # of the run
    cost: float | None = None  # seconds that it took, with its checkpoint


class Best(BaseModel):
    step: int
    metric: str  # with no validation set, "loss" is the training loss
    score: float
    loss: float

    def as_metadata(self) -> dict[str, str]:
        """To be noted beside the weights in model/."""
        return {"best": self.model_dump_json()}

    def beats(self, other: "Best | None") -> bool:
        """Between equal scores, such as a BLEU of zero early on, the lower loss wins."""
        sign = -1 if self.metric == "loss" else 1
        return other is None or (sign * self.score, -self.loss) > (sign * other.score, -other.loss)


class Progress(BaseModel):
    model_config = ConfigDict(extra="forbid")

    step: int = 0  # batches taken, skipped ones too
    epoch: int = 0  # whole ones behind us
    position: int = 0  # in this epoch's order
    tokens: int = 0
    seconds: float = 0.0
    warm_fraction: float = 0.0  # of the run that warm-up took
    learning_rate: float = 0.0  # of the last step
    bad_steps: int = 0  # skipped in a row

    since_log: LossSum = LossSum()
    smoothed: LossSum = LossSum()
    since_validation: LossSum = LossSum()
    validated: Mark = Mark()
    best: Best | None = None
    stale: int = 0  # validations since the best

    kept_for_good: dict[int, int] = {}  # a checkpoint's step, by span of keep_every
    metrics_bytes: int = 0  # of metrics.jsonl that belong to this state
    stopped_by: str | None = None  # the setting that ended the run
