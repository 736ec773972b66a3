"""Filling in an XLIFF file. lxml says what each element is, and expat where it stands in the text."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.parsers import expat
from xml.sax.saxutils import escape

from lxml import etree

from seq2seq.data.editing.base import Catalogue, Edit, Gap, other_languages, suits_model
from seq2seq.data.readers import xliff, xml
from seq2seq.data.readers.base import UNTRANSLATED, Document
from seq2seq.data.readers.xml import Element
from seq2seq.data.unpacking import read_whole
from seq2seq.errors import InputError

_TAG = re.compile(r"""<(?:[^>"']|"[^"]*"|'[^']*')*+>""")
_COUNTS = r"(?:\{\d[\d, ]*\}|[\[\]]-?(?:\d+|Inf), ?\+?(?:\d+|Inf)[\[\]]) *"  # that a plural form is for: {0}, ]1,Inf[
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class _Span(NamedTuple):
    start: int
    content: int  # where that begins
    closing: int  # where the end tag begins
    stop: int


class _Place(NamedTuple):
    segment: Element
    source: Element
    target: Element | None
    codes: dict[str, xliff.Inline]  # by placeholder


class XliffCatalogue(Catalogue):
    breaks = rf"(?<=\S)\|(?:{_COUNTS}|(?=\S))|\A{_COUNTS}(?=.*\S\|{_COUNTS})"  # between Symfony's plural forms

    def __init__(self, document: Document) -> None:
        found = {xliff.direction_of(unit) for unit in xml.elements(document, "xliff", *xliff.UNITS)}
        suiting = [direction for direction in found if suits_model(direction, document)]
        self.direction = suiting[0] if len(suiting) == 1 else (None, None)
        if found and not suiting:
            raise other_languages(next(iter(found)), document)
        content = read_whole(document.path)
        declared = re.match(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""", content)
        self._decode(document, content, declared[1].decode() if declared else "utf-8")
        parser = etree.XMLParser(encoding="utf-8", resolve_entities="internal", remove_comments=True, remove_pis=True)
        root = etree.fromstring(self.text.encode(), parser)
        self._spans = dict(zip(root.iter(etree.Element), _spans(document, self.text), strict=True))
        self.gaps, self._places, self._marked = [], list[_Place](), set[Element]()
        for unit in root.iter(*(f"{{*}}{tag}" for tag in xliff.UNITS)):
            for segment, source, target in (
                xliff.segments(unit) if suits_model(xliff.direction_of(unit), document) else ()
            ):
                missing = xliff.skip_reason(unit, segment, source, target) == UNTRANSLATED
                if missing and source is not None and not xliff.is_locked(segment):
                    self._note(segment, source, target)

    def _note(self, segment: Element, source: Element, target: Element | None) -> None:
        parts, codes = list(xliff.inline(source)), {}
        free = xml.free_placeholders(part for part in parts if isinstance(part, str))
        for i, part in enumerate(parts):
            if not isinstance(part, str):
                parts[i] = placeholder = next(free)
                codes[placeholder] = part
        if (text := "".join(map(str, parts))).strip():
            self.gaps.append(Gap(segment.sourceline, [text], "|".join(map(re.escape, codes))))
            self._places.append(_Place(segment, source, target, codes))

    def edits(self, gap: int, translations: Sequence[str]) -> list[Edit] | None:
        (segment, source, target, codes), (text,) = self._places[gap], translations
        parts = re.split(r"({\d+})", text)
        used = [part for part in parts if part in codes]
        if _NOT_XML.search(text) or sorted(used) != sorted(codes) or not _is_nested([codes[part] for part in used]):
            return None
        content = "".join(
            self._raw(codes[part]) if part in codes else escape(part).replace("\n", self._newline) for part in parts
        )
        review, edits = {"state": "needs-review-translation"}, []
        if xml.name(segment) == "segment":  # of 2.0
            edits, review = [self._restated(segment, {"state": "translated", "subState": xliff.FOR_REVIEW})], {}
        elif xml.name(segment) == "mrk":  # one sentence of a target, which has one state for all
            whole = xml.child(next(segment.iterancestors("{*}trans-unit")), "target")
            if target is None:
                return None
            edits, review = [] if whole in self._marked else [self._restated(whole, review)], {}
            self._marked.add(whole)
        if segment.get("approved") == "yes":
            edits.append(self._restated(segment, {"approved": "no"}))
        if target is None:
            seg_source = xml.child(segment, "seg-source")
            before = self._spans[source if seg_source is None else seg_source]
            indent = re.search(r"(\r?\n[ \t]*)?\Z", self.text[max(before.start - 200, 0) : before.start])
            name = self._name(source).removesuffix("source") + "target"
            space = re.findall(r"""\sxml:space\s*=\s*["']\w+["']""", self._start_tag(source))
            tag = _with_attributes(f"<{name}{''.join(space)}>", review)
            return [*edits, (before.stop, before.stop, f"{indent[0] if indent else ''}{tag}{content}</{name}>")]
        tag = _with_attributes(re.sub(r"\s*/>\Z", ">", self._start_tag(target)), review)
        return [*edits, (self._spans[target].start, self._spans[target].stop, f"{tag}{content}</{self._name(target)}>")]

    def _raw(self, inline: xliff.Inline) -> str:
        start, content, closing, stop = self._spans[inline.element]
        return self.text[
            slice(*{"whole": (start, stop), "start": (start, content), "end": (closing, stop)}[inline.part])
        ]

    def _start_tag(self, element: Element) -> str:
        return self.text[slice(*self._spans[element][:2])]

    def _name(self, element: Element) -> str:
        return re.split(r"[\s/>]", self._start_tag(element))[0][1:]

    def _restated(self, element: Element, attributes: dict[str, str]) -> Edit:
        span = self._spans[element]
        return span.start, span.content, _with_attributes(self._start_tag(element), attributes)


def _with_attributes(tag: str, attributes: dict[str, str]) -> str:
    others = re.sub(r"""\s+([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""", lambda old: old[0] * (old[1] not in attributes), tag)
    return others[:-1] + "".join(f' {name}="{value}"' for name, value in attributes.items()) + ">"


def _is_nested(codes: Sequence[xliff.Inline]) -> bool:
    unclosed: list[Element] = []
    for _, element, part in codes:
        if part == "start":
            unclosed.append(element)
        elif part == "end" and (not unclosed or unclosed.pop() is not element):
            return False
    return not unclosed


def _spans(document: Document, text: str) -> list[_Span]:
    """Of each element, in the order in which they begin."""
    content, parser, spans, unclosed = text.encode(), expat.ParserCreate("utf-8"), list[_Span](), []
    byte = place = 0

    def tag() -> tuple[int, int]:
        nonlocal byte, place
        byte, place = parser.CurrentByteIndex, place + len(content[byte : parser.CurrentByteIndex].decode())
        if not (found := _TAG.match(text, place)):
            raise InputError(
                f"{document.path}, line {parser.CurrentLineNumber}: an entity holds elements. Write them out."
            )
        return found.span()

    def start(name: str, attributes: object) -> None:
        begins, ends = tag()
        unclosed.append(len(spans))
        spans.append(_Span(begins, ends, ends, ends))

    def end(name: str) -> None:
        span = spans[index := unclosed.pop()]
        if text[span.content - 2] != "/":
            spans[index] = _Span(span.start, span.content, *tag())

    parser.StartElementHandler, parser.EndElementHandler = start, end
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise document.error(error.lineno, f"this is not well-formed XML: {expat.ErrorString(error.code)}.") from None
    return spans
