"""Translation: learning to write a target from a source, on pairs."""

import functools
import hashlib
import json
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seq2seq import kernels, machine
from seq2seq.config import choices, sizing
from seq2seq.config.loading import Tree, flatten, unflatten
from seq2seq.config.model import ModelConfig
from seq2seq.config.settings import DataSettings, Settings
from seq2seq.data.audit import Audit, audit
from seq2seq.data.batch_sampler import BatchSampler
from seq2seq.data.corpus import open_corpora
from seq2seq.data.evidence import choose_protections
from seq2seq.data.prepare import PairPreparation, read_held_out
from seq2seq.data.prepared import TokenizerOrigin
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.calibrating import fit_confidence
from seq2seq.inference.confidence import is_word_list
from seq2seq.inference.evaluation import TestSet
from seq2seq.inference.evaluation_files import read_test_pairs
from seq2seq.inference.options import SPARE_TOKENS, DecodingOptions
from seq2seq.inference.translator import Translator
from seq2seq.kernels import Workers
from seq2seq.nn.network import Network
from seq2seq.storage.calibration import Calibration
from seq2seq.storage.loaded_model import LoadedModel, TextProfile
from seq2seq.tasks.base import (
    SAMPLES,
    VALIDATION_BATCH_TOKENS,
    Corpora,
    EvaluatorFactory,
    Task,
    TrainingData,
    TrainingSampler,
)

log = logging.getLogger(__name__)

_LOGGED_CHARACTERS = 200  # of a sample's text, in the log
_RECORDED_CHARACTERS = 5000  # and in metrics.jsonl
_MAX_WORD_LENGTH = 32  # A corpus is a word list if its sources have at most so many characters on average.
_CALIBRATION_PAIRS, _MIN_CALIBRATION_PAIRS = 600, 100
_PROFILED_PAIRS = 100_000


class TranslationTask(Task):
    name = "translation"
    model_noun = "translation model"
    score_names = Scores._fields

    def defaults(self, given: Mapping[str, Any], parent: ModelConfig | None) -> Tree:
        automatic: Tree = {"data.protections": "auto"}
        vectors = given.get("model.vectors", {})
        if vectors.get("source") or vectors.get("target"):  # Pretrained vectors are for whole words.
            automatic["data.tokenizer"] = {"source": {"type": "word"}, "target": {"type": "word"}}
        return automatic

    def check_settings(self, settings: Settings) -> None:
        """Every setting goes with translation."""

    def open_corpora(self, data: DataSettings) -> Corpora:
        return Corpora(*open_corpora(data))

    def prepare(
        self, settings: Settings, corpora: Corpora, folder: Path, origin: TokenizerOrigin, threads: int
    ) -> TrainingData:
        return _TranslationData(settings.data, corpora, folder, origin, threads)

    def validate_again(
        self, loaded: LoadedModel, workers: Workers, settings: Settings, corpora: Corpora, folder: Path
    ) -> Scores | None:
        data = settings.data
        valid = read_held_out(folder) if data.valid is None else _read_valid(corpora, data)
        if not valid:
            return None
        return _TranslationEvaluator(valid, data.max_length, loaded, workers).score(VALIDATION_BATCH_TOKENS)

    def audit(self, asked: Settings) -> Audit:
        # The tokenizer decides which pairs are too long, so it is chosen as `s2s train` would choose it.
        given = flatten(asked, given_only=True)
        in_force = choices.defaults(given, self) | given
        operations = None if "data.tokenizer" in in_force else sizing.operations(asked.train, _expected_power(asked))
        return audit(unflatten(in_force).data.with_corpora_of(asked.data), operations)

    def text_fields(self, loaded: LoadedModel) -> dict[str, Any]:
        return loaded.text.model_dump(mode="json", exclude_none=True, exclude={"has_lexicon"})


