"""What the trainer asks of a task."""

from typing import Protocol

from seq2seq.data.batch import Batch
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.perplexity import TextScores
from seq2seq.kernels import Array


class TrainingSampler(Protocol):
    epoch_size: int
    carried: Array  # from one batch to the next, so that a checkpoint has to keep it

    def batch(self, epoch: int, position: int) -> Batch: ...


class Evaluator(Protocol):
    tokens: int  # in the validation set; 0 if there is none
    text_sha256: str  # of the validation text as it is scored, whatever file and format it came from

    def score(self, batch_tokens: int) -> Scores | TextScores: ...

    def show_samples(self, step: int) -> list[dict[str, str]]:
        """Log a few outputs, and return them. If there is a validation set, `score` has to be called first."""

    def suits_bleu(self) -> bool: ...
