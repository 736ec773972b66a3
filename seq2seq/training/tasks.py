"""What differs between training on pairs and training on running text: the data, its order, and the examination."""

import functools
import hashlib
import json
import logging
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from seq2seq import files, kernels
from seq2seq.config.settings import Settings
from seq2seq.config.sizing import Workload
from seq2seq.data.batch_sampler import BatchSampler
from seq2seq.data.lm_sampler import LMSampler
from seq2seq.data.prepare import PairPreparation
from seq2seq.data.prepare_monolingual import MonolingualPreparation
from seq2seq.data.prepared import TokenizerOrigin
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.evaluation import TestSet, read_test_pairs
from seq2seq.inference.generation import continue_text
from seq2seq.inference.perplexity import TestText, TextScores, read_test_text
from seq2seq.inference.translator import SPARE_TOKENS, SearchOptions, Translator
from seq2seq.kernels import Workers
from seq2seq.search.sampling import SamplingOptions
from seq2seq.storage.loaded_model import LoadedModel, TextProfile
from seq2seq.tasks.base import Evaluator, TrainingSampler
from seq2seq.training.plan import Plan
from seq2seq.training.run_folder import RunFolder

log = logging.getLogger(__name__)

_SAMPLES = 3
_LOGGED_CHARACTERS, _RECORDED_CHARACTERS = 200, 5000  # of a sample's text, in the log and in metrics.jsonl
_WORD_TOKENS = 32  # at most, on average, in a source of a word list


