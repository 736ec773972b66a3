"""Tag projection: putting a passage's tags into its translation, around the words that translate those they held.

The tags keep their order, so the document keeps its structure however badly it is nested. They cut the source into
segments. Each atom of the translation gets a score for each segment, and dynamic programming finds the best cuts.
"""

import bisect
import re
import unicodedata
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from seq2seq.documents.passages import Part, Passage, Run, Tag, Translation, Verbatim
from seq2seq.kernels import Array
from seq2seq.text.normalization import is_in_word, is_unspaced

_CODE = re.compile(r"\{\d++\}")

# These are the scores of an atom in a segment.
_SAME_STYLE, _SAME_SEGMENT = 1.0, 0.3  # as the source atom that it translates
_DISTANCE = -0.5  # times its distance from the segment's place in the source, as a share of the text's length
_STYLED = -0.01  # When in doubt, a space or a comma stays outside a link.
_CODE_ELSEWHERE = -1e4
# These are the scores of a segment.
_HAS_WORD = 20.0  # if it is a line or has a style, and has a word in the source
_BREAK_IN_WORD = -10.0


class _Atom(NamedTuple):
    """A word, a code, a sign, a space, or one character of a script without spaces."""

    text: str
    start: int
    word: int  # the index of its word by `str.split`

    @property
    def is_word(self) -> bool:
        return any(map(str.isalnum, self.text))


@dataclass
class _Segment:
    """A stretch of the source without tags."""

    tags: list[Tag]  # those before it
    start: int
    stop: int
    style: Hashable
    codes: list[str] = field(default_factory=list)


def project(passage: Passage, translation: Translation) -> list[Part]:
    """Return the translation in runs, with the passage's own tags and verbatim parts between them."""
    segments, last_tags = _segments(passage)
    atoms = _atoms(translation.text)
    bounds = [0, len(atoms)]
    if len(segments) > 1:
        has_lines = any(tag.is_break for one in segments for tag in one.tags)
        needs_word = [
            (has_lines or one.style is not None) and any(map(str.isalnum, passage.text[one.start : one.stop]))
            for one in segments
        ]
        bounds = _best_bounds(_scores(passage, translation, segments, atoms), segments, needs_word, atoms)
    parts: list[Part] = []
    for segment, start, stop in zip(segments, bounds, bounds[1:], strict=False):
        parts += segment.tags
        text = "".join(atom.text for atom in atoms[start:stop])
        # A picture between two words has a space on each side, and the translation has only one for it.
        if segment.start and passage.text[segment.start - 1 : segment.start + 1] == "  " and text[:1].strip():
            text = " " + text
        pieces = re.split(f"({_CODE.pattern})", text)
        parts += [passage.codes.get(piece) or Run(piece, segment.style) for piece in pieces if piece]
    return parts + last_tags


def _segments(passage: Passage) -> tuple[list[_Segment], list[Tag]]:
    segments, tags, offset = list[_Segment](), list[Tag](), 0
    for part, text in zip(passage.parts, passage.texts, strict=True):
        if isinstance(part, Tag):
            tags.append(part)
        else:
            if tags or not segments:
                segments.append(_Segment(tags, offset, offset, part.style))
                tags = []
            segments[-1].stop += len(text)
            if isinstance(part, Verbatim):
                segments[-1].codes.append(text)
        offset += len(text)
    return segments, tags


def _atoms(text: str) -> list[_Atom]:
    atoms, start, word = list[_Atom](), 0, -1
    while start < len(text):
        stop = code.end() if (code := _CODE.match(text, start)) else start + 1
        joins = is_in_word(text[start])
        while stop < len(text) and ((joins and is_in_word(text[stop])) or _is_attached(text, stop)):
            stop += 1
        word += not text[start].isspace() and (start == 0 or text[start - 1].isspace())
        atoms.append(_Atom(text[start:stop], start, word))
        start = stop
    return atoms


