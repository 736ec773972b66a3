"""XLIFF 1.2 and 2.0."""

from collections.abc import Iterator

from seq2seq.data.readers import directions, xml
from seq2seq.data.readers.base import FUZZY, UNTRANSLATED, Document, Entry, NotACorpusError
from seq2seq.data.readers.directions import Direction
from seq2seq.data.readers.xml import Code, Element

_UNITS = ("trans-unit", "unit")  # of 1.2, and of 2.0
_NOT_YET = ("new", "needs-translation", "initial")
_DOUBTFUL = (
    "needs-review-translation",
    "needs-adaptation",
    "needs-review-adaptation",
    "needs-l10n",
    "needs-review-l10n",
)


def read_xliff(document: Document) -> Iterator[Entry]:
    # In 1.2 each <file> has its own languages, so a first pass finds them all.
    found = {_direction(unit) for unit in xml.elements(document, "xliff", *_UNITS)}
    if not found:
        raise NotACorpusError(f"{document.path} has no translation units.")
    reverse = {direction: directions.is_reversed(direction, document.settings) for direction in found}
    turned = {d: (d[1], d[0]) if reverse[d] else d for d in found if reverse[d] is not None}
    if not turned:
        raise directions.missing(found, document.settings, document.path)
    chosen = directions.select(set(turned.values()), document.settings, document.path)
    document.take_languages(*max(chosen, key=lambda direction: [tag or "" for tag in direction]))

    for unit in xml.elements(document, "xliff", *_UNITS):
        if turned.get(direction := _direction(unit)) not in chosen:
            continue
        for segment in list(unit.iterchildren("{*}segment")) or [unit]:
            source, target = xml.child(segment, "source"), xml.child(segment, "target")
            if skip := _skip(segment, source, target):
                yield segment.sourceline, "", "", skip
            else:
                first, second = (target, source) if reverse[direction] else (source, target)
                yield segment.sourceline, *xml.with_placeholders(document, first, second, _content), None


def _direction(unit: Element) -> Direction:
    for outer in unit.iterancestors("{*}file", "{*}xliff"):
        if source := outer.get("source-language") or outer.get("srcLang"):
            target = xml.child(unit, "target")
            stated = outer.get("target-language") or outer.get("trgLang")
            return source, stated or (None if target is None else target.get(xml.XML_LANG))
    return None, None


def _skip(segment: Element, source: Element | None, target: Element | None) -> str | None:
    if source is None or target is None or not (len(target) or (target.text or "").strip()):
        return UNTRANSLATED
    state = (target.get("state") or segment.get("state") or "").strip().lower()
    flags = (element.get("translate") for element in (segment, *segment.iterancestors()))
    if state in _NOT_YET or next(filter(None, flags), "yes") == "no":
        return UNTRANSLATED
    return FUZZY if state in _DOUBTFUL else None


def _content(parent: Element) -> Iterator[str | Code]:
    """Across the two sides a code is known by its `id`."""
    yield parent.text or ""
    for element in parent:
        kind = xml.name(element)
        code: Code = (kind, element.get("id") or element.get("startRef") or "".join(element.itertext()))
        if kind in ("g", "pc"):
            yield from (code, *_content(element), ("end", code))
        elif kind == "mrk":
            yield from _content(element)
        elif kind == "cp":  # a character that XML cannot hold, and so a control character, which is no text
            yield " "
        elif kind not in ("sm", "em"):
            yield code
        yield element.tail or ""