class TranslationTask:
    def __init__(self, plan: Plan, folder: RunFolder, origin: TokenizerOrigin, threads: int) -> None:
        settings, self._plan = plan.settings, plan
        self._valid = read_test_pairs(plan.valid_corpora, settings.data.lowercase) if plan.valid_corpora else None
        data = PairPreparation(plan.train_corpora, settings.data).open(folder.data, origin, threads)
        self.tokenizers, self._store = data.tokenizers, data.store
        self.start_token = data.tokenizers.target.start
        store, target = data.store, data.tokenizers.target
        word_list = data.tokenizers.source.type == "char" and store.source.tokens <= _WORD_TOKENS * len(store)
        self.workload = Workload(len(store), store.source.tokens, store.target.tokens, target.size, word_list)
        if settings.data.valid is None and data.held_out:
            self._valid = [source for source, _ in data.held_out], [target for _, target in data.held_out]
            log.info("Validating on %d pairs that are held out of training, in %s.", len(data.held_out), folder.data)
        log.info("Data: %s pairs, %s target tokens.", f"{len(store):,}", f"{store.target.tokens:,}")

    def profile(self) -> TextProfile:
        plan, store, parent = self._plan, self._store, self._plan.parent
        sample = np.arange(0, len(store), len(store) // 100_000 + 1)
        sources, targets = store.source.lengths(sample) - 1, store.target.lengths(sample) - 1
        # Nearly every training target is within this ratio of its source. The rest are taken for noise.
        ratio = float(np.quantile((targets - SPARE_TOKENS / 2) / np.maximum(sources, 1), 0.999, method="higher"))
        return TextProfile(
            lowercase=plan.settings.data.lowercase,
            source_lang=plan.reading.source_lang,
            target_lang=plan.reading.target_lang,
            columns=plan.reading.columns if plan.reading.has_features else None,
            longest_source=max(int(sources.max()), parent.text.longest_source if parent else 1),
            length_ratio=min(10_000, max(round(ratio, 2), parent.text.length_ratio if parent else 2.0)),
        )

    def order(self, settings: Settings, loaded: LoadedModel) -> TrainingSampler:
        weights, train = [corpus.weight for corpus in settings.data.train], settings.train
        block = settings.data.shuffle_block
        return BatchSampler(
            self._store, weights, settings.seed, block, tokens=train.batch_tokens, sentences=train.batch_sentences
        )

    def evaluator(self) -> Callable[[LoadedModel, Workers], Evaluator]:
        return functools.partial(_TranslationEvaluator, self._valid, self._plan.settings.data.max_length)


class _TranslationEvaluator:
    """Searches greedily, which ranks checkpoints much as a beam does in a fraction of the time."""

    def __init__(
        self, valid: tuple[list[str], list[str]] | None, longest: int, loaded: LoadedModel, workers: Workers
    ) -> None:
        test_set = TestSet(loaded, valid[0], [valid[1]]) if valid else None
        if test_set and (long := sum(length > longest for length in test_set.longer_sides)):
            log.warning("%d validation pairs have a side longer than data.max_length. They are kept.", long)
        self._translator, self._test_set, self._workers = Translator(loaded, workers), test_set, workers
        self._hypotheses: list[str] = []
        self.tokens = test_set.target_tokens if test_set else 0
        # The pairs are sorted, since their order changes no score.
        self.text_sha256 = _sha256(json.dumps(sorted(zip(*valid, strict=True)) if valid else []))

    def score(self, batch_tokens: int) -> Scores:
        assert self._test_set
        options = SearchOptions(beam=1, batch_tokens=batch_tokens)
        self._hypotheses = [one.text for one in self._translator.translate(self._test_set.sources, options)]
        kernels.release_memory()  # scoring wants blocks of other sizes
        return self._test_set.evaluate(self._hypotheses, self._workers, batch_tokens)

    def show_samples(self, step: int) -> list[dict[str, str]]:
        if not self._test_set:
            return []
        rows = list(zip(self._test_set.sources, self._test_set.references[0], self._hypotheses, strict=True))
        samples = []
        for row in rows[:: math.ceil(len(rows) / _SAMPLES)]:
            logged = [_shortened(text, _LOGGED_CHARACTERS) for text in row]
            log.info("  source     %s\n  reference  %s\n  output     %s", *logged)
            source, reference, output = (_shortened(text, _RECORDED_CHARACTERS) for text in row)
            samples.append({"source": source, "reference": reference, "output": output})
        return samples

    def suits_bleu(self) -> bool:
        return self._test_set is not None and self._test_set.suits_bleu()


class LanguageTask:
    def __init__(self, plan: Plan, folder: RunFolder, origin: TokenizerOrigin, threads: int) -> None:
        settings, self._folder = plan.settings, folder
        train, valid = plan.train_corpora, plan.valid_corpora
        self._lowercase = settings.data.lowercase
        self._valid = read_test_text(valid, self._lowercase) if valid else []
        self._data = data = MonolingualPreparation(train, settings.data).open(folder.data, origin, threads)
        self.tokenizers = data.tokenizers
        self.start_token = data.tokenizers.target.encode(["\n"])[0][0]  # a text begins as a line does
        windows = -(-len(data.ids) // settings.model.context)
        self.workload = Workload(windows, 0, len(data.ids), data.tokenizers.target.size, False)
        if settings.data.valid is None and data.held_out:
            self._valid = [data.held_out]
            log.info(
                "Validating on %d characters that are held out of training, in %s.", len(data.held_out), folder.data
            )
        log.info("Data: %s tokens.", f"{len(data.ids):,}")

    def profile(self) -> TextProfile:
        return TextProfile(lowercase=self._lowercase)

    def order(self, settings: Settings, loaded: LoadedModel) -> TrainingSampler:
        train, context, data = settings.train, settings.model.context, self._data
        windows = train.batch_sentences or max(1, (train.batch_tokens or 0) // context)
        weights, carried = [corpus.weight for corpus in settings.data.train], loaded.language_model().carried_floats
        order = LMSampler(data.ids, data.corpus_sizes, weights, settings.seed, context, windows, carried)
        order.carried = loaded.network.kernels.asarray(order.carried)
        return order

    def evaluator(self) -> Callable[[LoadedModel, Workers], Evaluator]:
        return functools.partial(_LanguageEvaluator, self._valid, self._folder.samples)


class _LanguageEvaluator:
    def __init__(self, valid: list[str], folder: Path, loaded: LoadedModel, workers: Workers) -> None:
        text = TestText(loaded, valid) if valid else None
        self._loaded, self._text, self._workers, self._folder = loaded, text, workers, folder
        self.tokens = text.target_tokens if text else 0
        self.text_sha256 = _sha256("".join(valid))

    def score(self, batch_tokens: int) -> TextScores:
        assert self._text
        return self._text.evaluate(self._workers, batch_tokens)

    def show_samples(self, step: int) -> list[dict[str, str]]:
        length = 200 if self._loaded.tokenizers.target.type == "char" else 50
        options = (SamplingOptions(temperature=0.8, seed=seed) for seed in range(_SAMPLES))
        samples = ["".join(continue_text(self._loaded, "", length, one)) for one in options]
        self._folder.mkdir(exist_ok=True)
        files.write_bytes(self._folder / f"step-{step}.txt", ("\n\n-----\n\n".join(samples) + "\n").encode())
        log.info("Samples are in %s. One begins: %r", self._folder / f"step-{step}.txt", samples[0].strip()[:70])
        return [{"output": sample} for sample in samples]

    def suits_bleu(self) -> bool:
        return False


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _shortened(text: str, length: int) -> str:
    """The mark keeps a reader from thinking that the model dropped the end."""
    return text if len(text) <= length else f"{text[:length]}… [cut]"


Task = TranslationTask | LanguageTask
