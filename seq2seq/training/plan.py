"""What is known of a run before its corpus is read: a draft of its settings, its parent, and where its data is."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from seq2seq import tasks
from seq2seq.config.choices import Choices, Measurements, choose
from seq2seq.config.pairs import Pairs
from seq2seq.config.settings import Settings
from seq2seq.errors import InputError
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.tasks.base import Corpora
from seq2seq.training import resuming
from seq2seq.training.parent import Parent, read_parent
from seq2seq.training.recipe import Recipe
from seq2seq.training.saved_pairs import pairs_as_files


@dataclass(frozen=True)
class Plan:
    """Making a plan finds the mistakes that show without a whole pass over the corpora, and writes nothing."""

    asked: Settings  # with the names of files in place of pairs in memory
    choices: Choices  # a new run's are a draft
    corpora: Corpora
    pairs_to_save: Mapping[Path, Pairs]
    parent: Parent | None = None  # the model in train.init_from, which only a new run reads
    resumed: LoadedModel | None = None  # the model in the checkpoint that the run resumes from

    def final_choices(self, measured: Measurements) -> Choices:
        """Return a new run's settings, now that its corpus is known."""
        inheritance = self.parent.inheritance() if self.parent else None
        return choose(self.asked, tasks.for_settings(self.asked), inheritance, measured)


def plan_new_run(given: Settings) -> Plan:
    asked, pairs_to_save = pairs_as_files(given)
    task, parent = tasks.for_settings(asked), read_parent(asked)
    draft = choose(asked, task, parent.inheritance() if parent else None)
    corpora = task.open_corpora(draft.settings.data.with_corpora_of(given.data))
    _check_other_files(given)
    if parent:
        parent.check_corpora(corpora)
    return Plan(asked, draft, corpora, pairs_to_save, parent=parent)


def plan_resumed_run(given: Settings, earlier: Recipe, resumed: LoadedModel) -> Plan:
    asked, pairs_to_save = pairs_as_files(given)
    task = tasks.for_settings(asked)
    choices = resuming.earlier_choices(asked, task, earlier)
    corpora = task.open_corpora(choices.settings.data.with_corpora_of(given.data))
    for side, digests in ((corpora.train, earlier.train_digests), (corpora.valid, earlier.valid_digests or [])):
        for corpus, digest in zip(side, digests, strict=False):
            corpus.read_as_before(digest)
    return Plan(asked, choices, corpora, pairs_to_save, resumed=resumed)


def _check_other_files(settings: Settings) -> None:
    """Raise InputError if a file of word vectors or of saved pairs is missing. Opening a corpus checks its own."""
    for path in (settings.model.vectors.source, settings.model.vectors.target):
        if path and not Path(path).expanduser().is_file():
            raise InputError(f"model.vectors: {path} is not a file.")
    for corpus in (*settings.data.train, *(settings.data.valid or ())):
        if corpus.pairs:
            next(iter(corpus.pairs), None)
