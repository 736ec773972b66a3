"""Placeholders such as `%s` and `<b>`. Stand-ins take their place while a model sees the text.

scan = Placeholders().scan("Open %s")
masked = scan.mask(markers=[])              # masked.text is "Open 9"
translation = masked.restore("9 öffnen")    # "%s öffnen"
scan.agrees_with(translation)               # True
"""

import bisect
import enum
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from seq2seq.errors import InputError
from seq2seq.text.placeholder_patterns import CHOICE, LITERAL, NAMED_DIRECTIVE, NAMELESS, USUAL
from seq2seq.text.special_tokens import MARKERS
from seq2seq.text.stand_ins import Masked, mask, padded, text_around

MAX_PLACEHOLDERS = len(MARKERS)  # in one text

_MAY_HAVE_PLACEHOLDER = re.compile("[%{<$&@]")
_METAVARIABLE = re.compile(r"<[^\W\d][\w-]{2,}>")  # as in `git add <path>`
_TOKEN = re.compile(r"[^\s<>\"']++")
_IN_ADDRESS = re.compile(r"://|^[~.]*/|/[\w-]++\.\w\w|.@[\w-]++\.\w")
_ESCAPED_SIGNS = {"%%", "{{", "}}", "''", "~~", "~%"}


class Syntax(NamedTuple):
    """What a catalogue knows about one of its texts, as regular expressions. Their matches are always protected."""

    directives: str = ""  # those of its kind of format string
    codes: str = ""  # control characters and inline elements


NO_SYNTAX = Syntax()


class Kind(enum.Enum):
    """What a translation may do with a placeholder."""

    NAMED = enum.auto()  # It may move.
    NAMELESS = enum.auto()  # It takes the next value in turn, as `%s` does, and so must keep its order.
    TAG = enum.auto()  # It must keep its order.
    CODE = enum.auto()  # It must keep its order, but a human translation need not have it.
    LITERAL = enum.auto()  # It may move, and a human translation need not have it.


class Placeholder(NamedTuple):
    start: int
    stop: int
    kind: Kind


class Placeholders:
    """Finds the usual kinds of placeholder, unless `usual` is off, and whatever these regular expressions match."""

    def __init__(self, patterns: Sequence[str] = (), usual: bool = True, syntax: Syntax = NO_SYNTAX) -> None:
        self._patterns, self._usual, self._syntax = list(map(_compile, patterns)), usual, syntax

    def with_syntax(self, syntax: Syntax) -> "Placeholders":
        """Return a copy that also finds the directives and codes of this syntax."""
        return Placeholders([pattern.pattern for pattern in self._patterns], self._usual, syntax)

    def scan(self, text: str) -> "Scan":
        """Find the text's placeholders."""
        found, rest = list[Placeholder](), text
        # What the catalogue knows is blanked out for the later patterns. In a Python format string, `{{ a }}` is two
        # escaped braces around a word, and not a variable of Twig's.
        for pattern, kind_of in ((self._syntax.directives, _kind_of_directive), (self._syntax.codes, _kind_of_code)):
            if pattern:
                found += [Placeholder(*match.span(), kind_of(match[0])) for match in re.finditer(pattern, rest)]
                rest = re.sub(pattern, lambda match: "\0" * len(match[0]), rest)
        matches = list(USUAL.finditer(rest)) if self._usual else []
        for own_pattern in self._patterns:
            matches += own_pattern.finditer(text)
        found += [Placeholder(*match.span(), _kind_of(match[0])) for match in matches if match[0]]
        return Scan(self, text, sorted(dict.fromkeys(found), key=lambda one: (one.start, -one.stop)))

    def find(self, text: str) -> list[str]:
        """Return the text of each placeholder, in order."""
        return [text[start:stop] for start, stop, _ in self.scan(text).spans]

    def mask_pair(
        self, source: str, target: str, markers: Sequence[str], set_off: bool = False
    ) -> tuple[str, str] | None:
        """Return a training pair with stand-ins. Return None unless it has placeholders, the same on both sides."""
        if not _MAY_HAVE_PLACEHOLDER.search(source) or not (spans := self.scan(target).spans_to_mask()):
            return None
        masked = self.scan(source).mask(markers, set_off=set_off)
        if masked is None or Counter(masked.originals) != Counter(target[start:stop] for start, stop, _ in spans):
            return None
        unused: dict[str, list[str]] = {}  # the stand-ins of each placeholder, in the source's order
        for original, stand_in, padding in zip(masked.originals, masked.stand_ins, masked.padded, strict=True):
            unused.setdefault(original, []).append(padded(stand_in, *padding))
        masked_target, *between = text_around(target, spans)
        for (start, stop, _), following in zip(spans, between, strict=True):
            masked_target += unused[target[start:stop]].pop(0) + following
        return masked.text, re.sub(" +", " ", masked_target).strip(" ")


