"""The options of a translation, as the pipeline takes them. keywords.py makes them from a caller's arguments."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING

from seq2seq.errors import InputError

if TYPE_CHECKING:
    from seq2seq.inference.glossary import Glossary
    from seq2seq.inference.memory import Memory
    from seq2seq.search.sampling import SamplingOptions
    from seq2seq.text.placeholders import Placeholders

MAX_BEAM = 1000

# An output may have this many tokens beyond its ratio to the source, since the ratio says little about short lines.
SPARE_TOKENS = 10


@dataclass(frozen=True)
class DecodingOptions:
    """Checked options, with the glossary and the memory already read. Any number of calls and threads may share one."""

    beam: int = 5
    length_penalty: float = 1.0
    nbest: int = 1
    max_length: int | None = None  # the most tokens in an output; by default, the source's length decides
    batch_tokens: int | None = None  # the most source tokens in a batch
    no_repeat_ngram: int | None = None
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
            _check_count("--no-repeat-ngram", self.no_repeat_ngram, 100)
        if not (isinstance(self.length_penalty, numbers.Real) and abs(self.length_penalty) <= 10):
            raise InputError(f"--length-penalty must be a number from -10 to 10, not {self.length_penalty!r}.")
        if self.raw and self.guard:
            raise InputError("--raw turns the protections for real text off, and --guard on. Give one of them.")
        if not (isinstance(least := self.min_confidence, numbers.Real | None) and 0 <= float(least or 0) <= 1):
            raise InputError(f"--min-confidence must be a number from 0 to 1, not {least!r}.")
        if self.sampling and (self.placeholders or self.glossary):
            raise InputError(
                "--sample cannot go with --placeholders, --protect or --glossary, which need beam search. For several "
                "translations that keep to them, give --nbest without --sample."
            )

    @property
    def width(self) -> int:
        """The number of hypotheses that the search keeps for each sentence."""
        return self.nbest if self.sampling else max(self.beam, self.nbest)


def _check_count(flag: str, value: object, limit: int) -> None:
    if not (isinstance(value, numbers.Integral) and 1 <= int(value) <= limit):
        raise InputError(f"{flag} must be a whole number from 1 to {limit}, not {value!r}.")
