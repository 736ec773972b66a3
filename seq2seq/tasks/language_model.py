"""Language modelling: learning to predict the next token, on monolingual text."""

import functools
import hashlib
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seq2seq import files
from seq2seq.config.loading import Tree
from seq2seq.config.model import ModelConfig
from seq2seq.config.settings import DataSettings, Settings
from seq2seq.config.sizing import CorpusStatistics
from seq2seq.data.audit import Audit
from seq2seq.data.lm_sampler import LMSampler
from seq2seq.data.monolingual import open_monolingual
from seq2seq.data.prepare_monolingual import MonolingualPreparation, read_held_out
from seq2seq.data.prepared import TokenizerOrigin
from seq2seq.errors import InputError
from seq2seq.inference.evaluation_files import read_test_text
from seq2seq.inference.generation import continue_text
from seq2seq.inference.perplexity import TestText, TextScores
from seq2seq.kernels import Workers
from seq2seq.nn.network import Network
from seq2seq.search.sampling import SamplingOptions
from seq2seq.storage.loaded_model import LoadedModel, TextProfile
from seq2seq.tasks.base import (
    SAMPLES,
    VALIDATION_BATCH_TOKENS,
    Corpora,
    EvaluatorFactory,
    Task,
    TrainingData,
    TrainingSampler,
    TuningBudget,
)

log = logging.getLogger(__name__)

_FINE_TUNING_CONTEXT = 256  # the default, if the parent's is longer


class LanguageModelTask(Task):
    name = "lm"
    model_noun = "language model"
    score_names = TextScores._fields
    logs_smoothed_loss = True

    def defaults(self, given: Mapping[str, Any], parent: ModelConfig | None) -> Tree:
        automatic: Tree = {"train.label_smoothing": 0.0, "train.metric": "loss", "model.decoder_layers": 4}
        if parent and parent.context:
            automatic["model.context"] = min(parent.context, _FINE_TUNING_CONTEXT)
        return automatic

    def check_settings(self, settings: Settings) -> None:
        data, tokenizer = settings.data, settings.data.tokenizer
        if not all(corpus.path for corpus in (*data.train, *(data.valid or ()))):
            raise InputError(
                "With task lm, data.train and data.valid are text files, and have no source and target, nor pairs."
            )
        if any(corpus.synthetic for corpus in data.train):
            raise InputError("With task lm, no corpus can be synthetic, which is said of a translation's sources.")
        if tokenizer.type == "word" or tokenizer.source or tokenizer.target:
            raise InputError("With task lm, data.tokenizer is one tokenizer, of the type char, bpe or unigram.")
        if data.protections not in ("none", "auto"):
            raise InputError("With task lm, data.protections does not apply. It is for translation.")
        if (
            data.augment.made_up
            or data.augment.stand_ins
            or settings.train.sampled_softmax
            or settings.train.lexical_start
        ):
            raise InputError("data.augment, train.sampled_softmax and train.lexical_start do not apply to task lm.")
        if settings.train.metric != "loss":
            raise InputError(f"With task lm, train.metric can only be loss, not {settings.train.metric}.")
        if settings.model.vectors.source:
            raise InputError("A language model has no source. Name its vectors in model.vectors.target.")

    def check_fine_tuning(self, asked: Settings, parent: LoadedModel) -> None:
        super().check_fine_tuning(asked, parent)
        config = parent.network.config
        limit = config.context if config.decoder == "transformer" else None
        if limit and "context" in asked.model.model_fields_set and asked.model.context > limit:
            raise InputError(f"model.context can be at most {limit}, that of the model in train.init_from.")

    def open_corpora(self, data: DataSettings) -> Corpora:
        return Corpora(*open_monolingual(data))

    def prepare(
        self, settings: Settings, corpora: Corpora, folder: Path, origin: TokenizerOrigin, threads: int
    ) -> TrainingData:
        return _LanguageModelData(settings, corpora, folder, origin, threads)

    def validate_again(
        self, loaded: LoadedModel, workers: Workers, settings: Settings, corpora: Corpora, folder: Path
    ) -> TextScores | None:
        valid = [read_held_out(folder)] if settings.data.valid is None else _read_valid(corpora, settings.data)
        return TestText(loaded, valid).evaluate(workers, VALIDATION_BATCH_TOKENS) if any(valid) else None

    def audit(self, asked: Settings) -> Audit:
        raise InputError(
            "s2s check reports on pairs, and this config is of a language model. Training checks its text."
        )

    def text_fields(self, loaded: LoadedModel) -> dict[str, Any]:
        return {"lowercase": loaded.text.lowercase}


