"""Filling in the untranslated entries of a catalogue."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from seq2seq.data.readers.directions import Direction
from seq2seq.documents.base import Catalogue, Edit, NearMatch, Note
from seq2seq.documents.formats import open_catalogue
from seq2seq.documents.recognition import InputKind
from seq2seq.inference.entries import Draft, translate_sources
from seq2seq.inference.keywords import Keywords, decoding_options, reading_settings, with_languages
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.reporting import CheckCount, log_entries, log_entry_warnings, warn_if_read_backwards
from seq2seq.inference.translator import Translator
from seq2seq.inference.warning_codes import WarningCode

log = logging.getLogger(__name__)

_REJECTED_BY_FILE = "stay untranslated, since the file's encoding or markup cannot hold their translations"


class Counts(NamedTuple):
    """What has become of a catalogue's untranslated entries. Those to check are among the filled ones."""

    from_memory: int
    from_model: int
    to_check: int
    untranslated: int


class Filled(NamedTuple):
    content: bytes
    counts: Counts


class Filler:
    """Fills in any number of catalogues. It reads a glossary and a memory once for each pair of languages."""

    def __init__(self, translator: Translator, keywords: Keywords, redraft: bool = False) -> None:
        self._translator, self._keywords, self._redraft = translator, keywords, redraft
        self._options: dict[Direction, DecodingOptions] = {}

    def open(self, path: Path, kind: InputKind) -> Catalogue:
        """Read a catalogue. Raise MissingLanguageError unless the model can translate it."""
        settings = reading_settings(self._keywords, self._translator.loaded.text)
        catalogue = open_catalogue(path, kind, settings, self._redraft)
        self._translator.for_language(with_languages(self._keywords, catalogue.direction)["target_lang"])
        return catalogue

    def fill(self, catalogue: Catalogue) -> Filled:
        """Return the whole content of the file, with every entry filled in that can be."""
        keywords = with_languages(self._keywords, catalogue.direction)
        translator = self._translator.for_language(keywords["target_lang"])
        if (direction := (keywords["source_lang"], keywords["target_lang"])) not in self._options:
            self._options[direction] = decoding_options(keywords, translator.loaded.text, for_catalogue=True)
        return _fill(catalogue, translator, self._options[direction])


def _fill(catalogue: Catalogue, translator: Translator, options: DecodingOptions) -> Filled:
    drafts = _draft(catalogue, range(len(catalogue.untranslated)), translator, options)
    matches = _near_matches(catalogue, drafts, options)
    edits = {index: _edits(catalogue, index, forms, index in matches) for index, forms in drafts.items()}
    # The file may be unable to hold a translation from the memory. The model then gets its turn.
    if rejected := [index for index, forms in drafts.items() if edits[index] is None and _uses_memory(forms)]:
        drafts |= _draft(catalogue, rejected, translator, replace(options, memory=None))
        edits |= {index: _edits(catalogue, index, drafts[index], index in matches) for index in rejected}

    possible = [index for index in drafts if edits[index] is not None]
    weak = {index for index in possible if _confidence(drafts[index]) < (options.min_confidence or 0)}
    filled = [index for index in possible if index not in weak]
    counts = _log_outcome(catalogue, drafts, set(filled), weak, options)
    all_edits = [edit for index in filled for edit in edits[index] or ()]
    notes = catalogue.note_edits({index: Note(_note(drafts[index]), matches.get(index)) for index in filled})
    # Edits at one place are made in this order: a PO comment comes before the flags, an XLIFF note after the target.
    all_edits = [*notes, *all_edits] if catalogue.notes_come_first else [*all_edits, *notes]
    return Filled(catalogue.edited([*all_edits, *catalogue.header_edits(filled, all_edits)]), counts)


def _near_matches(
    catalogue: Catalogue, drafts: dict[int, list[Draft]], options: DecodingOptions
) -> dict[int, NearMatch]:
    """Return the memory's near match for the first source of each entry that the model has drafted, if it has one."""
    if not options.memory:
        return {}
    indices = [index for index, forms in drafts.items() if not all(draft.from_memory for draft in forms)]
    found = options.memory.near_matches(catalogue.untranslated[index].sources[0].text for index in indices)
    return {index: match for index, match in zip(indices, found, strict=True) if match}


def _draft(
    catalogue: Catalogue, indices: Sequence[int], translator: Translator, options: DecodingOptions
) -> dict[int, list[Draft]]:
    """Return a draft for each source of these untranslated entries, by the entry's index."""
    sources = {index: catalogue.untranslated[index].sources for index in indices}
    drafts = iter(translate_sources([one for many in sources.values() for one in many], translator, options))
    return {index: [next(drafts) for _ in many] for index, many in sources.items()}


def _edits(catalogue: Catalogue, index: int, drafts: Sequence[Draft], has_near_match: bool) -> list[Edit] | None:
    """Return the edits that fill in an entry, or None if it has to stay untranslated."""
    if _lost_placeholders(drafts):
        return None
    return catalogue.edits(index, [draft.text for draft in drafts], has_near_match)


def _confidence(drafts: Sequence[Draft]) -> float:
    return min((draft.confidence for draft in drafts), default=1.0)


def _warnings(drafts: Sequence[Draft]) -> list[WarningCode]:
    return [code for code in WarningCode if any(code in draft.warnings for draft in drafts)]


def _note(drafts: Sequence[Draft]) -> str:
    """Return words such as "confidence 0.62; warnings: unknown_word, repetition"."""
    parts = [f"confidence {_confidence(drafts):.2f}"]
    if drafts and all(draft.from_memory for draft in drafts):
        parts.append("from the memory")
    if warnings := _warnings(drafts):
        parts.append(f"warnings: {', '.join(warnings)}")
    return "; ".join(parts)


def _lost_placeholders(drafts: Sequence[Draft]) -> bool:
    return any(WarningCode.UNTRANSLATED in draft.warnings for draft in drafts)


def _uses_memory(drafts: Sequence[Draft]) -> bool:
    return not _lost_placeholders(drafts) and any(line.from_memory for draft in drafts for line in draft.lines)


def _log_outcome(
    catalogue: Catalogue, drafts: dict[int, list[Draft]], filled: set[int], weak: set[int], options: DecodingOptions
) -> Counts:
    recalled = sum(all(draft.from_memory for draft in drafts[index]) for index in filled)
    message = "Filled %d of %d untranslated entries, %d of them from the memory. They are marked for review."
    log.info(message, len(filled), len(drafts), recalled)

    line_numbers: dict[WarningCode, list[int]] = defaultdict(list)
    rejected_by_file, too_weak, to_check = [], [], CheckCount("filled entries", None)
    for index, forms in drafts.items():
        number = catalogue.untranslated[index].line
        if index in filled:
            to_check.add(bool(_warnings(forms)), _confidence(forms))
            for code in _warnings(forms):
                line_numbers[code].append(number)
        elif index in weak:
            too_weak.append(number)
        elif _lost_placeholders(forms):
            line_numbers[WarningCode.UNTRANSLATED].append(number)
        else:
            rejected_by_file.append(number)
    log_entries(rejected_by_file, len(drafts), _REJECTED_BY_FILE)
    log_entries(too_weak, len(drafts), f"stay untranslated, since their confidence is below {options.min_confidence}")
    log_entry_warnings(line_numbers, len(drafts))
    warn_if_read_backwards([line for forms in drafts.values() for draft in forms for line in draft.lines], options)
    to_check.log()
    return Counts(recalled, len(filled) - recalled, to_check.count, len(drafts) - len(filled))
