"""What the tokenizers of Marian and T5 share. SentencePiece splits the text, and another vocabulary gives the ids."""

import base64
import binascii
import json
from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, Self

from seq2seq import files
from seq2seq.caching import cached_property
from seq2seq.data.tokenizers.base import Tokenizer, are_tokens
from seq2seq.data.tokenizers.subwords import load_pieces
from seq2seq.errors import MalformedFileError
from seq2seq.text.special_tokens import MARKERS, SPECIAL_TOKEN

_SPACE = "▁"  # as SentencePiece spells it


class ImportedTokenizer(Tokenizer):
    """Serves one side of the model. It has no tokens for bytes, so a character outside its vocabulary is unknown."""

    is_of_pretrained_translator = True

    def __init__(self, model: bytes, vocabulary: Sequence[str]) -> None:
        self.model = model
        self._pieces, self._vocabulary = load_pieces(model), list(vocabulary)
        self._ids = {piece: id for id, piece in enumerate(vocabulary)}
        if missing := {"<unk>", "</s>"} - self._ids.keys():
            raise MalformedFileError(f"its vocabulary has no {min(missing)}")
        self.size, self.unknown, self.end = len(vocabulary), self._ids["<unk>"], self._ids["</s>"]
        self.start = self._ids.get("<pad>", self.end)

    @abstractmethod
    def _options(self) -> dict[str, Any]:
        """Return the constructor's other arguments, which the tokenizer's file stores."""

    @abstractmethod
    def _split(self, source: str) -> tuple[Sequence[str], str, str]:
        """Return the tokens that the model reads first, the text, and the features that follow it."""

    @abstractmethod
    def _control_tokens(self) -> Collection[str]:
        """Return the tokens, besides UNK, BOS and EOS, that stand for no text."""

    def _has_features(self) -> bool:
        return any(piece.startswith("⟨") and SPECIAL_TOKEN.fullmatch(piece) for piece in self._vocabulary)

    def changed(self, vocabulary: Sequence[str] | None = None, **options: Any) -> Self:
        return type(self)(self.model, vocabulary or self._vocabulary, **self._options() | options)

    def to_bytes(self) -> bytes:
        content = self._options() | {"vocabulary": self._vocabulary, "model": base64.b64encode(self.model).decode()}
        return json.dumps(content, ensure_ascii=False).encode()

    def extended(self, texts: Sequence[str], special_tokens: Sequence[str]) -> Self:
        """Markers are left out, so the model keeps numbers as its stand-ins, which it has already learnt to copy."""
        pieces = {piece for line in self._pieces.encode(list(texts), out_type=str) for piece in line}
        characters = {character for piece in pieces - self._ids.keys() for character in piece}
        features = {token for token in special_tokens if len(token) > 1}  # the others are among the characters
        new = sorted((characters | features) - self._ids.keys() - set(MARKERS))
        return self.changed([*self._vocabulary, *new]) if new else self

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        if not texts:
            return []
        leads, bare_texts, suffixes = zip(*map(self._split, texts), strict=True)
        all_pieces = self._pieces.encode(list(bare_texts), out_type=str, num_threads=threads)
        encoded = []
        for lead, pieces, suffix in zip(leads, all_pieces, suffixes, strict=True):
            tokens = [*lead, *pieces, *SPECIAL_TOKEN.findall(suffix)]
            encoded.append([*(id for token in tokens for id in self._spell(token)), self.end])
        return encoded

    def _spell(self, piece: str) -> list[int]:
        """Return a piece's ids. SentencePiece gives unknown characters in a row as one piece, which is spelt out."""
        if piece in self._ids:
            return [self._ids[piece]]
        return [self._ids[one] for one in piece] if all(one in self._ids for one in piece) else [self.unknown]

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self._vocabulary[id] for id in ids).replace(_SPACE, " ")

    def tokens(self) -> list[str]:
        return self._vocabulary

    def words(self) -> list[str | None]:
        return [piece[1:] if piece.startswith(_SPACE) else None for piece in self._vocabulary]

    def suppressed_tokens(self, layout: bool = False) -> list[int]:
        return self._suppressed

    @cached_property
    def _suppressed(self) -> list[int]:
        return sorted({self.unknown, self.start, *(self._ids[token] for token in self._control_tokens())} - {self.end})

    def visible(self) -> list[int]:
        silent = {*self.suppressed_tokens(), self.end}
        return [id for id, piece in enumerate(self._vocabulary) if id not in silent and piece.strip(_SPACE).strip()]


def parse(content: bytes) -> tuple[bytes, list[str], dict[str, Any]]:
    """Return the SentencePiece model, the vocabulary and the options that `ImportedTokenizer.to_bytes` has stored."""
    match files.parse_json(content):
        case {"model": str(model), "vocabulary": [*pieces], **options} if model.isascii() and are_tokens(pieces):
            try:
                return base64.b64decode(model), pieces, {str(key): value for key, value in options.items()}
            except binascii.Error:
                pass
    raise MalformedFileError("it does not hold a SentencePiece model and a vocabulary")
