"""Recognise cells that stand for a missing value, as spreadsheets, R, pandas and databases write them.

Some of these spellings are words too: `null` is German for zero, and `None` is a label in many programs. So whether
a cell is text depends on the other side of its pair.
"""

import re
from collections.abc import Sequence

from seq2seq.data.readers.base import MISSING, Document, Entry

ERROR_VALUE = "#N/A"

# These are never text: the error values of spreadsheets, and what pandas and SQL dumps write for a missing value.
SIGNS = frozenset(
    (
        *("#N/A", "#NA", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NULL!", "#NUM!", "#SPILL!", "#CALC!", "#ERROR!"),
        *("#NV", "#BEZUG!", "#WERT!", "#ZAHL!"),  # German
        *("#NOM?", "#VALEUR!", "#N/D", "#¿NOMBRE?", "#¡REF!", "#¡VALOR!"),  # French and Spanish
        *("<NA>", "\\N"),
    )
)
_CODES = frozenset(("NA", "NULL", "NaN"))  # seldom text
_WORDS = frozenset(("nan", "null", "None", "N/A", "n/a"))  # often text
SPELLINGS = SIGNS | _CODES | _WORDS

_SENTENCE_END = re.compile(r"[.!?。！？।؟]\W?$")
_WORD = re.compile(r"[^\W\d_]{3,}")


class Quoted(str):
    """A cell that stood in quotes, which is how R and databases tell the text "NA" from a missing value."""


class MissingValues:
    """Judges the pairs of one table, whose first sources are `sources`.

    Set `has_null` for a format such as JSON, which needs no word for a missing value.
    """

    def __init__(self, document: Document, sources: Sequence[str], has_null: bool = False) -> None:
        self._document, self._has_null = document, has_null
        self._has_sentences = sum(map(_is_sentence, sources)) > len(sources) / 10
        # In a list of words in capitals, as pronunciation dictionaries are, NULL is one of the words.
        capitals = [source.isupper() for source in sources if source.strip() not in SPELLINGS]
        self._is_in_capitals = sum(capitals) > len(capitals) / 2
        self._noted: set[tuple[str, bool]] = set()

    def entry(self, line: int, source: str, target: str) -> Entry:
        """Return the entry of a row, in which a missing side is empty."""
        if source.strip() not in SPELLINGS and target.strip() not in SPELLINGS:
            return line, source, target, None
        no_target = self._is_missing(line, target, source, is_headword=False)
        # A label such as N/A may well be translated by a short phrase with a full stop.
        phrase = target.rstrip(".。 ") if source.strip() in _WORDS - {"nan"} else target
        no_source = self._is_missing(line, source, phrase, is_headword=self._is_in_capitals and not no_target)
        return (
            line,
            "" if no_source else source,
            "" if no_target else target,
            MISSING if no_source or no_target else None,
        )

    def _is_missing(self, line: int, cell: str, other: str, is_headword: bool) -> bool:
        text = cell.strip()
        if text not in SPELLINGS:
            return False
        if text in SIGNS:
            missing = True
        elif isinstance(cell, Quoted):
            missing = False
        elif self._has_null or is_headword:
            missing = _is_sentence(other)
        else:
            missing = text in _CODES or _is_sentence(other) or (text == "nan" and self._has_sentences)
        if (text, missing) not in self._noted:
            self._noted.add((text, missing))
            taken = "a missing value" if missing else "text, and not for a missing value"
            where = f"at index {line}" if self._document.in_memory else f"on line {line}"
            self._document.note(f"'{text}' is taken for {taken}, first {where}.")
        return missing


def _is_sentence(text: str) -> bool:
    """Tell whether the text is too long to translate one word. Abbreviations (n. a.) and phonemes (n a n) are not."""
    words = len(_WORD.findall(text))
    return words >= 4 or (words >= 1 and _SENTENCE_END.search(text.rstrip()[-2:]) is not None)
