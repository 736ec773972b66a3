"""What the trainer and the commands ask of a task.

A run calls a task in this order: `defaults` and `check_settings` while the settings are chosen, `open_corpora`, and
then `prepare`. The `TrainingData` which that returns makes the run's sampler and its evaluator.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

from seq2seq.config.loading import Tree
from seq2seq.config.model import ModelConfig
from seq2seq.config.settings import DataSettings, ReadingSettings, Settings
from seq2seq.config.sizing import CorpusStatistics
from seq2seq.data.audit import Audit
from seq2seq.data.batch import Batch
from seq2seq.data.corpus import Corpus
from seq2seq.data.prepared import TokenizerOrigin
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.data.word_alignment import TokenTranslations
from seq2seq.errors import InputError
from seq2seq.evaluation.metrics import Scores
from seq2seq.inference.perplexity import TextScores
from seq2seq.kernels import Array, Workers
from seq2seq.nn.network import Network
from seq2seq.storage.calibration import Calibration
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.search_defaults import SearchDefaults
from seq2seq.storage.shortlist import Shortlist

SAMPLES = 3  # outputs that are shown at each validation
VALIDATION_BATCH_TOKENS = 2048  # unless memory is short


class Corpora(NamedTuple):
    train: list[Corpus]
    valid: list[Corpus]  # empty if the validation set is held out of `train`, or if there is none
    reading: ReadingSettings  # with the languages that the files name filled in


class TrainingSampler(Protocol):
    """The order of the training examples. A batch depends on its epoch and position alone, so a run can resume."""

    epoch_size: int  # in examples
    carried: Array  # the truncated-BPTT state, which passes from batch to batch and is saved with a checkpoint

    def batch(self, epoch: int, position: int) -> Batch: ...


class TuningBudget(NamedTuple):
    """The time that is left for tuning the search. It is infinite if the run has no time limit."""

    seconds: float
    passes: float  # how many validations would fit in it


class Evaluator(Protocol):
    """Scores one model on the validation set, whenever the trainer asks."""

    tokens: int  # of the validation set's targets; 0 if there is no validation set
    ranks_checkpoints: bool  # whether the set is large enough for that
    text_sha256: str  # of the validation text as it is scored, whatever file and format it came from
    has_confidence: bool  # whether the model's outputs have one, which `calibrate` then fits
    tunes_search: bool  # whether `tune_search` has anything to do

    def score(self, batch_tokens: int) -> Scores | TextScores: ...

    def show_samples(self, step: int) -> list[dict[str, str]]:
        """Log a few outputs, and return them. If there is a validation set, `score` has to be called first."""

    def suits_bleu(self) -> bool:
        """Tell whether the targets are long enough for BLEU to rank models."""

    def calibrate(self, best: LoadedModel, workers: Workers, batch_tokens: int, ranks: int) -> Calibration | None:
        """Fit the confidence of the run's best model to the validation set. Return None if there is nothing to fit.

        One of the `ranks` does this alone, with its own `workers`, and so has time for only a part of the set.
        """

    def tune_search(
        self, best: LoadedModel, workers: Workers, batch_tokens: int, budget: TuningBudget
    ) -> tuple[SearchDefaults, ...]:
        """Return the options of beam search that do better than the usual ones, for each language that has any."""


# Each replica makes an evaluator for its own copy of the model. The factory is sent to it, so it has to be picklable.
EvaluatorFactory = Callable[[LoadedModel, Workers], Evaluator]


class TrainingData(ABC):
    """A run's corpora as token ids, and its validation set."""

    tokenizers: Tokenizers
    start_token: int  # the decoder's first input
    statistics: CorpusStatistics

    @abstractmethod
    def model_of(self, network: Network, parent: LoadedModel | None) -> LoadedModel:
        """Return the network with the tokenizers, and with what it is to know of its text and of its parent's."""

    def translations(self, settings: Settings) -> TokenTranslations:
        """Return the likely translations of the source's tokens, by as many pairs as the run has time to align."""
        raise NotImplementedError("Only a task that has pairs can start from their translations.")

    def shortlist(self, best: LoadedModel, trained_tokens: int) -> Shortlist | None:
        """Make a shortlist for the run's best model, which is on the host. Return None if it would not pay."""
        return None

    @abstractmethod
    def sampler(self, settings: Settings, loaded: LoadedModel) -> TrainingSampler:
        """Return the sampler for the final settings. Its carried state is on the device of `loaded`."""

    @abstractmethod
    def evaluator_factory(self, samples_folder: Path) -> EvaluatorFactory:
        """Return the factory of the run's evaluators. They may write long samples to files in this folder."""


class Task(ABC):
    """All that differs between translation and language modelling. A task has no state of its own."""

    name: ClassVar[str]  # the value of the setting `task`
    model_noun: ClassVar[str]  # what messages call its models
    score_names: ClassVar[tuple[str, ...]]  # the keys of `s2s valid --json`
    logs_smoothed_loss: ClassVar[bool] = False

    @abstractmethod
    def defaults(self, given: Mapping[str, Any], parent: ModelConfig | None) -> Tree:
        """Return the task's automatic values, by dotted key. `parent` is the model that is fine-tuned, if any."""

    @abstractmethod
    def check_settings(self, settings: Settings) -> None:
        """Raise InputError if a setting does not go with this task."""

    def check_fine_tuning(self, asked: Settings, parent: LoadedModel) -> None:
        """Raise InputError unless `parent`, a model of this task, can be trained on with these settings."""
        if asked.task != self.name:
            raise InputError(f"train.init_from is a {self.model_noun}, so task must be {self.name}.")

    @abstractmethod
    def open_corpora(self, data: DataSettings) -> Corpora:
        """Find the corpora's files, without a whole pass over them."""

    @abstractmethod
    def prepare(
        self, settings: Settings, corpora: Corpora, folder: Path, origin: TokenizerOrigin, threads: int
    ) -> TrainingData:
        """Tokenise the corpora into `folder`, or reuse the token ids that are there."""

    @abstractmethod
    def validate_again(
        self, loaded: LoadedModel, workers: Workers, settings: Settings, corpora: Corpora, folder: Path
    ) -> Scores | TextScores | None:
        """Score a model as its run's validation did. Return None if there is no validation set.

        `folder` is the one that `prepare` was given. Nothing is written to it.
        """

    @abstractmethod
    def audit(self, asked: Settings) -> Audit:
        """Read the corpora as training would, and return the findings that `s2s check` reports."""

    @abstractmethod
    def text_fields(self, loaded: LoadedModel) -> dict[str, Any]:
        """Return the fields of the model's text profile that mean something for this task, for `s2s inspect`."""
