"""Stand-ins: what a model sees and copies in place of a placeholder, a protected span or a glossary term."""

import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from seq2seq.text.normalization import is_in_word

SIGNS = "%{}<>$&~"  # A stray one of these in a translation could be taken for a placeholder.

Places = Sequence[tuple[int, int, Any]]  # sorted, and not overlapping; each begins with its start and its stop


class Masked(NamedTuple):
    """A text with stand-ins, and what is needed to put the originals back. The first three lists are parallel."""

    text: str
    stand_ins: list[str]
    originals: list[str]
    padded: list[tuple[bool, bool]]  # whether a space was added before and after the stand-in, to set it off
    ordered: list[str]  # the stand-ins that must keep their order among themselves

    def restore(self, translation: str) -> str | None:
        """Replace the stand-ins by their originals. Return None unless the translation has each exactly once."""
        if not each_once(self.stand_ins, translation):
            return None
        if not self.stand_ins:
            return translation
        groups = []
        for stand_in, (before, after) in zip(self.stand_ins, self.padded, strict=True):
            groups.append(f"({' ?' if before else ''}{stand_in}{' ?' if after else ''})")

        def original(found: re.Match[str]) -> str:
            index = (found.lastindex or 0) - 1
            # The search may attach a stand-in to the word before it, though the source has a space there.
            spaced = f" {self.stand_ins[index]}" in self.text and not self.padded[index][0]
            attached = is_in_word(translation[max(found.start() - 1, 0) : found.start()])
            return (" " if spaced and attached else "") + self.originals[index]

        return re.sub("|".join(groups), original, translation)


def mask(text: str, spans: Places, markers: Sequence[str], avoid: str = "", set_off: bool = False) -> Masked | None:
    """Replace the spans by a model's markers if it has enough, or else by numbers, which any model copies.

    The numbers are in neither the text nor `avoid`; return None if there are too few such. A space sets a number off
    from a word that it touches, and with `set_off` a marker too.
    """
    between = text_around(text, spans)
    use_numbers = len(spans) > len(markers)
    stand_ins = list(markers[: len(spans)])
    if use_numbers:
        stand_ins = _unused_numbers(" ".join([*between, avoid]), len(spans))
    if len(stand_ins) < len(spans):
        return None

    def needs_space(neighbour: str) -> bool:
        return (use_numbers and neighbour.isalnum()) or ((use_numbers or set_off) and is_in_word(neighbour))

    masked, paddings = between[0], []
    for stand_in, following in zip(stand_ins, between[1:], strict=True):
        paddings.append((needs_space(masked[-1:]), needs_space(following[:1])))
        masked += padded(stand_in, *paddings[-1]) + following
    return Masked(masked, stand_ins, [text[start:stop] for start, stop, _ in spans], paddings, ordered=[])


def each_once(stand_ins: Sequence[str], text: str) -> bool:
    """Tell whether the text has each stand-in exactly once, and a number not as a part of a longer number."""
    numbers = re.findall(r"\d+", text)
    return all(text.count(one) == 1 and (one in numbers or not one.isdecimal()) for one in stand_ins)


def text_around(text: str, spans: Places) -> list[str]:
    """Return the text before the first span, between each two, and after the last."""
    bounds = [0, *(bound for start, stop, _ in spans for bound in (start, stop)), len(text)]
    return [text[start:stop] for start, stop in zip(bounds[::2], bounds[1::2], strict=True)]


def padded(stand_in: str, before: bool, after: bool) -> str:
    return (" " if before else "") + stand_in + (" " if after else "")


def _unused_numbers(text: str, count: int) -> list[str]:
    """Return up to `count` numbers, none of which is a part of the text or of another.

    The larger digits come first, since a model spells them out less often.
    """
    digits = [digit for digit in "98765432" if digit not in text]
    if count <= len(digits):
        return digits[:count]
    return list(itertools.islice((number for number in map(str, range(101, 1000)) if number not in text), count))
