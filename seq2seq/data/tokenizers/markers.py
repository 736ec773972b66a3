"""Find the special tokens in a corpus, and the placeholder markers that a model's tokenizers know."""

from collections.abc import Iterable

from seq2seq.data.counting import commonest
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.text.special_tokens import MARKERS, NO_TAGS, TagSet

_MAX_SPECIAL_TOKENS = 2000


def markers_of(source: Tokenizer, target: Tokenizer) -> list[str]:
    """Return the placeholder markers that are in both vocabularies, which the model has been trained to copy."""
    known = set(source.tokens()) & set(target.tokens())
    return [marker for marker in MARKERS if marker in known]


def find_special_tokens(texts: Iterable[str], tags: TagSet = NO_TAGS) -> list[str]:
    """Return the markers and tags that occur in the texts, sorted. Past 2,000, the rarest are left out."""
    return sorted(
        commonest((tags.special_tokens_in(text) for text in texts if not text.isascii()), _MAX_SPECIAL_TOKENS)
    )
