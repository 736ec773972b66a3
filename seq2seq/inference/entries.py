"""Translating the texts of a catalogue, which unlike plain lines have line breaks, outer space and a known syntax."""

from collections.abc import Sequence
from typing import NamedTuple

from seq2seq.documents.base import Source
from seq2seq.documents.layout import split_at_layout
from seq2seq.inference.lines import Line
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.translator import Translator
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.text.normalization import normalize
from seq2seq.text.placeholders import Scan, Syntax


class Draft(NamedTuple):
    """The translation of one source. With the warning UNTRANSLATED, its text must not be used."""

    text: str
    warnings: set[WarningCode]
    lines: Sequence[Line]  # the finished lines that it is made of
    from_memory: bool = False  # whether the memory had the whole source


def translate_sources(sources: Sequence[Source], translator: Translator, options: DecodingOptions) -> list[Draft]:
    """Translate each source with its placeholders, its line breaks and the space at its ends kept.

    A source that the memory lacks is split at its layout. The parts go through the pipeline, equal ones only once.
    """
    assert options.placeholders, "the options are those for a catalogue"
    protections = {syntax: options.placeholders.with_syntax(syntax) for syntax in {one.syntax for one in sources}}
    entries = [_Entry(source, protections[source.syntax].scan(source.text)) for source in sources]
    part_lines: dict[tuple[str, Syntax], Line] = {}
    for entry in entries:
        if options.memory:
            options.memory.recall_entry(entry.whole, entry.source)
        if not entry.whole.from_memory:
            entry.split(part_lines)
    translator.run(list(part_lines.values()), options)
    return [entry.draft() for entry in entries]


class _Entry:
    """One source, and the lines that its parts have become."""

    def __init__(self, source: Source, scan: Scan) -> None:
        self.source, self._scan = source, scan
        self.whole = Line(source.text, scan=scan)
        self._parts: list[str] = []  # texts to translate at the even indices, and layout at the odd ones
        self._lines: list[Line] = []

    def split(self, part_lines: dict[tuple[str, Syntax], Line]) -> None:
        """Split the source, and take the line for each part from `part_lines`, or add it there."""
        self._parts = split_at_layout(self.source, self._scan.spans)
        for text in self._parts[::2]:
            key = text, self.source.syntax
            if key not in part_lines:
                scan = self._scan if text == self.source.text else self._scan.placeholders.scan(text)
                looked_up = normalize(text) == normalize(self.source.text)  # as the whole source
                part_lines[key] = Line(text, len(part_lines) + 1, scan, use_memory=not looked_up)
            self._lines.append(part_lines[key])

    def draft(self) -> Draft:
        """Join the translated parts and the layout between them."""
        if self.whole.from_memory:
            return Draft(self.whole.translation, set(), [self.whole], from_memory=True)
        parts = list(self._parts)
        parts[::2] = [line.translation for line in self._lines]
        text = "".join(parts)
        warnings = {code for line in (self.whole, *self._lines) for code in line.warnings}
        # The pipeline has checked each part, but two that meet could make a new placeholder.
        if len(parts) > 1 and not self._scan.agrees_with(text):
            warnings.add(WarningCode.UNTRANSLATED)
        return Draft(text, warnings, self._lines)
