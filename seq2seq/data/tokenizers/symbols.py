"""Tokenizers whose tokens are whole words, or single characters."""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal

from seq2seq import files
from seq2seq.data.counting import commonest
from seq2seq.data.tokenizers.base import Tokenizer, are_tokens
from seq2seq.errors import MalformedFileError
from seq2seq.text.special_tokens import SPECIAL_TOKEN

SymbolType = Literal["word", "char"]

# UNK, BOS and EOS are known by their ids alone, so a text that spells one of them is ordinary text.
RESERVED = ("<unk>", "<s>", "</s>")

_MAX_ADDED = 250_000  # the most symbols that one extension adds, since a large corpus has millions of rare words


class SymbolTokenizer(Tokenizer):
    """Splits text into words at spaces, or into decomposed (NFD) characters, so that accents and jamo are tokens."""

    unknown, start, end = range(len(RESERVED))

    def __init__(self, type: SymbolType, symbols: Iterable[str], has_special_tokens: bool = False) -> None:
        self.type, self._has_special_tokens = type, has_special_tokens
        self._symbols = [*RESERVED, *symbols]
        self._ids = {symbol: id for id, symbol in enumerate(self._symbols) if id >= len(RESERVED)}
        self.size = len(self._symbols)

    @classmethod
    def train(
        cls, type: SymbolType, texts: Iterable[str], vocab_size: int, special_tokens: Sequence[str] = ()
    ) -> "SymbolTokenizer":
        split = (_split(type, text, bool(special_tokens)) for text in texts)
        return cls(type, commonest(split, vocab_size - len(RESERVED)), bool(special_tokens))

    @classmethod
    def from_bytes(cls, content: bytes) -> "SymbolTokenizer":
        match stored := files.parse_json(content):
            case {"type": "word" | "char" as type, "symbols": [*symbols]} if are_tokens(symbols):
                return cls(type, symbols, stored.get("marks") is True)
        raise MalformedFileError("it is not a list of words or characters")

    @property
    def splits_into_characters(self) -> bool:
        return self.type == "char"

    @property
    def splits_into_words(self) -> bool:
        return self.type == "word"

    def extended(self, texts: Iterable[str], special_tokens: Sequence[str]) -> "SymbolTokenizer":
        has_special_tokens = self._has_special_tokens or bool(special_tokens)
        new = (
            [symbol for symbol in _split(self.type, text, has_special_tokens) if symbol not in self._ids]
            for text in texts
        )
        assert self.type == "word" or self.type == "char"
        return SymbolTokenizer(self.type, [*self._ids, *sorted(commonest(new, _MAX_ADDED))], has_special_tokens)

    def to_bytes(self) -> bytes:
        content = {
            "type": self.type,
            **({"marks": True} if self._has_special_tokens else {}),
            "symbols": self._symbols[len(RESERVED) :],
        }
        return json.dumps(content, ensure_ascii=False, separators=(",\n", ": ")).encode()

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        id_of, unknown = self._ids.get, self.unknown
        split = (_split(self.type, text, self._has_special_tokens) for text in texts)
        return [[*(id_of(symbol, unknown) for symbol in symbols), self.end] for symbols in split]

    def decode(self, ids: Sequence[int]) -> str:
        return (" " if self.type == "word" else "").join(self._symbols[id] for id in ids)

    def tokens(self) -> list[str]:
        return self._symbols

    def words(self) -> list[str | None]:
        return [*(None for _ in RESERVED), *self._symbols[len(RESERVED) :]]

    def suppressed_tokens(self, layout: bool = False) -> list[int]:
        return [self.unknown, self.start]

    def visible(self) -> list[int]:
        return [id for symbol, id in self._ids.items() if symbol.strip()]


def _split(type: str, text: str, has_special_tokens: bool) -> Sequence[str]:
    if has_special_tokens:
        parts = re.split(f"({SPECIAL_TOKEN.pattern})", text)  # the special tokens are at the odd places
        split = ([part] if place % 2 else _split(type, part, False) for place, part in enumerate(parts))
        return [symbol for symbols in split for symbol in symbols if symbol]
    if type == "char":
        return unicodedata.normalize("NFD", text)
    return text.split(" ") if text else []
