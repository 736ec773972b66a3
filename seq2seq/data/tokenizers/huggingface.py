"""The byte-level tokenizer of an imported GPT-2, which Hugging Face's `tokenizers` library runs."""

from collections.abc import Sequence
from typing import Any

from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.errors import MalformedFileError, needs_extra

END_OF_TEXT = "<|endoftext|>"


class HuggingFaceTokenizer(Tokenizer):
    type = "huggingface"
    unknown = -1  # every byte has a token

    def __init__(self, content: bytes) -> None:
        self._tokenizer, self._options, added = _load(content)
        self._content, self.size = content, self._tokenizer.get_vocab_size()
        specials = [id for id, token in added.items() if token.special]
        end = self._tokenizer.token_to_id(END_OF_TEXT)
        if end is None and not specials:
            raise MalformedFileError("it has no EOS token")
        self.start = self.end = min(specials) if end is None else end
        self._specials = sorted(set(specials) - {self.end})

    @property
    def spells_any_text(self) -> bool:
        return True

    def to_bytes(self) -> bytes:
        return self._content

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]:
        return [[*self._tokenizer.encode(text, **self._options).ids, self.end] for text in texts]

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(ids)))

    def tokens(self) -> list[str]:
        return [self._tokenizer.id_to_token(id) or "" for id in range(self.size)]

    def words(self) -> list[str | None]:
        return [self.decode([id]).strip() for id in range(self.size)]

    def suppressed_tokens(self, layout: bool = False) -> list[int]:
        return self._specials

    def visible(self) -> list[int]:
        return [id for id, word in enumerate(self.words()) if word]


def _load(content: bytes) -> tuple[Any, dict[str, Any], dict[int, Any]]:
    """Return the library's tokenizer, the arguments for its `encode`, and its added tokens by their ids.

    It neither pads nor truncates, and text which spells EOS is ordinary text to it. Version 1.0 of the library
    has another interface for that than earlier ones, which `transformers` still requires, so both are served.
    """
    with needs_extra("hub", "This model's tokenizer"):
        import tokenizers
    compiles = hasattr(tokenizers.Tokenizer, "compile")  # from version 1.0
    try:
        tokenizer: Any = tokenizers.Tokenizer.from_str(content.decode("utf-8-sig"))
        if compiles:
            tokenizer = tokenizer.compile()
    except Exception as error:
        # For a malformed file, the library raises ValueError from version 1.0, and before that Exception itself.
        if not isinstance(error, ValueError) and type(error) is not Exception:
            raise
        library = f"tokenizers {tokenizers.__version__}"
        raise MalformedFileError(f"it is not a Hugging Face tokenizer that {library} can read ({error})") from error
    if compiles:
        options = {"add_special_tokens": False, "encode_special_tokens": True, "padding": None, "truncation": None}
        return tokenizer, options, tokenizer.added_tokens
    tokenizer.encode_special_tokens = True
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer, {"add_special_tokens": False}, tokenizer.get_added_tokens_decoder()
