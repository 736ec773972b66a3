"""Format a number as a spreadsheet shows it, by the cell's number format (ECMA-376, part 1, 18.8.31).

Percentages, leading zeros, thousands, fixed decimals and text such as a currency are applied, with the point and
comma of English. Dates, times, fractions, exponents and conditions are not.
"""

import datetime
import functools
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

_LONGEST_CODE = 255  # Excel's own limit
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|.', re.DOTALL | re.IGNORECASE)
_COLOUR = re.compile(r"\[(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]", re.IGNORECASE)
_DIGITS = re.compile(r"([#0?]+(?:,[#0?]+)*)?(?:\.([#0?]+))?")


class Unformatted(str):
    """The value of a cell that shows something else, since its number format could not be applied."""


class _Section(NamedTuple):
    """One of the parts between a format's semicolons, for positive numbers, negative ones, or zero."""

    before: str
    digits: str  # such as #,##0.00; or `general`; or empty, if only text is shown
    after: str
    percents: int


def shown(value: float, code: str | None, from_1904: bool) -> str:
    """Return the text that a cell shows for this value.

    `code` is the number format, or None if that depends on the user's locale. A date is a count of days since 1900,
    or since 1904 with `from_1904`.
    """
    sections = _parse(code) if code is not None and len(code) <= _LONGEST_CODE else None
    if sections is None:
        return Unformatted(_as_date(value, code or "", from_1904) or f"{value:.15g}")
    sign = ""
    if value < 0 and len(sections) > 1:
        section = sections[1]
    elif value == 0 and len(sections) > 2:
        section = sections[2]
    else:
        section, sign = sections[0], "-" if value < 0 else ""
    return f"{sign}{section.before}{_digits(abs(value), section)}{section.after}".strip()


@functools.lru_cache(maxsize=1024)
def _parse(code: str) -> list[_Section] | None:
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall("General" if code in ("", "@") else code):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    sections = [_parse_section(tokens) for tokens in parts[:3] if "@" not in tokens]
    return [section for section in sections if section] if sections and all(sections) else None


def _parse_section(tokens: list[str]) -> _Section | None:
    before = digits = after = ""
    for token in tokens:
        if token.lower() == "general" or token in "#0?.,":
            if after:  # digits with text between them, as in 000-0000
                return None
            digits += token.lower()
        elif (text := _literal(token)) is None:
            return None
        elif digits:
            after += text
        else:
            before += text
    if digits != "general" and not _DIGITS.fullmatch(digits):
        return None
    return _Section(before, digits, after, tokens.count("%"))


def _literal(token: str) -> str | None:
    """Return the text that a token shows, or None if it is a code of another kind."""
    if len(token) == 1:
        return None if token in "/@[" or (token.isascii() and token.isalnum()) else token
    if token.startswith("[$"):  # a currency and a locale, as in [$€-407]
        return token[2:-1].partition("-")[0]
    if token[0] == "[":
        return "" if _COLOUR.fullmatch(token) else None
    return {'"': token[1:-1], "\\": token[1:], "_": "", "*": ""}[token[0]]  # the last two only pad


def _digits(value: float, section: _Section) -> str:
    if section.digits in ("", "general"):
        return f"{value:.15g}" if section.digits else ""
    whole, _, fraction = section.digits.partition(".")
    context = Context(prec=2000, rounding=ROUND_HALF_UP)  # enough for the largest number in the longest format
    number = Decimal(f"{value:.15g}").scaleb(2 * section.percents, context)
    left, _, right = f"{number.quantize(Decimal(1).scaleb(-len(fraction)), context=context):f}".partition(".")
    left = left.lstrip("0").zfill(whole.count("0"))
    if "," in whole:
        left = ",".join(left[max(stop - 3, 0) : stop] for stop in reversed(range(len(left), 0, -3)))
    return f"{left}.{right.rstrip('0').ljust(fraction.count('0'), '0')}" if fraction else left


def _as_date(value: float, code: str, from_1904: bool) -> str | None:
    """Write a date or a time as ISO 8601 does, and a duration as hours, minutes and seconds."""
    from openpyxl.styles.numbers import is_date_format, is_timedelta_format
    from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

    if len(code) > _LONGEST_CODE or not is_date_format(code) or not 0 <= value < 2_900_000:  # up to the year 9839
        return None
    if is_timedelta_format(code):
        minutes, seconds = divmod(round(value * 86400), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    moment = from_excel(value, MAC_EPOCH if from_1904 else WINDOWS_EPOCH)
    if isinstance(moment, datetime.datetime) and moment.time() == datetime.time():
        return moment.date().isoformat()
    return str(moment)
