"""Filling in a gettext catalogue or template."""

import re
from collections.abc import Sequence

import polib

from seq2seq.data.editing.base import Catalogue, Edit, Gap, Key, other_languages, suits_model
from seq2seq.data.placeholders import Placeholders
from seq2seq.data.readers import po
from seq2seq.data.readers.base import Document
from seq2seq.data.unpacking import read_whole

_STRINGS = r'(?:\s*+"(?:[^"\\\n]|\\.)*+")++'
_ENTRY = re.compile(
    rf"(?:^|(?<=\ufeff))[ \t]*(?:msgctxt(?P<context>{_STRINGS})\s*)?msgid(?P<id>{_STRINGS})\s*"
    rf"(?:msgid_plural(?P<plural>{_STRINGS})\s*)?"
    rf"(?P<forms>(?:\s*msgstr(?:\[\d+\])?{_STRINGS})+)",
    re.MULTILINE,
)
_FORM = re.compile(rf"msgstr(?:\[(\d+)\])?({_STRINGS})")
_MOST_FORMS = 20
_ESCAPES = dict(zip('ntrabfv"\\', '\n\t\r\a\b\f\v"\\', strict=True))
_VERBATIM = {  # by an entry's flags
    "": r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x09\x0b-\x1f]",  # a terminal's codes, tabs, and other control characters
    r"(?<!no-)\b(c|python|objc)-format": r"%%|%(?:\(\w+\)|\d+\$)?[-+#0]* [-+#0 ]*[\d.]*[hl]*[difeg]",  # the flag " "
    r"(?<!no-)\b(python-brace|csharp)-format": r"\{\{|\}\}(?!\})",
}


class PoCatalogue(Catalogue):
    breaks = r"\s*\n\s*(?![a-z\s])"  # a line that begins in lower case goes on with a sentence

    def __init__(self, document: Document) -> None:
        header, content = po.header_of(po.parse(document)), read_whole(document.path)
        self.direction = po.direction_of(header, document)
        if not suits_model(self.direction, document):
            raise other_languages(self.direction, document)
        self._decode(document, content, polib.detect_encoding(content))
        stated = re.search(r"nplurals\s*=\s*(\d+)", rule := header.get("plural-forms", ""))
        self._count = min(int(stated[1]), _MOST_FORMS) if stated else 0
        self._form_of_number = [po.plural_form(rule, number) for number in range(200)]
        self.gaps, self._entries = [], []
        self.translations: dict[Key, str] = {}  # but for the fuzzy ones
        line, done = 1, 0
        for entry in _ENTRY.finditer(self.text):
            line += self.text.count("\n", done, entry.start())
            flags, where = self._flags(done, entry.start())
            line, done = line + entry[0].count("\n"), entry.end()
            forms = {int(form[1] or 0): form for form in _FORM.finditer(self.text, *entry.span("forms"))}
            count = max(self._count, len(forms)) if entry["plural"] else 1
            missing = [form for form in range(count) if form not in forms or not _value(forms[form][2])]
            name = _value(entry["context"]) if entry["context"] else None, _value(entry["id"])
            if where:
                self.translations |= {(*name, form): _value(forms[form][2]) for form in forms if form not in missing}
            if missing and _value(entry["id"]).strip():
                sources = [self._source(entry, form, flags) for form in missing]
                verbatim = "|".join(pattern for flag, pattern in _VERBATIM.items() if re.search(flag, flags))
                self.gaps.append(
                    Gap(line - entry[0].count("\n"), sources, verbatim, [(*name, form) for form in missing])
                )
                self._entries.append((entry, missing, forms, where))

    def edits(self, gap: int, translations: Sequence[str]) -> list[Edit] | None:
        entry, missing, forms, fuzzy = self._entries[gap]
        try:
            "".join(translations).encode(self._encoding)
        except UnicodeError:
            return None
        edits = [fuzzy] if fuzzy else []
        for form, text in zip(missing, translations, strict=True):
            lines = re.findall(r"[^\n]*\n|[^\n]+", text)
            strings = self._newline.join(f'"{_escape(line)}"' for line in [""] * (len(lines) > 1) + lines)
            if form in forms:
                edits.append((*forms[form].span(2), f" {strings}"))
            else:
                edits.append((entry.end(), entry.end(), f"{self._newline}msgstr[{form}] {strings}"))
        return edits

    def _flags(self, start: int, stop: int) -> tuple[str, Edit | None]:
        """Those in the comments between two entries, and the edit that adds `fuzzy`."""
        start = max(start, self.text.rfind("\n#~", start, stop) + 1)  # what comes before belongs to an obsolete entry
        lines = list(re.compile(r"(?:^|(?<=\ufeff))[ \t]*#,(.*)", re.MULTILINE).finditer(self.text, start, stop))
        flags = ",".join(line[1] for line in lines)
        if "fuzzy" in re.split(r"[\s,]+", flags):
            return flags, None
        if lines:
            return flags, (lines[-1].start(1), lines[-1].start(1), " fuzzy,")
        place = self.text.find("\n#|", start, stop) + 1 or stop  # the previous source comes after the flags
        return flags, (place, place, f"#, fuzzy{self._newline}")

    def _source(self, entry: re.Match[str], form: int, flags: str) -> str:
        """The singular for the form that serves 1, unless that form needs a placeholder which only the plural has."""
        singular = _value(entry["id"])
        if not entry["plural"]:
            return singular
        plural, find = _value(entry["plural"]), Placeholders().find
        if form != self._form_of_number[1] or self._count == 1:
            return plural
        only_for_one = form not in self._form_of_number[2:]  # in Russian it serves 21 too
        counted = "python-format" in flags and any("(" not in one for one in find(plural))  # a tuple must be used up
        may_differ = only_for_one and not counted and set(find(singular)) <= set(find(plural))
        return singular if may_differ or sorted(find(singular)) == sorted(find(plural)) else plural


def _value(strings: str) -> str:
    def unescape(found: re.Match[str]) -> str:
        octal, hexadecimal, letter = found.groups()
        return _ESCAPES.get(letter, letter) if letter else chr(int(octal, 8) if octal else int(hexadecimal, 16))

    joined = "".join(re.findall(r'"((?:[^"\\\n]|\\.)*)"', strings))
    return re.sub(r"\\(?:([0-7]{1,3})|x([\da-fA-F]{1,2})|(.))", unescape, joined)


def _escape(text: str) -> str:
    letters = {character: letter for letter, character in _ESCAPES.items()}
    return re.sub(r'[\x00-\x1f"\\]', lambda found: "\\" + letters.get(found[0], f"{ord(found[0]):03o}"), text)
