"""Cutting up a line that is far longer than any the model was trained on, and joining the translations."""

import re
from collections.abc import Iterator, Sequence
from typing import Protocol

from seq2seq.text.normalization import is_unspaced

# Three letters before the stop keep "Dr." and initials with their sentence.
_SENTENCE_END = re.compile(r"(?<=[!?…।؟]) |(?<=[^\s.]{3}\.) |(?<= \.) |(?<=[.!?][\"'”’»)]) |(?<=[。！？])")


class Tokenizer(Protocol):
    def prefix(self, text: str) -> str: ...

    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...


def cut(text: str, tokenizer: Tokenizer, longest: int) -> list[str]:
    """The sentences of the text, with any of more than `longest` tokens cut further."""
    prefix = tokenizer.prefix(text)
    sentences = (sentence.strip() for sentence in _SENTENCE_END.split(text[len(prefix) :]))
    return [piece for sentence in sentences if sentence for piece in _halve(prefix, sentence, tokenizer, longest)]


def join(pieces: Sequence[str]) -> str:
    spaced = [piece if is_unspaced(piece[-1:]) else piece + " " for piece in pieces[:-1]]
    return "".join([*spaced, *pieces[-1:]])


def _halve(prefix: str, text: str, tokenizer: Tokenizer, longest: int) -> Iterator[str]:
    (ids,) = tokenizer.encode([prefix + text])
    if len(ids) - 1 <= longest or len(text) == 1:
        yield prefix + text
        return
    middle = len(text) // 2
    for mark in (", ", "，", " "):  # the most natural break in the middle half, or else the very middle
        if (found := text.find(mark, middle // 2, middle * 3 // 2)) > 0:
            near = (text.rfind(mark, found, middle + 1), text.find(mark, middle, middle * 3 // 2))
            middle = min((at for at in near if at > 0), key=lambda at: abs(at - middle), default=found) + len(mark)
            break
    while middle < len(text) - 1 and text[middle - 1 : middle + 1].isdecimal() and middle < len(text) // 2 + 3:
        middle += 1  # a short number stays whole
    for half in (text[:middle].strip(), text[middle:].strip()):
        if half:
            yield from _halve(prefix, half, tokenizer, longest)
