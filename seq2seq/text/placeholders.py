"""Placeholders, and the stand-ins that take their place while a model sees the text."""

import copy
import enum
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from seq2seq.errors import InputError
from seq2seq.text.normalization import is_in_word
from seq2seq.text.placeholder_patterns import CHOICE, LITERAL, NAMED_DIRECTIVE, NAMELESS, USUAL
from seq2seq.text.special_tokens import MARKERS

MOST = len(MARKERS)  # in one text
SIGNS = "%{}<>$&~"  # of which a stray one could be taken for a placeholder

_MAYBE = re.compile("[%{<$&@]")
_METAVARIABLE = re.compile(r"<[^\W\d][\w-]{2,}>")
_ESCAPED_SIGNS = {"%%", "{{", "}}", "''", "~~", "~%"}


class Syntax(NamedTuple):
    """What a catalogue knows of one of its texts, as regular expressions. Both are kept, whatever the options."""

    directives: str = ""  # of its kind of format string
    codes: str = ""  # control characters, and inline elements


class Kind(enum.Enum):
    NAMED = enum.auto()  # may move
    NAMELESS = enum.auto()  # takes its value in turn, as `%s` does, and so keeps its order
    TAG = enum.auto()  # keeps its order
    CODE = enum.auto()  # keeps its order, though a human translation need not have it
    LITERAL = enum.auto()  # may move, and a human translation need not have it


class Placeholder(NamedTuple):
    start: int
    stop: int
    kind: Kind


class Masked(NamedTuple):
    text: str
    stand_ins: list[str]
    originals: list[str]
    padded: list[tuple[bool, bool]]  # whether a space was put before and after the stand-in, to set it off
    ordered: list[str]  # the stand-ins that have to keep their order among themselves

    def restore(self, translation: str) -> str | None:
        """None unless each stand-in is there once."""
        if not each_once(self.stand_ins, translation):
            return None
        if not self.stand_ins:
            return translation
        patterns = (
            f"({' ?' * before}{stand_in}{' ?' * after})"
            for stand_in, (before, after) in zip(self.stand_ins, self.padded, strict=True)
        )

        def original(found: re.Match[str]) -> str:
            place = (found.lastindex or 0) - 1
            # The search may attach a stand-in to the word before it, though the source has a space there.
            spaced = f" {self.stand_ins[place]}" in self.text and not self.padded[place][0]
            attached = is_in_word(translation[max(found.start() - 1, 0) : found.start()])
            return (" " if spaced and attached else "") + self.originals[place]

        return re.sub("|".join(patterns), original, translation)


