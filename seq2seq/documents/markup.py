"""Editing XML in place. lxml says what each element is, and expat where it stands in the text."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from xml.parsers import expat

from lxml import etree

from seq2seq.data.readers import xml
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.xml import Element
from seq2seq.documents.base import Edit

NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_TAG = re.compile(r"""<(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")
_ATTRIBUTE = re.compile(r"""(?<!\s)\s++([^\s=]++)\s*+=\s*+(?:"[^"]*+"|'[^']*+')""")


class Span(NamedTuple):
    """The offsets of an element in the text. In an empty element such as `<a/>`, the last three are equal."""

    start: int
    content: int  # where the start tag ends
    closing: int  # where the end tag begins
    stop: int


class Markup:
    """An XML text, its elements, and where each of them stands."""

    def __init__(self, document: Document, text: str) -> None:
        parser = etree.XMLParser(encoding="utf-8", resolve_entities="internal", remove_comments=True, remove_pis=True)
        try:
            self.root = etree.fromstring(text.encode(), parser)
        except etree.XMLSyntaxError as error:
            raise xml.syntax_error(document, error, None) from None
        self.text = text
        self.spans = dict(zip(self.root.iter(etree.Element), _spans(document, text), strict=True))

    def whole(self, element: Element) -> str:
        """Return the element as it is written, with its tags and its content."""
        return self.text[self.spans[element].start : self.spans[element].stop]

    def start_tag(self, element: Element) -> str:
        return self.text[self.spans[element].start : self.spans[element].content]

    def end_tag(self, element: Element) -> str:
        return self.text[self.spans[element].closing : self.spans[element].stop]

    def name(self, element: Element) -> str:
        """Return the element's name as it is written, with its prefix."""
        return re.split(r"[\s/>]", self.start_tag(element), maxsplit=1)[0][1:]

    def attributes(self, element: Element) -> dict[str, str]:
        """Return each attribute as it is written, with the space before it, by its name."""
        return {found[1]: found[0] for found in _ATTRIBUTE.finditer(self.start_tag(element))}

    def indent(self, element: Element) -> str:
        """Return the line break and the indent before the element, if it begins a line."""
        start = self.spans[element].start
        found = re.search(r"\r?\n[ \t]*+\Z", self.text[max(start - 200, 0) : start])
        return found[0] if found else ""

    def set_attributes(self, element: Element, attributes: Mapping[str, str]) -> Edit:
        """Return the edit that sets these attributes."""
        span = self.spans[element]
        return span.start, span.content, with_attributes(self.start_tag(element), attributes)

    def set_content(self, element: Element, content: str, attributes: Mapping[str, str]) -> Edit:
        """Return the edit that sets the content and these attributes. An empty element gains an end tag."""
        tag = self.start_tag(element)
        tag = with_attributes(tag[:-2].rstrip() + ">" if tag.endswith("/>") else tag, attributes)
        return self.spans[element].start, self.spans[element].stop, f"{tag}{content}</{self.name(element)}>"


def with_attributes(tag: str, attributes: Mapping[str, str]) -> str:
    """Return the start tag with these attributes at its end, in place of any of the same names."""
    others = _ATTRIBUTE.sub(lambda old: "" if old[1] in attributes else old[0], tag)
    end = "/>" if others.endswith("/>") else ">"
    return others.removesuffix(end) + "".join(f' {name}="{value}"' for name, value in attributes.items()) + end


def _spans(document: Document, text: str) -> list[Span]:
    """Return the span of each element, in the order in which they begin."""
    content, parser, spans, unclosed = text.encode(), expat.ParserCreate("utf-8"), list[Span](), []
    byte = place = 0  # expat counts bytes, and a span counts characters. These two are the same position.

    def tag() -> tuple[int, int]:
        nonlocal byte, place
        byte, place = parser.CurrentByteIndex, place + len(content[byte : parser.CurrentByteIndex].decode())
        if not (found := _TAG.match(text, place)):
            raise document.error(parser.CurrentLineNumber, "an entity holds elements. Write them out.")
        return found.span()

    def start(name: str, attributes: object) -> None:
        begins, ends = tag()
        unclosed.append(len(spans))
        spans.append(Span(begins, ends, ends, ends))

    def end(name: str) -> None:
        span = spans[index := unclosed.pop()]
        if text[span.content - 2] != "/":
            spans[index] = Span(span.start, span.content, *tag())

    parser.StartElementHandler, parser.EndElementHandler = start, end
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise document.error(error.lineno, f"this is not well-formed XML: {expat.ErrorString(error.code)}.") from None
    return spans
