"""The note that a filled XLIFF unit gets for its reviewer, in the place that each version's schema prescribes."""

from xml.sax.saxutils import escape

from seq2seq.data.readers import xml
from seq2seq.data.readers.xml import Element
from seq2seq.documents.base import NOTE_AUTHOR, Edit
from seq2seq.documents.markup import Markup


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
        return _after(markup, list(unit.iterchildren("{*}source", "{*}seg-source", "{*}target"))[-1], note)
    if notes:
        return _after(markup, notes[-1], note)
    if parent is not None:
        return markup.set_content(parent, note, {})
    first = next(unit.iterchildren("{*}originalData", "{*}segment", "{*}ignorable"))
    place = markup.spans[first].start
    return place, place, f"<{prefix}notes>{note}</{prefix}notes>{markup.indent(first)}"


def _after(markup: Markup, element: Element, new: str) -> Edit:
    place = markup.spans[element].stop
    return place, place, markup.indent(element) + new