class Scan:
    """A text and where its placeholders are. `Placeholders.scan` makes it."""

    def __init__(self, placeholders: Placeholders, text: str, matches: Sequence[Placeholder]) -> None:
        self.placeholders, self.text = placeholders, text
        self._matches = matches  # sorted by their start, the longest first; they may overlap
        self.spans = _merge_overlapping(matches)

    def text_between(self) -> list[str]:
        """Return the text that the model will see before, between and after the stand-ins."""
        return text_around(self.text, self.spans_to_mask())

    def spans_to_mask(self) -> list[Placeholder]:
        """Return the spans, each widened by a number straight before it, as in `100%%`.

        A model might otherwise merge that number with the stand-in.
        """
        spans, done = [], 0
        for start, stop, kind in self.spans:
            spans.append(Placeholder(done + len(self.text[done:start].rstrip("0123456789")), stop, kind))
            done = stop
        return spans

    def mask(
        self, markers: Sequence[str], avoid: str = "", set_off: bool = False, keeps_addresses: bool = False
    ) -> Masked | None:
        """Replace the placeholders by a model's markers if it has enough, or else by numbers, which any model copies.

        The numbers are in neither the text nor `avoid`. Return None for a text that cannot be masked. With `set_off`, a
        space parts a marker from a word, as a model with protections has learnt them. With `keeps_addresses`, a URL or
        a path that holds a placeholder gets one stand-in for the whole.
        """
        spans = self.spans_to_mask()
        if keeps_addresses and spans and ("/" in self.text or "@" in self.text):
            spans = _with_addresses(self.text, spans)
        if len(spans) > MAX_PLACEHOLDERS or CHOICE.search(self.text):
            return None
        masked = mask(self.text, spans, markers, avoid, set_off)
        if masked is None:
            return None
        # Beside a nameless placeholder, a named one counts too: in Go, `%[2]d %d` takes the third value second.
        movable = () if any(span.kind is Kind.NAMELESS for span in spans) else (Kind.NAMED, Kind.LITERAL)
        pairs = zip(masked.stand_ins, spans, strict=True)
        return masked._replace(ordered=[stand_in for stand_in, span in pairs if span.kind not in movable])

    def agrees_with(self, translation: str, omissions: int = 0) -> bool:
        """Tell whether the translation has the same placeholders, with the nameless ones in the same order.

        It may lack `omissions` of them, as a plural form that serves a single number may.
        """
        other = self.placeholders.scan(translation)
        wanted, found = self.values(), other.values()
        if found - wanted or (wanted - found).total() > omissions:
            return False
        if not self.spans:
            return True
        # One brace or percent sign too many would make a format string invalid.
        before, after = "".join(text_around(self.text, self.spans)), "".join(text_around(translation, other.spans))
        return all(after.count(sign) <= before.count(sign) for sign in "%{}")

    def values(self) -> Counter[str]:
        """Count the placeholders that stand for values. A nameless one is spelt with its turn: `%s` as `%1$s`."""
        turns = {"%": itertools.count(1), "{": itertools.count(0), "~": itertools.count(0)}
        values, has_markup = Counter[str](), "</" in self.text
        for start, stop, kind in self._matches:
            sign, rest = self.text[start], self.text[start + 1 : stop]
            if kind is Kind.NAMELESS and sign in turns:
                values[f"{sign}{next(turns[sign])}{'$' if sign == '%' else ''}{rest}"] += 1
            elif not has_markup and _METAVARIABLE.fullmatch(self.text, start, stop):
                values["<>"] += 1  # A translator may turn `git add <path>` into `git add <Pfad>`.
            elif kind not in (Kind.CODE, Kind.LITERAL):
                values[sign + rest] += 1
        return values


def _with_addresses(text: str, spans: Sequence[Placeholder]) -> list[Placeholder]:
    """Widen each placeholder that stands for a value to the address that it is a part of."""
    values = [span for span in spans if span.kind not in (Kind.TAG, Kind.CODE)]
    starts, widened = [span.start for span in values], list(spans)
    for token in _TOKEN.finditer(text):
        index = bisect.bisect_left(starts, token.start())
        if index < len(starts) and starts[index] < token.end() and _IN_ADDRESS.search(token[0]):
            start = token.end() - len(token[0].lstrip("([“„«"))
            widened.append(Placeholder(start, token.start() + len(token[0].rstrip(".,;:!?)]”“»")), values[index].kind))
    return _merge_overlapping(sorted(widened, key=lambda one: (one.start, -one.stop)))


def _merge_overlapping(matches: Sequence[Placeholder]) -> list[Placeholder]:
    """Make one span of matches that overlap, as a tag and a directive inside it do."""
    spans: list[Placeholder] = []
    for match in matches:
        if not spans or match.start >= spans[-1].stop:
            spans.append(match)
        elif match.stop > spans[-1].stop or match.kind is not Kind.NAMED:
            spans[-1] = Placeholder(spans[-1].start, max(match.stop, spans[-1].stop), Kind.TAG)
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


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"--protect {pattern} is not a regular expression: {error}.") from None
