"""The stages that hide a line's placeholders from the model, and put them back into its translation."""

from collections.abc import Iterable, Sequence

from seq2seq.inference.lines import Line
from seq2seq.inference.results import Candidate
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.text.normalization import normalize


def mask(lines: Iterable[Line], markers: Sequence[str], set_off: bool, keeps_addresses: bool) -> None:
    """Replace the placeholders by stand-ins. A line with no letter outside its placeholders is copied.

    `Scan.mask` explains the last two arguments.
    """
    for line in lines:
        if line.scan is None:
            continue
        # A number that a glossary term brings into the output cannot serve as a stand-in too.
        from_glossary = " ".join(translation for term in line.terms for translation in term.translations)
        line.masked = line.scan.mask(markers, from_glossary, set_off, keeps_addresses)
        if line.masked is None:
            leave_untranslated([line])
        elif not any(map(str.isalpha, line.masked.text)):
            _copy(line, normalize(line.masked.text))


def restore(lines: Iterable[Line]) -> None:
    """Put the placeholders back into each candidate, and drop the candidates that do not have the right ones."""
    for line in lines:
        if line.masked:
            restored = ((_restored(line, one.text), one.score) for one in line.nbest)
            line.nbest = [Candidate(text=text, score=score) for text, score in restored if text is not None]


def leave_untranslated(lines: Iterable[Line]) -> None:
    """Answer the lines with their own text, since a translation with a broken placeholder could break a program."""
    for line in lines:
        line.answer(normalize(line.source), WarningCode.UNTRANSLATED)
        line.confidence = 0.0


def _copy(line: Line, masked_text: str) -> None:
    if (text := _restored(line, masked_text)) is None:
        leave_untranslated([line])
    else:
        line.answer(text)


def _restored(line: Line, masked_text: str) -> str | None:
    assert line.scan
    assert line.masked
    text = line.masked.restore(masked_text)
    return text if text is not None and line.scan.agrees_with(text) else None
