"""The tokenizer for a corpus, where the user names none. docs/training.md states these rules."""

import math
import statistics
import unicodedata
from collections import Counter
from collections.abc import Sequence

from seq2seq.config.settings import SideTokenizer, TokenizerSettings, TokenizerType
from seq2seq.data.tokenizers.subwords import DEFAULT_VOCAB_SIZE, least_vocab_size
from seq2seq.text.special_tokens import MARK

_USUAL_CHARACTERS, _USUAL_OPERATIONS = 4e6, 1e14  # of a corpus and a run that the default size suits
_MOST_PROSE_CHARACTERS = 10**7


def for_pairs(sample: Sequence[tuple[str, str]], pairs: int, operations: float) -> TokenizerSettings:
    """`sample` is drawn from so many `pairs`, and training will have time for so many `operations`."""
    few = sample[:: len(sample) // 5000 + 1]
    source, target = (_type_of([MARK.sub("", text) for text in side]) for side in zip(*few, strict=True))
    if source == target == "char":
        return TokenizerSettings(type="char")  # one vocabulary, which makes it easy to copy a letter
    if "bpe" not in (source, target):
        return TokenizerSettings(source=SideTokenizer(type=source), target=SideTokenizer(type=target))
    text = "".join(source + target for source, target in sample)
    by_data = math.sqrt(len(text) * pairs / len(sample) / _USUAL_CHARACTERS)
    by_time = max(1.0, (operations / _USUAL_OPERATIONS) ** 0.25)
    size = 500 * round(DEFAULT_VOCAB_SIZE * min(by_data, by_time, 4) / 500)
    return TokenizerSettings(type="bpe", vocab_size=max(size, 1000, least_vocab_size(len(set(text)))))


def for_monolingual(characters: float) -> TokenizerSettings:
    return TokenizerSettings(type="char" if characters <= _MOST_PROSE_CHARACTERS else "bpe")


def _type_of(texts: Sequence[str]) -> TokenizerType:
    words = Counter(word for text in texts for word in text.split(" "))
    letters = sum(count * sum(map(_is_base, word)) for word, count in words.items())
    per_text = words.total() / len(texts)
    if per_text >= 2 and letters <= 2.5 * words.total() and len(words) <= min(1000, words.total() / 5):
        return "word"  # symbols between spaces, such as phonemes
    sentences = sum(text.endswith((".", "?", "!")) for text in texts) > len(texts) / 2
    return "char" if per_text <= 3 and statistics.mean(map(len, texts)) <= 24 and not sentences else "bpe"


def _is_base(character: str) -> bool:
    return unicodedata.category(character) not in ("Mn", "Lm", "Sk")
