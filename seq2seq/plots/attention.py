"""The attention weights between a sentence and its translation, with a label for each row and column."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.errors import InputError
from seq2seq.inference.translator import Translator
from seq2seq.kernels import Array, Workers
from seq2seq.plots.markup import writable
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize

MAX_TOKENS = 120  # The labels of a longer sentence would be too small to read.
EOS_LABEL = "</s>"

_MAX_BYTE_TOKENS = 4  # A character that is spelt as UTF-8 bytes takes at most this many tokens.


class Attention(NamedTuple):
    """The fields are the keys of the JSON output."""

    sentence: str
    translation: str
    source: list[str]  # the labels of the source tokens
    target: list[str]
    weights: Array  # [layers, heads, target, source]; each row sums to 1


def attention_of(loaded: LoadedModel, sentence: str) -> Attention:
    """Translate the sentence as `s2s test` would, and return the attention weights of that translation."""
    model, tokenizers = loaded.translation_model(), loaded.tokenizers
    text = loaded.text.as_source(writable(sentence.replace("\n", " ")))
    if not text:
        raise InputError("--attention needs a sentence to translate.")
    (source,) = tokenizers.source.encode([text])
    if len(source) > MAX_TOKENS:
        raise InputError(f"The sentence has {len(source):,} tokens, past the limit of {MAX_TOKENS} for --attention.")
    best = Translator(loaded, Workers(1)).tokens_for(source)
    target = [*best, tokenizers.target.end]
    weights = model.attention_weights(Batch(PackedSequences.of([source]), PackedSequences.of([target])))[0]

    # Tokens that share a label are merged: their columns are summed, and their rows are averaged.
    columns, rows = _labels(tokenizers.source, source), _labels(tokenizers.target, target)
    weights = np.add.reduceat(np.add.reduceat(weights, list(columns), 3), list(rows), 2)
    weights /= weights.sum(3, keepdims=True)
    translation = normalize(tokenizers.target.decode(best))
    return Attention(text, translation, list(columns.values()), list(rows.values()), weights)


def _labels(tokenizer: Tokenizer, ids: Sequence[int]) -> dict[int, str]:
    """Return the labels of a sentence that ends with EOS, each by the index of its first token.

    The bytes of one character share a label, and so do a letter and its accents. A hyphen marks a word that goes on.
    """

    def text(start: int, stop: int) -> str:
        return unicodedata.normalize("NFC", tokenizer.decode(ids[start:stop]))

    eos = len(ids) - 1
    starts = [0] if eos else []
    for index in range(1, eos):
        before, own, both = text(starts[-1], index), text(index, index + 1), text(starts[-1], index + 1)
        lacks_bytes = before.endswith("\N{REPLACEMENT CHARACTER}") and index - starts[-1] < _MAX_BYTE_TOKENS
        combines = len(both) < len(before) + len(own) or (own and unicodedata.category(own[0]).startswith("M"))
        follows_space = not before and tokenizer.type != "char"  # SentencePiece's lone "▁" decodes to nothing.
        if not (lacks_bytes or combines or follows_space):
            starts.append(index)

    labels = {}
    for start, stop, next_stop in zip(starts, [*starts[1:], eos], [*starts[2:], eos, eos], strict=False):
        own, following = text(start, stop), text(stop, next_stop)
        inside_word = tokenizer.type != "char" and text(start, next_stop) == own + following
        hyphen = "-" if inside_word and _takes_hyphen(own[-1:]) and _takes_hyphen(following[:1]) else ""
        labels[start] = (own.strip() or "\N{OPEN BOX}") + hyphen
    return labels | {eos: EOS_LABEL}


def _takes_hyphen(character: str) -> bool:
    """Tell whether this is a letter of a script that hyphenates. Those with wide letters, such as Chinese, do not."""
    return character.isalpha() and unicodedata.east_asian_width(character) not in "WF"
