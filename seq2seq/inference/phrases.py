"""The last resort for a line with placeholders: translate the phrases between them, and leave them where they are.

This serves a model that cannot write stand-ins, such as a word model that knows no numbers.
"""

import math
import re
from collections.abc import Iterable

from seq2seq.inference.lines import Line
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.text.normalization import normalize
from seq2seq.text.placeholders import Placeholders
from seq2seq.text.special_tokens import MARKERS
from seq2seq.text.stand_ins import SIGNS, Masked

_NOT_TEXT = SIGNS + "".join(MARKERS)
# A phrase runs from a letter up to a sign or a marker, without the space before that.
_PHRASE = re.compile(rf"([^\W\d_](?:[^{_NOT_TEXT}]*[^\s{_NOT_TEXT}])?)")


class PhraseFallback:
    """Splits lines into `phrases`. Once the caller has translated those, `answer_lines` joins them again."""

    def __init__(self, lines: Iterable[Line]) -> None:
        # The parts of a line have the phrases at their odd indices, and what stays as it is at the even ones.
        self._split_lines: list[tuple[Line, Masked, list[str]]] = []
        for line in lines:
            if line.scan and (masked := line.scan.mask(MARKERS)):
                self._split_lines.append((line, masked, _PHRASE.split(masked.text)))
        texts = dict.fromkeys(phrase for _, _, parts in self._split_lines for phrase in parts[1::2])
        # A phrase has no placeholders, but with a scan its translation is kept free of stray signs such as `%`.
        nothing = Placeholders(usual=False)
        self.phrases = [Line(text, scan=nothing.scan(text)) for text in texts]

    def answer_lines(self) -> None:
        """Answer each line whose translated phrases make a text with the right placeholders."""
        translated = {phrase.source: phrase for phrase in self.phrases if phrase.nbest}
        for line, masked, parts in self._split_lines:
            phrases = [translated.get(text) for text in parts[1::2]]
            parts[1::2] = [translated[text].translation if text in translated else text for text in parts[1::2]]
            text = masked.restore(normalize("".join(parts)))
            if text is not None and line.scan and line.scan.agrees_with(text):
                warnings = (code for phrase in phrases if phrase for code in phrase.warnings)
                line.answer(text, WarningCode.IN_PARTS, *warnings)
                # The line is good only if all of its phrases are.
                line.confidence = round(math.prod(phrase.confidence if phrase else 0 for phrase in phrases), 3)
