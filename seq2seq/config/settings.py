"""Every setting of a training run, with its type and its default. docs/configuration.md describes them.

choices.py replaces some of these defaults, to suit the task, the corpus and the time. model_settings.py has `model`.
"""

import fnmatch
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from seq2seq.config.model_settings import ModelSettings
from seq2seq.config.pairs import PairsSetting
from seq2seq.config.protections import ProtectionsSetting
from seq2seq.config.section import Section
from seq2seq.config.units import (
    Amount,
    Bytes,
    Column,
    Count,
    Device,
    Duration,
    Encoding,
    Intervals,
    PathName,
    Positive,
    Share,
    Whole,
)

TokenizerType = Literal["bpe", "unigram", "word", "char"]
Metric = Literal["bleu", "chrf", "accuracy", "loss"]


def _checked_language(tag: str) -> str:
    if not 0 < len(tag.strip()) <= 40 or "⟨" in tag or "⟩" in tag:
        raise ValueError("should be a language's code or name, such as de")
    return tag


Language = Annotated[str, AfterValidator(_checked_language)]


class CorpusSettings(Section):
    """Where a corpus is: in one path that holds both sides, in two files of parallel lines, or in memory."""

    path: PathName | None = None
    source: PathName | None = None
    target: PathName | None = None
    pairs: PairsSetting | None = None
    weight: Annotated[Positive, Field(le=1e6)] = 1.0
    synthetic: bool = False  # whether a model wrote its sources, as in back-translation
    source_lang: Language | None = None  # These two take the place of data.source_lang and data.target_lang.
    target_lang: Language | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_bare_path(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"path": value}

    @model_validator(mode="after")
    def _has_both_sides(self) -> Self:
        places = [place for place in (self.path, self.source, self.pairs) if place is not None]
        if len(places) != 1 or (self.source is None) != (self.target is None):
            raise ValueError("needs either one path, or both source and target, or pairs")
        return self


# The keys of a corpus that say how it is trained on, and not where it is, with their names in messages.
OF_EACH_CORPUS = {
    "weight": "weights",
    "synthetic": "synthetic marks",
    "source_lang": "source languages",
    "target_lang": "target languages",
}


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Corpora = Annotated[list[CorpusSettings], BeforeValidator(_listed)]
# Patterns are sorted, so that a run resumes with them in any order.
Patterns = Annotated[
    tuple[Annotated[str, Field(min_length=1)], ...],
    BeforeValidator(_listed),
    AfterValidator(lambda patterns: tuple(sorted(patterns))),
]


