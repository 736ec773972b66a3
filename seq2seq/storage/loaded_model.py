"""A model in memory: its network, its tokenizers, and what it knows of its training text."""

import logging
from dataclasses import dataclass, replace

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, SerializeAsAny

from seq2seq.autodiff.tensor import array_of, is_quantized
from seq2seq.config.model import ModelConfig
from seq2seq.config.protections import Protection
from seq2seq.data.tokenizers.base import StoredType
from seq2seq.data.tokenizers.pair import Side, Tokenizers
from seq2seq.errors import InputError
from seq2seq.models.ensemble import Ensemble
from seq2seq.models.language_model import LanguageModel
from seq2seq.nn.encoder_decoder import EncoderDecoder
from seq2seq.nn.network import Network
from seq2seq.storage.calibration import Calibration
from seq2seq.storage.migrations import unused_fields, version_for
from seq2seq.storage.search_defaults import SearchDefaults
from seq2seq.storage.shortlist import Shortlist
from seq2seq.text.lexicon import Lexicon
from seq2seq.text.normalization import normalize
from seq2seq.text.special_tokens import Tags, TagSet, language_tag, with_tabbed_features

log = logging.getLogger(__name__)

CONFIG, WEIGHTS, LEXICON = "config.json", "model.safetensors", "lexicon.json"


class LanguageProfile(BaseModel):
    """The fields of `TextProfile` that differ between the target languages of a multilingual model."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    protections: tuple[Protection, ...] | None = None
    character_ratio: float | None = Field(default=None, gt=0, le=10_000)


class TextProfile(BaseModel):
    """What a model knows of the text that it was trained on."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    lowercase: bool = False
    source_lang: str | None = None
    target_lang: str | None = None
    columns: tuple[int | str, int | str] | None = None  # The columns are kept only if the source has features.
    longest_source: int = Field(default=1, ge=1)  # in tokens
    # An output may have about so many tokens for each token of its source.
    length_ratio: float = Field(default=1.0, gt=0, le=10_000)
    # The rest is only in version 2. With None here, nobody has asked the corpus which protections hold.
    protections: tuple[Protection, ...] | None = None
    has_lexicon: bool = False
    character_ratio: float | None = Field(default=None, gt=0, le=10_000)  # a typical target's length over its source's
    # A multilingual model has these, and no `target_lang` until `for_language` has picked one.
    target_langs: dict[str, LanguageProfile] = {}
    copies_letters: bool = False  # whether it was taught to copy markers in place of letters that it has never seen
    # If the vocabularies were extended, these are the sizes that the source's and the target's had at first.
    original_tokens: tuple[PositiveInt, PositiveInt] | None = None

    @property
    def far_longer(self) -> int:
        """A source with more tokens than this, counting EOS, is translated in pieces."""
        return self.longest_source * 5 // 4 + 10

    def as_source(self, line: str, keep_case: bool = False) -> str:
        """Normalise a line as the training sources were. If the model takes features, they may follow a tab."""
        if self.columns:
            line = with_tabbed_features(line)
        text = normalize(line, self.lowercase and not keep_case)
        return Tags((self.language_tag,)).attach(text) if self.target_langs else text

    @property
    def language_tag(self) -> str:
        """The prefix of each source, which is empty unless the model is multilingual."""
        return language_tag(self._language(self.target_lang)) if self.target_langs else ""

    def for_language(self, asked: str | None) -> "TextProfile":
        """Return the profile for translating into one of a multilingual model's languages. Other models ignore it."""
        if not self.target_langs:
            return self
        name = self._language(asked or self.target_lang)
        return self.model_copy(update={"target_lang": name, **dict(self.target_langs[name])})

    def warn_unless_into(self, asked: str) -> None:
        """Warn if this model of one target language is known to have another."""
        if self.target_lang not in (None, asked):
            from seq2seq.data import languages

            own, other = (languages.language(name) for name in (str(self.target_lang), asked))
            if own != other and languages.is_language(own) and languages.is_language(other):
                log.warning("This model translates into %s alone, and not into %s.", self.target_lang, asked)

    def _language(self, asked: str | None) -> str:
        if asked in self.target_langs:
            return asked
        from seq2seq.data import languages

        names = languages.listed(self.target_langs)
        if asked is None:
            raise InputError(f"This model translates into several languages. Choose one with --target-lang: {names}.")
        name = languages.model_name(asked)
        # The model's de serves for de-CH, but its old-norse does not serve for old-irish.
        if name not in self.target_langs and not languages.is_language(languages.language(name)):
            raise InputError(f"The model has no language '{asked}'. It has: {names}.")
        return languages.find(name, self.target_langs, "The model")


