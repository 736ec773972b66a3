"""What kind of file an input is. Its content decides, and its name only where the content could be plain lines too.

This module imports little, so that a file of plain lines starts quickly.
"""

import enum
import re
from pathlib import Path

import webencodings

from seq2seq.data.unpacking import content_name, open_bytes
from seq2seq.errors import InputError

PO_SUFFIXES = (".po", ".pot")
XLIFF_SUFFIXES = (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".xml")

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
    "a properties file": ((".properties",), r"\s|[^\s=:]++\s*+[=:]", "prop2po"),
    "a strings file": (
        (".strings",),
        r'\s*+(?:"(?:[^"\\]|\\.)*+"|\w++)\s*+=|.*(?:\*/|";)$',
        "prop2po --personality=strings",
    ),
    "a file of keys and values": ((".ini", ".toml", ".ftl"), r"\s|\[|[^\s=]++\s*+=", "ini2po"),
}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".json5", ".arb", ".xcstrings")
_XML_SUFFIXES = (*XLIFF_SUFFIXES, ".resx", ".resw", ".ts", ".tmx", ".tbx", ".svg", ".ttml", ".plist", ".stringsdict")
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


def recognise(path: Path) -> InputKind:
    """Raise InputError for a structured file that cannot be translated. A pipe goes by its name alone."""
    suffix = suffix_of(path)
    if not path.is_file():
        return (
            InputKind.PO
            if suffix in PO_SUFFIXES
            else InputKind.XLIFF
            if suffix in XLIFF_SUFFIXES[:-1]
            else InputKind.LINES
        )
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
    if suffix in PO_SUFFIXES and (re.search(r"(?m)^\s*+msg(?:id|str)\b", head) or not re.search(r"(?m)^[^#\s]", head)):
        return InputKind.PO
    if first == "<":
        if re.match(rf"{_XML_PROLOGUE}(?:<!DOCTYPE[^>]*+>{_XML_PROLOGUE})?<(?:\w++:)?xliff\b", head):
            return InputKind.XLIFF
        if suffix in XLIFF_SUFFIXES[:-1] or (suffix == ".xml" and re.search(r"<(?:\w++:)?xliff[\s/>]", head)):
            return InputKind.XLIFF
        if re.match(rf"(?i){_XML_PROLOGUE}<(?:!doctype\s++html|html[\s>])", head):
            return InputKind.HTML
    if head.startswith("WEBVTT"):
        return InputKind.WEBVTT
    if "-->" in head and (suffix in (".srt", ".vtt") or re.match(r"\s*+\d++\s++[\d:,.]{5,}+ *+-->", head)):
        return InputKind.SRT
    if suffix in (".html", ".htm", ".xhtml") and re.search(r"<[A-Za-z!/]", head):
        return InputKind.HTML
    return None


def _other_format(head: str, suffix: str) -> tuple[str, str] | None:
    """Return the name of a format that cannot be translated, and the remedy."""
    start = head.lstrip()
    if start.startswith("<?xml") or (start.startswith("<") and suffix in _XML_SUFFIXES):
        return "XML", _TO_PO.format("android2po`, `resx2po` or `ts2po")
    if start.startswith("[Script Info]"):
        return "SubStation Alpha subtitles", "Convert it to SRT with `pysubs2 --to srt`, or to PO with `sub2po`."
    # One object on each line may be just what a model was trained to read, so under another name it passes.
    json = r'[\[{]\s*+["\[{/\]}]' if suffix in _JSON_SUFFIXES else r'\[?\s*+\{[ \t\r]*+\n\s*+"'
    if start[:1] in ("{", "[") and re.match(json, start):
        return "JSON", f"{_TO_PO.format('json2po')} If it is a table, name its column with --columns."
    for name, (suffixes, pattern, converter) in _BY_LINES.items():
        if suffix in suffixes:
            lines = [line for line in head.splitlines() if line.strip() and not re.match(r"\s*+(?:[#!;]|/[*/])", line)]
            if sum(re.match(pattern, line) is not None for line in lines) > len(lines) / 2:
                return name, _TO_PO.format(converter)
    return None


def _refusal(path: Path, name: str, remedy: str) -> InputError:
    return InputError(
        f"{path} is {name}, and translating its lines would destroy it. {remedy} If it really holds a sentence on each "
        "line, give --plain-lines."
    )