def _is_attached(text: str, index: int) -> bool:
    """Tell whether no tag may come before this character, since it is an accent or a part of an emoji."""
    before, character = text[index - 1], text[index]
    if before.isspace() or before == "}" or character.isspace() or character == "{":
        return False
    return "\u200d" in (before, character) or unicodedata.category(character)[0] == "M"


def _scores(passage: Passage, translation: Translation, segments: list[_Segment], atoms: list[_Atom]) -> Array:
    """Return [segments, atoms]."""
    places = np.array([atom.start + len(atom.text) / 2 for atom in atoms]) / max(len(translation.text), 1)
    ends = np.array([(one.start, one.stop) for one in segments]) / len(passage.text)
    scores: Array = _DISTANCE * np.maximum(np.maximum(ends[:, :1] - places, places - ends[:, 1:]), 0)
    scores[:, [atom.text.isspace() for atom in atoms]] = 0
    scores[[one.style is not None for one in segments]] += _STYLED

    starts = [one.start for one in segments]
    alike = np.array([[one.style == other.style for other in segments] for one in segments])
    for index, originals in enumerate(_originals(passage.text, translation, atoms)):
        if found := [bisect.bisect_right(starts, atom.start) - 1 for atom in originals]:
            scores[:, index] += _SAME_STYLE * alike[found].any(0)
            scores[found, index] += _SAME_SEGMENT
        if atoms[index].text in passage.codes:
            scores[[atoms[index].text not in one.codes for one in segments], index] = _CODE_ELSEWHERE
    return scores


def _originals(source: str, translation: Translation, atoms: list[_Atom]) -> list[list[_Atom]]:
    """Return for each atom those of the source that it may translate: its equals, or else those of the linked word."""
    by_text, by_word = dict[str, list[_Atom]](), dict[int, list[_Atom]]()
    for atom in _atoms(source):
        if not atom.text.isspace():
            by_text.setdefault(atom.text, []).append(atom)
        if atom.is_word:
            by_word.setdefault(atom.word, []).append(atom)
    linked = {target: by_word.get(word, []) for word, target in translation.links}

    def originals(atom: _Atom) -> list[_Atom]:
        if atom.is_word and is_unspaced(atom.text[0]):  # Its "word" is a whole clause, whose link says nothing.
            return []
        # A short word in lower case, such as "in" or "so", may be the same in two languages by chance.
        equals = [] if atom.text.islower() and len(atom.text) < 4 else by_text.get(atom.text, [])
        return equals or (linked.get(atom.word, []) if atom.is_word else [])

    return [originals(atom) for atom in atoms]


def _best_bounds(scores: Array, segments: list[_Segment], needs_word: Sequence[bool], atoms: list[_Atom]) -> list[int]:
    """Return the first atom of each segment, and then the number of atoms."""
    places = np.arange(len(atoms) + 1)  # Place i is before atom i.
    last_word = np.maximum.accumulate([-1, *(index if atom.is_word else -1 for index, atom in enumerate(atoms))])
    in_word = np.array([False, *map(_is_in_word, atoms, atoms[1:]), False][: len(places)])
    best, starts = np.where(places == 0, 0, -np.inf), []  # the best score of the segments so far, by where they end
    for segment, row, wants_word in zip(segments, scores, needs_word, strict=True):
        sums = np.concatenate([[0], np.cumsum(row)])
        entering = best - sums + _BREAK_IN_WORD * in_word * any(tag.is_break for tag in segment.tags)
        highest = np.maximum.accumulate(entering)
        start = np.maximum.accumulate(np.where(entering == highest, places, 0))
        with_word = np.where((last_word >= 0) & wants_word, highest[last_word] + _HAS_WORD, -np.inf)
        starts.append(np.where(with_word > highest, start[last_word], start))
        best = np.maximum(with_word, highest) + sums
    bounds = [len(atoms)]
    for start in reversed(starts):
        bounds.append(int(start[bounds[-1]]))
    return bounds[::-1]


def _is_in_word(before: _Atom, after: _Atom) -> bool:
    if before.text.isspace() or after.text.isspace():
        return False
    return not (after.is_word and (is_unspaced(before.text[0]) or is_unspaced(after.text[0])))
