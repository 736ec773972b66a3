"""Which parts of a catalogue's text are layout that a translation keeps: outer space, line breaks and separators."""

import re
from collections.abc import Iterator, Sequence

from seq2seq.documents.base import Source
from seq2seq.text.placeholders import Placeholder

_FULL_LINE = 40  # characters. Nobody wraps text more narrowly, so shorter lines are the items of a list.
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")


def split_at_layout(source: Source, placeholders: Sequence[Placeholder]) -> list[str]:
    r"""Return the texts to translate at the even indices, and the layout between them at the odd ones.

    For example, `"Open\nClose "` gives `["Open", "\n", "Close", " ", ""]`. No cut falls inside a placeholder.
    """
    text, parts, done = source.text, [], 0
    inside = bytearray(len(text) + 1)  # 1 at each offset inside a placeholder
    for start, stop, _ in placeholders:
        inside[start + 1 : stop] = b"\1" * (stop - start - 1)
    for start, stop in sorted(_layout_spans(source)):
        if start >= done and not inside[start] and not inside[stop]:
            parts += [text[done:start], text[start:stop]]
            done = stop
    return [*parts, text[done:]]


def _layout_spans(source: Source) -> Iterator[tuple[int, int]]:
    text = source.text
    for space in re.finditer(r"\s+", text):
        start, stop = space.span()
        breaks = len(_LINE_BREAK.findall(space[0]))
        if start == 0 or stop == len(text) or breaks > 1 or (breaks and not _wraps_a_sentence(text, start, stop)):
            yield start, stop
    if source.separators:
        yield from (separator.span() for separator in re.finditer(source.separators, text))


def _wraps_a_sentence(text: str, start: int, stop: int) -> bool:
    """Tell whether this line break follows a full line in mid-sentence, and the next line begins in lower case."""
    is_full = start >= _FULL_LINE and "\n" not in text[start - _FULL_LINE : start]
    return is_full and text[start - 1] not in ".!?:" and text[stop].islower()
