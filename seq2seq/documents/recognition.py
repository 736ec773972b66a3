"""What kind of file an input is. Its content decides, and its name only where the content could be plain lines too.

This module imports little, so that a file of plain lines starts quickly.
"""

import enum
import re
from pathlib import Path

import webencodings

from seq2seq.data.unpacking import content_name, open_bytes
from seq2seq.errors import InputError

_PO_SUFFIXES = (".po", ".pot")
_XLIFF_SUFFIXES = (".xlf", ".xliff", ".sdlxliff", ".mqxliff")

_HEAD_BYTES = 2**16
_TO_PO = "Convert it to PO with `{}` of the Translate Toolkit, or to XLIFF with Okapi's `tikal -x`."
_TO_XLIFF = "Convert it to XLIFF with Okapi's `tikal -x`."
_BINARY = {
    b"PK\3\4": ("a packed document, such as .docx, .xlsx or .odt", _TO_XLIFF),
    b"\xd0\xcf\x11\xe0": ("an old Office document", f"Save it as .docx. {_TO_XLIFF}"),
    b"%PDF-": ("a PDF document", _TO_XLIFF),
    b"{\\rtf": ("an RTF document", f"Save it as .docx. {_TO_XLIFF}"),
    **dict.fromkeys(
        (b"\xde\x12\x04\x95", b"\x95\x04\x12\xde"), ("a compiled catalogue", "Convert it to PO with `msgunfmt`.")
    ),
}
# For each format: its suffixes, what most of its lines look like, and its converter.
_BY_LINES = {
    "YAML": ((".yml", ".yaml"), r"""\s|- |---|(?:"[^"]*+"|'[^']*+'|[^\s:]++):(?: |$)""", "yaml2po"),
    "a properties file": ((".properties",), r"\s|[^\s=:]++\s*+[=:]|\w++[._]\w", "prop2po"),
    "a strings file": (
        (".strings",),
        r'\s*+(?:"(?:[^"\\]|\\.)*+"|\w++)\s*+=|.*(?:\*/|";)$',
        "prop2po --personality=strings",
    ),
    "a file of keys and values": ((".ini", ".toml", ".ftl"), r"\s|\[|[^\s=]++\s*+=", "ini2po"),
}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".json5", ".jsonc", ".arb", ".xcstrings")
_XML_SUFFIXES = (".xml", ".xaml", ".resx", ".resw", ".ts", ".tmx", ".tbx", ".svg", ".ttml", ".plist", ".stringsdict")
_ANY_CUE, _FIRST_CUE = r"\d:\d[\d:,.]{0,20} *+--> *+\d", r"\A\s*+\d++\s++[\d:,.]{5,}+ *+-->"
_COMMENT = r"(?m)^[ \t]*+(?:(?:[#!;]|//).*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?)"
_XML_PROLOGUE = r"(?:\s++|<\?[^>]*+>|<!--(?:[^-]++|-(?!->))*+-->)*+"


class InputKind(enum.Enum):
    LINES = enum.auto()
    PO = enum.auto()
    XLIFF = enum.auto()
    SRT = enum.auto()
    WEBVTT = enum.auto()
    HTML = enum.auto()

    @property
    def is_catalogue(self) -> bool:
        return self in (InputKind.PO, InputKind.XLIFF)


def suffix_of(path: Path) -> str:
    return Path(content_name(path)).suffix.lower()


def catalogue_kind_by_name(path: Path) -> InputKind | None:
    suffix = suffix_of(path)
    return InputKind.PO if suffix in _PO_SUFFIXES else InputKind.XLIFF if suffix in _XLIFF_SUFFIXES else None


def recognise(path: Path) -> InputKind:
    """Raise InputError for a structured file that cannot be translated. A pipe goes by its name alone."""
    suffix = suffix_of(path)
    if not path.is_file():
        return catalogue_kind_by_name(path) or InputKind.LINES
    with open_bytes(path) as stream:
        start = stream.read(_HEAD_BYTES)
    for signature, (name, remedy) in _BINARY.items():
        if start.startswith(signature):
            raise _refusal(path, name, remedy)
    head = webencodings.decode(start, "utf-8")[0].replace("\0", "")  # The NULs are those of UTF-16 with no mark.
    if kind := _document_kind(head, suffix):
        return kind
    if found := _other_format(head, suffix):
        raise _refusal(path, *found)
    return InputKind.LINES


