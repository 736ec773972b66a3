"""What the methods of `Model` return. These are dataclasses and not tuples, so that they can gain fields."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, slots=True)
class Candidate:
    """One translation of a line.

    The score is `log-probability / length ** length_penalty`. It is 0 for a text that no search has scored, such as a
    match in the translation memory.
    """

    text: str
    score: float


@dataclass(frozen=True, kw_only=True, slots=True)
class Result:
    """The translation of one line, as `Model.search` returns it.

    Attributes:
        source: The line as it was given.
        nbest: Exactly as many candidates as were asked for, best first. Samples are in the order they were drawn.
        alignment: Pairs of a source word and a word of `text`, counted from 0 as `str.split` finds them. It is None
            unless `alignment=True` was given.
        warnings: Short codes, such as "truncated", for what a reader should check.
        confidence: The estimated chance that `text` is good, from 0 to 1. Good means a chrF of 50 or more against a
            reference, or for a word list an exact match.
    """

    source: str
    nbest: list[Candidate]
    alignment: list[tuple[int, int]] | None
    warnings: list[str]
    confidence: float

    @property
    def text(self) -> str:
        """The text of the first candidate."""
        return self.nbest[0].text

    @property
    def score(self) -> float:
        """The score of the first candidate."""
        return self.nbest[0].score


@dataclass(frozen=True, kw_only=True, slots=True)
class TranslatedDocument:
    """A translated file, as `Model.translate_document` returns it.

    Attributes:
        content: The whole file, in its own encoding.
    """

    content: bytes
