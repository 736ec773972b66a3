"""What a translation run does with its validation set: score the weights, fit the confidence, and tune the search."""

import hashlib
import json
import logging
import math
from collections.abc import Mapping, Sequence

from seq2seq import kernels
from seq2seq.data.corpus import Pairs
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.calibrating import fit_confidence
from seq2seq.inference.confidence import is_word_list
from seq2seq.inference.evaluation import TestSet
from seq2seq.inference.options import TUNED, DecodingOptions
from seq2seq.inference.translator import Translator
from seq2seq.inference.tuning import MAX_SEARCHES, tune_search
from seq2seq.kernels import Workers
from seq2seq.storage.calibration import Calibration
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.search_defaults import SearchDefaults
from seq2seq.tasks.base import SAMPLES, TuningBudget

log = logging.getLogger(__name__)

_LOGGED_CHARACTERS = 200  # of a sample's text, in the log
_RECORDED_CHARACTERS = 5000  # and in metrics.jsonl
_MIN_RANKING_PAIRS = 50
_CALIBRATION_PAIRS, _MIN_CALIBRATION_PAIRS = 600, 100
_TUNING_PAIRS, _MIN_TUNING_PAIRS = 1000, 50  # of each language
_FEWEST_TO_CALIBRATE = 10  # Fewer pairs say less of a model than the default calibration does.
_BEAM_COST = 2  # A search with a beam takes about so many times as long as a validation.


class TranslationEvaluator:
    """Searches greedily, which ranks checkpoints much as a beam does, in a fraction of the time.

    `valid` has the pairs of each target language, or has them under None if the model has only one.
    """

    has_confidence = True

    def __init__(
        self, valid: Mapping[str | None, Pairs], max_length: int, loaded: LoadedModel, workers: Workers
    ) -> None:
        self._valid, self._loaded, self._workers = valid, loaded, workers
        self._pairs = [pair for pairs in valid.values() for pair in pairs]
        self.ranks_checkpoints = len(self._pairs) >= _MIN_RANKING_PAIRS
        self._hypotheses: list[str] = []
        # The pairs are sorted, since their order changes no score.
        self.text_sha256 = hashlib.sha256(json.dumps(sorted(self._pairs)).encode()).hexdigest()
        self._test_sets = {
            name: TestSet(loaded.for_language(name), [source for source, _ in pairs], [[target for _, target in pairs]])
            for name, pairs in valid.items()
        }
        self.tokens = sum(one.target_tokens for one in self._test_sets.values())
        # A pretrained translator has learnt where to end from far more text, and searching with it is slow.
        needs_tuning = not (is_word_list(loaded) or loaded.tokenizers.source.is_of_pretrained_translator)
        self.tunes_search = needs_tuning and any(len(pairs) >= _MIN_TUNING_PAIRS for pairs in valid.values())
        if too_long := sum(length > max_length for one in self._test_sets.values() for length in one.longer_sides):
            log.warning("%d validation pairs have a side longer than data.max_length. They are kept.", too_long)

    def score(self, batch_tokens: int) -> Scores:
        options, by_language, self._hypotheses = DecodingOptions(beam=1, batch_tokens=batch_tokens), {}, []
        translator = Translator(self._loaded, self._workers)  # It holds packed weights, which must not outlive this.
        for name, test_set in self._test_sets.items():
            hypotheses = [one.text for one in translator.for_language(name).translate(test_set.sources, options)]
            kernels.release_memory()  # Computing the loss needs blocks of other sizes than the search has left behind.
            by_language[name] = test_set.evaluate(hypotheses, self._workers, batch_tokens)
            self._hypotheses += hypotheses
        return Scores.mean(by_language)

    def show_samples(self, step: int) -> list[dict[str, str]]:
        samples = []
        for index in range(0, len(self._pairs), math.ceil(len(self._pairs) / SAMPLES) or 1):
            texts = (*self._pairs[index], self._hypotheses[index])
            logged = [_shortened(text, _LOGGED_CHARACTERS) for text in texts]
            log.info("  source     %s\n  reference  %s\n  output     %s", *logged)
            source, reference, output = (_shortened(text, _RECORDED_CHARACTERS) for text in texts)
            samples.append({"source": source, "reference": reference, "output": output})
        return samples

    def suits_bleu(self) -> bool:
        return bool(self._test_sets) and all(one.suits_bleu() for one in self._test_sets.values())

    def calibrate(self, best: LoadedModel, workers: Workers, batch_tokens: int, ranks: int) -> Calibration | None:
        if len(self._pairs) < _FEWEST_TO_CALIBRATE:
            log.info("The validation pairs are too few to fit the confidence, which stays a rough estimate.")
            return None
        stride = math.ceil(len(self._pairs) / max(_CALIBRATION_PAIRS // ranks, _MIN_CALIBRATION_PAIRS))
        pairs = {name: of_language[::stride] for name, of_language in self._valid.items()}
        fit = fit_confidence(Translator(best, workers), pairs, batch_tokens)
        if fit is None:
            return None
        good = "exactly right" if is_word_list(best) else "good (chrF 50 or more)"
        log.info("Fitted the confidence to validation outputs, of which %.0f%% are %s.", 100 * fit.good_share, good)
        return fit.calibration

    def tune_search(
        self, best: LoadedModel, workers: Workers, batch_tokens: int, budget: TuningBudget
    ) -> tuple[SearchDefaults, ...]:
        affordable = budget.passes * len(self._pairs) / (len(self._valid) * MAX_SEARCHES * _BEAM_COST)
        found = []
        for name, pairs in self._valid.items():
            # With too little time for all trials on enough pairs, the first few trials get enough.
            count = int(min(len(pairs), _TUNING_PAIRS, max(affordable, _MIN_TUNING_PAIRS)))
            if count < _MIN_TUNING_PAIRS:
                continue
            if affordable * MAX_SEARCHES < 3 * count:
                log.info("No time is left to tune the search, which keeps its usual options.")
                break
            translator, tokenizer = Translator(best.for_language(name), workers), self._test_sets[name].bleu_tokenizer
            seconds = budget.seconds / len(self._valid)
            usual, tuned = tune_search(translator, _spread(pairs, count), tokenizer, batch_tokens, seconds)
            what = f"Tuned the search{f' into {name}' if name else ''} on {count} validation pairs"
            if tuned is usual:
                log.info("%s: the usual options are as good as any.", what)
                continue
            found.append(tuned.defaults)
            log.info(
                "%s. Its default is now %s: BLEU %.1f → %.1f, chrF %.1f → %.1f, length ratio %.3f → %.3f.",
                *(what, as_flags(tuned.defaults), usual.bleu, tuned.bleu, usual.chrf, tuned.chrf),
                *(usual.word_ratio, tuned.word_ratio),
            )
        return tuple(found)


def as_flags(defaults: SearchDefaults) -> str:
    """Return words such as "--length-penalty 2 --no-repeat-ngram 3"."""
    changed = defaults.model_dump(include=set(TUNED), exclude_defaults=True)
    return " ".join(f"--{name.replace('_', '-')} {value:g}" for name, value in changed.items())


def _spread(pairs: Pairs, count: int) -> Sequence[tuple[str, str]]:
    return [pairs[index * len(pairs) // count] for index in range(count)]


def _shortened(text: str, length: int) -> str:
    """Cut a long text, and mark the cut, so that a reader does not think that the model dropped the end."""
    return text if len(text) <= length else f"{text[:length]}… [cut]"
