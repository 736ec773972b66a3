"""Choose a tokenizer for a corpus when the user has named none. docs/training.md states these rules."""

import math
import statistics
import unicodedata
from collections import Counter
from collections.abc import Sequence

from seq2seq.config.settings import SideTokenizer, TokenizerSettings, TokenizerType
from seq2seq.data.tokenizers.subwords import least_vocab_size
from seq2seq.text.special_tokens import SPECIAL_TOKEN

_CHARACTERS_PER_ENTRY = 500  # of the corpus, for each token of its vocabulary
_MIN_VOCAB_SIZE, _MAX_VOCAB_SIZE = 1000, 16_000
_OPERATIONS_FOR_MAX = 1e13  # A run needs so many floating-point operations to train the largest vocabulary.
_MAX_CHARACTER_LEVEL_TEXT = 10**7  # a language model of more characters than this gets subwords


def for_pairs(sample: Sequence[tuple[str, str]], pairs: int, operations: float) -> TokenizerSettings:
    """Choose from a `sample` of a corpus of so many `pairs`, for a run that has time for so many `operations`.

    If either side has sentences, both get one BPE vocabulary. Its size grows with the corpus, but a run of less than
    about a minute cannot train a large one.
    """
    source, target = _types(sample)
    if source == target == "char":
        return TokenizerSettings(type="char")  # one vocabulary, which makes it easy to copy a letter
    if "bpe" not in (source, target):
        return TokenizerSettings(source=SideTokenizer(type=source), target=SideTokenizer(type=target))
    text = "".join(source + target for source, target in sample)
    by_data = len(text) * pairs / len(sample) / _CHARACTERS_PER_ENTRY
    by_time = _MAX_VOCAB_SIZE * math.sqrt(operations / _OPERATIONS_FOR_MAX)
    size = 500 * round(min(by_data, by_time, _MAX_VOCAB_SIZE) / 500)
    return TokenizerSettings(type="bpe", vocab_size=max(size, _MIN_VOCAB_SIZE, least_vocab_size(len(set(text)))))


def for_monolingual(characters: float) -> TokenizerSettings:
    """Choose characters for a text of up to ten million of them, and BPE for a longer one."""
    return TokenizerSettings(type="char" if characters <= _MAX_CHARACTER_LEVEL_TEXT else "bpe")


def are_sentences(sample: Sequence[tuple[str, str]]) -> bool:
    """Tell whether the pairs are running text, and neither a word list nor phonemes."""
    types = _types(sample)
    return "bpe" in types and "word" not in types


def are_spelt_words(sample: Sequence[tuple[str, str]], asked: TokenizerSettings | None) -> bool:
    """Tell whether both sides are words that are read as characters. `asked` is data.tokenizer, if that holds."""
    asked_types = [(side or asked).type for side in (asked.source, asked.target)] if asked else []
    return {*_types(sample), *asked_types} == {"char"}


def _types(sample: Sequence[tuple[str, str]]) -> list[TokenizerType]:
    """Return the type that suits the sources, and the one that suits the targets."""
    few = sample[:: len(sample) // 5000 + 1]
    return [_type_of([SPECIAL_TOKEN.sub("", text) for text in side]) for side in zip(*few, strict=True)]


def _type_of(texts: Sequence[str]) -> TokenizerType:
    """Return `word` for short symbols between spaces (such as phonemes), `char` for a word list, and else `bpe`."""
    words = Counter(word for text in texts for word in text.split(" "))
    letters = sum(count * sum(map(_is_base_character, word)) for word, count in words.items())
    words_per_text = words.total() / len(texts)
    are_short, are_few = letters <= 2.5 * words.total(), len(words) <= min(1000, words.total() / 5)
    if words_per_text >= 2 and are_short and are_few:
        return "word"
    are_sentences = sum(text.endswith((".", "?", "!")) for text in texts) > len(texts) / 2
    if words_per_text <= 3 and statistics.mean(map(len, texts)) <= 24 and not are_sentences:
        return "char"
    return "bpe"


def _is_base_character(character: str) -> bool:
    """Tell whether it is neither an accent nor a modifier, such as the ʰ of pʰ."""
    return unicodedata.category(character) not in ("Mn", "Lm", "Sk")
