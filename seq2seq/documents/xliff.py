"""Filling in an XLIFF file, of version 1.2 or 2."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.sax.saxutils import escape

from seq2seq.data import languages
from seq2seq.data.readers import xliff, xml
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.declared_encoding import decode, xml_encoding
from seq2seq.data.readers.xml import Element
from seq2seq.data.unpacking import read_whole
from seq2seq.documents.base import (
    CONTROL_CODES,
    NOTE_AUTHOR,
    Catalogue,
    Edit,
    Note,
    Source,
    UntranslatedEntry,
    drafted_ids,
    newline_of,
    only_these,
    other_languages,
    suits_model,
)
from seq2seq.documents.markup import NOT_XML, Markup, with_attributes
from seq2seq.documents.xliff_inline import CODE, Content, ContentReader
from seq2seq.documents.xliff_notes import match_edits, note_edit
from seq2seq.errors import InputError
from seq2seq.text.placeholders import Syntax

# Symfony puts all plural forms in one text: `{0} No apples|{1} One apple|]1,Inf[ %count% apples`.
_COUNTS = r"(?:\{\d[\d, ]*+\}|[\[\]]-?(?:\d++|Inf), ?\+?(?:\d++|Inf)[\[\]]) *+"
_BETWEEN_PLURALS = rf"(?<=\S)\|(?:{_COUNTS}|(?=\S))|\A{_COUNTS}(?=.*\S\|{_COUNTS})"
_FINISHED = {
    *("translated", "reviewed", "signed-off", "final"),
    *("approvedtranslation", "approvedsignoff"),  # Trados's states
    *("manuallyconfirmed", "reviewer1confirmed", "proofread"),  # memoQ's states
}
_REVIEW_IN_1 = {"state": "needs-review-translation"}
_REVIEW_IN_2 = {"state": "translated", "subState": xliff.FOR_REVIEW}


class _Segment(NamedTuple):
    """The smallest part of a unit that has a source and a target of its own."""

    element: Element  # a `<trans-unit>`, a `<mrk>` in its `<seg-source>`, a `<segment>` or an `<ignorable>`
    source: Element
    target: Element | None
    content: Content

    def as_source(self) -> Source:
        codes = f"{CODE}|{CONTROL_CODES}" if self.content.codes else CONTROL_CODES
        return Source(self.content.text, Syntax(codes=codes), _BETWEEN_PLURALS)


class XliffCatalogue(Catalogue):
    """An XLIFF file. Of a file with several language pairs, only the units that suit the model are filled in.

    With `redraft`, a target that is marked as our drafts are counts as untranslated too.
    """

    notes_come_first = False

    def __init__(self, document: Document, redraft: bool = False) -> None:
        self._redraft = redraft
        content = read_whole(document.path)
        declared = xml_encoding(content)
        self.text, self.encoding = decode(document, content, declared)
        self._document, self._markup, self._newline = document, Markup(document, self.text), newline_of(self.text)
        # Other programs take a file that declares no encoding for UTF-8, so we add nothing but ASCII to it.
        self._ascii_only = declared is None and self.encoding != "utf-8"
        root = self._markup.root
        if xml.name(root) != "xliff":
            raise InputError(f"{document.path} is not XLIFF: its root is <{xml.name(root)}>.")
        units = {unit: xliff.direction_of(unit) for unit in root.iter(*(f"{{*}}{tag}" for tag in xliff.UNITS))}
        suiting = {direction for direction in set(units.values()) if suits_model(direction, document)}
        if units and not suiting:
            raise other_languages(next(iter(units.values())), document)
        self.direction = next(iter(suiting)) if len(suiting) == 1 else (None, None)
        self._units = {unit: self._segments(unit) for unit, direction in units.items() if direction in suiting}
        self._missing = [(unit, group) for unit in self._units for group in self._missing_in(unit)]
        self.untranslated = [
            UntranslatedEntry(group[0].element.sourceline, [one.as_source() for one in group if not _is_ignorable(one)])
            for _, group in self._missing
        ]

    def sources(self) -> Iterator[tuple[int, Source]]:
        for segments in self._units.values():
            yield from ((segment.element.sourceline, segment.as_source()) for segment in segments)

    def edits(self, index: int, translations: Sequence[str], has_near_match: bool) -> list[Edit] | None:
        (unit, segments), given, contents = self._missing[index], iter(translations), []
        for segment in segments:
            text = segment.content.text if _is_ignorable(segment) else next(given)
            content = None if NOT_XML.search(text) else segment.content.markup_for(text)
            if content is None:
                return None
            contents.append(content)
        if _lacks_marked_target(segments):
            return [self._target_like_seg_source(unit, segments, contents)]
        pairs = zip(segments, contents, strict=True)
        return [edit for pair in pairs for edit in self._fill(unit, *pair, needs_id=has_near_match)]

    def note_edits(self, notes: Mapping[int, Note]) -> list[Edit]:
        """A unit has one note of ours, for all of its segments."""
        by_unit: dict[Element, list[tuple[_Segment, Note]]] = {}
        for index, note in notes.items():
            unit, segments = self._missing[index]
            by_unit.setdefault(unit, []).append((next(one for one in segments if not _is_ignorable(one)), note))
        edits = []
        for unit, noted in by_unit.items():
            matches = {_id_of(one.element): note.near_match for one, note in noted if note.near_match}
            # In version 2 the matches stand before the notes, and in 1.2 their order is free.
            own = [note_edit(self._markup, unit, " / ".join(note.text for _, note in noted) + self._ending(unit))]
            if matches:
                own[:0] = match_edits(self._markup, unit, matches, self._escape)
            edits += own if xml.name(unit) == "unit" else own[::-1]
        return edits

    def header_edits(self, filled: Sequence[int], edits: Sequence[Edit]) -> list[Edit]:
        """Add `trgLang` to a file of version 2, which has to name its target language as soon as it has a target."""
        root = self._markup.root
        if not filled or not root.get("srcLang") or root.get("trgLang", "") not in ("", xliff.UNDETERMINED):
            return []
        stated = (target.get(xml.XML_LANG) for target in root.iter("{*}target"))
        name = next(filter(None, stated), None) or self._document.settings.target_lang or ""
        tag = languages.bcp_47(name) or xliff.UNDETERMINED
        if tag == xliff.UNDETERMINED:
            self._document.warn(
                f'XLIFF 2 needs a target language, and neither the file nor the model names one. It is now "{tag}", '
                "for undetermined. Name it with --target-lang."
            )
        return [self._markup.set_attributes(root, {"trgLang": tag})]

    def _ending(self, unit: Element) -> str:
        """In version 1.2 the sentences of a unit share one state, so the note has to say which of them are drafts."""
        sentences = [one for one in self._units[unit] if xml.name(one.element) == "mrk"]
        was_marked = _REVIEW_IN_1["state"] in xliff.states_of(unit, unit, xml.child(unit, "target"))
        drafted = [
            one.element.get("mid")
            for one in sentences
            if _needs_translation(unit, one.element, one.target, was_marked and _is_marked(unit, one))
        ]
        return only_these(drafted) if len(drafted) < len(sentences) else ""

    def _segments(self, unit: Element) -> list[_Segment]:
        """Return the marked sentences of the unit's `<seg-source>`, its `<segment>`s, or else the unit itself."""
        sources, target = xliff.marked_segments(xml.child(unit, "seg-source")), xml.child(unit, "target")
        targets, places = xliff.marked_segments(target), list[tuple[Element, Element | None, Element | None]]()
        if sources:
            places = [(source, source, targets.get(id)) for id, source in sources.items()]
        else:
            for element in list(unit.iterchildren("{*}segment", "{*}ignorable")) or [unit]:
                places.append((element, xml.child(element, "source"), xml.child(element, "target")))
        reader = ContentReader(self._markup, self._escape)
        return [
            _Segment(element, source, target, reader.read(source))
            for element, source, target in places
            if source is not None
        ]

    def _missing_in(self, unit: Element) -> list[list[_Segment]]:
        """Return the segments to fill, in groups that are filled whole or not at all."""
        segments = self._units[unit]
        if _lacks_marked_target(segments):
            missing = _needs_translation(unit, unit, xml.child(unit, "target"), self._redraft)
            return [segments] if missing and any(one.content.text.strip() for one in segments) else []
        missing_segments = [
            one
            for one in segments
            if one.content.text.strip()
            and _needs_translation(unit, one.element, one.target, self._redraft and _is_marked(unit, one))
            and (one.target is not None or xml.name(one.element) != "mrk")  # A sentence needs its mark in the target.
        ]
        # Where a pair of codes spans segments, a target must not hold its start without its end.
        linked = [one for one in missing_segments if not one.content.is_self_contained()]
        groups = [[one] for one in missing_segments if one.content.is_self_contained()] + [linked]
        return [group for group in groups if not all(map(_is_ignorable, group))]

    def _fill(self, unit: Element, segment: _Segment, content: str, needs_id: bool) -> Iterator[Edit]:
        kind = xml.name(segment.element)
        if kind == "mrk":  # This is one sentence of a target, and the target has one state for all of them.
            yield self._markup.set_attributes(xml.child(unit, "target"), _REVIEW_IN_1)
            yield self._markup.set_content(segment.target, content, {})
        elif kind in ("segment", "ignorable"):
            if kind == "segment":
                new_id = {"id": _id_of(segment.element)} if needs_id and not segment.element.get("id") else {}
                yield self._markup.set_attributes(segment.element, new_id | _REVIEW_IN_2)
            yield self._set_target(segment.element, content, {})
        else:
            yield self._set_target(unit, content, _REVIEW_IN_1)

    def _target_like_seg_source(self, unit: Element, segments: Sequence[_Segment], contents: Sequence[str]) -> Edit:
        """Copy the `<seg-source>` with its marks and all that stands between them, and put in the translations."""
        span = self._markup.spans[xml.child(unit, "seg-source")]
        parts, done = [], span.content
        for segment, content in zip(segments, contents, strict=True):
            start, stop, text = self._markup.set_content(segment.source, content, {})
            if not xliff.is_locked(segment.element) and start >= done:
                parts += [self.text[done:start], text]
                done = stop
        return self._set_target(unit, "".join([*parts, self.text[done : span.closing]]), _REVIEW_IN_1)

    def _set_target(self, parent: Element, content: str, attributes: dict[str, str]) -> Edit:
        """Return the edit that replaces the parent's target, or adds one after its source."""
        markup, target = self._markup, xml.child(parent, "target")
        sources = list(parent.iterchildren("{*}source", "{*}seg-source"))
        for source in sources:
            if source.get(xml.XML_SPACE) == "preserve":
                attributes = {"xml:space": "preserve", **attributes}
            # The inline elements may rely on a namespace that the source declares.
            for name, written in markup.attributes(source).items():
                if name.partition(":")[0] == "xmlns":
                    attributes = {name: written.partition("=")[2].strip()[1:-1].replace('"', "&quot;"), **attributes}
        source = sources[-1]
        if target is not None:
            return markup.set_content(target, content, attributes)
        prefix, colon, _ = markup.name(source).rpartition(":")
        name, place = f"{prefix}{colon}target", markup.spans[source].stop
        return place, place, f"{markup.indent(source)}{with_attributes(f'<{name}>', attributes)}{content}</{name}>"

    def _escape(self, text: str) -> str:
        """Return the text as XML. A CR is escaped too, since a parser would read a plain one as a line feed."""
        text = escape(text, {"\r": "&#13;"}).replace("\n", self._newline)
        return text.encode("ascii", "xmlcharrefreplace").decode() if self._ascii_only else text


