"""Translating an HTML page or a fragment of one. Only its text changes, so even a broken page keeps its elements."""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import webencodings

from seq2seq.data import languages
from seq2seq.documents.html_tokens import Kind, Token, tokens_of
from seq2seq.documents.passages import (
    MAX_PASSAGE_CHARACTERS,
    SENTENCE_END,
    Part,
    Passage,
    Prose,
    Run,
    Tag,
    Translation,
    Verbatim,
    short_texts,
)
from seq2seq.documents.plain import PlainText
from seq2seq.documents.projection import project

_TRANSLATED_ATTRIBUTES = ("alt", "title", "placeholder", "aria-label")
_ATTRIBUTE = re.compile(r"""([^\s/>="']++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?""")
_CHARSET = re.compile(rb"""<meta\b[^<>]*?charset\s*+=\s*+["']?([\w:.-]+)""", re.IGNORECASE)
_WORDLESS = ("script", "style", "svg")  # These are left alone too, but take no word's place.
_MANY_PARTS = 12  # A passage with so many ends with its sentence.
_MAX_PARTS = 100


class _Unit(NamedTuple):
    """A part of a passage, and the tokens that it stands for."""

    part: Part
    tokens: Sequence[Token]


class HtmlPage(Prose):
    def __init__(self, text: str, target_lang: str | None = None) -> None:
        self._has_mark = text.startswith("\ufeff")
        self._target_lang = languages.bcp_47(target_lang or "")
        self._tokens = [piece for token in tokens_of(text.removeprefix("\ufeff")) for piece in _cut_up(token)]
        self._attributes = [
            (token, name, PlainText(token.attributes[name] or ""))
            for token in self._tokens
            for name in _attributes_to_translate(token)
        ]
        self._stretches = [units for block in _blocks(self._tokens) for units in _stretches(block)]
        self.passages = [
            *(Passage(one.parts, token.line) for token, _, value in self._attributes for one in value.passages),
            *(Passage([unit.part for unit in units], units[0].tokens[0].line) for units in self._stretches),
        ]

    def translated(self, translations: Sequence[Translation | None]) -> str:
        markup, count = {token.start: token.markup for token in self._tokens}, 0
        for token, name, value in self._attributes:
            own, count = translations[count : count + len(value.passages)], count + len(value.passages)
            markup[token.start] = _with_attribute(markup[token.start], name, value.translated(own))
        for token in self._tokens:
            if self._target_lang and token.name == "html" and token.translate:
                markup[token.start] = _with_attribute(markup[token.start], "lang", self._target_lang)

        for units, passage, translation in zip(
            self._stretches, self.passages[count:], translations[count:], strict=True
        ):
            if translation is not None:
                written = {id(part): "".join(markup[one.start] for one in tokens) for part, tokens in units}
                parts = project(passage, translation)
                new = (html.escape(part.text, False) if isinstance(part, Run) else written[id(part)] for part in parts)
                old = "".join(written[id(unit.part)] for unit in units)
                markup |= {token.start: "" for unit in units for token in unit.tokens}
                markup[units[0].tokens[0].start] = _with_outer_space(old, "".join(new))
        return "\ufeff" * self._has_mark + "".join(markup.values())


def declared_encoding(content: bytes) -> str | None:
    """Return the codec that a browser would take for the page's `<meta>`."""
    label = _CHARSET.search(content[:4096])
    encoding = webencodings.lookup(label[1].decode()) if label else None
    return None if encoding is None or encoding.name.startswith("utf-16") else str(encoding.codec_info.name)


def _cut_up(token: Token) -> Iterator[Token]:
    """Cut a text into its sentences, at each of which a passage can then end."""
    if not (token.kind is Kind.TEXT and token.translate):
        yield token
        return
    start, done = token.start, 0
    for stop in [*(end.end() for end in SENTENCE_END.finditer(token.markup)), len(token.markup)]:
        for piece in filter(None, short_texts(token.markup[done:stop])):
            yield replace(token, start=start, markup=piece)
            start += len(piece)
        done = stop