class _LanguageModelData(TrainingData):
    def __init__(
        self, settings: Settings, corpora: Corpora, folder: Path, origin: TokenizerOrigin, threads: int
    ) -> None:
        self._lowercase = settings.data.lowercase
        self._valid = _read_valid(corpora, settings.data)  # first, so that a mistake in it shows before the long pass
        self._prepared = prepared = MonolingualPreparation(corpora.train, settings.data).open(folder, origin, threads)
        if settings.data.valid is None and prepared.held_out:
            self._valid = [prepared.held_out]
            log.info(
                "Validating on %d characters that are held out of training, in %s.", len(prepared.held_out), folder
            )

        self.tokenizers = prepared.tokenizers
        self.start_token = self.tokenizers.target.encode(["\n"])[0][0]  # A text begins as a line does.
        self.statistics = CorpusStatistics(
            examples=math.ceil(len(prepared.ids) / settings.model.context),
            source_tokens=0,
            target_tokens=len(prepared.ids),
            vocab_size=self.tokenizers.target.size,
            word_list=False,
        )
        log.info("Data: %s tokens.", f"{len(prepared.ids):,}")

    def model_of(self, network: Network, parent: LoadedModel | None) -> LoadedModel:
        return LoadedModel(network, self.tokenizers, TextProfile(lowercase=self._lowercase))

    def sampler(self, settings: Settings, loaded: LoadedModel) -> TrainingSampler:
        train, context, prepared = settings.train, settings.model.context, self._prepared
        weights = [corpus.weight for corpus in settings.data.train]
        windows = train.batch_sentences or max(1, (train.batch_tokens or 0) // context)
        state_size = loaded.language_model().carried_floats
        sampler = LMSampler(prepared.ids, prepared.corpus_sizes, weights, settings.seed, context, windows, state_size)
        sampler.carried = loaded.network.kernels.asarray(sampler.carried)
        return sampler

    def evaluator_factory(self, samples_folder: Path) -> EvaluatorFactory:
        return functools.partial(_LanguageModelEvaluator, self._valid, samples_folder)


class _LanguageModelEvaluator:
    ranks_checkpoints = True
    has_confidence = tunes_search = False

    def __init__(self, valid: list[str], samples_folder: Path, loaded: LoadedModel, workers: Workers) -> None:
        self._loaded, self._workers, self._samples_folder = loaded, workers, samples_folder
        self._text = TestText(loaded, valid) if valid else None
        self.tokens = self._text.target_tokens if self._text else 0
        self.text_sha256 = hashlib.sha256("".join(valid).encode()).hexdigest()

    def score(self, batch_tokens: int) -> TextScores:
        assert self._text
        return self._text.evaluate(self._workers, batch_tokens)

    def show_samples(self, step: int) -> list[dict[str, str]]:
        length = 200 if self._loaded.tokenizers.target.splits_into_characters else 50  # in tokens
        samples = [
            "".join(continue_text(self._loaded, "", length, SamplingOptions(temperature=0.8, seed=seed)))
            for seed in range(SAMPLES)
        ]
        path = self._samples_folder / f"step-{step}.txt"
        self._samples_folder.mkdir(exist_ok=True)
        files.write_bytes(path, ("\n\n-----\n\n".join(samples) + "\n").encode())
        log.info("Samples are in %s. One begins: %r", path, samples[0].strip()[:70])
        return [{"output": sample} for sample in samples]

    def tune_search(self, best: LoadedModel, workers: Workers, batch_tokens: int, budget: TuningBudget) -> tuple[()]:
        return ()

    def calibrate(self, best: LoadedModel, workers: Workers, batch_tokens: int, ranks: int) -> None:
        """A language model has no confidence."""

    def suits_bleu(self) -> bool:
        return False


def _read_valid(corpora: Corpora, settings: DataSettings) -> list[str]:
    """Return the passages of data.valid, or none if it names no corpus."""
    return read_test_text(corpora.valid, settings.lowercase) if corpora.valid else []
