"""One side's tokenizer of an imported Marian model: SentencePiece finds the pieces, and a list numbers them."""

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

TAG = re.compile(">>[^ <>]+<<")  # at the start of a source, it names the language to translate into
_MARK = "▁"


class MarianTokenizer(Tokenizer):
    type = "marian"

    def __init__(self, model: bytes, vocabulary: Sequence[str], default_tag: str | None = None) -> None:
        self.model, self.default_tag = model, default_tag
        self._pieces, self._vocabulary = load_pieces(model), list(vocabulary)
        self._ids = {piece: id for id, piece in enumerate(vocabulary)}
        if missing := {"<unk>", "</s>", *filter(None, [default_tag])} - self._ids.keys():
            raise MalformedFileError(f"its vocabulary has no {min(missing)}")
        self.size, self.unknown, self.end = len(vocabulary), self._ids["<unk>"], self._ids["</s>"]
        self.start = self._ids.get("<pad>", self.end)
        self.tags = [piece for piece in vocabulary if TAG.fullmatch(piece)]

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

    def extended(self, texts: Sequence[str], marks: Sequence[str]) -> "MarianTokenizer":
        pieces = {piece for line in self._pieces.encode(list(texts), out_type=str) for piece in line}
        new = sorted({character for piece in pieces - self._ids.keys() for character in piece} - self._ids.keys())
        return MarianTokenizer(self.model, [*self._vocabulary, *new], self.default_tag)

    def prefix(self, text: str) -> str:
        tag = TAG.match(text)
        return tag[0] if tag and tag[0] in self._ids else ""

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        tags = [self.prefix(text) for text in texts]
        rests = [text[len(tag) :] for text, tag in zip(texts, tags, strict=True)]
        split = self._pieces.encode(rests, out_type=str, num_threads=threads) if texts else []
        return [
            [*(id for piece in (tag or self.default_tag, *pieces) if piece for id in self._spell(piece)), self.end]
            for tag, pieces in zip(tags, split, strict=True)
        ]

    def _spell(self, piece: str) -> list[int]:
        """SentencePiece gives a run of characters that it does not know as one piece."""
        if piece in self._ids:
            return [self._ids[piece]]
        return [self._ids[one] for one in piece] if all(one in self._ids for one in piece) else [self.unknown]

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self._vocabulary[id] for id in ids).replace(_MARK, " ")

    def tokens(self) -> list[str]:
        return self._vocabulary

    def words(self) -> list[str | None]:
        return [piece[1:] if piece.startswith(_MARK) else None for piece in self._vocabulary]

    def suppressed_tokens(self, layout: bool = False) -> list[int]:
        return sorted({self.unknown, self.start, *(self._ids[tag] for tag in self.tags)} - {self.end})

    def visible(self) -> list[int]:
        silent = {*self.suppressed_tokens(), self.end}
        return [id for id in range(self.size) if id not in silent and self.decode([id]).strip()]
