"""Finding the cues of SRT and WebVTT files. Libraries parse them, but would not write a file back as it was."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seq2seq.data.readers.base import Document

_TIMING = re.compile(r"\s*+(?:\d++:[\d:,.]++\s*+-->|\d++:\d++:\d++[,.]\d++[- ]++>)\s*+\d++:\d")
_LAYOUT = re.compile(r"\s++|\\N")  # pysubs2 spells a line break as \N.


class Cue(NamedTuple):
    start: float  # in seconds
    end: float
    lines: list[int]  # the indices of the file's lines that hold its text


class _Parsed(NamedTuple):
    start: float
    end: float
    text: str


def find_cues(document: Document, lines: Sequence[str], is_webvtt: bool) -> list[Cue]:
    """Return the cues. Raise InputError if the parser has passed over one, whose text would stay untranslated."""
    text, cues, index = "\n".join(lines).removeprefix("\ufeff"), [], 0
    for start, end, parsed in _parse_webvtt(document, text) if is_webvtt else _parse_srt(text):
        timing = next((i for i in range(index, len(lines)) if _TIMING.match(lines[i].lstrip("\ufeff"))), index)
        wanted, index, own = _LAYOUT.sub("", parsed), timing + 1, []
        while wanted:
            found = _LAYOUT.sub("", lines[index]) if index < len(lines) else "\0"
            if _TIMING.match(found):
                raise _malformed(document, index)
            if not wanted.startswith(found):
                raise _malformed(document, timing)
            own += [index] if found else []
            wanted, index = wanted[len(found) :], index + 1
        cues.append(Cue(start, end, own))
    for left_over in range(index, len(lines)):
        if _TIMING.match(lines[left_over].lstrip("\ufeff")):
            raise _malformed(document, left_over)
    return cues


def _malformed(document: Document, index: int) -> Exception:
    problem = "this cue is malformed. Each needs a blank line before it, and times as in 00:01:02,500 --> 00:01:04,000"
    return document.error(index + 1, f"{problem} (in WebVTT with full stops for the commas).")


def _parse_srt(text: str) -> Iterator[_Parsed]:
    import pysubs2

    for event in pysubs2.SSAFile.from_string(text, "srt", keep_html_tags=True):
        yield _Parsed(event.start / 1000, event.end / 1000, event.text)


def _parse_webvtt(document: Document, text: str) -> Iterator[_Parsed]:
    import webvtt
    from webvtt.errors import MalformedCaptionError, MalformedFileError

    try:
        captions = webvtt.from_string(text).captions
    except (MalformedCaptionError, MalformedFileError) as error:
        raise document.error(1, f"this is not valid WebVTT: {error}") from None
    for caption in captions:
        times = (time.to_tuple() for time in (caption.start_time, caption.end_time))
        start, end = (hours * 3600 + minutes * 60 + seconds + ms / 1000 for hours, minutes, seconds, ms in times)
        yield _Parsed(start, end, "\n".join(caption.lines))