class _TranslationData(TrainingData):
    def __init__(
        self, settings: DataSettings, corpora: Corpora, folder: Path, origin: TokenizerOrigin, threads: int
    ) -> None:
        self._settings, self._reading = settings, corpora.reading
        self._valid = _read_valid(corpora, settings)  # first, so that a mistake in it shows before the long pass
        prepared = PairPreparation(corpora.train, settings).open(folder, origin, threads)
        if settings.valid is None and prepared.held_out:
            self._valid = prepared.held_out
            log.info("Validating on %d pairs that are held out of training, in %s.", len(self._valid), folder)

        self._store = store = prepared.store
        self._evidence, self._lexicon = prepared.evidence, prepared.lexicon
        self.tokenizers = prepared.tokenizers
        self.start_token = self.tokenizers.target.start
        has_short_sources = store.source.tokens <= _MAX_WORD_LENGTH * len(store)
        self.statistics = sizing.CorpusStatistics(
            examples=len(store),
            source_tokens=store.source.tokens,
            target_tokens=store.target.tokens,
            vocab_size=self.tokenizers.target.size,
            word_list=self.tokenizers.source.splits_into_characters and has_short_sources,
        )
        log.info("Data: %s pairs, %s target tokens.", f"{len(store):,}", f"{store.target.tokens:,}")

    def model_of(self, network: Network, parent: LoadedModel | None) -> LoadedModel:
        profile, lexicon = self._text_profile(parent.text if parent else None), self._lexicon
        if not self._evidence:
            return LoadedModel(network, self.tokenizers, profile)
        ratio = self._evidence.character_ratio
        if parent:  # Nobody knows what a parent with no lexicon has seen, so its child has none either.
            lexicon = parent.lexicon.merged(lexicon) if parent.lexicon and lexicon else parent.lexicon
            if parent.lexicon and not self._evidence.are_sentences:  # A list of terms says little about sentences.
                ratio = parent.text.character_ratio or ratio
        inherited = parent.text.protections if parent else None
        choice = choose_protections(self._evidence, self._settings.protections, inherited, has_lexicon=bool(lexicon))
        log.info("%s", choice.account)
        facts = {"protections": choice.on, "character_ratio": ratio}
        profile = profile.model_copy(update={**facts, "has_lexicon": lexicon is not None})
        return LoadedModel(network, self.tokenizers, profile, lexicon=lexicon)

    def _text_profile(self, parent: TextProfile | None) -> TextProfile:
        store, reading = self._store, self._reading
        sample = np.arange(0, len(store), len(store) // _PROFILED_PAIRS + 1)
        source_lengths = store.source.lengths(sample) - 1  # without EOS
        target_lengths = store.target.lengths(sample) - 1
        # 99.9% of the training targets are within this ratio of their sources. The rest are taken for noise.
        ratios = (target_lengths - SPARE_TOKENS / 2) / np.maximum(source_lengths, 1)
        ratio = float(np.quantile(ratios, 0.999, method="higher"))
        return TextProfile(
            lowercase=self._settings.lowercase,
            source_lang=reading.source_lang,
            target_lang=reading.target_lang,
            columns=reading.columns if reading.has_features else None,
            longest_source=max(int(source_lengths.max()), parent.longest_source if parent else 1),
            length_ratio=min(10_000, max(round(ratio, 2), parent.length_ratio if parent else 2.0)),
        )

    def sampler(self, settings: Settings, loaded: LoadedModel) -> TrainingSampler:
        return BatchSampler(
            self._store,
            [corpus.weight for corpus in settings.data.train],
            settings.seed,
            settings.data.shuffle_block,
            tokens=settings.train.batch_tokens,
            sentences=settings.train.batch_sentences,
        )

    def evaluator_factory(self, samples_folder: Path) -> EvaluatorFactory:
        return functools.partial(_TranslationEvaluator, self._valid, self._settings.max_length)


class _TranslationEvaluator:
    """Searches greedily, which ranks checkpoints much as a beam does, in a fraction of the time."""

    has_confidence = True

    def __init__(
        self, valid: Sequence[tuple[str, str]], max_length: int, loaded: LoadedModel, workers: Workers
    ) -> None:
        self._valid, self._workers = valid, workers
        self._translator = Translator(loaded, workers)
        self._hypotheses: list[str] = []
        self._test_set: TestSet | None = None
        self.tokens = 0
        # The pairs are sorted, since their order changes no score.
        self.text_sha256 = hashlib.sha256(json.dumps(sorted(valid)).encode()).hexdigest()
        if valid:
            self._test_set = TestSet(loaded, [source for source, _ in valid], [[target for _, target in valid]])
            self.tokens = self._test_set.target_tokens
            if too_long := sum(length > max_length for length in self._test_set.longer_sides):
                log.warning("%d validation pairs have a side longer than data.max_length. They are kept.", too_long)

    def score(self, batch_tokens: int) -> Scores:
        assert self._test_set
        options = DecodingOptions(beam=1, batch_tokens=batch_tokens)
        self._hypotheses = [one.text for one in self._translator.translate(self._test_set.sources, options)]
        kernels.release_memory()  # Computing the loss needs blocks of other sizes than the search has left behind.
        return self._test_set.evaluate(self._hypotheses, self._workers, batch_tokens)

    def show_samples(self, step: int) -> list[dict[str, str]]:
        if not self._valid:
            return []
        samples = []
        for index in range(0, len(self._valid), math.ceil(len(self._valid) / SAMPLES)):
            texts = (*self._valid[index], self._hypotheses[index])
            logged = [_shortened(text, _LOGGED_CHARACTERS) for text in texts]
            log.info("  source     %s\n  reference  %s\n  output     %s", *logged)
            source, reference, output = (_shortened(text, _RECORDED_CHARACTERS) for text in texts)
            samples.append({"source": source, "reference": reference, "output": output})
        return samples

    def suits_bleu(self) -> bool:
        return self._test_set is not None and self._test_set.suits_bleu()

    def calibrate(self, best: LoadedModel, workers: Workers, batch_tokens: int, ranks: int) -> Calibration | None:
        wanted = max(_CALIBRATION_PAIRS // ranks, _MIN_CALIBRATION_PAIRS)
        pairs = self._valid[:: math.ceil(len(self._valid) / wanted)]
        fit = fit_confidence(Translator(best, workers), pairs, batch_tokens)
        if fit is None:
            return None
        good = "exactly right" if is_word_list(best) else "good (chrF 50 or more)"
        log.info("Fitted the confidence to validation outputs, of which %.0f%% are %s.", 100 * fit.good_share, good)
        return fit.calibration


def _read_valid(corpora: Corpora, settings: DataSettings) -> list[tuple[str, str]]:
    """Return the pairs of data.valid, or none if it names no corpus."""
    if not corpora.valid:
        return []
    return list(zip(*read_test_pairs(corpora.valid, settings.lowercase), strict=True))


def _expected_power(settings: Settings) -> int:
    """Return how many threads a run with these settings would count on. No device is opened."""
    if settings.device == "cpu":
        return settings.threads or machine.usable_cores()
    return sizing.power(settings.device.count(",") + 1, settings.device)


def _shortened(text: str, length: int) -> str:
    """Cut a long text, and mark the cut, so that a reader does not think that the model dropped the end."""
    return text if len(text) <= length else f"{text[:length]}… [cut]"
