"""The byte-level tokenizer of an imported GPT-2, by Hugging Face's library."""

from collections.abc import Sequence

from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.errors import needs_extra

END_OF_TEXT = "<|endoftext|>"


class HuggingFaceTokenizer(Tokenizer):
    type = "huggingface"
    unknown = -1  # every byte has a token

    def __init__(self, content: bytes) -> None:
        with needs_extra("hub", "This model's tokenizer"):
            import tokenizers
        try:
            self._tokenizer = tokenizers.Tokenizer.from_buffer(content)
        except Exception:  # the library raises nothing more specific
            raise ValueError("it is not a Hugging Face tokenizer") from None
        self._tokenizer.encode_special_tokens = True  # so that text which spells the end mark is ordinary text
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._content, self.size = content, self._tokenizer.get_vocab_size()
        specials = [id for id, token in self._tokenizer.get_added_tokens_decoder().items() if token.special]
        end = self._tokenizer.token_to_id(END_OF_TEXT)
        if end is None and not specials:
            raise ValueError("it has no end mark")
        self.start = self.end = min(specials) if end is None else end
        self._specials = sorted(set(specials) - {self.end})

    def to_bytes(self) -> bytes:
        return self._content

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        return [[*self._tokenizer.encode(text, add_special_tokens=False).ids, self.end] for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids)))

    def tokens(self) -> list[str]:
        return [self._tokenizer.id_to_token(id) or "" for id in range(self.size)]

    def words(self) -> list[str | None]:
        return [self.decode([id]).strip() for id in range(self.size)]

    def unwritable(self, layout: bool = False) -> list[int]:
        return self._specials

    def visible(self) -> list[int]:
        return [id for id, word in enumerate(self.words()) if word]
