"""Cutting HTML into tokens that spell it exactly, and following which elements are open."""

import enum
import html
import re
from collections import Counter
from dataclasses import dataclass, field
from html.parser import HTMLParser
from itertools import accumulate

from seq2seq.documents.passages import check_entities


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_VOID = _names("area base br col embed hr img input link meta param source track wbr")
_BLOCKS = _names("""
    address article aside audio base blockquote body button canvas caption center col colgroup datalist dd details
    dialog dir div dl dt fieldset figcaption figure footer form frame frameset h1 h2 h3 h4 h5 h6 head header hgroup hr
    html iframe legend li link main menu meta nav noembed noframes noscript object ol optgroup option p pre rt search
    section select summary table tbody td template textarea tfoot th thead title tr ul video xmp
""")
_RAW_TEXT = ("script", "style", "textarea", "xmp", "iframe", "noembed", "noframes")
_LEFT_ALONE = _names("code kbd samp var pre svg math") | frozenset(_RAW_TEXT)
# The end tag of each of these may be left out. It is then ended by the start of one of the others.
_ENDED_BY = {
    "p": _BLOCKS - _names("audio button canvas iframe link meta noscript object select template textarea video"),
    "li": _names("li"),
    **dict.fromkeys(("dt", "dd"), _names("dt dd")),
    **dict.fromkeys(("td", "th"), _names("td th tr tbody tfoot")),
    "tr": _names("tr tbody tfoot"),
    **dict.fromkeys(("thead", "tbody"), _names("tbody tfoot")),
    "option": _names("option optgroup"),
    "head": _names("body"),
}
_SEARCHED_DEPTH = 20  # So many open elements are searched for one that a start tag ends, which keeps the time linear.


class Kind(enum.Enum):
    TEXT = enum.auto()
    START = enum.auto()
    END = enum.auto()
    OTHER = enum.auto()  # a comment, a declaration, or a tag that the file ends in


@dataclass
class Token:
    kind: Kind
    start: int
    line: int
    name: str = ""
    attributes: dict[str, str | None] = field(default_factory=dict)
    markup: str = ""  # as it is written
    # These hold for a text, or for the element of a tag.
    translate: bool = True
    translate_attributes: bool = False  # as `translate`, but for an element of which only the content is left alone
    style: int | None = None  # the `start` of the innermost open element, if that is an inline one

    @property
    def is_block(self) -> bool:
        """Whether it is a tag that no sentence runs across. An unknown element is inline, as it is in a browser."""
        return self.name in _BLOCKS

    @property
    def text(self) -> str:
        return re.sub("[ \t\r\n\f]+", " ", html.unescape(self.markup))


def tokens_of(text: str) -> list[Token]:
    check_entities(text)
    parser = _Parser(text)
    # The line break makes the parser pass on a last text that ends like an entity. Closing the parser instead would
    # take quadratic time on a tag that never ends, in older versions of Python.
    parser.feed(text + "\n")
    parser.add(Kind.OTHER)
    tokens = [token for token in parser.tokens if token.start < len(text)]
    if tokens and tokens[0].start > 0:
        tokens.insert(0, Token(Kind.OTHER, 0, 1))
    for token, following in zip(tokens, [*(token.start for token in tokens[1:]), len(text)], strict=False):
        token.markup = text[token.start : following]
    return tokens or [Token(Kind.OTHER, 0, 1, markup=text)]


class _Parser(HTMLParser):
    CDATA_CONTENT_ELEMENTS = _RAW_TEXT  # type: ignore[assignment,misc,unused-ignore]

    def __init__(self, text: str) -> None:
        super().__init__()
        self.tokens: list[Token] = []
        self._line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        self._last_end_of_code = text.rfind("?>")
        self._open: list[Token] = []
        self._open_names = Counter[str]()

    def add(self, kind: Kind, name: str = "") -> Token:
        """Add a token that begins where the parser is."""
        line, column = self.getpos()
        token = Token(kind, self._line_starts[line - 1] + column, line, name)
        if self._open:
            token.translate, token.style = self._open[-1].translate, self._open[-1].style
        self.tokens.append(token)
        return token

    def handle_data(self, data: str) -> None:
        if not (self.tokens and self.tokens[-1].kind is Kind.TEXT):
            self.add(Kind.TEXT)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._end_implied(tag)
        token = self.add(Kind.START, tag)
        token.attributes = dict(reversed(attrs))  # Of two attributes with one name, the first counts.
        if "translate" in token.attributes:
            token.translate = (token.attributes["translate"] or "").strip().lower() != "no"
        elif "notranslate" in (token.attributes.get("class") or "").split():
            token.translate = False
        token.translate_attributes = token.translate
        if tag in _LEFT_ALONE:
            token.translate = False
        if tag not in _VOID:
            token.style = None if token.is_block else token.start
            self._open.append(token)
            self._open_names[tag] += 1

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        if tag not in _VOID:
            self._close(tag)

    def handle_endtag(self, tag: str) -> None:
        token = self.add(Kind.END, tag)
        if self._open_names[tag]:
            token.translate = self._close(tag).translate

    def handle_comment(self, data: str) -> None:
        self.add(Kind.OTHER)

    def handle_decl(self, decl: str) -> None:
        self.add(Kind.OTHER)

    def handle_pi(self, data: str) -> None:
        self.add(Kind.OTHER)

    def unknown_decl(self, data: str) -> None:
        self.add(Kind.OTHER)

    def parse_pi(self, i: int) -> int:
        """PHP's code may hold a `>`, so it runs to the `?>` if there is one."""
        if self.rawdata.startswith("<?php", i) and i < self._last_end_of_code:
            self.add(Kind.OTHER)
            return self.rawdata.index("?>", i) + 2
        return super().parse_pi(i)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Take `<![` for a comment, as browsers do. The base class raises an error for most that begin so."""
        return self.parse_bogus_comment(i)

    def _close(self, name: str) -> Token:
        """Close the innermost element of this name, and all that are open inside it."""
        while True:
            token = self._open.pop()
            self._open_names[token.name] -= 1
            if token.name == name:
                return token

    def _end_implied(self, starting: str) -> None:
        while starting in _BLOCKS:
            block = next((one for one in reversed(self._open[-_SEARCHED_DEPTH:]) if one.is_block), None)
            if block is None or starting not in _ENDED_BY.get(block.name, ()):
                return
            self._close(block.name)
