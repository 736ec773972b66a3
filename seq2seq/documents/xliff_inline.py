"""The inline elements of an XLIFF source, which travel through translation as the codes {1}, {2} and so on."""

import re
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from seq2seq.data.readers import xliff, xml
from seq2seq.data.readers.xml import Element
from seq2seq.documents.markup import Markup

CODE = r"\{\d++\}"

_STARTS = ("sc", "sm", "bpt", "bx")
_ENDS = {"ec": "sc", "em": "sm", "ept": "bpt", "ex": "bx"}  # Each maps to the element that it ends.


class Code(NamedTuple):
    """A tag, a whole element, or text that must not be translated."""

    markup: str
    opens: Hashable = None  # what identifies the pair that it begins
    closes: Hashable = None
    nests: bool = False  # whether it is a tag of an element with content, which no other such element may overlap
    fixed: bool = False  # whether the file forbids a change of order
    protected: bool = False  # whether it lies in a stretch that must not be translated


class Content:
    """The content of one source. `text` has a code in place of each inline element."""

    def __init__(self, parts: list[str | Code], escape: Callable[[str], str]) -> None:
        self._escape, self._codes = escape, dict[str, list[Code]]()
        free, pieces = xml.free_placeholders(part for part in parts if isinstance(part, str)), list[str]()
        for part in parts:
            last = self._codes.get(pieces[-1]) if pieces else None
            if isinstance(part, str):
                pieces.append(part)
            elif last and last[-1].protected:  # A protected stretch is one code, so that nothing can get into it.
                last.append(part)
            else:
                pieces.append(next(free))
                self._codes[pieces[-1]] = [part]
        self.text = "".join(pieces)
        self.codes = [code for codes in self._codes.values() for code in codes]

    def is_self_contained(self) -> bool:
        """Tell whether each pair that begins here also ends here, and the reverse."""
        return {code.opens for code in self.codes} - {None} == {code.closes for code in self.codes} - {None}

    def markup_for(self, translation: str) -> str | None:
        """Return the translation as XML. Return None unless it has each code once, in an order that XLIFF allows."""
        parts = re.split(f"({CODE})", translation)
        used = [part for part in parts if part in self._codes]
        if used != list(self._codes) and not (sorted(used) == sorted(self._codes) and self._may_stand_as(used)):
            return None
        return "".join(
            "".join(code.markup for code in self._codes[part]) if part in self._codes else self._escape(part)
            for part in parts
        )

    def _may_stand_as(self, order: list[str]) -> bool:
        """Tell whether the codes may stand in this other order, which a translation from the memory can have."""
        waiting, unclosed = {code.opens for code in self.codes} - {None}, []
        for code in (code for name in order for code in self._codes[name]):
            waiting.discard(code.opens)
            if code.fixed or code.closes in waiting:
                return False
            if code.nests and code.opens:
                unclosed.append(code.opens)
            elif code.nests and unclosed.pop() != code.closes:
                return False
        return True


class ContentReader:
    """Reads the sources of one unit in turn. A stretch between `<sm translate="no"/>` and `<em/>` may span several."""

    def __init__(self, markup: Markup, escape: Callable[[str], str]) -> None:
        self._markup, self._escape = markup, escape
        self._translate: dict[Hashable, bool] = {}  # the `translate` of each open `<sm>`, the innermost last

    def read(self, source: Element) -> Content:
        return Content(list(self._parts(source)), self._escape)

    @property
    def _protected(self) -> bool:
        return not next(reversed(self._translate.values()), True)

    def _parts(self, parent: Element) -> Iterator[str | Code]:
        yield from self._text(parent.text)
        for element in parent:
            kind, fixed = xml.name(element), element.get("canReorder", "yes") != "yes"
            change = xliff.tracked_change(element)
            if change == "added":
                yield from self._parts(element)
            elif change == "deleted":
                pass
            elif kind in ("g", "pc") or (kind == "mrk" and not xliff.is_protected(element)):
                yield Code(self._markup.start_tag(element), element, None, True, fixed, self._protected)
                yield from self._parts(element)
                yield Code(self._markup.end_tag(element), None, element, True, fixed, self._protected)
            else:
                yield self._code(element, kind, fixed)
            yield from self._text(element.tail)

    def _code(self, element: Element, kind: str, fixed: bool) -> Code:
        name = element.get("startRef") or element.get("rid") or element.get("id")
        paired = element.get("isolated") != "yes"
        opens = (kind, name) if kind in _STARTS and paired else None
        closes = (_ENDS[kind], name) if kind in _ENDS and paired else None
        if kind == "sm" and element.get("translate"):
            self._translate[opens] = element.get("translate") != "no"
        self._translate.pop(closes, None)
        return Code(self._markup.whole(element), opens, closes, False, fixed, self._protected)

    def _text(self, text: str | None) -> Iterator[str | Code]:
        if text:
            yield Code(self._escape(text), protected=True) if self._protected else text