def _document_kind(head: str, suffix: str) -> InputKind | None:
    first = head.lstrip()[:1]
    if first in ("#", "m", "d") and re.match(r'(?:\s++|#[^\r\n]*+)*+(?:msgid|msgctxt|domain)\s*+"', head):
        return InputKind.PO
    if suffix in _PO_SUFFIXES and (re.search(r"(?m)^\s*+msg(?:id|str)\b", head) or not re.search(r"(?m)^[^#\s]", head)):
        return InputKind.PO
    if first == "<":
        if re.match(rf"{_XML_PROLOGUE}(?:<!DOCTYPE[^>]*+>{_XML_PROLOGUE})?<(?:\w++:)?xliff\b", head):
            return InputKind.XLIFF
        if suffix in _XLIFF_SUFFIXES or (suffix == ".xml" and re.search(r"<(?:\w++:)?xliff[\s/>]", head)):
            return InputKind.XLIFF
        if re.match(rf"(?i){_XML_PROLOGUE}<(?:!doctype\s++html|html(?:\s[^>]*+)?>\s*+<)", head):
            return InputKind.HTML
    if head.startswith("WEBVTT") and ("-->" in head or suffix == ".vtt" or head.strip() == "WEBVTT"):
        return InputKind.WEBVTT
    if "-->" in head and re.search(_ANY_CUE if suffix in (".srt", ".vtt") else _FIRST_CUE, head):
        return InputKind.SRT
    if suffix in (".html", ".htm", ".xhtml") and re.search(r"<[A-Za-z!/]", head):
        return InputKind.HTML
    return None


def _other_format(head: str, suffix: str) -> tuple[str, str] | None:
    """Return the name of a format that cannot be translated, and the remedy."""
    start = head.lstrip()
    is_closed = head.rstrip().endswith(">") or bool(re.match(r"<[^<>]*+>\s*+<", start))
    if start.startswith("<?xml") or (start.startswith("<") and suffix in _XML_SUFFIXES and is_closed):
        return "XML", _TO_PO.format("android2po`, `resx2po` or `ts2po")
    if start.startswith("[Script Info]"):
        return "SubStation Alpha subtitles", "Convert it to SRT with `pysubs2 --to srt`, or to PO with `sub2po`."
    # One object on each line may be just what a model was trained to read, so under another name it passes.
    json = r'\[?\s*+\{[ \t\r]*+\n\s*+"'
    if suffix in _JSON_SUFFIXES:
        start, json = re.sub(_COMMENT, "", head).lstrip(), r'[\[{]\s*+(?:["\[{\]}]|\w++\s*+[:,])'
    if start[:1] in ("{", "[") and re.match(json, start):
        return "JSON", f"{_TO_PO.format('json2po')} If it is a table, name its column with --columns."
    if suffix in (".md", ".markdown") and re.search(r"(?m)^#{1,6} |^```|\]\(", head):
        return "Markdown", _TO_PO.format("md2po")
    if suffix == ".csv" and _has_columns(head):
        return "a table", "Name the column to translate with --columns, or convert it to PO with `csv2po`."
    for name, (suffixes, pattern, converter) in _BY_LINES.items():
        if suffix in suffixes:
            lines = [line for line in re.sub(_COMMENT, "", head).splitlines() if line.strip()]
            if sum(re.match(pattern, line) is not None for line in lines) > len(lines) / 2:
                return name, _TO_PO.format(converter)
    return None


def _has_columns(head: str) -> bool:
    """Tell whether each line has a comma or a semicolon with no space after it, which a sentence seldom has."""
    lines = [line for line in head.splitlines()[:20] if line.strip()]
    return len(lines) > 1 and all(re.search(r"[,;](?! )", line) for line in lines)


def _refusal(path: Path, name: str, remedy: str) -> InputError:
    return InputError(
        f"{path} is {name}, and translating its lines would destroy it. {remedy} If it really holds a sentence on each "
        "line, give --plain-lines."
    )