class SideTokenizer(Section):
    type: TokenizerType = "bpe"
    vocab_size: Annotated[Count, Field(ge=4, le=2**24)] | None = None  # None lets the type and the text decide.
    path: PathName | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_bare_type(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value


class TokenizerSettings(SideTokenizer):
    """Both sides share one tokenizer, unless `source` or `target` is given. A side that is not given uses the rest."""

    source: SideTokenizer | None = None
    target: SideTokenizer | None = None


class ReadingSettings(Section):
    """The settings that say how to find the pairs in a file."""

    source_lang: str | None = None
    target_lang: str | None = None
    encoding: Encoding = "utf-8"
    columns: tuple[Column, Column] | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _split_columns(cls, value: Any) -> Any:
        columns = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
        if isinstance(columns, list | tuple) and len(columns) != 2:
            raise ValueError("should be two columns, the source's and the target's, such as 1,2")
        return columns

    @field_validator("columns")
    @classmethod
    def _count_from_one(cls, columns: tuple[int | str, int | str] | None) -> tuple[int | str, int | str] | None:
        if not columns:
            return columns
        source, target = columns
        if len(_joined(target)) > 1:
            raise ValueError("can join features to the source only, as in lemma+features,form")
        if any(isinstance(column, int) and column < 1 for column in (*_joined(source), target)):
            raise ValueError("are numbered from 1")
        return columns

    def encoding_of(self, path: Path) -> str:
        """Return the encoding that is given for this file, or else the one for all files. A later entry wins."""
        for_all, for_this = "utf-8", None
        for entry in [self.encoding] if isinstance(self.encoding, str) else self.encoding:
            file, _, name = entry.rpartition("=")
            if not file:
                for_all = name
            elif Path(file).expanduser().absolute() == path.absolute() or fnmatch.fnmatch(path.name, file):
                for_this = name
        return for_this or for_all

    @property
    def all_columns(self) -> list[int | str]:
        """The source's column, the target's, and then those of the source's features; or none if none are given."""
        if not self.columns:
            return []
        source, *features = _joined(self.columns[0])
        return [source, self.columns[1], *features]

    @property
    def has_features(self) -> bool:
        return len(self.all_columns) > 2


def _joined(column: int | str) -> list[int | str]:
    """Return the columns that are joined by plus signs: `lemma+features` is two columns, but `C++` is one."""
    names = [name.strip() for name in str(column).split("+")]
    if len(names) == 1 or not all(names):
        return [column]
    return [int(name) if name.isdecimal() else name for name in names]


class AugmentSettings(Section):
    """The pairs that are made from the corpus's own. The corpus decides on what is None."""

    made_up: Annotated[Amount, Field(le=100)] | None = None  # so many made-up examples are drawn for each real one
    stand_ins: bool | None = None  # whether pairs are repeated with markers for their placeholders and names

    @model_validator(mode="before")
    @classmethod
    def _from_a_word(cls, value: Any) -> Any:
        if isinstance(value, str) and value not in ("auto", "none"):
            raise ValueError("should be auto, none, or a mapping such as {made_up: 2}")
        return {"auto": {}, "none": {"made_up": 0, "stand_ins": False}}[value] if isinstance(value, str) else value


class DataSettings(ReadingSettings):
    train: Annotated[Corpora, Field(min_length=1)]
    valid: Corpora | None = None  # None holds a part of `train` out, and an empty list means no validation.
    lowercase: bool = False
    max_length: Count = 256
    tokenizer: TokenizerSettings = Field(default_factory=TokenizerSettings)
    drop_duplicates: bool = False
    max_length_ratio: Annotated[Amount, Field(ge=1)] | None = None
    shuffle_block: Count | None = None
    task_prefix: str | None = None  # what a T5 parent reads before each source, such as "summarize:"
    protections: ProtectionsSetting = "none"  # A new translation model gets "auto", and an older run keeps this.
    augment: AugmentSettings = AugmentSettings(made_up=0)  # likewise

    @field_validator("valid", mode="before")
    @classmethod
    def _none_means_no_validation(cls, value: Any) -> Any:
        return [] if isinstance(value, str) and value.lower() == "none" else value

    def with_corpora_of(self, other: "DataSettings") -> Self:
        """Return a copy with the corpora of `other`. It brings back pairs in memory, of which a dump keeps the name."""
        return self.model_copy(update={"train": other.train, "valid": other.valid})


class TrainSettings(Section):
    """choices.py and sizing.py replace several of these defaults for a new run, such as the optimizer and its rate."""

    batch_tokens: Count | None = 1024
    batch_sentences: Count | None = None
    optimizer: Literal["adam", "muon", "sgd"] = "adam"
    learning_rate: Amount = 0.006
    betas: tuple[Share, Share] = (0.9, 0.98)
    weight_decay: Amount = 0.1
    embedding_decay: Amount | None = None  # the weight decay of embeddings; None means weight_decay
    schedule: Literal["inverse_sqrt", "linear", "cosine", "constant"] = "linear"
    warmup_steps: Whole = 300
    schedule_start: Whole = 0
    precision: Literal["float32", "bfloat16"] = "float32"
    label_smoothing: Share = 0.1
    r_drop: Amount = 0.0
    sampled_softmax: Whole = 0  # The loss is over a batch's own tokens and about so many others; with 0, over all.
    lexical_start: bool = False  # whether a token's embedding starts near those of its likely translations
    average_steps: Count | None = None
    max_steps: Count | None = None
    max_epochs: Count | None = None
    max_time: Duration | None = None
    speed: Positive | None = None  # in billions of operations a second, of all threads; a new run is sized by it
    patience: Count | None = None
    clip_norm: Amount | None = 1.0
    clip_value: Amount | None = None
    gradient_per: Literal["token", "sentence"] = "token"
    checkpoint_every: Intervals | None = None
    keep_checkpoints: Count = 5
    keep_every: Duration | None = None
    metric: Metric = "bleu"
    log_every: Count = 100
    memory_limit: Bytes | None = None
    init_from: PathName | None = None
    extend_vocabulary: bool = False
    lora_rank: Whole = 0  # Above 0, each matrix is trained through a low-rank update.
    freeze: Patterns = ()  # A weight whose name matches one of these is not trained.

    @property
    def decays_to_zero(self) -> bool:
        return self.schedule in ("linear", "cosine")


class Settings(Section):
    task: Literal["translation", "lm"] = "translation"
    output: PathName
    seed: Whole = 1
    device: Device = "cpu"
    threads: Annotated[Count, Field(le=1024)] | None = None
    data: DataSettings
    model: ModelSettings = Field(default_factory=ModelSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
