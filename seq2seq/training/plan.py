"""A run's settings, with the user's silences filled in, and the data that they point to."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from seq2seq.config import choices, sizing
from seq2seq.config.loading import Tree, flatten, unflatten
from seq2seq.config.settings import Settings
from seq2seq.data.corpus import open_corpora
from seq2seq.data.monolingual import open_monolingual
from seq2seq.data.prepared import TokenizerOrigin
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.errors import InputError
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.model_folder import find_model, read_model


class Recipe(BaseModel):
    """What a run was asked to do. Settings are by dotted key."""

    settings: dict[str, Any]
    automatic: dict[str, Any]  # the value of each setting that the user has ever left open
    settled: dict[str, Any]  # what is in force instead of a setting, because of the data or the parent model
    train_digests: list[str]
    valid_digests: list[str] | None  # None: held out

    def problem(self) -> str | None:
        """Say what is wrong with the settings of a recipe that was read from a file, if anything is."""
        known = flatten(unflatten({"output": "run", "data.train": "corpus"})).keys()
        if unknown := (self.settings | self.automatic | self.settled).keys() - known:
            return f"{min(unknown)} is not a setting"
        if missing := {*choices.LIMITS, *self.automatic, *self.settled} - self.settings.keys():
            return f"{min(missing)} is missing"
        try:
            for values in ({}, self.automatic, self.settled):
                unflatten(self.settings | values)
        except InputError as error:
            return str(error).partition("\n")[0].removesuffix(".")
        return None


class Plan:
    """Making one finds the mistakes that show without a whole pass over the corpora."""

    def __init__(self, asked: Settings, earlier: Recipe | None) -> None:
        self.given = flatten(asked, given_only=True)
        self.parent: LoadedModel | None = None
        self._settled: Tree = {}
        if earlier:
            # A setting that is newer than the run keeps its plain default, which is what the run has had.
            known = {key: value for key, value in choices.choose(self.given, None).items() if key in earlier.settings}
            self._automatic = known | earlier.automatic
            if not any(key in self.given for key in choices.LIMITS):  # leaving them out does not lift them
                self._automatic |= {key: earlier.settings[key] for key in choices.LIMITS}
            # The run's own config.yaml gives what was in force, and means by it what was asked for at first.
            for key, value in flatten(asked).items():
                if key in self.given and (key, value) in earlier.settled.items():
                    self.given[key] = earlier.settings[key]
        else:
            self.parent = _read_parent(asked)
            self._automatic = choices.choose(self.given, self.parent.network.config if self.parent else None)
            if self.parent:
                self._automatic["data.lowercase"] = self.parent.text.lowercase
                if self.parent.text.columns:
                    self._automatic["data.columns"] = self.parent.text.columns
        self.settings = choices.resolve(self.given, self._automatic)
        opener = open_monolingual if self.settings.task == "lm" else open_corpora
        self.train_corpora, self.valid_corpora, self.reading = opener(self.settings.data)
        if earlier:
            for corpus, digest in zip(self.train_corpora, earlier.train_digests, strict=False):
                corpus.read_as_before(digest)
            for corpus, digest in zip(self.valid_corpora, earlier.valid_digests or (), strict=False):
                corpus.read_as_before(digest)
        for path in filter(None, (self.settings.model.vectors.source, self.settings.model.vectors.target)):
            if not earlier and not Path(path).expanduser().is_file():
                raise InputError(f"model.vectors: {path} is not a file.")

    def choose(self, values: Tree) -> None:
        """Fill in settings that depend on the data, unless the user has given them."""
        self._automatic |= values
        self.settings = choices.resolve(self.given, self._automatic)

    def tokenizer_origin(self, saved: Tokenizers | None, threads: int) -> TokenizerOrigin:
        if saved:
            return TokenizerOrigin(saved)
        if self.parent:
            return TokenizerOrigin(self.parent.tokenizers, self.settings.train.extend_vocabulary)
        named = "data.tokenizer" in self.given or "data.tokenizer" in self._automatic
        return TokenizerOrigin(operations=None if named else sizing.operations(self.settings.train, threads))

    def settle(self, key: str, value: object) -> None:
        """Note what is in force for a setting, whatever was asked for."""
        self._settled[key] = value

    def in_force(self) -> Settings:
        return unflatten(flatten(self.settings) | self._settled)

    def recipe(self) -> Recipe:
        settings = flatten(self.settings)
        left_open = {key: value for key, value in settings.items() if key not in self.given and value is not None}
        return Recipe(
            settings=settings,
            automatic=left_open | self._automatic,
            settled=self._settled,
            train_digests=[corpus.digest for corpus in self.train_corpora],
            valid_digests=None if self.settings.data.valid is None else [c.digest for c in self.valid_corpora],
        )


def _read_parent(asked: Settings) -> LoadedModel | None:
    if not asked.train.init_from:
        return None
    try:
        parent = read_model(find_model(asked.train.init_from))
    except InputError as error:
        raise InputError(f"train.init_from: {error}") from None
    shape = parent.network.config
    if (asked.task == "lm") != (shape.encoder is None):
        kind, task = ("translation", "translation") if shape.encoder else ("language", "lm")
        raise InputError(f"train.init_from is a {kind} model, so task must be {task}.")
    limited = shape.context and shape.decoder == "transformer" and "context" in asked.model.model_fields_set
    if limited and asked.model.context > (shape.context or 0):
        raise InputError(f"model.context can be at most {shape.context}, that of the model in train.init_from.")
    if "lowercase" in asked.data.model_fields_set and asked.data.lowercase != parent.text.lowercase:
        raise InputError("data.lowercase differs from that of the model in train.init_from. Remove the setting.")
    return parent
