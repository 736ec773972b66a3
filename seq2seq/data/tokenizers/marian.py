"""The tokenizer of an imported Marian model, which may have tags for its target languages."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from seq2seq.data.tokenizers.imported import ImportedTokenizer, parse
from seq2seq.errors import MalformedFileError
from seq2seq.text.special_tokens import SYNTHETIC, Tags, TagSet

_LANGUAGE_TAG = re.compile(">>[^ <>]+<<")  # at the start of a source, it names the language to translate into


class MarianTokenizer(ImportedTokenizer):
    """A source with no language tag of its own gets `default_tag`, if that is set."""

    type = "marian"

    def __init__(self, model: bytes, vocabulary: Sequence[str], default_tag: str | None = None) -> None:
        super().__init__(model, vocabulary)
        if default_tag and default_tag not in self._ids:
            raise MalformedFileError(f"its vocabulary has no {default_tag}")
        self.default_tag = default_tag
        self.tags = tuple(filter(_LANGUAGE_TAG.fullmatch, vocabulary))
        self._tag_set = TagSet((SYNTHETIC, *self.tags), self._has_features())

    @classmethod
    def from_bytes(cls, content: bytes) -> "MarianTokenizer":
        match parse(content):
            case model, vocabulary, {"default_tag": str() | None as tag}:
                return cls(model, vocabulary, tag)
        raise MalformedFileError("it is not a Marian tokenizer")

    def _options(self) -> dict[str, Any]:
        return {"default_tag": self.default_tag}

    def _split(self, source: str) -> tuple[Sequence[str], str, str]:
        tags, text = self._tag_set.split(source)
        own = next((prefix for prefix in tags.prefixes if prefix != SYNTHETIC), None)
        others, language = Tags(tuple(prefix for prefix in tags.prefixes if prefix != own)), own or self.default_tag
        return [language] if language else [], others.attach(text), tags.suffix

    def _control_tokens(self) -> Collection[str]:
        return self.tags
