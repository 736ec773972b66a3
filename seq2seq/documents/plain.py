"""A plain text of any number of lines, as a server is sent."""

import re
from collections.abc import Sequence

from seq2seq.documents.passages import Part, Passage, Prose, Run, Translation, Verbatim, short_texts

_LINE = re.compile(r"[^\r\n]++")
_WEBLATE_CODE = re.compile(r"(\[X\d++X\])")  # Weblate sends these in place of a string's placeholders.


class PlainText(Prose):
    """Each line is translated by itself. The line breaks and the space at the ends of each line stay."""

    def __init__(self, text: str) -> None:
        self._text, self._spans, self.passages = text, list[tuple[int, int]](), []
        for line in _LINE.finditer(text):
            start = line.start()
            for piece in short_texts(line[0]):
                if stripped := piece.strip():
                    begin = start + len(piece) - len(piece.lstrip())
                    self._spans.append((begin, begin + len(stripped)))
                    self.passages.append(Passage(_parts(stripped)))
                start += len(piece)

    def translated(self, translations: Sequence[Translation | None]) -> str:
        pieces, done = [], 0
        for (start, stop), passage, translation in zip(self._spans, self.passages, translations, strict=True):
            if translation is not None:
                pieces += [self._text[done:start], _with_codes_restored(translation.text, passage)]
                done = stop
        return "".join([*pieces, self._text[done:]])


def _parts(text: str) -> list[Part]:
    return [Verbatim(piece) if index % 2 else Run(piece) for index, piece in enumerate(_WEBLATE_CODE.split(text))]


def _with_codes_restored(text: str, passage: Passage) -> str:
    for code, verbatim in passage.codes.items():
        text = text.replace(code, verbatim.markup)
    return text
