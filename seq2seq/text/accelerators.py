"""Keyboard accelerators in the labels of a catalogue: the & of "&Open" and "E&xit", and the _ of "_Open"."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from seq2seq.text.shapes import WORD, shape_of

_MAX_LABEL = 120  # characters
# The groups are the letters before the sign, and those after it. An entity such as &amp; is no accelerator.
_IN_WORD = re.compile(r"(?<![Aa9&_])([Aa]*+)([&_])([Aa]++)(?![&_9;])")
_IN_BRACKETS = re.compile(r" ?\(([&_])([A-Z0-9])\)")  # as Chinese and Japanese write it

Places = Sequence[tuple[int, int]]


class Accelerator(NamedTuple):
    sign: str
    letter: str

    def put_into(self, translation: str, placeholders: Places) -> str:
        """Mark the same letter if the translation has it, best at the start of a word, and else its first letter.

        A translation with no letter that has case gets the accelerator in brackets, as in "水(&W)".
        """
        shape = _shape_without(translation, placeholders)
        letters = [at for at, one in enumerate(translation) if shape[at] in "Aa" and one.lower() != one.upper()]
        same = [at for at in letters if translation[at].lower() == self.letter.lower()]
        initial = [at for at in same if shape[at - 1 : at] not in ("A", "a")]
        if places := initial or same or letters:
            return translation[: places[0]] + self.sign + translation[places[0] :]
        end = len(translation.rstrip(" .:…："))
        return f"{translation[:end]}({self.sign}{self.letter.upper()}){translation[end:]}"


def take_accelerator(
    label: str, placeholders: Places = (), is_word: Callable[[str], object] = lambda word: False
) -> tuple[str, Accelerator] | None:
    """Return the label without its accelerator, and the accelerator; or None if it has none, or several.

    Inside a word, the sign may belong there, as in "R&D" and "user_id". `is_word` then decides, by the word without it.
    """
    if len(label) > _MAX_LABEL or not ("&" in label or "_" in label):
        return None
    shape = _shape_without(label, placeholders)
    if (found := _IN_BRACKETS.search(label)) and WORD.search(shape, 0, found.start()):
        return label[: found.start()] + label[found.end() :], Accelerator(found[1], found[2])
    candidates = []
    for found in _IN_WORD.finditer(shape):
        before, sign, after = (label[slice(*found.span(group))] for group in (1, 2, 3))
        in_address = any(mark in _token_at(label, found.start()) for mark in ("/", "=", "@"))
        looks_right = not before or (after.islower() and (sign == "&" or before.istitle()))
        if not in_address and (looks_right or (len(before + after) > 1 and is_word(before + after))):
            candidates.append(found.start(2))
    if len(candidates) != 1:
        return None
    (place,) = candidates
    return label[:place] + label[place + 1 :], Accelerator(label[place], label[place + 1])


def _token_at(text: str, place: int) -> str:
    return text[:place].rpartition(" ")[2] + text[place:].partition(" ")[0]


def _shape_without(text: str, placeholders: Places) -> str:
    shape = list(shape_of(text))
    for start, stop in placeholders:
        shape[start:stop] = "m" * (stop - start)
    return "".join(shape)
