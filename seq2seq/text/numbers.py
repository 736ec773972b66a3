"""Numbers in a text, and whether a translation has kept their digits."""

import re
from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from seq2seq.config.protections import Protection

HAS_DIGIT = re.compile(r"\d")

_MINUS = "-−–"
_NUMBER = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d|\d\d?(?P<sign>[./-])\d\d?(?P=sign)\d\d(?:\d\d)?|\d\d?:\d\d(?::\d\d)?)(?![.,]?\d)"
    rf"|(?:(?<![^\s(=:])[{_MINUS}]?\.?)?"  # a sign, or a point with no zero before it
    r"(?:\d{1,3}(?:[ \xa0\u202f'’]\d{3})++(?:[.,]\d++)?(?!\d)"  # thousands, as French and Swiss write them
    r"|\d++(?:[.,]\d++)*+)"
)
_AM_OR_PM = re.compile(r" ?[apAP](?:\.[mM]\.(?=,| [^A-Z])|\.?[mM]\b)")
_THOUSANDS = re.compile(r"(?<=\d)\D(?=\d{3}(?!\d))")
_ONE_SIGN_FOR_BOTH = re.compile(r"\d++([.,])(?:\d{3}\1)++\d\d?")  # 1.400.50 is no way to write 1,400.50.
_MAX_WORD_NUMBER = 12  # A translation may have a number up to this that its source has as a word, or as a month.


class Number(NamedTuple):
    start: int
    stop: int  # after any "pm"
    text: str
    kind: Protection  # DIGITS for a single digit, DATES for a date or a time of day, and otherwise NUMBERS


def find_numbers(text: str) -> list[Number]:
    numbers = []
    for found in _NUMBER.finditer(text):
        am_or_pm = _AM_OR_PM.match(text, found.end())
        if found["date"] or am_or_pm:
            kind = Protection.DATES
        else:
            kind = Protection.DIGITS if len(found[0]) == 1 else Protection.NUMBERS
        numbers.append(Number(found.start(), (am_or_pm or found).end(), found[0], kind))
    return numbers


def lost_numbers(source: str, translation: str) -> list[Number]:
    """Return the source's numbers that the translation lacks."""
    return _match(find_numbers(source), find_numbers(translation))[0]


def keeps_numbers(source: str, translation: str, kinds: Container[Protection]) -> bool:
    """Tell whether the translation has each of the source's numbers of these kinds, and has made up no other."""
    numbers = find_numbers(source)
    lost, added = _match(numbers, find_numbers(translation))
    if any(number.kind in kinds for number in lost):
        return False
    if lost or not any(number.kind in kinds for number in numbers):  # What is added may be a rewritten date.
        return True
    return all(len(groups := _groups(one.text)) == 1 and abs(float(groups[0])) <= _MAX_WORD_NUMBER for one in added)


def _match(source: list[Number], translation: list[Number]) -> tuple[list[Number], list[Number]]:
    """Pair the numbers off, and return those that are left on each side.

    A translation may change or drop a number's separators, as from 1,400.5 to 1400,5. It may not add one.
    """
    unused = Counter(_key(number) for number in translation)
    lost = []
    for number in source:
        groups, has_separators = _key(number)
        if match := next((key for key in ((groups, has_separators), (groups, False)) if unused[key]), None):
            unused[match] -= 1
        else:
            lost.append(number)
    return lost, [number for number in translation if unused[_key(number)]]


def _key(number: Number) -> tuple[tuple[str, ...], bool]:
    return _groups(number.text), not number.text.isdecimal()


def _groups(number: str) -> tuple[str, ...]:
    """Return the groups of digits in ASCII, with the thousands joined: 1,400.5 gives 1400 and 5, and -.5 -0 and 5."""
    digits = number.lstrip(_MINUS)
    joined = digits if _ONE_SIGN_FOR_BOTH.fullmatch(digits) else _THOUSANDS.sub("", digits)
    groups = re.findall(r"\d+", "0" + digits if digits[0] == "." else joined)
    first, *rest = (group if group.isascii() else "".join(str(int(digit)) for digit in group) for group in groups)
    return first if digits == number else f"-{first}", *rest
