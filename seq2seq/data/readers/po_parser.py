"""Parse gettext's PO files. This one parser serves both for reading pairs and for filling in entries."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from seq2seq.data.lines import only_carriage_returns, too_long
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.declared_encoding import decode
from seq2seq.data.unpacking import read_whole

Span = tuple[int, int]

_QUOTED = r'[^"\\\n]*+(?:\\.[^"\\\n]*+)*+'  # what stands between two quotes
_STRING = re.compile(f'"({_QUOTED})"')
_TOKEN = re.compile(
    r"(?P<comment>#[^\n]*+)"
    r"|(?P<keyword>msgctxt|msgid_plural|msgid|msgstr|domain)(?:\s*+\[\s*+(?P<form>[0-9]{1,3})\s*+\])?"
    rf'(?P<strings>(?:\s*+"{_QUOTED}")++)'
)
_SPACE = re.compile(r"[\s\ufeff]*+")  # files that were joined have a byte order mark in the middle
_MAY_FOLLOW: dict[str, set[str | None]] = {  # for each keyword, those that may come just before it in an entry
    "msgctxt": {None},
    "msgid": {None, "msgctxt"},
    "msgid_plural": {"msgid"},
    "msgstr": {"msgid", "msgid_plural", "msgstr"},
}
_ESCAPES = dict(zip('ntrabfv"\\', '\n\t\r\a\b\f\v"\\', strict=True))
_LETTERS = {character: letter for letter, character in _ESCAPES.items()}
_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]+)|(.))")

CHARSET = re.compile(r"(?i)\bcharset[ \t]*+=[ \t]*+([\w.:-]*)")
# `msginit` writes ASCII for a template that has no other character, and a template says CHARSET.
_NO_CHOICE = {"", "charset", "ascii", "us-ascii", "ansi_x3.4-1968"}


class Comment(NamedTuple):
    start: int
    text: str  # with its `#`


class Form(NamedTuple):
    """One `msgstr`."""

    text: str
    strings: Span  # where its quoted strings are in the file's text, from just after the keyword
    preceding_end: int  # where the line before it ends


@dataclass
class Message:
    """One entry of a catalogue. An obsolete entry (`#~`) consists of comments, so it gives no Message."""

    line: int = 0
    start: int = 0  # where its first keyword is in the file's text
    comments: list[Comment] = field(default_factory=list)
    context: str | None = None
    msgid: str = ""
    msgid_plural: str | None = None
    forms: dict[int, Form] = field(default_factory=dict)

    @property
    def flags(self) -> list[str]:
        """The entry's flags, such as `fuzzy`. Since 2025, a line of flags may begin with `#=` as well as `#,`."""
        lines = (comment.text[2:] for comment in self.comments if comment.text.startswith(("#,", "#=")))
        return [flag for line in lines for flag in line.replace(",", " ").split()]

    @property
    def is_header(self) -> bool:
        return not self.msgid and self.context is None


@dataclass
class PoFile:
    text: str
    encoding: str
    states_encoding: bool  # False if the header has no charset, or only one that nobody chose
    header: Message | None
    messages: list[Message]  # without the header

    @property
    def fields(self) -> dict[str, str]:
        return header_fields("".join(form.text for form in self.header.forms.values()) if self.header else "")


def parse(document: Document) -> PoFile:
    content = read_whole(document.path)
    declared = declared_charset(_header_bytes(content))
    text, encoding = decode(document, content, declared)
    if "\n" not in text and "\r" in text.rstrip():
        raise only_carriage_returns(str(document.path))
    # Numeric escapes stand for single bytes, which UTF-16 cannot have.
    messages = list(_messages(document, text, "utf-8" if encoding.startswith("utf-16") else encoding))
    header = next((message for message in messages if message.is_header), None)
    return PoFile(text, encoding, declared is not None, header, [one for one in messages if not one.is_header])


