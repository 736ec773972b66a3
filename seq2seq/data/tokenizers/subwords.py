"""BPE and unigram tokenizers, by SentencePiece."""

import io
import struct
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import sentencepiece

from seq2seq.caching import cached_property
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.errors import InputError, MalformedFileError
from seq2seq.text.special_tokens import without_marks

SubwordType = Literal["bpe", "unigram"]

DEFAULT_VOCAB_SIZE = 4000
_FIXED_PIECES = 3 + 256 + 1  # the reserved tokens, one for each byte, and the mark of a space
_LEAST_COVERAGE = 0.98  # that SentencePiece accepts
_LONGEST_SAMPLE = 1000  # characters of a line to learn from; SentencePiece would drop a long line whole
_NORMAL, _USER_DEFINED = 1, 4  # kinds of piece, in the model file
_LAYOUT: dict[str, Any] = {
    "add_dummy_prefix": False,
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
    "user_defined_symbols": ["\n"],
}

# SentencePiece writes a space as this mark, and would read a real one as a space. So a real one travels as a line
# separator, which normalised text never holds.
_MARK, _STAND_IN = "▁", "\u2028"


class SubwordTokenizer(Tokenizer):
    """Rewrites nothing, and spells a character that it does not know as bytes."""

    def __init__(self, type: SubwordType, model: bytes) -> None:
        self.type, self._model = type, model
        self._pieces = load_pieces(model)
        self.size, self.unknown, self.end = len(self._pieces), self._pieces.unk_id(), self._pieces.eos_id()
        if self.end < 0:
            raise MalformedFileError("this SentencePiece model has no end mark (eos)")
        self.start = self._pieces.bos_id() if self._pieces.bos_id() >= 0 else self.end

    @classmethod
    def train(
        cls,
        type: SubwordType,
        texts: Sequence[str],
        vocab_size: int | None,
        layout: bool = False,
        marks: Sequence[str] = (),
    ) -> "SubwordTokenizer":
        """With `layout`, it keeps every space and line end. Each of `marks` is a token by itself."""
        samples = [text[:_LONGEST_SAMPLE].replace(_MARK, _STAND_IN) for text in texts]
        characters = Counter(" ".join(samples))
        vocab_size = vocab_size or max(DEFAULT_VOCAB_SIZE, least_vocab_size(len(characters) + len(marks)))
        characters.update("\t\n" * layout)
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(samples),
            model_writer=model,
            model_type=type,
            vocab_size=vocab_size,
            hard_vocab_limit=False,
            character_coverage=_coverage(characters, vocab_size - layout - len(marks)),
            byte_fallback=True,
            normalization_rule_name="identity",
            max_sentence_length=4 * _LONGEST_SAMPLE,
            num_threads=1,  # the order of unigram's sums, and so its pieces, would depend on the count
            minloglevel=2,
            **(_LAYOUT if layout else {"user_defined_symbols": list(marks)}),
        )
        return cls(type, model.getvalue())

    def extended(self, texts: Sequence[str], marks: Sequence[str]) -> "SubwordTokenizer":
        known = set(self.tokens())
        # A mark becomes one token, so the letters of a feature's name need none.
        text = without_marks(" ".join(texts), set(marks)).replace(_MARK, _STAND_IN)
        characters = sorted(set(text) - known - {" ", "\t"})
        pieces = [*((one, _NORMAL) for one in characters), *((one, _USER_DEFINED) for one in marks if one not in known)]
        # To append a field to a protocol buffer is to append its bytes. A piece is its text, score and type.
        least = struct.pack("<f", min(self._pieces.get_score(list(range(self.size)))))
        fields = (_field(_field(piece.encode()) + b"\x15" + least + bytes([0x18, kind])) for piece, kind in pieces)
        assert self.type == "bpe" or self.type == "unigram"
        return SubwordTokenizer(self.type, self._model + b"".join(fields))

    def to_bytes(self) -> bytes:
        return self._model

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        escaped = [text.replace(_MARK, _STAND_IN) for text in texts]
        ids: list[list[int]] = self._pieces.encode(escaped, add_eos=True, num_threads=threads) if texts else []
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._pieces.decode(list(ids))).replace(_STAND_IN, _MARK)

    def tokens(self) -> list[str]:
        return list(self._pieces.id_to_piece(list(range(self.size))))

    def words(self) -> list[str | None]:
        return [piece[1:] if piece.startswith(_MARK) else None for piece in self.tokens()]

    @cached_property
    def _reserved(self) -> list[int]:
        return [id for id in range(self.size) if self._pieces.is_control(id) or self._pieces.is_unused(id)]

    def suppressed_tokens(self, layout: bool = False) -> list[int]:
        pieces = self._pieces
        reserved = self._reserved
        # Control characters, NUL and line breaks among them, are not text; the bytes after 0xF4 are not UTF-8.
        controls = set(range(0x20)) - set(b"\t\n" * layout)
        never = [pieces.piece_to_id(f"<0x{byte:02X}>") for byte in (*controls, 0xC0, 0xC1, *range(0xF5, 0x100))]
        return sorted({self.unknown, *reserved, *never} - {self.end})

    def visible(self) -> list[int]:
        pieces, silent = self._pieces, {*self.suppressed_tokens(), self.end}
        return [
            id
            for id, piece in enumerate(self.tokens())
            if id not in silent
            and not (piece[:3] == "<0x" and pieces.is_byte(id))
            and piece.replace(_MARK, "").replace(_STAND_IN, _MARK).strip()
        ]


def least_vocab_size(characters: int) -> int:
    """That leaves room for some pieces beyond single characters."""
    return _FIXED_PIECES + 3 * characters // 2


def _field(content: bytes) -> bytes:
    """Field 1 of a protocol buffer: its tag, its length in groups of seven bits, and its content."""
    size = len(content)
    groups = [size >> shift & 127 for shift in range(0, max(size.bit_length(), 1), 7)]
    return bytes([0x0A, *(group | 128 for group in groups[:-1]), groups[-1]]) + content


def load_pieces(model: bytes) -> Any:
    pieces = sentencepiece.SentencePieceProcessor()
    try:
        pieces.load_from_serialized_proto(model)
    except (RuntimeError, ValueError):
        raise MalformedFileError("it is not a SentencePiece model") from None
    return pieces


def _coverage(characters: Counter[str], vocab_size: int) -> float:
    """The share of the text whose characters can each have a token; the rarest are left to bytes."""
    room = vocab_size - _FIXED_PIECES
    if len(characters) <= room:
        return 1.0
    covered = np.cumsum(sorted(characters.values(), reverse=True)) / characters.total()
    needed = int(np.searchsorted(covered, _LEAST_COVERAGE + 0.001)) + 1
    if needed > room:
        raise InputError(
            f"data.tokenizer.vocab_size is {vocab_size}, but subwords need a token for each byte and each common "
            f"character: at least {_FIXED_PIECES + needed} for this text. Raise it, or use `type: char`."
        )
    return float(covered[room - 1]) - 0.001  # a margin for SentencePiece's rounding
