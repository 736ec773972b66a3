"""Judging the weights at a checkpoint, and keeping the best in model/."""

import logging
from contextlib import suppress
from pathlib import Path

from seq2seq import kernels
from seq2seq.errors import TrainingError
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.perplexity import TextScores
from seq2seq.storage.loaded_model import WEIGHTS
from seq2seq.storage.model_folder import read_metadata, write_model
from seq2seq.training.distributed.replica import Replica
from seq2seq.training.metrics import Metrics
from seq2seq.training.progress import Best, Progress

log = logging.getLogger(__name__)

_BATCH_TOKENS = 2048


class Validator:
    def __init__(self, replica: Replica, metric: str, model_folder: Path) -> None:
        self._replica, self._metric, self._model_folder = replica, metric, model_folder
        self._loaded, self.tokens = replica.train_state.loaded, replica.evaluator.tokens

    def validate(self, progress: Progress, metrics: Metrics, most_tokens: int) -> None:
        step, training_loss = progress.step, progress.since_validation.take_mean()
        scores, samples, result = None, [], None
        try:
            if self.tokens:
                scores = self._evaluate(min(_BATCH_TOKENS, most_tokens), step, metrics)
                log.info("Validation at step %d: %s", step, scores)
            samples = self._replica.evaluator.show_samples(step)
            result = self._result(step, scores, training_loss)
        except FloatingPointError as error:
            log.warning("Step %d cannot be validated: %s.", step, error)
        best = result if result and result.beats(progress.best) else progress.best
        if scores:
            self._record(metrics, step, scores, samples, best)
        if result is None or best is not result:
            progress.stale += 1
            return
        progress.best, progress.stale = result, 0
        # After a fall back to an older checkpoint, model/ can be ahead of all that this run remembers.
        if result.beats(self.kept()):
            write_model(self._model_folder, self._loaded, result.as_metadata())
            log.info("This is the best so far, and is kept in %s.", self._model_folder)

    def kept(self) -> Best | None:
        """The result of the weights in model/, if they have been judged."""
        noted = read_metadata(self._model_folder).get("best")
        return Best.model_validate_json(noted) if noted else None

    def has_model(self) -> bool:
        return (self._model_folder / WEIGHTS).exists()

    def keep_if_first(self) -> None:
        """For a run that stops before it has validated."""
        if not self.has_model():
            write_model(self._model_folder, self._loaded)

    def _result(self, step: int, scores: Scores | TextScores | None, training_loss: float | None) -> Best | None:
        """With no validation set, the weights are judged by the training loss."""
        score = loss = training_loss
        if scores:
            score, loss = getattr(scores, self._metric) or 0.0, scores.loss or 0.0
        if score is None or loss is None:
            return None
        return Best(step=step, metric=self._metric, score=score, loss=loss)

    def _record(
        self, metrics: Metrics, step: int, scores: Scores | TextScores, samples: list[dict[str, str]], best: Best | None
    ) -> None:
        """A `valid` event has just the keys of `s2s valid --json`, so a report's other facts go in a `summary` event.

        That one is written first, since scripts take a finished run's scores from its last line.
        """
        metrics.write(
            "summary",
            step,
            metric=self._metric,
            best_step=best.step if best else None,
            model=self._loaded.summary().removesuffix("."),
            text_sha256=self._replica.evaluator.text_sha256,
            target_tokens=self.tokens,
            samples=samples,
        )
        metrics.write("valid", step, **scores._asdict())

    def _evaluate(self, batch_tokens: int, step: int, metrics: Metrics) -> Scores | TextScores:
        for halvings in range(batch_tokens.bit_length()):
            with suppress(MemoryError):
                return self._replica.score(batch_tokens >> halvings)
            kernels.release_memory()
            metrics.write("split", step, factor=2 << halvings, during="validation")
            log.info("Out of memory in validation: its batches are split %d ways.", 2 << halvings)
        raise TrainingError("There is not enough memory to validate even one sentence. The checkpoint is saved.")
