"""What a run was asked to do, as each of its checkpoints stores it in state.json."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from seq2seq.config.choices import LIMITS, Choices
from seq2seq.config.loading import flatten, unflatten
from seq2seq.config.model import ModelConfig
from seq2seq.config.model_choices import settings_of
from seq2seq.config.settings import Settings
from seq2seq.errors import InputError
from seq2seq.tasks.base import Corpora


class Recipe(BaseModel):
    """The settings are by dotted key."""

    model_config = ConfigDict(frozen=True)

    settings: dict[str, Any]
    automatic: dict[str, Any]  # the value of each setting that the user has ever left open
    settled: dict[str, Any]  # what is in force instead of a setting, because of the data or the parent model
    train_digests: list[str]  # of each corpus's content
    valid_digests: list[str] | None  # None if the validation set is held out

    @classmethod
    def of(cls, choices: Choices, corpora: Corpora, settled: Mapping[str, Any]) -> Self:
        settings = flatten(choices.settings)
        left_open = {key: value for key, value in settings.items() if key not in choices.given and value is not None}
        is_held_out = choices.settings.data.valid is None
        return cls(
            settings=settings,
            automatic={**left_open, **choices.automatic},
            settled=dict(settled),
            train_digests=[corpus.digest for corpus in corpora.train],
            valid_digests=None if is_held_out else [corpus.digest for corpus in corpora.valid],
        )

    def in_force(self) -> Settings:
        """Return the settings as the run's config.yaml lists them."""
        return unflatten(self.settings | self.settled)

    def completed(self, config: ModelConfig) -> Self:
        """Add the model settings that are newer than the run, with the values that the run's own model has."""
        missing = {key: value for key, value in settings_of(config).items() if key not in self.settings}
        return self.model_copy(update={"settings": self.settings | missing, "automatic": self.automatic | missing})

    def problem(self) -> str | None:
        """Say what is wrong with the settings of a recipe that was read from a file, if anything is."""
        known = flatten(unflatten({"output": "run", "data.train": "corpus"})).keys()
        unknown = (self.settings | self.automatic | self.settled).keys() - known
        # A registered type's own keys are not checked: if its plugin is missing or has changed, that is no damage.
        plugin_keys = {key for key in unknown if key.startswith("model.") and self.settings.get("model.type")}
        if unknown := unknown - plugin_keys:
            return f"{min(unknown)} is not a setting"
        if missing := {*LIMITS, *self.automatic, *self.settled} - self.settings.keys():
            return f"{min(missing)} is missing"
        try:
            for values in ({}, self.automatic, self.settled):
                unflatten({key: value for key, value in (self.settings | values).items() if key not in plugin_keys})
        except InputError as error:
            return str(error).partition("\n")[0].removesuffix(".")
        return None
