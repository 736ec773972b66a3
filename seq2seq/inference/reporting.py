"""What the log says about a translation job: how many lines had each warning, and whether a file was read backwards."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from seq2seq.inference.glossary import Glossary
from seq2seq.inference.lines import Line
from seq2seq.inference.memory import Memory
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.warning_codes import COMMON, DESCRIPTIONS, WarningCode
from seq2seq.text.normalization import normalize

log = logging.getLogger(__name__)

_LOW_CONFIDENCE = 0.5  # Below this, a translation is more likely bad than good.
_LONG_LINES_NAMED = 5
_ENTRIES_NAMED = 10
_FEATURES_NAMED = 10
_CHARACTERS_NAMED = 20
_LINES_JUDGED = 1000  # The first lines of the input show whether a glossary or a memory is read backwards.
_SWAP_ADVICE = "Swap its columns, or name the languages of its header with --source-lang and --target-lang."


class CheckCount:
    """Counts the lines or entries that a reader should check: those with a warning, or with a low confidence."""

    def __init__(self, noun: str, min_confidence: float | None) -> None:
        self._noun, self._threshold = noun, _LOW_CONFIDENCE if min_confidence is None else min_confidence
        self._total = self._warned = self._only_unsure = 0

    def add(self, has_warnings: bool, confidence: float) -> None:
        self._total += 1
        if has_warnings:
            self._warned += 1
        elif confidence < self._threshold:
            self._only_unsure += 1

    @property
    def count(self) -> int:
        return self._warned + self._only_unsure

    def log(self) -> None:
        count = f"{self.count} of {self._total} {self._noun} to check"
        if self._warned or self._only_unsure:
            message = "%s: %d with a warning, and %d more with a confidence below %g."
            log.info(message, count, self._warned, self._only_unsure, self._threshold)
        else:
            log.info("%s.", count)


class StreamReport:
    """Counts the warnings of a stream of lines. Its memory does not grow with the stream."""

    def __init__(self, options: DecodingOptions) -> None:
        self.line_count = 0
        self._options = options
        self._counts = Counter[WarningCode]()
        self._first_numbers: dict[WarningCode, int] = {}
        self._first_lines: list[Line] = []
        self._unknown_features: dict[str, None] = {}  # an ordered set of the first few
        self._unknown_characters: dict[str, None] = {}  # likewise
        self._to_check = CheckCount("lines", options.min_confidence)

    def add(self, lines: Sequence[Line]) -> None:
        """Count these finished lines. The first few that had to be cut for their length are named at once."""
        self.line_count += len(lines)
        if self._options.glossary or self._options.memory:
            self._first_lines += lines[: _LINES_JUDGED - len(self._first_lines)]
        for line in lines:
            self._to_check.add(bool(line.warnings), line.confidence)
            if line.unknown_features and len(self._unknown_features) <= _FEATURES_NAMED:
                self._unknown_features |= dict.fromkeys(line.unknown_features)
            if line.unknown_characters and len(self._unknown_characters) <= _CHARACTERS_NAMED:
                self._unknown_characters |= dict.fromkeys(line.unknown_characters)
            for code in line.warnings:
                self._counts[code] += 1
                self._first_numbers.setdefault(code, line.number)
                if code is WarningCode.LONG_SOURCE and self._counts[code] <= _LONG_LINES_NAMED:
                    message = "Line %d is far longer than any in training, so it was translated in %d pieces."
                    log.warning(message, line.number, len(line.pieces))

    def log(self) -> None:
        for code, count in self._counts.items():
            if code is not WarningCode.LONG_SOURCE or count > _LONG_LINES_NAMED:
                message = "%d of %d lines %s. The first is line %d."
                log.log(_level(code), message, count, self.line_count, DESCRIPTIONS[code], self._first_numbers[code])
        if characters := list(map(repr, self._unknown_characters)):
            log.warning("The model has never seen these characters: %s.", first_few(characters, _CHARACTERS_NAMED, " "))
        if features := list(self._unknown_features):
            more = " and more" if features[_FEATURES_NAMED:] else ""
            log.warning(
                "The model has never seen these features: %.300s%s. If they are no features, name the input's columns "
                "with --columns.",
                *(", ".join(features[:_FEATURES_NAMED]), more),
            )
        warn_if_read_backwards(self._first_lines, self._options)
        self._to_check.log()


def log_entry_warnings(
    line_numbers: Mapping[WarningCode, Sequence[int]], entry_count: int, noun: str = "entries"
) -> None:
    """Log how many entries of a catalogue have each warning, and at which lines of the file they stand."""
    for code, description in DESCRIPTIONS.items():
        log_entries(line_numbers.get(code, ()), entry_count, description, _level(code), noun)


def log_entries(
    line_numbers: Sequence[int], entry_count: int, description: str, level: int = logging.WARNING, noun: str = "entries"
) -> None:
    """Warn of the entries at these lines, if there are any. The description completes "3 of 20 entries"."""
    if numbers := sorted(line_numbers):
        listed = first_few(numbers, _ENTRIES_NAMED)
        log.log(level, "%d of %d %s %s: at line %s.", len(numbers), entry_count, noun, description, listed)


def first_few(items: Sequence[object], count: int, separator: str = ", ") -> str:
    """List the first so many items, and say if there are more."""
    return separator.join(map(str, items[:count])) + (" and more" if items[count:] else "")


def warn_if_read_backwards(lines: Sequence[Line], options: DecodingOptions) -> None:
    """Warn if the glossary or the memory would match over twice as many of these finished lines in reverse."""
    lines = lines[:_LINES_JUDGED]
    if options.glossary and _suits_reversed_glossary(lines, options.glossary):
        log.warning("The input has the glossary's translations rather than its terms. %s", _SWAP_ADVICE)
    if options.memory and _suits_reversed_memory(lines, options.memory):
        log.warning("The input has the memory's translations rather than its sources. %s", _SWAP_ADVICE)


def _level(code: WarningCode) -> int:
    return logging.INFO if code in COMMON else logging.WARNING


def _suits_reversed_glossary(lines: Sequence[Line], glossary: Glossary) -> bool:
    looked_up = [line for line in lines if not line.from_memory]
    reverse = glossary.reversed()
    backwards = sum(1 for line in looked_up if reverse.terms_in(normalize(line.source)))
    return backwards > 2 * sum(1 for line in looked_up if line.terms)


def _suits_reversed_memory(lines: Sequence[Line], memory: Memory) -> bool:
    translations = memory.translations()
    backwards = sum(normalize(line.source) in translations for line in lines)
    return backwards > 2 * sum(line.from_memory or WarningCode.MEMORY_MISMATCH in line.warnings for line in lines)
