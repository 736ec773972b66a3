"""Keyboard accelerators in the labels of a catalogue: the & of "&Open" and "E&xit", and the _ of "_Open"."""

import re
from collections.abc import Callable, Container
from typing import NamedTuple

from seq2seq.text.shapes import WORD, shape_of
from seq2seq.text.stand_ins import Places

_MAX_LABEL, _SHORT_LABEL = 120, 3  # in characters, and in words
# In a shape: the letters before the sign, the sign, and those after it. An entity such as &amp; is no accelerator.
_IN_WORD = re.compile(r"(?<![Aa9&_])([Aa]*+)([&_])([Aa9]++)(?![&_;])")
_IN_BRACKETS = re.compile(r" ?\(([&_])([A-Z0-9])\)")  # as Chinese and Japanese write it
_ADDRESS = re.compile(r"(?<!\S)\S*(?:://|@|=|\w\.\w\w|(?<!\w)/)\S*")


class Accelerator(NamedTuple):
    sign: str
    letter: str  # or a digit

    def put_into(self, translation: str, placeholders: Places) -> str:
        """Mark the same letter if the translation has it, best at the start of a word, and else its first letter.

        A translation with no letter that has case gets the accelerator in brackets, as in "水(&W)".
        """
        shape = _shape_without(translation, placeholders)
        shape = re.sub(r"(?<![Aa9_])[Aa9]*+_[Aa9_]*+", lambda identifier: "m" * len(identifier[0]), shape)
        free = [at for at, kind in enumerate(shape) if kind in "Aa9"]
        letters = [at for at in free if translation[at].lower() != translation[at].upper()]
        same = [at for at in free if translation[at].lower() == self.letter.lower()]
        initial = [at for at in same if shape[at - 1 : at] not in ("A", "a")]
        if places := initial or same or letters:
            marks = {places[0]: self.sign}
        else:
            marks = {len(translation.rstrip(" .:…：")): f"({self.sign}{self.letter.upper()})"}
        if self.sign == "&":  # The model may have run the & of "Users & Groups" into the next word.
            marks |= {at.end(): " " + marks.get(at.end(), "") for at in re.finditer("(?<![^ ])&(?=[Aa])", shape)}
        return "".join(marks.get(at, "") + translation[at : at + 1] for at in range(len(translation) + 1))


def take_accelerator(
    label: str,
    placeholders: Places = (),
    is_word: Callable[[str], object] = lambda word: False,
    signs_in_use: Container[str] = "",
) -> tuple[str, Accelerator] | None:
    """Return the label without its accelerator, and the accelerator; or None if it has none, or several.

    The sign may belong where it is, as in "R&D", "user_id" and "_exit". In such a place it counts only if the catalogue
    is known to use it, and if `is_word` knows the word without it.
    """
    if len(label) > _MAX_LABEL or not ("&" in label or "_" in label):
        return None
    shape = _shape_without(label, placeholders)
    if (found := _IN_BRACKETS.search(label)) and WORD.search(shape, 0, found.start()):
        return label[: found.start()] + label[found.end() :], Accelerator(found[1], found[2])
    candidates = []
    for found in _IN_WORD.finditer(shape):
        before, sign, after = (label[slice(*found.span(group))] for group in (1, 2, 3))
        if sign == "_" and len(before) > 2 and len(after) > 1 and is_word(before):  # as in "file_name"
            continue
        if not before:
            is_clear = sign == "&" or after[0].isupper() or (label.count(" ") < _SHORT_LABEL and bool(is_word(after)))
        else:
            is_clear = after.islower() and len(before + after) > 2 and (sign == "&" or before.istitle())
        if is_clear or (sign in signs_in_use and is_word(before + after)):
            candidates.append(found.start(2))
    if len(candidates) != 1:
        return None
    (place,) = candidates
    return label[:place] + label[place + 1 :], Accelerator(label[place], label[place + 1])


def _shape_without(text: str, placeholders: Places) -> str:
    """Return the shape, with the placeholders and the addresses blanked."""
    shape = list(shape_of(text))
    for start, stop in (*(place[:2] for place in placeholders), *(found.span() for found in _ADDRESS.finditer(text))):
        shape[start:stop] = "m" * (stop - start)
    return "".join(shape)