def _needs_translation(unit: Element, segment: Element, target: Element | None, redraft: bool) -> bool:
    """Tell whether to fill in a segment. A finished or locked one stays, even if its target has no text."""
    states = xliff.states_of(unit, segment, target)
    locks = xliff.foreign(unit, "locked"), xliff.trados_definitions(unit).get(segment.get("mid"), {}).get("locked")
    if xliff.is_locked(segment) or {"true", "locked"} & set(locks) or unit.get("approved") == "yes":
        return False
    if target is None:
        return True
    if redraft and states == {"translated"} and segment.get("subState") == xliff.FOR_REVIEW:
        return True
    if states & _FINISHED:
        return False
    if redraft and _REVIEW_IN_1["state"] in states:
        return True
    return bool(states & xliff.NOT_YET) or not (len(target) or (target.text or "").strip())


def _is_marked(unit: Element, segment: _Segment) -> bool:
    """Tell whether a mark for review applies to the segment, and not only to the others of its unit."""
    note = next((one.text or "" for one in unit.iterchildren("{*}note") if one.get("from") == NOTE_AUTHOR), "")
    return (only := drafted_ids(note)) is None or segment.element.get("mid") in only


def _id_of(element: Element) -> str:
    """Return the id by which a near match refers to a segment. A segment that has none is given this one."""
    if given := element.get("mid") or element.get("id"):
        return str(given)
    return f"{NOTE_AUTHOR}-{sum(1 for _ in element.itersiblings('{*}segment', preceding=True)) + 1}"


def _is_ignorable(segment: _Segment) -> bool:
    """Tell whether this is version 2's element for what stands between sentences, which is never translated."""
    return xml.name(segment.element) == "ignorable"


def _lacks_marked_target(segments: Sequence[_Segment]) -> bool:
    """Tell whether these are the sentences of a `<seg-source>`, and the target has a mark for none of them."""
    return bool(segments) and all(xml.name(one.element) == "mrk" and one.target is None for one in segments)
