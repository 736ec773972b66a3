"""Read XLIFF 1.2 and 2.0, including the dialects of Trados and memoQ."""

import functools
from collections.abc import Iterator

from seq2seq.data.readers import directions, xml
from seq2seq.data.readers.base import FUZZY, UNTRANSLATED, Document, Entry, NotACorpusError
from seq2seq.data.readers.directions import Direction
from seq2seq.data.readers.xml import Code, Element

UNITS = ("trans-unit", "unit")  # of 1.2, and of 2.0
FOR_REVIEW = "s2s:needs-review"  # 2.0 has no such state, and leaves finer ones to each tool
UNDETERMINED = "und"  # the tag of an unknown language
NOT_YET = {"new", "needs-translation", "initial", "notstarted"}
_DOUBTFUL = {
    *(f"needs-{work}" for work in ("review-translation", "adaptation", "review-adaptation", "l10n", "review-l10n")),
    *("rejected", "rejectedtranslation", "rejectedsignoff"),
}


def read_xliff(document: Document) -> Iterator[Entry]:
    # In 1.2 each <file> has its own languages, so a first pass finds them all.
    found = {direction_of(unit) for unit in xml.elements(document, "xliff", *UNITS)}
    if not found:
        raise NotACorpusError(f"{document.path} has no translation units.")
    reverse = {direction: directions.is_reversed(direction, document.settings) for direction in found}
    turned = {d: (d[1], d[0]) if reverse[d] else d for d in found if reverse[d] is not None}
    if not turned:
        raise directions.missing(found, document.settings, document.path)
    chosen = directions.select(set(turned.values()), document.settings, document.path)
    document.take_languages(*max(chosen, key=lambda direction: [tag or "" for tag in direction]))

    for unit in xml.elements(document, "xliff", *UNITS):
        if turned.get(direction := direction_of(unit)) not in chosen:
            continue
        for segment, source, target in segments(unit):
            if skip := skip_reason(unit, segment, source, target):
                yield segment.sourceline, "", "", skip
            else:
                first, second = (target, source) if reverse[direction] else (source, target)
                yield segment.sourceline, *xml.with_placeholders(document, first, second, _content), None


def segments(unit: Element) -> Iterator[tuple[Element, Element | None, Element | None]]:
    """Yield each segment of a unit, with its source and target elements.

    In XLIFF 1.2, the sentences of a paragraph are marked by <mrk> inside <seg-source> and <target>.
    """
    sources, targets = (marked_segments(xml.child(unit, side)) for side in ("seg-source", "target"))
    if sources and targets:
        yield from ((source, source, targets.get(id)) for id, source in sources.items())
    else:
        for segment in list(unit.iterchildren("{*}segment")) or [unit]:
            yield segment, xml.child(segment, "source"), xml.child(segment, "target")


def marked_segments(parent: Element | None) -> dict[str, Element]:
    """Return the segments that <mrk> marks inside this element, by their `mid`."""
    marks = () if parent is None else parent.iter("{*}mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def direction_of(unit: Element) -> Direction:
    for outer in unit.iterancestors("{*}file", "{*}xliff"):
        if source := outer.get("source-language") or outer.get("srcLang"):
            target = xml.child(unit, "target")
            stated = outer.get("target-language") or outer.get("trgLang")
            stated = stated or (None if target is None else target.get(xml.XML_LANG))
            return source, None if stated == UNDETERMINED else stated
    return None, None


def skip_reason(unit: Element, segment: Element, source: Element | None, target: Element | None) -> str | None:
    """Return UNTRANSLATED or FUZZY if the segment is no finished translation, and otherwise None."""
    if source is None or target is None or not any(isinstance(p, str) and p.strip() for p in _content(target)):
        return UNTRANSLATED
    states = states_of(unit, segment, target)
    if states & NOT_YET or is_locked(segment):
        return UNTRANSLATED
    return FUZZY if states & _DOUBTFUL or segment.get("subState") == FOR_REVIEW else None


def states_of(unit: Element, segment: Element, target: Element | None) -> set[str]:
    """Return every state that applies to the segment, in lower case. Trados and memoQ keep states of their own."""
    around = (segment,) if target is None else (target, *target.iterancestors())
    stated = [element.get("state") for element in around]
    stated.append(trados_definitions(unit).get(segment.get("mid"), {}).get("conf"))
    return {state.strip().lower() for state in (*stated, foreign(unit, "status")) if state}


@functools.lru_cache(maxsize=1)  # each segment of a unit asks in turn
def trados_definitions(unit: Element) -> dict[str, dict[str, str]]:
    """Return the attributes that Trados keeps for each segment, by its `mid`."""
    return {one.get("id"): dict(one.attrib) for one in unit.iterfind("{*}seg-defs/{*}seg")}


def is_locked(segment: Element) -> bool:
    """Tell whether the nearest `translate` attribute, on the segment or around it, says "no"."""
    flags = (element.get("translate") for element in (segment, *segment.iterancestors()))
    return bool(next(filter(None, flags), "yes") == "no")


def is_protected(mark: Element) -> bool:
    return bool(mark.get("mtype") == "protected" or mark.get("translate") == "no")


def tracked_change(mark: Element) -> str | None:
    """Return `added` or `deleted` if this `<mrk>` is a change that Trados or memoQ has tracked."""
    kinds = {"x-sdl-added": "added", "x-sdl-deleted": "deleted", "ins": "added", "del": "deleted"}
    return kinds.get(mark.get("mtype")) or kinds.get(foreign(mark, "tctype") or "")


def foreign(element: Element, name: str) -> str | None:
    """Return the value of an attribute that is in some tool's own namespace."""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), None)


def _content(parent: Element) -> Iterator[str | Code]:
    """Yield the text, and the inline codes. Across the two sides, a code is known by its `id`."""
    yield parent.text or ""
    for element in parent:
        kind = xml.name(element)
        code: Code = (kind, element.get("id") or element.get("startRef") or "".join(element.itertext()))
        if kind in ("g", "pc"):
            yield from (code, *_content(element), ("end", code))
        elif kind == "mrk" and not is_protected(element):
            if tracked_change(element) != "deleted":
                yield from _content(element)
        elif kind == "cp":  # a character that XML cannot hold, and so a control character, which is no text
            yield " "
        elif kind not in ("sm", "em"):
            yield code
        yield element.tail or ""
