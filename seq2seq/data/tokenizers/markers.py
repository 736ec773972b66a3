"""Which special tokens a corpus holds, and which markers for placeholders a model's tokenizers know."""

from collections.abc import Iterable

from seq2seq.data.counting import commonest
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.text.special_tokens import MARK, MARKERS


def markers_of(source: Tokenizer, target: Tokenizer) -> list[str]:
    """Those that a model with these tokenizers has been taught."""
    known = set(source.tokens()) & set(target.tokens())
    return [marker for marker in MARKERS if marker in known]


_MOST = 2000


def find_marks(texts: Iterable[str], features: bool) -> list[str]:
    found = commonest((MARK.findall(text) for text in texts if not text.isascii()), _MOST)
    return sorted(mark for mark in found if features or len(mark) == 1)
