"""Judging the weights at a checkpoint, and keeping the best in model/."""

import logging
import math
from pathlib import Path

from seq2seq import kernels
from seq2seq.errors import TrainingError
from seq2seq.inference.evaluation import Scores, TestSet
from seq2seq.inference.folder import WEIGHTS, Bundle, read_metadata, write_model
from seq2seq.inference.translator import SearchOptions, Translator
from seq2seq.training.metrics import Metrics
from seq2seq.training.progress import Best, Progress

log = logging.getLogger(__name__)

_BATCH_TOKENS = 2048
_SAMPLES = 3


class Validator:
    """Searches greedily, which ranks checkpoints much as a beam does in a fraction of the time."""

    def __init__(
        self, bundle: Bundle, test_set: TestSet | None, metric: str, workers: kernels.Workers, model_folder: Path
    ) -> None:
        self._bundle, self._test_set, self._metric, self._workers = bundle, test_set, metric, workers
        self._translator = Translator(bundle, workers)
        self._model_folder = model_folder
        self.tokens = test_set.target_tokens if test_set else 0

    def validate(self, progress: Progress, metrics: Metrics, most_tokens: int) -> None:
        result = self._judge(progress, metrics, min(_BATCH_TOKENS, most_tokens))
        if result is None or not result.beats(progress.best):
            progress.stale += 1
            return
        progress.best, progress.stale = result, 0
        # After a fall back to an older checkpoint, model/ can be ahead of all that this run remembers.
        if result.beats(self.kept()):
            write_model(self._model_folder, self._bundle, result.as_metadata())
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
            write_model(self._model_folder, self._bundle)

    def _judge(self, progress: Progress, metrics: Metrics, batch_tokens: int) -> Best | None:
        training_loss = progress.since_validation.take_mean()
        if self._test_set is None:
            if training_loss is None:
                return None
            return Best(step=progress.step, metric="loss", score=training_loss, loss=training_loss)
        try:
            hypotheses, scores = self._evaluate(self._test_set, batch_tokens, progress.step, metrics)
        except FloatingPointError as error:
            log.warning("Step %d cannot be validated: %s.", progress.step, error)
            return None
        metrics.write("valid", progress.step, **scores._asdict())
        log.info("Validation at step %d: %s", progress.step, scores)
        for i in range(0, len(hypotheses), math.ceil(len(hypotheses) / _SAMPLES)):
            source, reference = self._test_set.sources[i], self._test_set.references[0][i]
            log.info("  source     %.200s\n  reference  %.200s\n  output     %.200s", source, reference, hypotheses[i])
        score = getattr(scores, self._metric) or 0.0
        return Best(step=progress.step, metric=self._metric, score=score, loss=scores.loss or 0.0)

    def _evaluate(self, test_set: TestSet, batch_tokens: int, step: int, metrics: Metrics) -> tuple[list[str], Scores]:
        for halvings in range(batch_tokens.bit_length()):
            options = SearchOptions(beam=1, batch_tokens=batch_tokens >> halvings)
            try:
                hypotheses = [translation.text for translation in self._translator.translate(test_set.sources, options)]
                kernels.release_memory()  # scoring wants blocks of other sizes
                return hypotheses, test_set.evaluate(hypotheses, self._workers, options.batch_tokens)
            except MemoryError:
                pass
            kernels.release_memory()
            metrics.write("split", step, factor=2 << halvings, during="validation")
            log.info("Out of memory in validation: its batches are split %d ways.", 2 << halvings)
        raise TrainingError("There is not enough memory to validate even one sentence. The checkpoint is saved.")
