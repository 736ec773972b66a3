"""The tokenizer of an imported Marian model. SentencePiece splits the text, and a separate vocabulary gives the ids."""

import base64
import binascii
import json
import re
from collections.abc import Sequence
from contextlib import suppress

from seq2seq import files
from seq2seq.data.tokenizers.base import Tokenizer, are_tokens
from seq2seq.data.tokenizers.subwords import load_pieces
from seq2seq.errors import MalformedFileError
from seq2seq.text.special_tokens import SPECIAL_TOKEN, SYNTHETIC, Tags, TagSet

_LANGUAGE_TAG = re.compile(">>[^ <>]+<<")  # at the start of a source, it names the language to translate into
_SPACE = "▁"  # as SentencePiece spells it


class MarianTokenizer(Tokenizer):
    """Serves one side of the model. A source with no language tag of its own gets `default_tag`, if that is set."""

    type = "marian"

    def __init__(self, model: bytes, vocabulary: Sequence[str], default_tag: str | None = None) -> None:
        self.model, self.default_tag = model, default_tag
        self._pieces, self._vocabulary = load_pieces(model), list(vocabulary)
        self._ids = {piece: id for id, piece in enumerate(vocabulary)}
        if missing := {"<unk>", "</s>", *filter(None, [default_tag])} - self._ids.keys():
            raise MalformedFileError(f"its vocabulary has no {min(missing)}")
        self.size, self.unknown, self.end = len(vocabulary), self._ids["<unk>"], self._ids["</s>"]
        self.start = self._ids.get("<pad>", self.end)
        self.tags = tuple(piece for piece in vocabulary if _LANGUAGE_TAG.fullmatch(piece))
        has_features = any(piece.startswith("⟨") and SPECIAL_TOKEN.fullmatch(piece) for piece in vocabulary)
        self._tag_set = TagSet((SYNTHETIC, *self.tags), has_features)

    @classmethod
    def from_bytes(cls, content: bytes) -> "MarianTokenizer":
        match files.parse_json(content):
            case {"model": str(model), "vocabulary": [*pieces], "default_tag": str() | None as tag}:
                with suppress(binascii.Error):
                    if model.isascii() and are_tokens(pieces):
                        return cls(base64.b64decode(model), pieces, tag)
        raise MalformedFileError("it is not a Marian tokenizer")

    def to_bytes(self) -> bytes:
        content = {"default_tag": self.default_tag, "vocabulary": self._vocabulary}
        return json.dumps(content | {"model": base64.b64encode(self.model).decode()}, ensure_ascii=False).encode()

    def extended(self, texts: Sequence[str], special_tokens: Sequence[str]) -> "MarianTokenizer":
        pieces = {piece for line in self._pieces.encode(list(texts), out_type=str) for piece in line}
        characters = {character for piece in pieces - self._ids.keys() for character in piece}
        features = {token for token in special_tokens if len(token) > 1}  # the others are among the characters
        new = sorted((characters | features) - self._ids.keys())
        return MarianTokenizer(self.model, [*self._vocabulary, *new], self.default_tag)

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        if not texts:
            return []
        languages, bare_texts, suffixes = zip(*map(self._split, texts), strict=True)
        all_pieces = self._pieces.encode(list(bare_texts), out_type=str, num_threads=threads)
        encoded = []
        for language, pieces, suffix in zip(languages, all_pieces, suffixes, strict=True):
            tokens = [language, *pieces, *SPECIAL_TOKEN.findall(suffix)]
            encoded.append([*(id for token in tokens if token for id in self._spell(token)), self.end])
        return encoded

    def _split(self, source: str) -> tuple[str | None, str, str]:
        """Return the language tag, which Marian reads first; the text with any other prefixes; and the features."""
        tags, text = self._tag_set.split(source)
        language = next((prefix for prefix in tags.prefixes if prefix != SYNTHETIC), None)
        others = Tags(tuple(prefix for prefix in tags.prefixes if prefix != language))
        return language or self.default_tag, others.attach(text), tags.suffix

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
        return sorted({self.unknown, self.start, *(self._ids[tag] for tag in self.tags)} - {self.end})

    def visible(self) -> list[int]:
        silent = {*self.suppressed_tokens(), self.end}
        return [id for id in range(self.size) if id not in silent and self.decode([id]).strip()]
