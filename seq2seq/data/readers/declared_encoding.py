"""Decode files that name their own encoding: PO, MO and XML. What a file declares wins over `--encoding`."""

import codecs
import re

import webencodings

from seq2seq.data.lines import OTHER_ENCODING
from seq2seq.data.readers.base import Document
from seq2seq.data.unpacking import open_bytes
from seq2seq.errors import InputError

_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_ASCII = '<a b="\\">\n'
_XML_DECLARATION = re.compile(rb"""<\?xml[^>]*?\sencoding\s*+=\s*+["']([\w.:-]+)""")


def marked_encoding(start: bytes) -> str | None:
    """Return the encoding that a byte order mark at the start of a file stands for, if there is one."""
    return next((name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)), None)


def xml_encoding(start: bytes) -> str | None:
    """Return the encoding that an XML file declares in its first bytes."""
    declaration = _XML_DECLARATION.match(start[:200])
    return marked_encoding(start) or (declaration[1].decode() if declaration else None)


def decode(document: Document, content: bytes, declared: str | None) -> tuple[str, str]:
    """Return the text, and the name of its codec. A byte order mark stays in the text, so that it is written again."""
    marked = marked_encoding(content)
    encoding = marked or codec_for(document, declared)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        raise wrong_encoding(document, content.count(b"\n", 0, error.start) + 1, marked or declared) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise document.error(line, "there is a NUL byte, so this is not text in this encoding. Save the file as UTF-8.")
    if declared is None and text.isascii() and len(text) == len(content):
        encoding = "utf-8"  # ASCII is valid UTF-8 too, and UTF-8 can hold any translation that is added
    return text, encoding


def assumed_encoding(document: Document) -> str:
    """Return the encoding of a file that declares none.

    These formats are UTF-8 by default. So an --encoding for all files, which may be meant for a glossary, does not
    apply to one that has UTF-8's multi-byte characters.
    """
    if document.encoding == "utf-8" or not document.path.is_file():
        return document.encoding
    with open_bytes(document.path) as stream:
        start = stream.read(2**22)
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(start)
    return "utf-8" if not text.isascii() and "\ufffd" not in text else document.encoding


def codec_for(document: Document, declared: str | None) -> str:
    """Return Python's name for the declared encoding, or else for the one in the settings."""
    name = declared or str(webencodings.lookup(assumed_encoding(document)).codec_info.name)
    try:
        sample = _ASCII.encode(name)  # which also refuses a codec that is not for text, such as `hex`
    except (LookupError, UnicodeError):
        raise InputError(f"{document.path} cannot be read in the encoding {name}, which is not known.") from None
    if declared and sample != _ASCII.encode():  # yet the declaration itself was read as ASCII
        raise wrong_encoding(document, 1, declared)
    return codecs.lookup(name).name


def wrong_encoding(document: Document, line: int, declared: str | None) -> InputError:
    """Return the error for text that is not valid in its encoding."""
    if declared:
        return document.error(
            line,
            f"the text is not valid {declared}, which is the encoding that the file declares. "
            f"Save the file as {declared}, or correct the declaration.",
        )
    return document.error(line, f"the text is not valid {document.encoding}. {OTHER_ENCODING.format('windows-1252')}")
