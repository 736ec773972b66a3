"""Helpers for TMX, TBX and XLIFF: stream a file's elements, and turn inline codes into numbered placeholders."""

import io
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, cast

from seq2seq.data.lines import too_long
from seq2seq.data.readers.base import Document, NotACorpusError
from seq2seq.data.readers.declared_encoding import assumed_encoding, wrong_encoding, xml_encoding
from seq2seq.data.unpacking import open_bytes
from seq2seq.errors import InputError

Element = Any
Code = tuple[Hashable, ...]  # what identifies an inline code on both sides
Content = Callable[[Element], Iterator[str | Code]]

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


def name(element: Element) -> str:
    """Return the element's tag without its namespace."""
    return str(element.tag).rpartition("}")[2]


def child(element: Element, tag: str) -> Element | None:
    return next(element.iterchildren(f"{{*}}{tag}"), None)


def elements(document: Document, root: str, *tags: str) -> Iterator[Element]:
    """Yield each element that has one of these tags. Earlier elements are freed, so memory use stays flat."""
    from lxml import etree

    with open_bytes(document.path) as stream:
        declared = xml_encoding(cast(io.BufferedReader, stream).peek(200))
        encoding = None if declared or (assumed := assumed_encoding(document)) == "utf-8" else assumed
        # Nothing is fetched: no DTD, and no entity from outside the file.
        events = etree.iterparse(
            stream,
            tag=[f"{{*}}{tag}" for tag in tags],
            encoding=encoding,
            resolve_entities="internal",
            remove_comments=True,
            remove_pis=True,
        )
        try:
            for _, element in events:
                yield element
                element.clear()
                for done in (element, *element.iterancestors()):
                    while done.getparent() is not None and done.getprevious() is not None:
                        del done.getparent()[0]
        except etree.XMLSyntaxError as error:
            raise syntax_error(document, error, declared) from None
        if name(events.root) != root:
            raise NotACorpusError(f"{document.path} is not {root.upper()}: its root is <{name(events.root)}>.")


def root_name(document: Document) -> str:
    """Return the name of the root element if the file is TMX, TBX or XLIFF, and otherwise an empty string."""
    with open_bytes(document.path) as stream:
        start = stream.read(2**16).replace(b"\0", b"")  # the NULs of UTF-16
    found = re.search(rb"<(?:\w{1,50}:)?(tmx|xliff|martif|tbx)[\s/>]", start)
    return found[1].decode() if found else ""


def with_placeholders(document: Document, source: Element, target: Element, content: Content) -> tuple[str, str]:
    """Return both texts with {1}, {2}, ... for their inline codes, numbered in the source's order."""
    sides = list(content(source)), list(content(target))
    free = free_placeholders(part for parts in sides for part in parts if isinstance(part, str))
    placeholders: dict[Code, str] = {}
    texts = []
    for parts in sides:
        seen: Counter[Code] = Counter()
        for i, part in enumerate(parts):
            if not isinstance(part, str):
                seen[part] += 1  # codes that nothing else tells apart are matched in their order
                key = (*part, seen[part])
                parts[i] = placeholders[key] = placeholders.get(key) or next(free)
        texts.append("".join(map(str, parts)))
        if too_long(texts[-1]):
            raise document.error(source.sourceline, "the segment is longer than the limit of 1 MB.")
    return texts[0], texts[1]


def free_placeholders(texts: Iterable[str]) -> Iterator[str]:
    """Yield {1}, {2}, ..., leaving out those that already occur in the texts."""
    taken = {match for text in texts for match in re.findall(r"{\d+}", text)}
    return (f"{{{number}}}" for number in range(1, 2**31) if f"{{{number}}}" not in taken)


def syntax_error(document: Document, error: SyntaxError, declared_encoding: str | None) -> InputError:
    """Turn lxml's error into one that says what to do."""
    message = " ".join(error.msg.split())
    if "encoding" in message.lower() or "UTF-8" in message:
        return wrong_encoding(document, error.lineno or 1, declared_encoding)
    return document.error(error.lineno or 1, _explain(message))


def _explain(message: str) -> str:
    message = re.sub(r",? (use|try|see) \w*(HUGE|xmlCtxt)\w*.*|, line \d+, column \d+", "", message)
    if "depth" in message:
        return "elements are nested deeper than the limit of 256 levels."
    if "not defined" in message and "Entity" in message:
        return f"{message}. Entities from outside the file are never read; write the character itself."
    return f"this is not well-formed XML: {message}."
