"""The interface that every tokenizer has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

from seq2seq.config.settings import TokenizerType
from seq2seq.data.lines import has_surrogate

StoredType = TokenizerType | Literal["huggingface", "marian", "t5"]  # the last three come only with an imported model


def are_tokens(values: Sequence[object]) -> bool:
    """Tell whether all these values from a JSON file are valid strings."""
    return all(isinstance(value, str) and not has_surrogate(value) for value in values)


class Tokenizer(ABC):
    """Maps text to token ids and back."""

    type: StoredType
    size: int  # the number of tokens in the vocabulary
    unknown: int  # the id of UNK, or -1 if there is none
    start: int  # the id of BOS
    end: int  # the id of EOS
    tags: tuple[str, ...] = ()  # the prefix tags that come with an imported vocabulary, such as >>deu<<
    is_of_pretrained_translator = False  # Such a one has no tokens for bytes, and gains no markers.
    writes_unknown = False  # whether the model's raw output may have UNK, which then decodes to nothing
    prefix_length = 0  # the number of tokens that `encode` puts before each text, such as T5's task prefix

    @property
    def splits_into_characters(self) -> bool:
        """Whether each token is one character, so that a space is a token too."""
        return False

    @property
    def splits_into_words(self) -> bool:
        """Whether each token is a whole word, so that decoding puts a space between any two."""
        return False

    @property
    def spells_any_text(self) -> bool:
        """Whether `encode` never gives UNK, because each byte has a token."""
        return False

    @abstractmethod
    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        """Return the token ids of each normalised text, followed by EOS."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """Return the text of these ids, which the caller still has to normalise."""

    def decode_all(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        return [self.decode(ids) for ids in sequences]

    @abstractmethod
    def to_bytes(self) -> bytes:
        """Return the content of the tokenizer's file."""

    def extended(self, texts: Sequence[str], special_tokens: Sequence[str]) -> "Tokenizer":
        """Return a tokenizer that also has the characters of `texts`, and these special tokens.

        New tokens are appended, so the old ones keep their ids.
        """
        return self

    @abstractmethod
    def tokens(self) -> list[str]:
        """Return the vocabulary in the order of its ids, spelt as the tokenizer's own library spells it."""

    @abstractmethod
    def words(self) -> list[str | None]:
        """Return, for each token, the whole word that it can stand for, or None if it is only a part of a word."""

    @abstractmethod
    def suppressed_tokens(self, layout: bool = False) -> list[int]:
        """Return the ids that a model must not generate because they stand for no text. EOS is not among them.

        With `layout`, tabs and line ends count as text.
        """

    @abstractmethod
    def visible(self) -> list[int]:
        """Return the ids of the tokens that decode to more than whitespace."""