def header_fields(header: str) -> dict[str, str]:
    """Return the value of each line of a header, by its name in lower case."""
    lines = (line.partition(":") for line in header.split("\n"))
    return {name.strip().casefold(): value.strip() for name, colon, value in lines if colon}


def declared_charset(header: bytes) -> str | None:
    """Return the charset that a header names, unless it is only a default that nobody chose."""
    found = CHARSET.search(header.decode("latin-1"))
    return found[1] if found and found[1].lower() not in _NO_CHOICE else None


def quote(text: str) -> str:
    """Return the text as one string of a PO file."""
    escaped = re.sub(r'[\x00-\x1f"\\]', lambda found: "\\" + _LETTERS.get(found[0], f"{ord(found[0]):03o}"), text)
    return f'"{escaped}"'


def unescape(quoted: str) -> str:
    """Resolve the escapes that are letters, in text from a comment."""
    return _ESCAPE.sub(lambda found: _ESCAPES.get(found[3], found[0]), quoted)


def _header_bytes(content: bytes) -> bytes:
    """Return the header, which is the entry with an empty msgid. It is needed before the file can be decoded."""
    found = re.search(rb'msgid[ \t]*+""\s*+msgstr((?:\s*+"[^\n]*+)++)', content)
    return found[1] if found else b""


def _messages(document: Document, text: str, encoding: str) -> Iterator[Message]:
    message, comments = Message(), list[Comment]()
    previous: str | None = None  # the last keyword of `message`
    line, counted, end = 1, 0, 0
    while (start := _skip_space(text, end)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        token = _TOKEN.match(text, start)
        if token is None:
            raise document.error(line, "this is not valid in a gettext PO file.")
        preceding_end, end, keyword = end, token.end(), token["keyword"]
        if keyword is None:
            comments.append(Comment(start, token[0]))
            if token[0].startswith("#~"):  # the comments so far belong to an obsolete entry
                comments = []
            continue
        if keyword == "domain":
            continue
        if previous == "msgstr" and keyword != "msgstr":
            yield message
            previous = None
        if previous not in _MAY_FOLLOW[keyword]:
            raise document.error(line, f"this is not valid in a gettext PO file: {keyword} is out of place.")
        if previous is None:
            message, comments = Message(line, start, comments), []
        previous, value = keyword, _value(document, line, token["strings"], encoding)
        if keyword == "msgctxt":
            message.context = value
        elif keyword == "msgid":
            message.msgid = value
        elif keyword == "msgid_plural":
            message.msgid_plural = value
        else:
            number = int(token["form"] or 0)
            if number in message.forms or (number and message.msgid_plural is None):
                raise document.error(line, "this is not valid in a gettext PO file: there is one msgstr too many.")
            message.forms[number] = Form(value, token.span("strings"), preceding_end)
    if previous == "msgstr":
        yield message
    elif previous:
        raise document.error(message.line, "this is not valid in a gettext PO file: the entry has no msgstr.")


def _skip_space(text: str, start: int) -> int:
    found = _SPACE.match(text, start)
    return found.end() if found else start


def _value(document: Document, line: int, strings: str, encoding: str) -> str:
    """Join adjacent strings. An octal or hexadecimal escape is a byte, so `\\303\\274` is one letter in UTF-8."""
    parts: list[str] = _STRING.findall(strings)
    if too_long(strings):
        raise document.error(line, "the text is longer than the limit of 1 MB.")
    if "\\" not in strings:
        return "".join(parts)
    content = bytearray()
    for part in parts:
        done = 0
        for escape in _ESCAPE.finditer(part):
            octal, hexadecimal, letter = escape.groups()
            content += part[done : escape.start()].encode(encoding)
            if letter:
                content += _ESCAPES.get(letter, escape[0]).encode(encoding)
            else:
                content.append(int(octal, 8) & 0xFF if octal else int(hexadecimal[-2:], 16))
            done = escape.end()
        content += part[done:].encode(encoding)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError:
        raise document.error(line, f"the bytes that its escapes stand for are not valid {encoding}.") from None
