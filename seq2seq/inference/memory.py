"""The translation memory, and the stage that answers lines from it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from seq2seq.inference.lines import Line
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.text.normalization import normalize

if TYPE_CHECKING:
    from seq2seq.documents.base import Key, NearMatch, Source


class Memory:
    """The user's own translations, of which an exact match wins over the model."""

    def __init__(self) -> None:
        self._translations: dict[str, list[str]] = {}  # by source, in the order they were added; both normalised
        self._with_line_breaks: dict[str, str] = {}  # each translation of several lines, by its normalised text
        self._by_key: dict[Key, str] = {}  # the translations in gettext files, exactly as they stand there

    def __len__(self) -> int:
        return len(self._translations)

    def add(self, source: str, translation: str) -> None:
        """Remember a pair, unless one side is blank."""
        normalized = normalize(translation)
        if normalized and (source := normalize(source)):
            self._translations.setdefault(source, []).append(normalized)
            if "\n" in translation.strip():
                self._with_line_breaks[normalized] = translation.replace("\r\n", "\n")

    def add_by_key(self, key: Key, translation: str) -> None:
        """Remember a gettext translation by its context and plural form, which a plain pair cannot tell apart."""
        self._by_key.setdefault(key, translation)

    def translations(self) -> set[str]:
        """Return all translations, normalised."""
        return {translation for translations in self._translations.values() for translation in translations}

    def recall(self, lines: Iterable[Line]) -> None:
        """Answer each line that has a match."""
        for line in lines:
            if line.use_memory and (match := self._match(line)):
                line.answer(match)
                line.from_memory = True

    def recall_entry(self, line: Line, source: Source) -> None:
        """Answer a whole entry of a catalogue: by its key if possible, and otherwise by its text.

        The match keeps its line breaks, and gets the space that the source has at its ends.
        """
        text = source.text
        if match := self._match_by_key(line, source):
            # gettext insists that both texts begin, and both end, with a line break or without one.
            if (match.startswith("\n"), match.endswith("\n")) != (text.startswith("\n"), text.endswith("\n")):
                match = _with_outer_space_of(text, match)
        elif match := self._match(line):
            if "\n" in text.strip():
                match = self._with_line_breaks.get(match, match)
            match = _with_outer_space_of(text, match)
        if match:
            line.answer(match)
            line.from_memory = True

    def near_matches(self, sources: Iterable[str]) -> list[NearMatch | None]:
        """Return for each source the most similar one here with its first translation, if any is similar enough."""
        from seq2seq.documents.base import NearMatch  # Plain lines should not wait for these.
        from seq2seq.text.similarity import nearest, similarity

        known, matches = list(self._translations), list[NearMatch | None]()
        for source in map(normalize, sources):
            found = nearest(source, known)
            matches.append(NearMatch(found, self._translations[found][0], similarity(source, found)) if found else None)
        return matches

    def _match(self, line: Line) -> str | None:
        """Return the first translation that has the line's placeholders. If none of the matches has them, warn."""
        source, scan = normalize(line.source), line.scan
        matches = self._translations.get(source)
        if not matches:
            return None
        if scan and source != line.source:  # The spaces inside a match's placeholders have been normalised too.
            scan = scan.placeholders.scan(source)
        for match in matches:
            if scan is None or scan.agrees_with(match):
                return match
        line.warnings.append(WarningCode.MEMORY_MISMATCH)
        return None

    def _match_by_key(self, line: Line, source: Source) -> str | None:
        match = self._by_key.get(source.key) if source.key else None
        if match is None or line.scan is None or line.scan.agrees_with(match):
            return match
        if source.plural and line.scan.placeholders.scan(source.plural).agrees_with(match, source.omissions):
            return match
        return None


def _with_outer_space_of(source: str, translation: str) -> str:
    before, after = source[: len(source) - len(source.lstrip())], source[len(source.rstrip()) :]
    return before + translation.strip() + after
