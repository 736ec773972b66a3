"""The options of a translation, as the pipeline takes them. keywords.py makes them from a caller's arguments."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq.inference.glossary import Glossary
    from seq2seq.inference.memory import Memory
    from seq2seq.search.sampling import SamplingOptions
    from seq2seq.storage.search_defaults import SearchDefaults
    from seq2seq.text.placeholders import Placeholders

MAX_BEAM = 1000
TUNED = ("length_penalty", "no_repeat_ngram", "min_length_ratio")  # the options that a model may have defaults for

# An output may have this many tokens beyond its ratio to the source, since the ratio says little about short lines.
SPARE_TOKENS = 10
UNCOUNTED_TOKENS = 2  # For the same reason, so many tokens of a source do not count for --min-length-ratio.


@dataclass(frozen=True)
class DecodingOptions:
    """Checked options, with the glossary and the memory already read. Any number of calls and threads may share one."""

    beam: int = 5
    length_penalty: float | None = None  # For this and the next two, None stands for the model's default.
    no_repeat_ngram: int | None = None  # 0 allows any repeat.
    min_length_ratio: float | None = None
    nbest: int = 1
    max_length: int | None = None  # the most tokens in an output; by default, the source's length decides
    batch_tokens: int | None = None  # the most source tokens in a batch
    split_sentences: bool = False
    alignment: bool = False
    raw: bool = False  # whether to do without the model's protections for real text
    guard: bool = False  # whether a model that has none gets those that need no training
    min_confidence: float | None = None
    sampling: SamplingOptions | None = None  # None means beam search
    placeholders: Placeholders | None = None
    glossary: Glossary | None = None
    memory: Memory | None = None

    def __post_init__(self) -> None:
        _check_count("--beam", self.beam, MAX_BEAM)
        _check_count("--nbest", self.nbest, MAX_BEAM)
        if self.max_length is not None:
            _check_count("--max-length", self.max_length, 10**5)
        if self.batch_tokens is not None:
            _check_count("--batch-tokens", self.batch_tokens, 10**9)
        if self.no_repeat_ngram is not None:
            _check_count("--no-repeat-ngram", self.no_repeat_ngram, 100, least=0)
        _check_number("--length-penalty", self.length_penalty, -10, 10)
        _check_number("--min-length-ratio", self.min_length_ratio, 0, 100)
        _check_number("--min-confidence", self.min_confidence, 0, 1)
        if self.sampling and self.min_length_ratio:
            raise InputError("--min-length-ratio is for beam search, and cannot go with --sample.")
        if self.raw and self.guard:
            raise InputError("--raw turns the protections for real text off, and --guard on. Give one of them.")
        if self.sampling and (self.placeholders or self.glossary):
            raise InputError(
                "--sample cannot go with --placeholders, --protect or --glossary, which need beam search. For several "
                "translations that keep to them, give --nbest without --sample."
            )

    def with_defaults(self, tuned: SearchDefaults | None) -> DecodingOptions:
        """Fill in what is left open. The defaults were tuned for a beam, and --raw does without them."""
        if tuned is None or self.raw or self.sampling or self.width == 1:
            return self
        return replace(self, **{name: getattr(tuned, name) for name in TUNED if getattr(self, name) is None})

    @property
    def penalty(self) -> float:
        """The length penalty in force."""
        return 1.0 if self.length_penalty is None else self.length_penalty

    @property
    def width(self) -> int:
        """The number of hypotheses that the search keeps for each sentence."""
        return self.nbest if self.sampling else max(self.beam, self.nbest)


def _check_count(flag: str, value: object, limit: int, least: int = 1) -> None:
    if not (isinstance(value, numbers.Integral) and least <= int(value) <= limit):
        raise InputError(f"{flag} must be a whole number from {least} to {limit}, not {value!r}.")


def _check_number(flag: str, value: object, least: int, most: int) -> None:
    if not (value is None or (isinstance(value, numbers.Real) and least <= float(value) <= most)):
        raise InputError(f"{flag} must be a number from {least} to {most}, not {value!r}.")
