"""The stage that looks at each finished translation, and warns of what a reader should check."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from seq2seq.inference.lines import Line, Piece
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize
from seq2seq.text.special_tokens import MARKER, SPECIAL_TOKEN

if TYPE_CHECKING:
    from seq2seq.text.preprocessing import Preprocessor, Sentence

_SPARE_CHARACTERS = 15  # They are added to both lengths, since the ratio of two short texts says little.
_ODD_GAP = math.log(1.5)
_ODD_GAP_WITHOUT_RATIO = math.log(3.5)  # For an older model, only what no pair of scripts explains is odd.
# In text that has a character for each token: one token three times, or a run again after at most one other token.
_REPEATED_TOKENS = re.compile(r"(.)\1\1|(..{1,11}).?\2", re.DOTALL)
_REPEATED_CHARACTERS = re.compile(r"(.{1,12})\1\1\1|(.{8,24}).?\2", re.DOTALL)


class Checker:
    """Adds the warnings that hold for each line's first candidate, and notes what the confidence needs of it."""

    def __init__(self, loaded: LoadedModel) -> None:
        self._source, self._target = loaded.tokenizers.source, loaded.tokenizers.target
        self._ratio, self._tag_set = loaded.text.character_ratio, loaded.tag_set
        self._profile = loaded.text
        self._known_tokens = set(self._source.tokens()) if loaded.text.columns else set()
        self._can_be_unknown = not self._source.spells_any_text
        self._has_short_tokens = self._source.splits_into_characters or self._target.splits_into_characters

    def check(self, lines: Iterable[Line]) -> None:
        """Make the checks that apply to every line that the model has translated. These come last."""
        for line in lines:
            for piece in line.pieces:
                if piece.hypotheses[0].capped:
                    line.warn(WarningCode.TRUNCATED)
                if self._can_be_unknown and self._source.unknown in piece.ids:
                    line.warn(WarningCode.UNKNOWN_TOKEN)
                if self._target.writes_unknown and self._target.unknown in piece.hypotheses[0].tokens:
                    line.warn(WarningCode.UNKNOWN_TOKEN)
                if self._repeats(piece):
                    line.warn(WarningCode.REPETITION)
            if WarningCode.UNKNOWN_TOKEN in line.warnings and self._source.splits_into_characters:
                line.unknown_characters = self._unknown_characters(line)
            if line.unknown_share:
                line.warn(WarningCode.UNKNOWN_WORD)
            source = line.masked.text if line.masked else line.source  # The translation has its stand-ins too.
            length = self._check_features(line, source) if self._profile.columns else len(source)
            if self._has_odd_length(line, length):
                line.warn(WarningCode.ODD_LENGTH)

    def check_real_text(self, lines: Iterable[Line], preprocessor: Preprocessor) -> None:
        """Check the numbers, spans and words, whether or not the protections were applied."""
        for line in lines:
            outputs = list(self._sentences_with_outputs(line, preprocessor))
            if unknown := sum(sentence.unknown_words for sentence, _ in outputs):
                line.unknown_share = unknown / max(unknown, preprocessor.lexicon.count_words(line.text))
            for sentence, output in outputs:
                if not sentence.keeps_numbers(output):
                    line.warn(WarningCode.NUMBER_CHANGED)
                if not sentence.keeps_spans(output):
                    line.warn(WarningCode.SPAN_LOST)

    def check_terms(self, lines: Iterable[Line]) -> None:
        for line in lines:
            if line.terms and WarningCode.UNTRANSLATED not in line.warnings:
                is_upper = any(piece.protected and piece.protected.sentence.upper for piece in line.pieces)
                if not all(term.is_used_in(line.translation, any_case=is_upper) for term in line.terms):
                    line.warn(WarningCode.TERM_MISSING)

    def _sentences_with_outputs(self, line: Line, preprocessor: Preprocessor) -> Iterator[tuple[Sentence, str]]:
        """An output still has the stand-ins of its placeholders here, as its sentence does."""
        if not line.pieces[0].protected:
            yield preprocessor.as_it_is(self._tag_set.strip(line.text).strip()), line.translation
            return
        for piece in line.pieces:
            assert piece.protected
            output = self._target.decode(piece.hypotheses[0].tokens) if piece.protected.has_something_to_keep else ""
            yield piece.protected.sentence_to_check(), piece.protected.restore(normalize(output)) or ""

    def _repeats(self, piece: Piece) -> bool:
        tokens = piece.hypotheses[0].tokens
        # Any repetition has two tokens that came before, and a pair of them. Most outputs fail these quick tests.
        if len(tokens) - len(set(tokens)) < 2 or len(set(pairwise(tokens))) == len(tokens) - 1:
            return False
        pattern = _REPEATED_CHARACTERS if self._has_short_tokens else _REPEATED_TOKENS
        return bool(pattern.search(_as_text(tokens))) and not pattern.search(_as_text(piece.ids))

    def _unknown_characters(self, line: Line) -> list[str]:
        characters = list(dict.fromkeys(MARKER.sub("", self._tag_set.strip(line.text))))
        encoded = zip(characters, self._source.encode(characters), strict=True)
        return [character for character, ids in encoded if self._source.unknown in ids]

    def _check_features(self, line: Line, source: str) -> int:
        """Check the features of a line for a model that takes them, and return the length of the text before them."""
        tags, text = self._tag_set.split(self._profile.as_source(source))
        features = SPECIAL_TOKEN.findall(tags.suffix)
        line.unknown_features = [feature[1:-1] for feature in features if feature not in self._known_tokens]
        if line.unknown_features:
            line.warn(WarningCode.UNKNOWN_TOKEN)
        if not features:
            line.warn(WarningCode.NO_FEATURES)
        return len(text)

    def _has_odd_length(self, line: Line, source_length: int) -> bool:
        if self._ratio is None and self._has_short_tokens:
            return False
        expected = source_length * (self._ratio or 1.0) + _SPARE_CHARACTERS
        gap = math.log((len(line.translation) + _SPARE_CHARACTERS) / expected)
        if self._ratio is None:
            return abs(gap) > _ODD_GAP_WITHOUT_RATIO
        line.length_gap = gap
        return abs(gap) > _ODD_GAP


def _as_text(tokens: list[int]) -> str:
    return "".join(map(chr, tokens)) if max(tokens) <= 0x10FFFF else ""
