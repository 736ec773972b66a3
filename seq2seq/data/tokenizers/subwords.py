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
from seq2seq.text.special_tokens import without_special_tokens

SubwordType = Literal["bpe", "unigram"]

DEFAULT_VOCAB_SIZE = 4000
_FIXED_PIECES = 3 + 256 + 1  # UNK, BOS and EOS; one piece for each byte; and the space
_LEAST_COVERAGE = 0.98  # the lowest character_coverage that SentencePiece accepts
_LONGEST_SAMPLE = 1000  # training lines are cut to so many characters, since SentencePiece drops long ones
_MANY_TEXTS = 30  # For fewer, a call for each is quicker than a call for all, which starts a thread.
_NORMAL, _USER_DEFINED = 1, 4  # the types of piece in SentencePiece's model file
# The trainer's options that keep every space and line end, for a language model.
_LAYOUT: dict[str, Any] = {
    "add_dummy_prefix": False,
    "remove_extra_whitespaces": False,
    "allow_whitespace_only_pieces": True,
    "user_defined_symbols": ["\n"],
}

# SentencePiece spells a space as ▁, so it would turn a ▁ in the user's text into a space. We replace that character by
# a line separator, which normalised text never holds, and put it back when decoding.
_SPACE, _STAND_IN = "▁", "\u2028"


class SubwordTokenizer(Tokenizer):
    """A lossless tokenizer: it applies no normalisation of its own, and spells an unknown character as bytes."""

    def __init__(self, type: SubwordType, model: bytes) -> None:
        self.type, self._model = type, model
        self._pieces = load_pieces(model)
        self.size, self.unknown, self.end = len(self._pieces), self._pieces.unk_id(), self._pieces.eos_id()
        if self.end < 0:
            raise MalformedFileError("this SentencePiece model has no EOS token")
        self.start = self._pieces.bos_id() if self._pieces.bos_id() >= 0 else self.end

    @classmethod
    def train(
        cls,
        type: SubwordType,
        texts: Sequence[str],
        vocab_size: int | None,
        layout: bool = False,
        special_tokens: Sequence[str] = (),
    ) -> "SubwordTokenizer":
        """Train a tokenizer that never splits `special_tokens`. With `layout`, it keeps every space and line end."""
        samples = [text[:_LONGEST_SAMPLE].replace(_SPACE, _STAND_IN) for text in texts]
        characters = Counter(" ".join(samples))
        vocab_size = vocab_size or max(DEFAULT_VOCAB_SIZE, least_vocab_size(len(characters) + len(special_tokens)))
        if layout:
            characters.update("\t\n")
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(samples),
            model_writer=model,
            model_type=type,
            vocab_size=vocab_size,
            hard_vocab_limit=False,
            character_coverage=_coverage(characters, vocab_size - layout - len(special_tokens)),
            byte_fallback=True,
            normalization_rule_name="identity",
            max_sentence_length=4 * _LONGEST_SAMPLE,
            num_threads=1,  # otherwise the order of unigram's sums, and so its pieces, depend on the thread count
            minloglevel=2,
            **(_LAYOUT if layout else {"user_defined_symbols": list(special_tokens)}),
        )
        return cls(type, model.getvalue())

    @property
    def spells_any_text(self) -> bool:
        """Ours always do. A model from `data.tokenizer.path` may have been trained without byte fallback."""
        return bool(self._pieces.is_byte(self._pieces.piece_to_id("<0x00>")))

    def extended(self, texts: Sequence[str], special_tokens: Sequence[str]) -> "SubwordTokenizer":
        known = set(self.tokens())
        # A special token is added whole, so the letters in a feature's name need no tokens of their own.
        text = without_special_tokens(" ".join(texts), set(special_tokens)).replace(_SPACE, _STAND_IN)
        characters = sorted(set(text) - known - {" ", "\t"})
        score = min(self._pieces.get_score(list(range(self.size))))
        # The model is a protocol buffer, and a repeated field of one grows by appending bytes.
        fields = [_serialized_piece(character, score, _NORMAL) for character in characters]
        fields += [_serialized_piece(token, score, _USER_DEFINED) for token in special_tokens if token not in known]
        assert self.type == "bpe" or self.type == "unigram"
        return SubwordTokenizer(self.type, self._model + b"".join(fields))

    def to_bytes(self) -> bytes:
        return self._model

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        escaped = [text.replace(_SPACE, _STAND_IN) for text in texts]
        ids: list[list[int]] = self._pieces.encode(escaped, add_eos=True, num_threads=threads) if texts else []
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._pieces.decode(list(ids))).replace(_STAND_IN, _SPACE)

    def decode_all(self, sequences: Sequence[Sequence[int]]) -> list[str]:
        if len(sequences) < _MANY_TEXTS or not all(sequences):  # SentencePiece goes by the first id to tell the type.
            return super().decode_all(sequences)
        return [text.replace(_STAND_IN, _SPACE) for text in self._pieces.decode(list(sequences), num_threads=1)]

    def tokens(self) -> list[str]:
        return list(self._pieces.id_to_piece(list(range(self.size))))

    def words(self) -> list[str | None]:
        return [piece[1:] if piece.startswith(_SPACE) else None for piece in self.tokens()]

    @cached_property
    def _reserved(self) -> list[int]:
        return [id for id in range(self.size) if self._pieces.is_control(id) or self._pieces.is_unused(id)]

    def suppressed_tokens(self, layout: bool = False) -> list[int]:
        pieces = self._pieces
        # Control characters, such as NUL and line breaks, are not text. 0xC0, 0xC1 and 0xF5 up never occur in UTF-8.
        controls = set(range(0x20))
        if layout:
            controls -= set(b"\t\n")
        never = [pieces.piece_to_id(f"<0x{byte:02X}>") for byte in (*controls, 0xC0, 0xC1, *range(0xF5, 0x100))]
        return sorted({self.unknown, *self._reserved, *never} - {self.end})

    def visible(self) -> list[int]:
        pieces, silent = self._pieces, {*self.suppressed_tokens(), self.end}
        return [
            id
            for id, piece in enumerate(self.tokens())
            if id not in silent
            and not (piece[:3] == "<0x" and pieces.is_byte(id))
            and piece.replace(_SPACE, "").replace(_STAND_IN, _SPACE).strip()
        ]


def least_vocab_size(characters: int) -> int:
    """Return the smallest size that holds so many distinct characters, and half as many longer pieces."""
    return _FIXED_PIECES + 3 * characters // 2


def _serialized_piece(text: str, score: float, type: int) -> bytes:
    """Serialise one piece of the model. Its text is field 1, its score field 2 (0x15), its type field 3 (0x18)."""
    return _field(_field(text.encode()) + b"\x15" + struct.pack("<f", score) + bytes([0x18, type]))


def _field(content: bytes) -> bytes:
    """Serialise field 1 of a protocol buffer: its key (0x0A), its length as a varint, and its content."""
    size = len(content)
    groups = [size >> shift & 127 for shift in range(0, max(size.bit_length(), 1), 7)]
    return bytes([0x0A, *(group | 128 for group in groups[:-1]), groups[-1]]) + content


def load_pieces(model: bytes) -> Any:
    """Return SentencePiece's processor for the content of a model file."""
    pieces = sentencepiece.SentencePieceProcessor()
    try:
        pieces.load_from_serialized_proto(model)
    except (RuntimeError, ValueError):
        raise MalformedFileError("it is not a SentencePiece model") from None
    return pieces


def _coverage(characters: Counter[str], vocab_size: int) -> float:
    """Return the share of the text whose characters fit in the vocabulary. Rarer characters are spelt as bytes."""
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
