"""Placeholders, and the stand-ins that take their place while a model sees the text."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from seq2seq.data.marks import MARKERS
from seq2seq.data.text import is_in_word
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.errors import InputError

_PRINTF = r"[-+#0']*(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d+|\*(?:\d+\$)?))?(?:hh|ll|[hlLqjzt])?(?:[A-Za-z@]|<PRI\w+>)"
_USUAL = re.compile(
    "|".join(
        (
            r"%%|%[A-Za-z_]\w+%(?![\w(%])",  # a percent sign; Symfony
            rf"%(?:\([^()]*\)|\d+\$)?{_PRINTF}",  # C, Python, Java, Objective-C
            r"%L?\d+",  # Qt
            r"\{\{[^{}]*\}\}|\{%[^{}]*%\}",  # Twig, Django, Handlebars
            r"[$%]?\{[\w.\[\]-]*(?:![rsa])?(?:[:,](?:[^{}]|\{\w*\})*)?\}",  # Python, .NET, Java, the shell, Ruby
            r"\$[A-Za-z_]\w*",
            r"</?[A-Za-z\d][\w:.-]*(?:\s[^<>]*)?/?>",
            r"&(?!amp;|quot;|apos;)(?:[A-Za-z]+|#\d+|#x[\dA-Fa-f]+);",
            "[\ufdd0-\ufdee]",
        )
    )
)
_NAMELESS = re.compile(rf"%{_PRINTF}|\{{(?:[!:].*)?\}}")  # which take their values in turn
_CHOICE = re.compile(r"\{\s*\w+\s*,\s*(plural|select|selectordinal)\s*,")  # ICU's: a program, with text inside

MOST = len(MARKERS)  # in one text


class Masked(NamedTuple):
    text: str
    stand_ins: list[str]
    originals: list[str]
    padded: list[tuple[bool, bool]]  # whether a space was put before and after the stand-in, to set it off

    def ordered(self) -> list[str]:
        """The stand-ins that have to keep their order among themselves: tags, and placeholders with no name."""
        return [
            stand_in
            for stand_in, original in zip(self.stand_ins, self.originals, strict=True)
            if original[-1] == ">" or _NAMELESS.fullmatch(original.lstrip("0123456789"))
        ]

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
        return re.sub("|".join(patterns), lambda found: self.originals[(found.lastindex or 0) - 1], translation)


class Placeholders:
    """The usual kinds, and whatever these regular expressions match."""

    def __init__(self, patterns: Sequence[str] = (), usual: bool = True) -> None:
        self._patterns = [*map(_compile, patterns), *[_USUAL] * usual]

    def find(self, text: str) -> list[str]:
        return [text[start:stop] for start, stop in self.spans(text)]

    def agree(self, source: str, target: str) -> bool:
        """Whether both have the same placeholders, and those with no name in the same order."""
        # One brace or percent sign too many would make a format string invalid.
        stray = any(target.count(sign) > source.count(sign) for sign in "%{}")
        return _numbered(self.find(source)) == _numbered(self.find(target)) and not stray

    def mask(self, text: str, markers: Sequence[str], beside: str = "") -> Masked | None:
        """With a model's markers, if it has enough; else with numbers, which any model copies. None if hopeless.

        The numbers are in neither the text nor what is `beside` it.
        """
        spans = self._with_digits(text)
        if len(spans) > MOST or _CHOICE.search(text):
            return None
        bounds = [0, *(bound for span in spans for bound in span), len(text)]
        between = [text[start:stop] for start, stop in zip(bounds[::2], bounds[1::2], strict=True)]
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
        return Masked(masked, stand_ins, [text[start:stop] for start, stop in spans], padded)

    def lesson(self, source: str, target: str, markers: Sequence[str]) -> tuple[str, str] | None:
        """A training pair as it looks with stand-ins, if it has placeholders, and the same on both sides."""
        if not _MAYBE.search(source) or not (spans := self._with_digits(target)):
            return None
        masked = self.mask(source, markers)
        if masked is None or Counter(masked.originals) != Counter(target[start:stop] for start, stop in spans):
            return None
        waiting = list(zip(masked.originals, masked.stand_ins, masked.padded, strict=True))
        parts, done = [], 0
        for start, stop in spans:
            _, stand_in, (before, after) = waiting.pop([one[0] for one in waiting].index(target[start:stop]))
            parts += [target[done:start], " " * before, stand_in, " " * after]
            done = stop
        return masked.text, re.sub(" +", " ", "".join([*parts, target[done:]])).strip(" ")

    def _with_digits(self, text: str) -> list[tuple[int, int]]:
        """The spans, each with a number that comes straight before it, as in `100%%`. A model might merge the two."""
        spans, done = [], 0
        for start, stop in self.spans(text):
            spans.append((done + len(text[done:start].rstrip("0123456789")), done := stop))
        return spans

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Of those that overlap, the one that starts first, and then the longest."""
        found = [match.span() for pattern in self._patterns for match in pattern.finditer(text) if match[0]]
        spans: list[tuple[int, int]] = []
        for start, stop in sorted(found, key=lambda span: (span[0], -span[1])):
            if not spans or start >= spans[-1][1]:
                spans.append((start, stop))
        return spans


def _numbered(placeholders: Sequence[str]) -> Counter[str]:
    """With those that have no name spelt as if they named their turn: `%s` as `%1$s`, and `{}` as `{0}`."""
    turns = {"%": itertools.count(1), "{": itertools.count(0)}
    return Counter(
        f"{one[0]}{next(turns[one[0]])}{'$' * (one[0] == '%')}{one[1:]}" if _NAMELESS.fullmatch(one) else one
        for one in placeholders
    )


_MAYBE = re.compile("[%{<$&]")


def each_once(stand_ins: Sequence[str], text: str) -> bool:
    """And a number not as a part of a longer one."""
    numbers = re.findall(r"\d+", text)
    return all(text.count(one) == 1 and (one in numbers or not one.isdecimal()) for one in stand_ins)


def _is_word(character: str) -> bool:
    return character.isalnum() or is_in_word(character)


def markers_of(source: Tokenizer, target: Tokenizer) -> list[str]:
    """Those that a model with these tokenizers has been taught."""
    known = set(source.tokens()) & set(target.tokens())
    return [marker for marker in MARKERS if marker in known]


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
