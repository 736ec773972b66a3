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
from seq2seq.text.special_tokens import MARK

SymbolType = Literal["word", "char"]

# Known by their ids alone, so that text which spells one of them is ordinary text.
RESERVED = ("<unk>", "<s>", "</s>")

_MOST_ADDED = 250_000  # symbols that one extension adds; a large corpus has millions of rare words


class SymbolTokenizer(Tokenizer):
    """Words are what stands between spaces. Characters are decomposed (NFD), so accents and jamo are tokens."""

    unknown, start, end = range(len(RESERVED))

    def __init__(self, type: SymbolType, symbols: Iterable[str], marks: bool = False) -> None:
        self.type, self._has_marks = type, marks
        self._symbols = [*RESERVED, *symbols]
        self._ids = {symbol: id for id, symbol in enumerate(self._symbols) if id >= len(RESERVED)}
        self.size = len(self._symbols)

    @classmethod
    def train(
        cls, type: SymbolType, texts: Iterable[str], vocab_size: int, marks: Sequence[str] = ()
    ) -> "SymbolTokenizer":
        split = (_split(type, text, bool(marks)) for text in texts)
        return cls(type, commonest(split, vocab_size - len(RESERVED)), bool(marks))

    @classmethod
    def from_bytes(cls, content: bytes) -> "SymbolTokenizer":
        match stored := files.parse_json(content):
            case {"type": "word" | "char" as type, "symbols": [*symbols]} if are_tokens(symbols):
                return cls(type, symbols, stored.get("marks") is True)
        raise MalformedFileError("it is not a list of words or characters")

    def extended(self, texts: Iterable[str], marks: Sequence[str]) -> "SymbolTokenizer":
        has_marks = self._has_marks or bool(marks)
        new = ([symbol for symbol in _split(self.type, text, has_marks) if symbol not in self._ids] for text in texts)
        assert self.type == "word" or self.type == "char"
        return SymbolTokenizer(self.type, [*self._ids, *sorted(commonest(new, _MOST_ADDED))], has_marks)

    def to_bytes(self) -> bytes:
        content = {
            "type": self.type,
            **({"marks": True} if self._has_marks else {}),
            "symbols": self._symbols[len(RESERVED) :],
        }
        return json.dumps(content, ensure_ascii=False, separators=(",\n", ": ")).encode()

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        id_of, unknown, marks = self._ids.get, self.unknown, self._has_marks
        return [[*(id_of(symbol, unknown) for symbol in _split(self.type, text, marks)), self.end] for text in texts]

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


def _split(type: str, text: str, marks: bool) -> Sequence[str]:
    if marks:
        parts = re.split(f"({MARK.pattern})", text)
        split = ([part] if place % 2 else _split(type, part, False) for place, part in enumerate(parts))
        return [symbol for symbols in split for symbol in symbols if symbol]
    if type == "char":
        return unicodedata.normalize("NFD", text)
    return text.split(" ") if text else []
