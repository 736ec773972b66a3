"""Cutting a line into sentences and smaller pieces that a model can translate, and joining their translations."""

import re
from collections.abc import Iterator, Sequence
from typing import Protocol

from seq2seq.text.normalization import is_unspaced
from seq2seq.text.special_tokens import NO_TAGS, Tags, TagSet

# A full stop ends a sentence only after three characters or more, which keeps "Dr." and initials with their sentence.
_SENTENCE_END = re.compile(r"(?<=[!?…।؟]) |(?<=[^\s.]{3}\.) |(?<= \.) |(?<=[.!?][\"'”’»)]) |(?<=[。！？])")

EncodedText = tuple[str, list[int]]


class Tokenizer(Protocol):
    """The part of data/tokenizers' interface that is needed here. That package imports this one, not the reverse."""

    def encode(self, texts: Sequence[str], threads: int = 1) -> list[list[int]]: ...


def cut(
    sources: Sequence[str], tokenizer: Tokenizer, max_tokens: int, tag_set: TagSet = NO_TAGS, threads: int = 1
) -> list[list[EncodedText]]:
    """Return the sentences of each source with their token ids. One of more than `max_tokens` tokens is cut further.

    Each piece gets its source's tags, such as the language to translate into. One call encodes all the sentences.
    """
    sentences = [
        (index, tags, sentence)
        for index, (tags, text) in enumerate(map(tag_set.split, sources))
        for sentence in map(str.strip, _SENTENCE_END.split(text))
        if sentence
    ]
    encoded = tokenizer.encode([tags.attach(sentence) for _, tags, sentence in sentences], threads)
    pieces: list[list[EncodedText]] = [[] for _ in sources]
    for (index, tags, sentence), ids in zip(sentences, encoded, strict=True):
        pieces[index] += _halve(tags, sentence, ids, tokenizer, max_tokens)
    return pieces


def join(pieces: Sequence[str]) -> str:
    """Join translated pieces with spaces, except after one that ends in a script without spaces."""
    spaced = [piece if is_unspaced(piece[-1:]) else piece + " " for piece in pieces[:-1]]
    return "".join([*spaced, *pieces[-1:]])


def _halve(tags: Tags, text: str, ids: list[int], tokenizer: Tokenizer, max_tokens: int) -> Iterator[EncodedText]:
    """Yield the text with its tags and `ids` if it is short enough, and otherwise the pieces of its two halves."""
    if len(ids) - 1 <= max_tokens or len(text) == 1:
        yield tags.attach(text), ids
        return
    middle = place_to_cut(text)
    halves = [half for half in (text[:middle].strip(), text[middle:].strip()) if half]
    for half, half_ids in zip(halves, tokenizer.encode([tags.attach(half) for half in halves]), strict=True):
        yield from _halve(tags, half, half_ids, tokenizer, max_tokens)


def place_to_cut(text: str) -> int:
    """Return the offset after the comma, or else the space, that is nearest to the middle.

    Only the middle half of the text is searched. If that has neither, the cut falls in the very middle.
    """
    place = middle = len(text) // 2
    for mark in (", ", "，", " "):
        if (first := text.find(mark, middle // 2, middle * 3 // 2)) > 0:
            near = (text.rfind(mark, first, middle + 1), text.find(mark, middle, middle * 3 // 2))
            place = min((at for at in near if at > 0), key=lambda at: abs(at - middle), default=first) + len(mark)
            break
    while place < len(text) - 1 and text[place - 1 : place + 1].isdecimal() and place < middle + 3:
        place += 1  # A short number stays whole.
    return place
