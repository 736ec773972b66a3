"""The stage that gives each finished line its word alignment. alignment.py reads the links from the attention."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from seq2seq.inference import scoring
from seq2seq.inference.alignment import Link, TranslatedLine, align
from seq2seq.inference.lines import Line
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize

if TYPE_CHECKING:
    from seq2seq.text.placeholders import Scan

_WORD = re.compile(r"\S+")


def add_alignments(lines: Sequence[Line], loaded: LoadedModel, workers: Workers) -> None:
    """Link the words of each line's source with those of its first candidate.

    Attention decides only where the answer is not known. A copied line and a placeholder are linked to themselves.
    """
    translated = []
    for line in lines:
        if _is_copied(line):
            line.alignment = [(word, word) for word in range(len(line.source.split()))]
        else:
            translated.append(line)
    encoded = [TranslatedLine(line.source, line.translation, _encoded_pieces(line, loaded)) for line in translated]
    for line, links in zip(translated, align(loaded, workers, encoded), strict=True):
        if line.scan and line.scan.spans:
            known = set(_placeholder_links(line.scan, line.translation))
            settled = {target for _, target in known}
            line.alignment = sorted(known | {link for link in links if link[1] not in settled})
        else:
            line.alignment = links


def _is_copied(line: Line) -> bool:
    return not line.pieces and [normalize(word) for word in line.source.split()] == line.translation.split()


def _placeholder_links(source: Scan, translation: str) -> Iterator[Link]:
    """Link each word of a placeholder to the same word in the translation. Equal placeholders are paired in order."""
    in_target = _placeholder_words(source.placeholders.scan(translation))
    for text, source_words in _placeholder_words(source).items():
        yield from zip(source_words, in_target.get(text, ()), strict=False)  # A memory's match may lack a literal.


def _placeholder_words(scan: Scan) -> dict[str, list[int]]:
    """Return for each placeholder the words that its occurrences lie in. `a {{ b }}` gives `{"{{ b }}": [1, 2, 3]}`."""
    word_starts = [word.start() for word in _WORD.finditer(scan.text)]
    words: dict[str, list[int]] = defaultdict(list)
    for start, stop, _ in scan.spans:
        for part in _WORD.finditer(scan.text, start, stop):
            words[scan.text[start:stop]].append(bisect.bisect_right(word_starts, part.start()) - 1)
    return words


def _encoded_pieces(line: Line, loaded: LoadedModel) -> list[scoring.EncodedPair]:
    """Return what the model read and wrote. A translation that it did not write, such as a memory's, is encoded now."""
    end = loaded.tokenizers.target.end
    if line.pieces:
        return [scoring.EncodedPair(piece.ids, [*piece.hypotheses[0].tokens, end]) for piece in line.pieces]
    if not line.translation:
        return []
    return [pair for pair in scoring.encode_pairs(loaded, [line.source], [line.translation]) if pair.scorable]
