"""The note and the near matches that a filled XLIFF unit gets, in the places that each version's schema prescribes."""

from collections.abc import Callable, Mapping
from xml.sax.saxutils import escape, quoteattr

from seq2seq.data.readers import xliff, xml
from seq2seq.data.readers.xml import Element
from seq2seq.documents.base import NOTE_AUTHOR, Edit, NearMatch
from seq2seq.documents.markup import NOT_XML, Markup

_MATCHES = "urn:oasis:names:tc:xliff:matches:2.0"


def note_edit(markup: Markup, unit: Element, text: str) -> Edit:
    """Return the edit that adds our note to a unit, or replaces the one that it has.

    In version 1.2, notes follow the target. In version 2 they are in `<notes>`, before the data and the segments.
    """
    is_version_2 = xml.name(unit) == "unit"
    parent, attribute = (xml.child(unit, "notes"), "category") if is_version_2 else (unit, "from")
    notes = [] if parent is None else list(parent.iterchildren("{*}note"))
    if ours := [note for note in notes if note.get(attribute) == NOTE_AUTHOR]:
        return markup.set_content(ours[0], escape(text), {})

    prefix = markup.name(unit).removesuffix(xml.name(unit))
    note = f'<{prefix}note {attribute}="{NOTE_AUTHOR}">{escape(text)}</{prefix}note>'
    if not is_version_2:
        return _after(markup, _last_side(unit), note)
    if notes:
        return _after(markup, notes[-1], note)
    if parent is not None:
        return markup.set_content(parent, note, {})
    first = next(unit.iterchildren("{*}originalData", "{*}segment", "{*}ignorable"))
    place = markup.spans[first].start
    return place, place, f"<{prefix}notes>{note}</{prefix}notes>{markup.indent(first)}"


def match_edits(
    markup: Markup, unit: Element, matches: Mapping[str, NearMatch], escape_text: Callable[[str], str]
) -> list[Edit]:
    """Return the edits that offer these matches, by the ids of their segments, in place of our earlier ones.

    Version 1.2 has `<alt-trans>` for them. Version 2 has a module, whose element is the unit's first child.
    """
    prefix = markup.name(unit).removesuffix(xml.name(unit))

    def sides(match: NearMatch) -> str:
        texts = {"source": match.source, "target": match.translation}
        return "".join(f"<{prefix}{n}>{escape_text(NOT_XML.sub(' ', t))}</{prefix}{n}>" for n, t in texts.items())

    if xml.name(unit) == "trans-unit":
        name, is_segmented = f"{prefix}alt-trans", bool(xliff.marked_segments(xml.child(unit, "seg-source")))
        parent, others = unit, unit.findall("{*}alt-trans")
        attributes = [
            f'{f"mid={quoteattr(id)} " if is_segmented else ""}match-quality="{match.similarity}%"'
            for id, match in matches.items()
        ]
    else:
        parent = unit.find(f"{{{_MATCHES}}}matches")
        name = "mtc:match" if parent is None else markup.name(parent).removesuffix("es")
        others = [] if parent is None else list(parent)
        attributes = [f'ref={quoteattr("#" + id)} similarity="{one.similarity}"' for id, one in matches.items()]
    new = "".join(
        f'<{name} {own} origin="{NOTE_AUTHOR}">{sides(match)}</{name}>'
        for own, match in zip(attributes, matches.values(), strict=True)
    )

    if ours := [markup.spans[one] for one in others if one.get("origin") == NOTE_AUTHOR]:
        return [(span.start, span.stop, new if span is ours[0] else "") for span in ours]
    if others or parent is unit:
        return [_after(markup, others[-1] if others else _last_side(unit), new)]
    if parent is not None:
        return [markup.set_content(parent, new, {})]
    place = markup.spans[unit[0]].start
    return [(place, place, f'<mtc:matches xmlns:mtc="{_MATCHES}">{new}</mtc:matches>{markup.indent(unit[0])}')]


def _last_side(unit: Element) -> Element:
    return list(unit.iterchildren("{*}source", "{*}seg-source", "{*}target"))[-1]


def _after(markup: Markup, element: Element, new: str) -> Edit:
    place = markup.spans[element].stop
    return place, place, markup.indent(element) + new
