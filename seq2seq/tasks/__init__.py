"""Translation and language modelling. Each task owns its data, its defaults, its validation and its carried state.

The trainer never asks which task it has. It finds the task here, and calls its methods: see base.py. A `Model` lies
below this package, and finds how to score a test set in inference/evaluators.py.
"""

from seq2seq.config import choices
from seq2seq.config.settings import Settings
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.tasks.base import Task
from seq2seq.tasks.language_model import LanguageModelTask
from seq2seq.tasks.translation import TranslationTask

_TASKS = {task.name: task for task in (TranslationTask(), LanguageModelTask())}


def named(name: str) -> Task:
    """Return the task for a value of the setting `task`."""
    return _TASKS[name]


def for_settings(settings: Settings) -> Task:
    """Return the task that these settings name."""
    return named(settings.task)


def of(loaded: LoadedModel) -> Task:
    """Return the task that this model was made for."""
    return named(loaded.network.config.task)


def settings_without_corpus(asked: Settings) -> Settings:
    """Return the settings of a model that is only to be drawn, for which no corpus is read."""
    return choices.choose_without_corpus(asked, for_settings(asked))