class FolderConfig(BaseModel):
    """The content of a model folder's config.json."""

    model_config = ConfigDict(extra="forbid")

    format_version: int = Field(ge=1)
    architecture: SerializeAsAny[ModelConfig]
    tokenizers: dict[Side, StoredType]
    text: TextProfile


@dataclass(frozen=True)
class LoadedModel:
    """All that a model folder holds."""

    network: Network
    tokenizers: Tokenizers
    text: TextProfile
    other_members: tuple[Network, ...] = ()  # In an ensemble, these are the networks of the other folders.
    device_replicas: tuple["LoadedModel", ...] = ()  # These are copies of the whole on further devices.
    lexicon: Lexicon | None = None  # of the training sources
    calibration: Calibration | None = None  # of the confidence; None until training has ended
    search_defaults: tuple[SearchDefaults, ...] = ()  # for each target language; none until training has ended
    shortlist: Shortlist | None = None  # None until training has ended, and if it has not proved harmless then

    def for_language(self, asked: str | None) -> "LoadedModel":
        """Return the model as one that translates into this language alone. It shares the weights."""
        return replace(self, text=self.text.for_language(asked)) if self.text.target_langs else self

    def check_translates(self) -> None:
        """Raise InputError if this is a language model, or an ensemble that has one."""
        if not all(isinstance(network, EncoderDecoder) for network in self.all_members()):
            raise InputError("This is a language model, which does not translate. `s2s sample` generates from it.")

    def translation_model(self) -> Ensemble:
        """Return the network, with any other members, for a search. A language model is refused."""
        self.check_translates()
        members = [
            [network for network in one.all_members() if isinstance(network, EncoderDecoder)]
            for one in (self, *self.device_replicas)
        ]
        return Ensemble(*members)

    def all_members(self) -> list[Network]:
        """Return every network that predicts: those of each folder, and of an ensemble within one."""
        return [part for network in (self.network, *self.other_members) for part in network.independent_parts()]

    def language_model(self) -> LanguageModel:
        """Return the network, to generate or score text. A translation model is refused."""
        if not isinstance(self.network, LanguageModel):
            raise InputError("This is a translation model, and not a language model. `s2s test` translates with it.")
        if self.other_members:
            raise InputError("Only translation models can form an ensemble. Give --model once.")
        return self.network

    @property
    def tag_set(self) -> TagSet:
        """The tags that this model's sources may have. Each piece of a long line gets the tags of its line."""
        prefixes = (*self.tokenizers.source.tags, *map(language_tag, self.text.target_langs))
        return TagSet(prefixes, features=bool(self.text.columns))

    @property
    def is_quantized(self) -> bool:
        return is_quantized(self.all_members()[0].output)

    def parameter_count(self) -> int:
        return sum(array_of(parameter).size for parameter in self.network.parameters().values())

    def summary(self) -> str:
        """Describe the model in one line, for the log and the report."""
        sides = self.tokenizers.sides()
        vocabularies = " and ".join(f"{side} {one.type} of {one.size:,}" for side, one in sides.items())
        return f"{self.network.config.describe()}; {vocabularies}; {self.parameter_count():,} parameters."

    def folder_config(self) -> FolderConfig:
        config, types = self.network.config, self.tokenizers.types()
        version = version_for(config, self.text)
        return FolderConfig(format_version=version, architecture=config, tokenizers=types, text=self.text)

    def small_files(self) -> dict[str, bytes]:
        """Return the files of the model's folder that do not change with its weights, by name."""
        config = self.folder_config().model_dump_json(indent=2, exclude=unused_fields(self.network.config, self.text))
        lexicon = {LEXICON: self.lexicon.to_bytes()} if self.lexicon else {}
        return {**self.tokenizers.files(), **lexicon, CONFIG: config.encode() + b"\n"}
