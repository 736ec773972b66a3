"""The names that a catalogue may have. This module imports little, so that a file of plain lines starts quickly."""

from pathlib import Path

from seq2seq.data.unpacking import content_name

PO_SUFFIXES = (".po", ".pot")
XLIFF_SUFFIXES = (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".xml")


def may_be_catalogue(path: Path) -> bool:
    return content_name(path).lower().endswith((*PO_SUFFIXES, *XLIFF_SUFFIXES))