class Placeholders:
    """Finds the usual kinds of placeholder, and whatever these regular expressions match."""

    def __init__(self, patterns: Sequence[str] = (), usual: bool = True) -> None:
        self._patterns, self._usual, self._syntax = list(map(_compile, patterns)), usual, Syntax()

    def with_syntax(self, syntax: Syntax) -> "Placeholders":
        placeholders = copy.copy(self)
        placeholders._syntax = syntax
        return placeholders

    def find(self, text: str) -> list[str]:
        return [text[start:stop] for start, stop, _ in self.spans(text)]

    def spans(self, text: str) -> list[Placeholder]:
        """Return the placeholders in order. Those that overlap become one, as a tag and a directive inside it do."""
        spans: list[Placeholder] = []
        for found in self._matches(text):
            if not spans or found.start >= spans[-1].stop:
                spans.append(found)
            elif found.stop > spans[-1].stop or found.kind is not Kind.NAMED:
                spans[-1] = Placeholder(spans[-1].start, max(found.stop, spans[-1].stop), Kind.TAG)
        return spans

    def agree(self, source: str, target: str, omissions: int = 0) -> bool:
        """Tell whether both have the same placeholders, and those with no name in the same order.

        The target may lack `omissions` of them, as a plural form that serves a single number may.
        """
        wanted, found = self._values(source), self._values(target)
        if found - wanted or (wanted - found).total() > omissions:
            return False
        # One brace or percent sign too many would make a format string invalid.
        before, after = self._between(source), self._between(target)
        return before == source or all(after.count(sign) <= before.count(sign) for sign in "%{}")

    def mask(self, text: str, markers: Sequence[str], beside: str = "") -> Masked | None:
        """Replace the placeholders by a model's markers if it has enough, or else by numbers, which any model copies.

        The numbers are in neither the text nor what is `beside` it. Returns None for a text that cannot be masked.
        """
        spans = self._with_digits(text)
        if len(spans) > MOST or CHOICE.search(text):
            return None
        between = _around(text, spans)
        numbers = len(spans) > len(markers)
        stand_ins = (
            _unused_numbers(" ".join([*between, beside]), len(spans)) if numbers else list(markers[: len(spans)])
        )
        if len(stand_ins) < len(spans):
            return None
        masked, padded = between[0], []
        for stand_in, after in zip(stand_ins, between[1:], strict=True):
            padded.append((numbers and _is_word(masked[-1:]), numbers and _is_word(after[:1])))
            masked += " " * padded[-1][0] + stand_in + " " * padded[-1][1] + after
        # Beside a nameless placeholder, a named one counts too: in Go, `%[2]d %d` takes the third value second.
        movable = () if any(span.kind is Kind.NAMELESS for span in spans) else (Kind.NAMED, Kind.LITERAL)
        ordered = [stand_in for stand_in, span in zip(stand_ins, spans, strict=True) if span.kind not in movable]
        return Masked(masked, stand_ins, [text[start:stop] for start, stop, _ in spans], padded, ordered)

    def lesson(self, source: str, target: str, markers: Sequence[str]) -> tuple[str, str] | None:
        """A training pair as it looks with stand-ins, if it has placeholders, and the same on both sides."""
        if not _MAYBE.search(source) or not (spans := self._with_digits(target)):
            return None
        masked = self.mask(source, markers)
        if masked is None or Counter(masked.originals) != Counter(target[start:stop] for start, stop, _ in spans):
            return None
        waiting = list(zip(masked.originals, masked.stand_ins, masked.padded, strict=True))
        parts, done = [], 0
        for start, stop, _ in spans:
            _, stand_in, (before, after) = waiting.pop([one[0] for one in waiting].index(target[start:stop]))
            parts += [target[done:start], " " * before, stand_in, " " * after]
            done = stop
        return masked.text, re.sub(" +", " ", "".join([*parts, target[done:]])).strip(" ")

    def _matches(self, text: str) -> list[Placeholder]:
        """Return every match by its start, the longest first. They may overlap."""
        found, rest = list[Placeholder](), text
        # What the catalogue knows is blanked out for the later patterns. In a Python format string, `{{ a }}` is two
        # escaped braces around a word, and not a variable of Twig's.
        for pattern, kind_of in ((self._syntax.directives, _kind_of_directive), (self._syntax.codes, _kind_of_code)):
            if pattern:
                found += [Placeholder(*match.span(), kind_of(match[0])) for match in re.finditer(pattern, rest)]
                rest = re.sub(pattern, lambda match: "\0" * len(match[0]), rest)
        matches: Iterator[re.Match[str]] = itertools.chain(
            USUAL.finditer(rest) if self._usual else (), *(pattern.finditer(text) for pattern in self._patterns)
        )
        found += [Placeholder(*match.span(), _kind_of(match[0])) for match in matches if match[0]]
        return sorted(dict.fromkeys(found), key=lambda one: (one.start, -one.stop))

    def _values(self, text: str) -> Counter[str]:
        """Count the placeholders that stand for values. A nameless one is spelt with its turn: `%s` as `%1$s`."""
        turns = {"%": itertools.count(1), "{": itertools.count(0), "~": itertools.count(0)}
        values, has_markup = Counter[str](), "</" in text
        for start, stop, kind in self._matches(text):
            sign, rest = text[start], text[start + 1 : stop]
            if kind is Kind.NAMELESS and sign in turns:
                values[f"{sign}{next(turns[sign])}{'$' if sign == '%' else ''}{rest}"] += 1
            elif not has_markup and _METAVARIABLE.fullmatch(text, start, stop):
                values["<>"] += 1  # a translator may turn `git add <path>` into `git add <Pfad>`
            elif kind not in (Kind.CODE, Kind.LITERAL):
                values[sign + rest] += 1
        return values

    def _between(self, text: str) -> str:
        return "".join(_around(text, self.spans(text)))

    def _with_digits(self, text: str) -> list[Placeholder]:
        """Return the spans, each with a number that comes straight before it, as in `100%%`.

        A model might otherwise merge that number with the stand-in.
        """
        spans, done = [], 0
        for start, stop, kind in self.spans(text):
            spans.append(Placeholder(done + len(text[done:start].rstrip("0123456789")), stop, kind))
            done = stop
        return spans


def _kind_of(placeholder: str) -> Kind:
    if NAMELESS.fullmatch(placeholder):
        return Kind.NAMELESS
    if LITERAL.fullmatch(placeholder):
        return Kind.LITERAL
    return Kind.TAG if placeholder.endswith(">") else Kind.NAMED


def _kind_of_directive(directive: str) -> Kind:
    if directive in _ESCAPED_SIGNS:
        return Kind.CODE
    return Kind.NAMED if NAMED_DIRECTIVE.fullmatch(directive) else Kind.NAMELESS


def _kind_of_code(code: str) -> Kind:
    return Kind.CODE


def _around(text: str, spans: Sequence[Placeholder]) -> list[str]:
    """Return the text before the first span, between each two, and after the last."""
    bounds = [0, *(bound for start, stop, _ in spans for bound in (start, stop)), len(text)]
    return [text[start:stop] for start, stop in zip(bounds[::2], bounds[1::2], strict=True)]


def each_once(stand_ins: Sequence[str], text: str) -> bool:
    """And a number not as a part of a longer one."""
    numbers = re.findall(r"\d+", text)
    return all(text.count(one) == 1 and (one in numbers or not one.isdecimal()) for one in stand_ins)


def _is_word(character: str) -> bool:
    return character.isalnum() or is_in_word(character)


def _unused_numbers(text: str, count: int) -> list[str]:
    """None is part of another, or of the text. The larger digits come first: they are less often spelt out."""
    digits = [digit for digit in "98765432" if digit not in text]
    longer = (str(number) for number in range(101, 1000) if str(number) not in text)
    return digits[:count] if count <= len(digits) else [number for number, _ in zip(longer, range(count), strict=False)]


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"--protect {pattern} is not a regular expression: {error}.") from None
