"""Word alignments from attention: which source word gave each word of a translation.

Each target word is linked to one source word. Words are what `str.split` gives, counted from 0. docs/research.md says
how the method was chosen, and how often it is right.
"""

import difflib
import functools
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from seq2seq.data.batch import group_by_tokens
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.inference.scoring import EncodedPair, as_batch
from seq2seq.kernels import Array, Workers
from seq2seq.storage.loaded_model import LoadedModel

Link = tuple[int, int]  # a source word and a target word

_BATCH_TOKENS = 1024
_NO_WORD = -1
_PUNCTUATION_WEIGHT = 1e-3  # beside a letter's 1, so that it only decides for a word that has nothing else
_SMOOTHING = 0.03  # keeps a source word that gets next to no attention from winning by its share of that


class TranslatedLine(NamedTuple):
    source: str  # as the user gave it
    translation: str  # as the user gets it
    pieces: Sequence[EncodedPair]  # the tokens that the model read and wrote: several pairs if the line was split


class _Tokens(NamedTuple):
    """One side of a piece, without EOS. Each field has an entry for each token."""

    words: Array  # the word of the line that the token belongs to, or _NO_WORD
    is_punctuation: Array


def align(loaded: LoadedModel, workers: Workers, lines: Sequence[TranslatedLine]) -> list[list[Link]]:
    """Return the sorted links of each line."""
    source_words, target_words = _WordFinder(loaded.tokenizers.source), _WordFinder(loaded.tokenizers.target)
    attention = iter(_token_attention(loaded, workers, [piece for line in lines for piece in line.pieces]))
    alignments = []
    for line in lines:
        sources = source_words.find(line.source, [piece.source for piece in line.pieces])
        targets = target_words.find(line.translation, [piece.target for piece in line.pieces])
        links: set[Link] = set()
        for source, target in zip(sources, targets, strict=True):
            links.update(_link_words(next(attention), source, target))
        alignments.append(sorted(links))
    return alignments


def _token_attention(loaded: LoadedModel, workers: Workers, pairs: Sequence[EncodedPair]) -> list[Array]:
    """Return for each pair where the model looks as it predicts each token: [target tokens, source tokens].

    An ensemble's members are averaged. EOS is left out on both sides.
    """
    model = loaded.translation_model()

    def attend(group: list[int]) -> list[Array]:
        batch = as_batch([pairs[i] for i in group])
        weights = np.mean([_pool_layers(of_member) for of_member in model.attention_weights(batch)], 0)
        by_pair = np.split(weights, batch.target.offsets[1:-1])
        return [rows[:-1, : len(pairs[i].source) - 1] for i, rows in zip(group, by_pair, strict=True)]

    lengths = [len(source) + len(target) for source, target in pairs]
    groups = list(group_by_tokens(range(len(pairs)), lengths, _BATCH_TOKENS))
    return [weights for of_group in workers.map(attend, groups) for weights in of_group]