def _attributes_to_translate(token: Token) -> Iterator[str]:
    names, kind = [*_TRANSLATED_ATTRIBUTES], token.attributes.get("name") or token.attributes.get("type") or ""
    if token.name == "meta" and kind.lower() == "description":
        names.append("content")
    # The value of a button with a name is sent to the server, which may depend on it.
    if token.name == "input" and kind.lower() in ("submit", "button", "reset") and "name" not in token.attributes:
        names.append("value")
    if token.translate_attributes and token.name not in ("link", "style"):  # There, a title names a style sheet.
        yield from (name for name in names if any(map(str.isalpha, token.attributes.get(name) or "")))


def _with_attribute(tag: str, name: str, value: str) -> str:
    """Return the start tag with a new value for this attribute, if it has one."""
    _, *attributes = _ATTRIBUTE.finditer(tag)
    for found in attributes:
        if found[1].lower() == name and found[2]:
            return f'{tag[: found.start(2)]}"{html.escape(value)}"{tag[found.end(2) :]}'
    return tag


def _blocks(tokens: Sequence[Token]) -> Iterator[list[_Unit]]:
    """Yield the inline content between each two tags of blocks."""
    for is_block, run in groupby(tokens, lambda token: token.is_block):
        if not is_block:
            yield [unit for translate, some in groupby(run, lambda one: one.translate) for unit in _units([*some])]


def _units(tokens: Sequence[Token]) -> Iterator[_Unit]:
    """These tokens are either all translated or all left alone. The latter make one unit."""
    first = tokens[0]
    if not first.translate:
        has_text = any(token.kind is Kind.TEXT and token.markup.strip() for token in tokens)
        is_word = has_text and first.name not in _WORDLESS
        yield _Unit(Verbatim("") if is_word else Tag(""), tokens)
        return
    for token in tokens:
        part = Run(token.text, token.style) if token.kind is Kind.TEXT else Tag("", is_break=token.name == "br")
        yield _Unit(part, [token])


def _stretches(block: list[_Unit]) -> Iterator[list[_Unit]]:
    """Yield the passages of a block. That is one, unless the block is long, has lines, or is a row of links."""
    runs = [unit.part for unit in block if isinstance(unit.part, Run) and any(map(str.isalpha, unit.part.text))]
    is_row = sum(_is_link(unit) for unit in block) > 1 and all(run.style is not None for run in runs)
    units, length, first_letters = list[_Unit](), 0, _following_letters(block)
    for unit, letter in zip(block, first_letters, strict=True):
        text = unit.part.text if isinstance(unit.part, Run) else ""
        is_new_line = isinstance(unit.part, Tag) and unit.part.is_break and not letter.islower()
        is_full = len(units) >= _MAX_PARTS or length + len(text) > MAX_PASSAGE_CHARACTERS
        if is_new_line or is_full or (is_row and _is_link(unit)) or _is_good_end(units):
            yield from _trimmed(units)
            units, length = [], 0
        units.append(unit)
        length += len(text)
    yield from _trimmed(units)


def _is_link(unit: _Unit) -> bool:
    return unit.tokens[0].name == "a" and unit.tokens[0].kind is Kind.START


def _is_good_end(units: list[_Unit]) -> bool:
    last = units[-1].part if len(units) >= _MANY_PARTS else None
    return isinstance(last, Run) and any(end.end() == len(last.text) for end in SENTENCE_END.finditer(last.text))


def _following_letters(block: list[_Unit]) -> list[str]:
    """Return for each unit the first character of the text from there on."""
    letters = [""]
    for part, _ in reversed(block):
        letters.append((part.text.strip()[:1] if isinstance(part, Run) else "") or letters[-1])
    return letters[:0:-1]


def _trimmed(units: list[_Unit]) -> Iterator[list[_Unit]]:
    """Yield the units without the tags and the space at their ends, if they have anything to translate."""
    texts = [part.text if isinstance(part, Run) else "" for part, _ in units]
    kept = [i for i, (part, _) in enumerate(units) if isinstance(part, Verbatim) or texts[i].strip(" |·•»›/\xa0")]
    if any(map(str.isalpha, "".join(texts))):
        yield units[kept[0] : kept[-1] + 1]


def _with_outer_space(old: str, new: str) -> str:
    return old[: len(old) - len(old.lstrip())] + new.strip() + old[len(old.rstrip()) :]
