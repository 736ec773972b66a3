"""Choose the reader for a file, by its suffix."""

from collections.abc import Iterator
from pathlib import Path

from seq2seq.data.readers import tbx, xml
from seq2seq.data.readers.base import Document, Entry, NotACorpusError, Reader
from seq2seq.data.readers.corrections import holds_corrections, read_corrections
from seq2seq.data.readers.csv import read_csv
from seq2seq.data.readers.json import read_json
from seq2seq.data.readers.mo import read_mo
from seq2seq.data.readers.po import read_po
from seq2seq.data.readers.tmx import read_tmx
from seq2seq.data.readers.tsv import read_tsv
from seq2seq.data.readers.xliff import read_xliff
from seq2seq.data.readers.xlsx import read_xlsx
from seq2seq.data.unpacking import content_name
from seq2seq.errors import InputError

MO_SUFFIXES = (".mo", ".gmo")
_READERS_BY_XML_ROOT: dict[str, Reader] = {
    "tmx": read_tmx,
    "xliff": read_xliff,
    **dict.fromkeys(tbx.ROOTS, tbx.read_tbx),
}


def _read_xml(document: Document) -> Iterator[Entry]:
    reader = _READERS_BY_XML_ROOT.get(xml.root_name(document))
    if reader is None:
        raise NotACorpusError(f"{document.path} is not TMX, TBX or XLIFF.")
    return reader(document)


READERS: dict[str, Reader] = {
    **dict.fromkeys((".tsv", ".tab", ".txt"), read_tsv),
    ".csv": read_csv,
    **dict.fromkeys((".xlsx", ".xlsm"), read_xlsx),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    ".tmx": read_tmx,
    ".tbx": tbx.read_tbx,
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff"), read_xliff),
    ".xml": _read_xml,
    ".po": read_po,
    **dict.fromkeys(MO_SUFFIXES, read_mo),
}

_REMEDIES = {
    **dict.fromkeys((".xls", ".ods", ".numbers"), "Save it as .xlsx or CSV."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar"), "Unpack it, and give the folder."),
    **dict.fromkeys((".doc", ".docx", ".odt", ".rtf", ".pdf", ".parquet"), "Save its pairs as CSV."),
    ".pot": "It is a template, with no translations. Give a .po file.",
    ".sdltm": "Export it as TMX.",
    ".snt": "Give the folder that holds both sides, or both files with --source and --target.",
}


def suffix(path: Path) -> str:
    """Return the suffix of the file's content in lower case: `.tsv` for `a.TSV.gz`."""
    return Path(content_name(path)).suffix.lower()


def reader_for(path: Path) -> Reader:
    """Return the reader for this file. A file with an unknown suffix is read as TSV."""
    if holds_corrections(path):
        return read_corrections
    if remedy := _REMEDIES.get(suffix(path)):
        raise InputError(f"{path} cannot be read as a corpus. {remedy}")
    return READERS.get(suffix(path), read_tsv)


def is_newer_kind(document: Document) -> bool:
    """Tell whether release 0.1.0 could not read this format, and so passed over such a file in a folder."""
    if suffix(document.path) == ".xml":
        return xml.root_name(document) in tbx.ROOTS
    return suffix(document.path) in (*MO_SUFFIXES, ".tbx")
