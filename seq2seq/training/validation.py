"""Scoring the weights at each checkpoint, and saving the best in model/."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from seq2seq import kernels
from seq2seq.errors import TrainingError
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.perplexity import TextScores
from seq2seq.storage.calibration import write_calibration
from seq2seq.storage.events import EventKind
from seq2seq.storage.loaded_model import WEIGHTS, LoadedModel
from seq2seq.storage.model_folder import read_metadata, read_model, write_model
from seq2seq.storage.search_defaults import write_search_defaults
from seq2seq.storage.shortlist import Shortlist, write_shortlist
from seq2seq.tasks.base import VALIDATION_BATCH_TOKENS, TrainingData, TuningBudget
from seq2seq.training.distributed.replica import Replica
from seq2seq.training.metrics import Metrics
from seq2seq.training.progress import Best, Progress

log = logging.getLogger(__name__)


class Validator:
    def __init__(
        self, replica: Replica, data: TrainingData, metric: str, model_folder: Path, keeps_latest: bool = False
    ) -> None:
        """`metric` names the score that decides which weights are best, unless the latest are to count as such."""
        self._keeps_latest = keeps_latest
        self.tokens = replica.evaluator.tokens  # the target tokens in the validation set; 0 if there is no such set
        self._replica, self._data = replica, data
        self._shortlist: Shortlist | None = None
        self._loaded = replica.train_state.loaded
        self._metric = metric
        self._model_folder = model_folder

    def validate(self, progress: Progress, metrics: Metrics) -> None:
        """Score the current weights, write the events, and update the best model and the count for early stopping."""
        step, training_loss = progress.step, progress.since_validation.pop_mean()
        scores, samples, result = None, [], None
        try:
            if self.tokens:
                scores = self._score(step, metrics)
                log.info("Validation at step %d: %s", step, scores)
            samples = self._replica.evaluator.show_samples(step)
            result = self._result(step, scores, training_loss)
        except FloatingPointError as error:
            log.warning("Step %d cannot be validated: %s.", step, error)

        new_best = result if result and self._is_better(result, progress.best) else None
        if scores or not self.tokens:
            self._write_events(metrics, step, scores, samples, new_best or progress.best)
        has_lower_loss = scores and scores.loss is not None and scores.loss < (progress.lowest_loss or math.inf)
        if scores and has_lower_loss:
            progress.lowest_loss = scores.loss
        progress.validations_on_plateau = 0 if new_best or has_lower_loss else progress.validations_on_plateau + 1
        if new_best is None:
            progress.validations_without_gain += 1
            return
        progress.best, progress.validations_without_gain = new_best, 0
        progress.calibration, progress.search_defaults = None, ()
        # After a fall back to an older checkpoint, model/ may hold better weights than any that `progress` knows of.
        if self._is_better(new_best, self.saved_best()):
            write_model(self._model_folder, self._loaded, new_best.as_metadata())
            which = "latest model" if self._keeps_latest else "best so far"
            log.info("This is the %s, and is kept in %s.", which, self._model_folder)

    def make_shortlist(self, progress: Progress) -> None:
        """Store a shortlist with the model in model/, if it gains by one. The confidence is then fitted with it."""
        if not self.tokens:
            return
        kernels.release_memory()  # The counting takes the place of a step's activations.
        try:
            best = self._best(progress) if self._loaded.network.kernels.on_host else read_model(self._model_folder)
            self._shortlist = self._data.shortlist(best, progress.tokens)
            write_shortlist(self._model_folder, self._shortlist, best.network)
        except MemoryError:
            log.warning("There is no memory to make a shortlist, so translation will be slower.")

    def calibrate(self, progress: Progress) -> None:
        """Fit the confidence of the model in model/, and store it there. The model is of use without it too."""
        if not (self.tokens and self._replica.evaluator.has_confidence):
            return
        try:
            batch_tokens = min(VALIDATION_BATCH_TOKENS, self._replica.max_search_tokens())
            progress.calibration = self._replica.calibrate(self._best(progress), batch_tokens)
            write_calibration(self._model_folder, progress.calibration)
        except (MemoryError, FloatingPointError) as error:
            log.warning("The confidence could not be fitted (%s), and is a rough estimate.", str(error) or "no memory")

    def tune_search(self, progress: Progress, seconds: float) -> None:
        """Tune the search of the model in model/ in so many seconds, and store the result there."""
        if not (self.tokens and self._replica.evaluator.tunes_search):
            return
        if progress.search_defaults:  # A resumed run has found no better weights than those that it had tuned for.
            return
        try:
            batch_tokens = min(VALIDATION_BATCH_TOKENS, self._replica.max_search_tokens()) // DecodingOptions.beam + 1
            passes = seconds / max(progress.last_validation.cost or 0, 1e-3)
            best = self._best(progress)
            progress.search_defaults = self._replica.tune_search(best, batch_tokens, TuningBudget(seconds, passes))
            write_search_defaults(self._model_folder, progress.search_defaults)
        except (MemoryError, FloatingPointError) as error:
            log.warning("The search could not be tuned (%s), and has its usual defaults.", str(error) or "no memory")

    def saved_best(self) -> Best | None:
        """Return the score of the weights in model/, or None if there are none or they were never validated."""
        stored = read_metadata(self._model_folder).get("best")
        return Best.model_validate_json(stored) if stored else None

    def has_model(self) -> bool:
        return (self._model_folder / WEIGHTS).exists()

    def save_if_no_model(self) -> None:
        """Save the current weights if model/ has none, so that a run that stops before it has validated is usable."""
        if not self.has_model():
            write_model(self._model_folder, self._loaded)

    def _best(self, progress: Progress) -> LoadedModel:
        """Return the model in model/. If it has the current weights, a large one need not be in memory twice."""
        if progress.best and progress.best.step == progress.step and progress.best == self.saved_best():
            return replace(self._loaded, shortlist=self._shortlist)
        return read_model(self._model_folder)

    def _is_better(self, result: Best, other: Best | None) -> bool:
        return result.step > other.step if other and self._keeps_latest else result.beats(other)

    def _score(self, step: int, metrics: Metrics) -> Scores | TextScores:
        """Score the validation set. Whenever memory runs out, start again with batches of half the size."""
        batch_tokens, split_factor = min(VALIDATION_BATCH_TOKENS, self._replica.max_search_tokens()), 1
        while split_factor <= batch_tokens:
            with suppress(MemoryError):
                return self._replica.score(batch_tokens // split_factor)
            kernels.release_memory()
            split_factor *= 2
            metrics.write(EventKind.SPLIT, step, factor=split_factor, during="validation")
            log.info("Out of memory in validation: its batches are split %d ways.", split_factor)
        raise TrainingError("There is not enough memory to validate even one sentence. The checkpoint is saved.")

    def _result(self, step: int, scores: Scores | TextScores | None, training_loss: float | None) -> Best | None:
        """Return what the weights are compared by: the validation metric, or the training loss if there is no set."""
        if scores:
            score = getattr(scores, self._metric)
            chrf = scores.chrf if isinstance(scores, Scores) and self._metric == "bleu" else None
            return Best(step=step, metric=self._metric, score=score or 0.0, loss=scores.loss or 0.0, chrf=chrf)
        if training_loss is not None:
            return Best(step=step, metric=self._metric, score=training_loss, loss=training_loss)
        return None

    def _write_events(
        self,
        metrics: Metrics,
        step: int,
        scores: Scores | TextScores | None,
        samples: list[dict[str, str]],
        best: Best | None,
    ) -> None:
        """Write a `summary` event, and a `valid` event if there is a validation set.

        A `valid` event has exactly the keys of `s2s valid --json`, so the other facts for a report go in the summary.
        The summary comes first, because scripts take a finished run's scores from the last line.
        """
        metrics.write(
            EventKind.SUMMARY,
            step,
            metric=self._metric,
            best_step=best.step if best else None,
            model=self._loaded.summary().removesuffix("."),
            text_sha256=self._replica.evaluator.text_sha256 if scores else None,
            target_tokens=self.tokens if scores else None,
            samples=samples,
        )
        if scores:
            metrics.write(EventKind.VALID, step, **scores.as_dict())
