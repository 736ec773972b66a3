"""Translating the texts of a catalogue, which unlike plain lines have line breaks, outer space and a known syntax."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from seq2seq.config.protections import Protection
from seq2seq.documents.base import Source
from seq2seq.documents.layout import split_at_layout
from seq2seq.inference.lines import Line
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.translator import Translator
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.text.accelerators import Accelerator, take_accelerator
from seq2seq.text.lexicon import Lexicon
from seq2seq.text.normalization import normalize
from seq2seq.text.placeholders import Scan, Syntax


class Draft(NamedTuple):
    """The translation of one source. With the warning UNTRANSLATED, its text must not be used."""

    text: str
    warnings: set[WarningCode]
    lines: Sequence[Line]  # the finished lines that it is made of
    from_memory: bool = False  # whether the memory had the whole source
    confidence: float = 1.0  # the lowest of its lines'


def translate_sources(sources: Sequence[Source], translator: Translator, options: DecodingOptions) -> list[Draft]:
    """Translate each source with its placeholders, its line breaks and the space at its ends kept.

    A source that the memory lacks is split at its layout. The parts go through the pipeline, equal ones only once.
    """
    assert options.placeholders, "the options are those for a catalogue"
    protections = {syntax: options.placeholders.with_syntax(syntax) for syntax in {one.syntax for one in sources}}
    entries = [_Entry(source, protections[source.syntax].scan(source.text)) for source in sources]
    has_accelerators = Protection.ACCELERATORS in translator.protections(options)
    labels = (entry.find_accelerator(translator.lexicon) for entry in entries) if has_accelerators else ()
    signs_in_use = {label[1].sign for label in labels if label}
    part_lines: dict[tuple[str, Syntax], Line] = {}
    for entry in entries:
        if options.memory:
            options.memory.recall_entry(entry.whole, entry.source)
        if not entry.whole.from_memory:
            if has_accelerators:
                entry.take_accelerator(translator.lexicon, signs_in_use)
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
        self._accelerator: Accelerator | None = None

    def find_accelerator(self, lexicon: Lexicon, signs_in_use: Container[str] = "") -> tuple[str, Accelerator] | None:
        return take_accelerator(self.source.text, self._scan.spans, lexicon.knows, signs_in_use)

    def take_accelerator(self, lexicon: Lexicon, signs_in_use: Container[str]) -> None:
        """Go on with the source without its accelerator, if it has one. `draft` puts that into the translation."""
        if found := self.find_accelerator(lexicon, signs_in_use):
            text, self._accelerator = found
            self.source, self._scan = self.source._replace(text=text), self._scan.placeholders.scan(text)

    def split(self, part_lines: dict[tuple[str, Syntax], Line]) -> None:
        """Split the source, and take the line for each part from `part_lines`, or add it there."""
        self._parts = split_at_layout(self.source, self._scan.spans)
        for text in self._parts[::2]:
            key = text, self.source.syntax
            if key not in part_lines:
                scan = self._scan if text == self.source.text else self._scan.placeholders.scan(text)
                looked_up = normalize(text) == normalize(self.whole.source)  # as the whole source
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
        if self._accelerator:
            text = self._with_accelerator(text, self._accelerator)
        # The pipeline has checked each part, but two that meet could make a new placeholder.
        if (len(parts) > 1 or self._accelerator) and not self._scan.agrees_with(text):
            warnings.add(WarningCode.UNTRANSLATED)
        return Draft(text, warnings, self._lines, confidence=min(line.confidence for line in self._lines))

    def _with_accelerator(self, text: str, accelerator: Accelerator) -> str:
        """A translation from the memory may have an accelerator of its own, which then stays."""
        places = self._scan.placeholders.scan(text).spans
        if any(line.from_memory for line in self._lines) and take_accelerator(text, places):
            return text
        return accelerator.put_into(text, places)
