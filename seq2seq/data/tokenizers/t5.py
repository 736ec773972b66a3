"""The tokenizer of an imported T5, whose sources begin with words that name the task."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Self

from seq2seq.data.tokenizers.base import are_tokens
from seq2seq.data.tokenizers.imported import ImportedTokenizer, parse
from seq2seq.data.tokenizers.subwords import load_pieces
from seq2seq.errors import MalformedFileError
from seq2seq.text.special_tokens import TagSet

_SENTINELS = 100  # In pretraining, these stood for the spans that the model had to fill in.
_USUAL_LETTER = 0.0005  # as a share of all characters; German has ö six times as often
_CONTROL_TOKEN = re.compile(r"<(?:extra_id|unused)_\d+>")


class T5Tokenizer(ImportedTokenizer):
    """Each text gets the `prefix`, such as "summarize:". `known_prefixes` are those that the model was trained with."""

    type = "t5"
    writes_unknown = True  # Its training targets had UNK for letters as common as Ä.

    def __init__(
        self, model: bytes, vocabulary: Sequence[str], prefix: str = "", known_prefixes: Sequence[str] = ()
    ) -> None:
        super().__init__(model, vocabulary)
        self.prefix, self.known_prefixes = prefix, list(known_prefixes)
        self.prefix_tokens: list[str] = self._pieces.encode(prefix, out_type=str)
        self.prefix_length = sum(len(self._spell(token)) for token in self.prefix_tokens)
        self._tag_set = TagSet(features=self._has_features())

    @classmethod
    def for_embedding(cls, model: bytes, rows: int) -> "T5Tokenizer":
        """Name each row of the embedding. After the pieces come the sentinels, backwards, and then rows of padding."""
        pieces = load_pieces(model)
        vocabulary = pieces.id_to_piece(list(range(len(pieces))))
        if len(vocabulary) + _SENTINELS <= rows and "<extra_id_0>" not in vocabulary:
            vocabulary += [f"<extra_id_{number}>" for number in reversed(range(_SENTINELS))]
        return cls(model, [*vocabulary, *(f"<unused_{number}>" for number in range(rows - len(vocabulary)))])

    @classmethod
    def from_bytes(cls, content: bytes) -> "T5Tokenizer":
        match parse(content):
            case model, vocabulary, {"prefix": prefix, "known_prefixes": [*known]} if are_tokens([prefix, *known]):
                return cls(model, vocabulary, prefix, known)
        raise MalformedFileError("it is not a T5 tokenizer")

    def extended(self, texts: Sequence[str], special_tokens: Sequence[str]) -> Self:
        """One accented capital brings the others of its language, or the model would write Äl for Öl."""
        text = "".join(texts)
        capitals = [letter.upper() for letter in self._letters_without_capital]
        if any(capital in text for capital in capitals):
            usual = (one for one in capitals if text.count(one.lower()) >= _USUAL_LETTER * len(text))
            texts = [*texts, *usual]
        return super().extended(texts, special_tokens)

    def small_forms(self, token: str) -> tuple[int, list[int]] | None:
        """For a capital such as Ä, return the id of its small letter, and those of the words that begin with that."""
        if (letter := token.lower()) == token or letter not in self._letters_without_capital:
            return None
        return self._ids[letter], [id for id, piece in enumerate(self._vocabulary) if piece.startswith(f"▁{letter}")]

    @property
    def _letters_without_capital(self) -> list[str]:
        """The small Latin letters whose capitals the pretrained model wrote as UNK."""
        small = (one for one in map(chr, range(0xE0, 0x250)) if one.islower() and len(one.upper()) == 1)
        has = {piece for piece in self._vocabulary[: len(self._pieces)] if len(piece) == 1}
        return [letter for letter in small if letter in has and letter.upper() not in has]

    def decode(self, ids: Sequence[int]) -> str:
        return super().decode([id for id in ids if id != self.unknown])

    def _options(self) -> dict[str, Any]:
        return {"prefix": self.prefix, "known_prefixes": self.known_prefixes}

    def _split(self, source: str) -> tuple[Sequence[str], str, str]:
        tags, text = self._tag_set.split(source)
        # Text that was prepared for another toolkit has the prefix already.
        return self.prefix_tokens, text.removeprefix(self.prefix), tags.suffix

    def _control_tokens(self) -> Collection[str]:
        return [token for token in self._vocabulary[len(self._pieces) :] if _CONTROL_TOKEN.fullmatch(token)]