def _pool_layers(weights: Array) -> Array:
    """Reduce [layers, heads, target, source] to [target, source]: the mean of the upper half of the layers."""
    pooled: Array = weights[len(weights) // 2 :].mean((0, 1))
    return pooled


def _link_words(attention: Array, source: _Tokens, target: _Tokens) -> list[Link]:
    """Link each target word of a piece to a source word, given the attention between their tokens."""
    source_words, in_source_word = _membership(source.words)
    target_words, in_target_word = _membership(target.words)
    if not (source_words and target_words):
        return []
    # A target word's row is the mean over its tokens. Its comma or full stop looks elsewhere, and hardly counts.
    token_weights = in_target_word * np.where(target.is_punctuation, _PUNCTUATION_WEIGHT, 1)
    token_weights /= token_weights.sum(1, keepdims=True)
    by_word = token_weights @ attention @ in_source_word.T  # [target words, source words]
    # Some source words, such as the one with the full stop, draw attention from everywhere. So a target word goes not
    # to the source word that it looks at most, but to the one of whose attention it has the largest share.
    shares = by_word / (by_word.sum(0) + _SMOOTHING)
    return [(source_words[best], word) for best, word in zip(shares.argmax(1), target_words, strict=True)]


def _membership(word_of_token: Array) -> tuple[list[int], Array]:
    """Return the words that have a token, and a boolean matrix that says which those are: [words, tokens]."""
    words = np.unique(word_of_token[word_of_token != _NO_WORD])
    return words.tolist(), words[:, None] == word_of_token


class _WordFinder:
    """Finds the word of a line that each of its tokens belongs to.

    The tokens need not spell the line exactly. It may have been lower-cased or split, a placeholder may have become a
    marker, and a language tag may have been added. So the two are matched as in a diff, which works for any
    tokenizer. A token that is only space, or that matches nothing, belongs to no word.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._text_of = functools.cache(self._decode)

    def find(self, line: str, pieces: Sequence[Sequence[int]]) -> list[_Tokens]:
        """Return an entry for each piece of the line. Each piece's tokens end in EOS."""
        skipped = self._tokenizer.prefix_length  # The words of a task prefix may be in the line too.
        texts = [self._text_of(id) if at >= skipped else "" for piece in pieces for at, id in enumerate(piece[:-1])]
        words = _match_words([_comparable(text) for text in texts], [_comparable(word) for word in line.split()])
        is_punctuation = np.array([_is_punctuation(text) for text in texts], bool)
        ends = np.cumsum([len(piece) - 1 for piece in pieces], dtype=int)
        parts = (slice(end - len(piece) + 1, end) for piece, end in zip(pieces, ends, strict=True))
        return [_Tokens(words[part], is_punctuation[part]) for part in parts]

    def _decode(self, token: int) -> str:
        """Return the token's text as it stands after another token, that is, with the space that begins a word."""
        return self._tokenizer.decode([token, token])[len(self._tokenizer.decode([token])) :]


def _match_words(tokens: Sequence[bytes], words: Sequence[bytes]) -> Array:
    """Return for each token the index of the word that its bytes are matched with."""
    spelling = b"".join(tokens)
    spelt_words = spelling.split()
    word_of_byte: list[int] = []  # for the bytes of `spelt_words`
    # Equal words are matched first, so that a difference in one place cannot shift the words around it.
    for _, start, stop, first, last in difflib.SequenceMatcher(None, spelt_words, words).get_opcodes():
        word_of_byte += _match_bytes(spelt_words[start:stop], words[first:last], first)

    token_of_byte = np.repeat(np.arange(len(tokens)), [len(b"".join(token.split())) for token in tokens])
    word_of_token = np.full(len(tokens), _NO_WORD)
    np.maximum.at(word_of_token, token_of_byte, np.array(word_of_byte, int))
    return word_of_token


def _match_bytes(spelt_words: Sequence[bytes], words: Sequence[bytes], first: int) -> list[int]:
    """Return for each byte of `spelt_words` the word that the fewest edits pair it with, counted from `first`."""
    spelling, text = b" ".join(spelt_words), b" ".join(words)
    word_at = [index for index, word in enumerate(words, first) for _ in range(len(word) + 1)]  # and the next space
    matched = [_NO_WORD] * len(spelling)
    for edit in Levenshtein.opcodes(spelling, text, score_hint=len(words)):
        if edit.tag in ("equal", "replace"):
            matched[edit.src_start : edit.src_end] = word_at[edit.dest_start : edit.dest_end]
    return [word for word, byte in zip(matched, spelling, strict=True) if byte != ord(" ")]


def _comparable(text: str) -> bytes:
    """Return the text without differences of case and composition, as UTF-8.

    A token for one byte of a character decodes to U+FFFD. It becomes one byte again here, so that each has its match.
    """
    return unicodedata.normalize("NFD", text.lower()).replace("\ufffd", "?").encode(errors="replace")


def _is_punctuation(text: str) -> bool:
    return all(unicodedata.category(character).startswith("P") for character in text.strip())
