"""What the rest of the toolkit knows of a tokenizer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from seq2seq.config.settings import TokenizerType


class Tokenizer(ABC):
    type: TokenizerType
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

    @abstractmethod
    def unwritable(self) -> list[int]:
        """The tokens that stand for no text, the end mark aside."""

    @abstractmethod
    def visible(self) -> list[int]:
        """Tokens of which any one keeps a line from being blank."""
