"""A line on its way through the pipeline. Each stage reads what the earlier ones wrote here, and adds its own part."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from seq2seq.inference.results import Candidate, Result
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.text.special_tokens import MARKER
from seq2seq.text.stand_ins import Masked, each_once

if TYPE_CHECKING:
    from seq2seq.inference.protected_sentence import ProtectedSentence
    from seq2seq.inference.terms import Term
    from seq2seq.search.decoding import Hypothesis
    from seq2seq.text.placeholders import Scan


@dataclass(slots=True)
class Piece:
    """What the model translates at once: nearly always a whole line, and otherwise a sentence or a part of one."""

    text: str  # normalised, and with stand-ins for its placeholders
    ids: list[int]  # with EOS
    position: tuple[int, int] = (0, 0)  # the line's number and the piece's index in it, which seed its samples
    terms: Sequence[Term] = ()
    stand_ins: Sequence[str] = ()
    letters: dict[int, str] = field(default_factory=dict)  # the unseen ones behind each marker, for `str.translate`
    hypotheses: Sequence[Hypothesis] = ()
    protected: ProtectedSentence | None = None  # what the protections for real text did to it, unless it needed none

    def has_stand_ins(self, output: str) -> bool:
        """Tell whether the output has each of the piece's stand-ins exactly once, and no other marker."""
        return each_once(self.stand_ins, output) and all(one in self.stand_ins for one in MARKER.findall(output))


@dataclass(slots=True)
class Line:
    """One text to translate, and all that the stages have found out about it so far."""

    source: str  # as it was given
    number: int = 1  # in the whole input, from 1
    scan: Scan | None = None  # where its placeholders are; None if placeholders are not kept
    use_memory: bool = True

    terms: Sequence[Term] = ()
    masked: Masked | None = None
    text: str = ""  # normalised, and with stand-ins for its placeholders
    is_plain: bool = True  # whether it is one sentence of ordinary words, with nothing to protect
    pieces: list[Piece] = field(default_factory=list)
    nbest: Sequence[Candidate] = ()  # empty until some stage has a translation
    from_memory: bool = False
    alignment: list[tuple[int, int]] | None = None
    warnings: list[WarningCode] = field(default_factory=list)
    unknown_share: float = 0.0  # of its words
    unknown_features: Sequence[str] = ()
    unknown_characters: Sequence[str] = ()
    length_gap: float = 0.0  # the logarithm of the translation's length over the length that is usual for its source
    confidence: float = 1.0  # A copy, or a match in the memory, keeps this.

    @property
    def translation(self) -> str:
        return self.nbest[0].text

    @property
    def is_simple(self) -> bool:
        """Whether the line has nothing to protect or to enforce."""
        return self.is_plain and not (self.terms or self.scan)

    def warn(self, code: WarningCode) -> None:
        if code not in self.warnings:
            self.warnings.append(code)

    def answer(self, translation: str, *warnings: WarningCode) -> None:
        """Give the line a translation that does not come from a search of its pieces, and so has no score."""
        self.nbest, self.pieces = [Candidate(text=translation, score=0.0)], []
        for code in warnings:
            self.warn(code)

    def to_result(self, nbest: int) -> Result:
        """Return the public result. If the line has fewer than `nbest` candidates, its last one is repeated."""
        candidates = list(self.nbest)
        if len(candidates) < nbest:
            candidates += candidates[-1:] * (nbest - len(candidates))
        return Result(
            source=self.source,
            nbest=candidates,
            alignment=self.alignment,
            warnings=[code.value for code in self.warnings] if self.warnings else [],
            confidence=self.confidence,
        )


def unanswered(lines: Iterable[Line]) -> list[Line]:
    """Return the lines that have no translation yet."""
    return [line for line in lines if not line.nbest]
