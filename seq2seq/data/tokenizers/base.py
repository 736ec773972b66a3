"""What the rest of the toolkit knows of a tokenizer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

from seq2seq.config.settings import TokenizerType

StoredType = TokenizerType | Literal["huggingface", "marian"]  # these only come with an imported model

_SURROGATE = re.compile("[\ud800-\udfff]")


def are_tokens(values: Sequence[object]) -> bool:
    """Tell whether these values from a file are text. JSON can spell half of a surrogate pair, which is not."""
    return all(isinstance(value, str) and not _SURROGATE.search(value) for value in values)


class Tokenizer(ABC):
    type: StoredType
    size: int
    unknown: int
    start: int
    end: int

    @abstractmethod
    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        """The ids of each normalised text, followed by the end mark."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """Text that has yet to be normalised."""

    @abstractmethod
    def to_bytes(self) -> bytes:
        """The content of its file."""

    def extended(self, texts: Sequence[str], marks: Sequence[str]) -> "Tokenizer":
        """With tokens added at the end for the characters of `texts` that it lacks, and for these marks."""
        return self

    def prefix(self, text: str) -> str:
        """The start of the text, if that is an instruction to the model, which each piece of the text needs too."""
        return ""

    @abstractmethod
    def tokens(self) -> list[str]:
        """As its own library spells them."""

    @abstractmethod
    def words(self) -> list[str | None]:
        """For each token, the whole word that it may stand for, if any."""

    @abstractmethod
    def suppressed_tokens(self, layout: bool = False) -> list[int]:
        """The tokens that stand for no text, the end mark aside. With `layout`, tabs and line ends are text."""

    @abstractmethod
    def visible(self) -> list[int]:
        """Tokens of which any one keeps a line from being blank."""
