"""Translating SRT and WebVTT subtitles. A sentence that runs over several lines or cues is one passage."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seq2seq.data.readers.base import Document
from seq2seq.documents.cues import find_cues
from seq2seq.documents.passages import Part, Passage, Prose, Run, Tag, Translation, check_entities
from seq2seq.documents.projection import project

_TAG = r"</?[A-Za-z\d][^<>]*+>|\{\\[^{}]*+\}"  # as in <i>, <v Anna>, <00:01.500> and {\an8}
_TAG_NAME = re.compile(r"<(/?)([A-Za-z]++)")
_NOTES = "♪♫"
_NAME = r"[A-Z][A-Z\d .'-]{1,30}+:(?!\S)"  # of a speaker
_START = re.compile(rf"(?:\s++|{_TAG}|[-–—{_NOTES}](?!\d)|(?:>|&gt;){{2}}|{_NAME})*+")
_END = re.compile(rf"(?:\s++|[{_NOTES}]|>[^<>]*+<|\}}[^{{}}]*\\\{{)*+")  # It is matched on the reversed line.
_NEW_SPEAKER = re.compile(rf"<v[ .]|(?:^|>|\}})\s*+[-–—{_NOTES}]|>>|&gt;|:\s*+$")
_IN_BRACKETS = re.compile(r"\[[^][]++\]|\([^()]++\)")  # a sound, for those who cannot hear it
_ENDS_SENTENCE = re.compile(r"[.!?…。！？।؟\])][\"'”’“»]?$")

# A sentence goes on after a pause of so many seconds at most, if the next word is in lower case and if it is not.
_PAUSE_BEFORE_LOWER_CASE, _PAUSE = 5.0, 1.5
_MAX_CHARACTERS = 300  # Captions with no punctuation would otherwise all be one sentence.
_EMPTY = "…"  # for a cue that gets no word of a short translation


class _Line(NamedTuple):
    """A line of a cue. Only its `parts` are translated."""

    place: int  # its index among the lines of the file
    cue: int
    pause: float  # since the line before it
    before: str
    parts: list[Part]
    after: str

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Run))


class Subtitles(Prose):
    def __init__(self, document: Document, text: str, is_webvtt: bool) -> None:
        check_entities(text)
        self._is_webvtt = is_webvtt
        pieces = re.split(r"(\r\n|\r|\n)", text)
        self._file_lines, self._line_ends = pieces[::2], [*pieces[1::2], ""]
        self._sentences = [lines for lines in _sentences(self._lines(document)) if _passage(lines).has_letters]
        self.passages = [_passage(lines) for lines in self._sentences]

    def translated(self, translations: Sequence[Translation | None]) -> str:
        written = [line + end for line, end in zip(self._file_lines, self._line_ends, strict=True)]
        for lines, passage, translation in zip(self._sentences, self.passages, translations, strict=True):
            if translation is not None:
                texts = self._texts(project(passage, translation))
                filled = {line.cue for line, text in zip(lines, texts, strict=True) if text}
                for line, text in zip(lines, texts, strict=True):
                    whole = line.before + (text or ("" if line.cue in filled else _EMPTY)) + line.after
                    filled.add(line.cue)
                    # A blank line would end the cue.
                    written[line.place] = whole + self._line_ends[line.place] if whole.strip() else ""
        return "".join(written)

    def _lines(self, document: Document) -> Iterator[_Line]:
        last_end = 0.0
        for number, cue in enumerate(find_cues(document, self._file_lines, self._is_webvtt)):
            open_tags: list[str] = []
            for index in cue.lines:
                line = self._file_lines[index]
                start = _length_matched(_START, line)
                stop = len(line) - _length_matched(_END, line[start:][::-1])
                if _IN_BRACKETS.fullmatch(line, start, stop):
                    start, stop = start + 1, stop - 1
                pieces = line[:start], line[start:stop], line[stop:]
                _, parts, _ = [list(self._parts(piece, open_tags)) for piece in pieces]
                pause = cue.start - last_end if index == cue.lines[0] else 0.0
                yield _Line(index, number, pause, line[:start], parts, line[stop:])
            last_end = cue.end

    def _parts(self, markup: str, open_tags: list[str]) -> Iterator[Part]:
        """Yield the runs and the tags, and keep `open_tags` up to date."""
        for index, piece in enumerate(re.split(f"({_TAG})", markup)):
            if index % 2:
                if (tag := _TAG_NAME.match(piece)) and not tag[1]:
                    open_tags.append(piece)
                elif tag and open_tags:
                    open_tags.pop()
                yield Tag(piece)
            elif piece:
                yield Run(html.unescape(piece) if self._is_webvtt else piece, open_tags[-1] if open_tags else None)

    def _texts(self, parts: Sequence[Part]) -> list[str]:
        """Return the markup of each line."""
        texts = [""]
        for part in parts:
            if isinstance(part, Run):
                texts[-1] += html.escape(part.text, False) if self._is_webvtt else part.text
            elif isinstance(part, Tag) and part.is_break:
                texts.append("")
            else:
                texts[-1] += part.markup
        return [text.strip() for text in texts]


def _length_matched(pattern: re.Pattern[str], text: str) -> int:
    return found.end() if (found := pattern.match(text)) else 0


def _sentences(lines: Iterator[_Line]) -> Iterator[list[_Line]]:
    sentence: list[_Line] = []
    for line in lines:
        if not line.parts:
            continue
        if sentence and not _goes_on(sentence, line):
            yield sentence
            sentence = []
        sentence.append(line)
    if sentence:
        yield sentence


def _goes_on(sentence: list[_Line], line: _Line) -> bool:
    """Tell whether the line continues the sentence of these lines."""
    last, text = sentence[-1], line.text.lstrip(".… ")
    if _NEW_SPEAKER.search(line.before) and not (line.before == last.before and "<v" in line.before):
        return False
    if line.before.endswith(("[", "(")) or last.after.startswith(("]", ")")):
        return False
    if text.startswith(("[", "(")) or not any(map(str.isalpha, last.text)):
        return False
    if line.cue != last.cue and sum(len(one.text) for one in sentence) > _MAX_CHARACTERS:
        return False
    if text[:1].islower():
        return line.pause <= _PAUSE_BEFORE_LOWER_CASE and not last.text.endswith(("]", ")"))
    return line.pause <= _PAUSE and not _ENDS_SENTENCE.search(last.text[-2:])


def _passage(lines: list[_Line]) -> Passage:
    parts = [part for line in lines for part in (Tag("", is_break=True), *line.parts)]
    return Passage(parts[1:], lines[0].place + 1)
