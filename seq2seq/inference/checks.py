"""The stage that looks at each finished translation, and warns of what a reader should check."""

from collections.abc import Iterable

from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.inference.lines import Line
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.warning_codes import WarningCode


def add_warnings(lines: Iterable[Line], source_tokenizer: Tokenizer, options: DecodingOptions) -> None:
    """Add the warnings that hold for each line's first candidate."""
    can_be_unknown = not source_tokenizer.spells_any_text
    for line in lines:
        if WarningCode.UNTRANSLATED in line.warnings:
            continue
        if line.terms and not all(term.is_used_in(line.translation) for term in line.terms):
            line.warnings.append(WarningCode.TERM_MISSING)
        if len(line.pieces) > 1 and not options.split_sentences:
            line.warnings.append(WarningCode.LONG_SOURCE)
        if any(piece.hypotheses[0].capped for piece in line.pieces):
            line.warnings.append(WarningCode.TRUNCATED)
        if can_be_unknown and any(source_tokenizer.unknown in piece.ids for piece in line.pieces):
            line.warnings.append(WarningCode.UNKNOWN_TOKEN)
