"""The model that a run is fine-tuned from: one of ours, or a pretrained one that is imported on the way."""

import logging
from itertools import islice
from typing import NamedTuple

from seq2seq import files, tasks
from seq2seq.config.choices import Inheritance
from seq2seq.config.settings import Settings
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.selection import Selection
from seq2seq.data.tokenizers.t5 import T5Tokenizer
from seq2seq.errors import InputError
from seq2seq.interop import importing, weights
from seq2seq.interop.pretrained import Pretrained, is_pretrained, shadowing_folder
from seq2seq.interop.task_choice import TaskChoice, with_task
from seq2seq.storage.loaded_model import WEIGHTS, LoadedModel
from seq2seq.storage.model_folder import find_model, read_model
from seq2seq.tasks.base import Corpora
from seq2seq.training import freezing

log = logging.getLogger(__name__)

_READ_PAIRS, _TRIED_PAIRS, _TRIED_CHARACTERS = 1000, 10, 200  # to find the task prefix that suits a corpus


class Parent(NamedTuple):
    loaded: LoadedModel
    sha256: str  # of the file of its weights
    download_seconds: float = 0.0

    def inheritance(self) -> Inheritance:
        text, lacks_characters = self.loaded.text, self.loaded.tokenizers.source.is_of_pretrained_translator
        return Inheritance(self.loaded.network.config, text.lowercase, text.columns, lacks_characters)

    def check_corpora(self, corpora: Corpora) -> None:
        if self.loaded.tokenizers.source.is_of_pretrained_translator and any(one.language for one in corpora.train):
            raise InputError(
                "A pretrained model is fine-tuned into one target language, and data.train has several. Train a model "
                "for each."
            )


def read_parent(asked: Settings) -> Parent | None:
    """Return the model in train.init_from, if there is one. Raise InputError if it does not go with the settings."""
    if not (name := asked.train.init_from):
        return None
    try:
        parent = _read(name)
    except InputError as error:
        raise InputError(f"train.init_from: {error}") from None
    loaded = parent.loaded
    tasks.of(loaded).check_fine_tuning(asked, loaded)
    if "lowercase" in asked.data.model_fields_set and asked.data.lowercase != loaded.text.lowercase:
        raise InputError("data.lowercase differs from that of the model in train.init_from. Remove the setting.")
    if asked.data.task_prefix and not isinstance(loaded.tokenizers.source, T5Tokenizer):
        raise InputError(f"data.task_prefix is for T5 models, and {name} is none. Remove the setting.")
    if not asked.train.extend_vocabulary:  # An extension may give the model a source embedding that its parent lacks.
        freezing.trainable_parameters(loaded.network, asked)  # A wrong pattern shows before the corpus is read.
    return parent


def _read(name: str) -> Parent:
    if is_pretrained(name):
        source = Pretrained(name)
        return Parent(importing.convert(source), files.sha256(weights.find(source)), source.download_seconds)
    try:
        folder = find_model(name)
    except InputError as error:
        if (owner := shadowing_folder(name)) is None:
            raise
        raise InputError(f"{error} The folder {owner} here keeps it from being taken for a name on the hub.") from None
    return Parent(read_model(folder), files.sha256(folder / WEIGHTS))


def for_corpus(parent: Parent, settings: Settings, corpora: Corpora) -> Parent:
    """Return the parent with the task prefix or the language tag that the corpus calls for."""
    loaded, reading = parent.loaded, corpora.reading
    task = TaskChoice(reading.source_lang, reading.target_lang, settings.data.task_prefix)
    source = loaded.tokenizers.source
    if isinstance(source, T5Tokenizer) and task.prefix is None and not (task.target_lang or source.prefix):
        task = task._replace(prefix=_likeliest_prefix(loaded, source, settings, corpora))
        log.info(
            "The corpus names no target language, so the task is guessed from its pairs. If the guess is wrong, "
            "check the order of the columns, give --source-lang and --target-lang, or set data.task_prefix."
        )
    return parent._replace(loaded=with_task(loaded, task, str(settings.train.init_from)))


def _likeliest_prefix(loaded: LoadedModel, source: T5Tokenizer, settings: Settings, corpora: Corpora) -> str:
    """Return that of the model's own prefixes, or the empty one, under which a few of the pairs have the least loss."""
    pairs = list(islice(Selection(settings.data).pairs(corpora.train[0]), _READ_PAIRS))
    pairs = pairs[:: len(pairs) // _TRIED_PAIRS + 1]
    if not pairs or not source.known_prefixes:
        return ""
    targets = PackedSequences.of(loaded.tokenizers.target.encode([pair.target[:_TRIED_CHARACTERS] for pair in pairs]))

    def log_probability(prefix: str) -> float:
        sources = source.changed(prefix=prefix).encode([pair.source[:_TRIED_CHARACTERS] for pair in pairs])
        return float(loaded.network.token_log_probs(Batch(PackedSequences.of(sources), targets)).sum())

    prefix = max(["", *source.known_prefixes], key=log_probability)
    loaded.network.drop_packed()
    return prefix
