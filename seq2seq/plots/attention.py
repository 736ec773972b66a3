"""The attention weights between a sentence and its translation, with a label for each row and column."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.errors import InputError
from seq2seq.inference.lines import Line, Piece
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.translator import Translator
from seq2seq.kernels import Array, Workers
from seq2seq.plots.markup import writable
from seq2seq.storage.loaded_model import LoadedModel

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


class _PieceAttention(NamedTuple):
    """The labels and the weights of one piece of the sentence, as in `Attention`."""

    source: list[str]
    target: list[str]
    weights: Array


def attention_of(loaded: LoadedModel, sentence: str) -> Attention:
    """Translate the sentence as `s2s test` would, and return the attention weights of that translation.

    A sentence that is far longer than any in training is translated in pieces. Each piece then has its own EOS on both
    sides, and gives no weight to the others.
    """
    translator, line = Translator(loaded, Workers(1)), Line(writable(sentence.replace("\n", " ")))
    text = loaded.text.as_source(line.source)
    if not text:
        raise InputError("--attention needs a sentence to translate.")
    if (length := len(loaded.tokenizers.source.encode([text])[0])) > MAX_TOKENS:
        raise InputError(f"The sentence has {length:,} tokens, past the limit of {MAX_TOKENS} for --attention.")
    translator.run([line], DecodingOptions())

    if not line.pieces:
        raise InputError("This sentence is copied and not translated, so --attention has nothing to show.")
    pieces = [_attention_of_piece(loaded, piece) for piece in line.pieces]
    source = [label for piece in pieces for label in piece.source]
    target = [label for piece in pieces for label in piece.target]
    return Attention(text, line.translation, source, target, _block_diagonal([piece.weights for piece in pieces]))


def _attention_of_piece(loaded: LoadedModel, piece: Piece) -> _PieceAttention:
    tokenizers = loaded.tokenizers
    target = [*piece.hypotheses[0].tokens, tokenizers.target.end]
    batch = Batch(PackedSequences.of([piece.ids]), PackedSequences.of([target]))
    weights = loaded.translation_model().attention_weights(batch)[0]

    # Tokens that share a label are merged: their columns are summed, and their rows are averaged.
    columns, rows = _labels(tokenizers.source, piece.ids), _labels(tokenizers.target, target)
    weights = np.add.reduceat(np.add.reduceat(weights, list(columns), 3), list(rows), 2)
    weights /= weights.sum(3, keepdims=True)
    masked = piece.protected.masked if piece.protected else None
    originals = dict(zip(masked.stand_ins, masked.originals, strict=True)) if masked else {}
    originals |= {chr(marker): letters for marker, letters in piece.letters.items()}
    source, target_labels = ([originals.get(label, label) for label in side.values()] for side in (columns, rows))
    return _PieceAttention(source, target_labels, weights)


def _block_diagonal(blocks: Sequence[Array]) -> Array:
    """Join arrays of [layers, heads, target, source] along their last two axes, with zeros between the blocks."""
    rows, columns = (np.cumsum([0, *(block.shape[axis] for block in blocks)]) for axis in (2, 3))
    joined = np.zeros((*blocks[0].shape[:2], rows[-1], columns[-1]), blocks[0].dtype)
    for index, block in enumerate(blocks):
        joined[:, :, rows[index] : rows[index + 1], columns[index] : columns[index + 1]] = block
    return joined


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
        # SentencePiece's lone "▁" decodes to nothing.
        follows_space = not before and not tokenizer.splits_into_characters
        if not (lacks_bytes or combines or follows_space):
            starts.append(index)

    labels = {}
    for start, stop, next_stop in zip(starts, [*starts[1:], eos], [*starts[2:], eos, eos], strict=False):
        own, following = text(start, stop), text(stop, next_stop)
        inside_word = not tokenizer.splits_into_characters and text(start, next_stop) == own + following
        hyphen = "-" if inside_word and _takes_hyphen(own[-1:]) and _takes_hyphen(following[:1]) else ""
        labels[start] = (own.strip() or "\N{OPEN BOX}") + hyphen
    return labels | {eos: EOS_LABEL}


def _takes_hyphen(character: str) -> bool:
    """Tell whether this is a letter of a script that hyphenates. Those with wide letters, such as Chinese, do not."""
    return character.isalpha() and unicodedata.east_asian_width(character) not in "WF"
