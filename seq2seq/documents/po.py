"""Filling in a gettext catalogue or template."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from seq2seq.data.readers import po, po_parser
from seq2seq.data.readers.base import Document
from seq2seq.data.readers.po_parser import Comment, Message
from seq2seq.documents.base import (
    CONTROL_CODES,
    NOTE_AUTHOR,
    Catalogue,
    Edit,
    NearMatch,
    Note,
    Source,
    UntranslatedEntry,
    drafted_ids,
    newline_of,
    only_these,
    other_languages,
    suits_model,
)
from seq2seq.text.format_strings import DIRECTIVES, directives_for
from seq2seq.text.placeholders import Placeholders, Syntax
from seq2seq.text.similarity import similarity

_MAX_FORMS = 20
_DEFAULT_RULE = "nplurals=2; plural=(n != 1);"
_NOTE, _NEAR_MATCH, _GUESS = (f"# {NOTE_AUTHOR}{label}" for label in (": ", " near match, ", " earlier guess, "))
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_PREVIOUS_MSGID = re.compile(rf"msgid((?:\s*+{_STRING})++)")


class PoCatalogue(Catalogue):
    """A PO file. An entry with an empty or missing form is untranslated, and is marked `fuzzy` once filled.

    With `redraft`, all forms of a fuzzy entry count as untranslated too.
    """

    notes_come_first = True

    def __init__(self, document: Document, redraft: bool = False) -> None:
        self._document, self._file = document, po_parser.parse(document)
        self.text, self.encoding, self._newline = self._file.text, self._file.encoding, newline_of(self._file.text)
        self.direction = po.direction_of(self._file.fields, document)
        if not suits_model(self.direction, document):
            raise other_languages(self.direction, document)
        po.report_keys(document, self._file.messages)
        self._rule = po.PluralRule(self._file.fields)
        self._singular_form = self._rule.form_of(1)
        self._numbers_served = Counter(map(self._rule.form_of, range(200)))  # how many numbers each form serves
        self.untranslated, self._missing = [], list[tuple[Message, list[int]]]()
        for message in self._file.messages:
            drafted = self._marked_forms(message) if redraft else []
            missing = [form for form in self._forms(message) if form in drafted or not _translation(message, form)]
            if missing and message.msgid.strip():
                self.untranslated.append(
                    UntranslatedEntry(message.line, [self._source(message, form) for form in missing])
                )
                self._missing.append((message, missing))

    def sources(self) -> Iterator[tuple[int, Source]]:
        for message in self._file.messages:
            yield from ((message.line, self._source(message, form)) for form in self._forms(message))

    def edits(self, index: int, translations: Sequence[str], has_near_match: bool) -> list[Edit] | None:
        message, missing = self._missing[index]
        try:
            "".join(translations).encode(self.encoding)
        except UnicodeEncodeError:
            return None
        edits = self._mark_fuzzy(message)
        if self._replaces_guess(index):  # These lines hold the source of the translation that is now replaced.
            edits += map(_removal, _previous_lines(message))
        for number, text in zip(missing, translations, strict=True):
            if "java-format" in message.flags:  # There, a lone apostrophe would begin a quotation.
                text = re.sub(f"({DIRECTIVES['java']})|'", lambda found: found[1] or "''", text)
            if number in message.forms:
                edits.append((*message.forms[number].strings, f" {self._strings(text)}"))
            else:
                earlier = [form.strings[1] for other, form in message.forms.items() if other < number]
                place = max(earlier, default=min(form.preceding_end for form in message.forms.values()))
                edits.append((place, place, f"{self._newline}msgstr[{number}] {self._strings(text)}"))
        # A template has two forms. In a language with one, gettext refuses the second once the entry is translated.
        forms = self._forms(message)
        surplus = [form for number, form in message.forms.items() if number not in forms and not form.text]
        return edits + [(form.preceding_end, form.strings[1], "") for form in surplus]

    def note_edits(self, notes: Mapping[int, Note]) -> list[Edit]:
        """A note is a translator's comment, which comes before all others and which `msgmerge` keeps."""
        edits = []
        for index, note in notes.items():
            message, missing = self._missing[index]
            drafted = sorted({*missing, *self._marked_forms(message)})
            ending = only_these(drafted) if len(drafted) < len(self._forms(message)) else ""
            edits.append(self._set_comment(message, _NOTE, note.text + ending))
            if note.near_match:
                edits.append(self._set_comment(message, _NEAR_MATCH, _in_words(note.near_match)))
            elif stale := _comment(message, _NEAR_MATCH):
                edits.append(_removal(stale))
            if guess := self._guess(index):
                edits.append(self._set_comment(message, _GUESS, _in_words(guess)))
        return edits

    def header_edits(self, filled: Sequence[int], edits: Sequence[Edit]) -> list[Edit]:
        """Declare a charset if the file is no longer ASCII, and a plural rule if it now has plural forms."""
        header, fields, changes, added = self._file.header, self._file.fields, [], []
        if self._rule.count is None and any(self._missing[index][0].msgid_plural is not None for index in filled):
            self._document.warn(
                "its header has no rule for plurals, so they were filled by that of English, which gettext assumes "
                "too. Check Plural-Forms, or make the file with `msginit`."
            )
            if "plural-forms" not in fields:
                added.append(f"Plural-Forms: {_DEFAULT_RULE}")
        if header is None:
            return []
        value, (start, stop), _ = header.forms[0]
        if not self._file.states_encoding and not all(text.isascii() for _, _, text in edits):
            if charset := po_parser.CHARSET.search(self.text, start, stop):
                changes.append((*charset.span(1), self.encoding.upper()))
            elif "content-type" not in fields:
                added.append(f"Content-Type: text/plain; charset={self.encoding.upper()}")
        if added and value and not value.endswith("\n"):
            added.insert(0, "")
        return changes + [(stop, stop, self._newline + po_parser.quote(f"{line}\n")) for line in added]

    def _set_comment(self, message: Message, label: str, text: str) -> Edit:
        """Return the edit that replaces the entry's comment with this label, or adds one."""
        line = (label + text).encode(self.encoding, "backslashreplace").decode(self.encoding)
        if old := _comment(message, label):
            return old.start, old.start + len(old.text.rstrip("\r")), line
        place = message.comments[0].start if message.comments else message.start
        return place, place, line + self._newline

    def _marked_forms(self, message: Message) -> list[int]:
        """Return the forms that are a guess or a draft."""
        note = _comment(message, _NOTE)
        only = drafted_ids(note.text) if note else None
        forms = self._forms(message) if "fuzzy" in message.flags else ()
        return [form for form in forms if only is None or str(form) in only]

    def _replaces_guess(self, index: int) -> bool:
        message, missing = self._missing[index]
        return any(_translation(message, form) for form in missing)

    def _guess(self, index: int) -> NearMatch | None:
        """Return the translation that `msgmerge --previous` has guessed, with the source that it was written for."""
        message = self._missing[index][0]
        previous = _PREVIOUS_MSGID.search("".join(line.text[2:] for line in _previous_lines(message)))
        if not (previous and self._replaces_guess(index)):
            return None
        source = "".join(po_parser.unescape(one[1:-1]) for one in re.findall(_STRING, previous[1]))
        return NearMatch(source, _translation(message, 0), similarity(source, message.msgid))

    def _forms(self, message: Message) -> range:
        """Return the numbers of the forms that the entry should have."""
        if message.msgid_plural is None:
            return range(1)
        return range(min(self._rule.count or max(2, len(message.forms)), _MAX_FORMS))

    def _source(self, message: Message, form: int) -> Source:
        """Return what to translate for one form of an entry: its msgid, or its plural."""
        flags, text = message.flags, po.source_of(message)
        syntax, key = Syntax(directives_for(flags), CONTROL_CODES), (message.context, message.msgid, form)
        plural, omissions = message.msgid_plural, 0
        if plural is not None:
            placeholders = Placeholders(syntax=syntax)
            # A form that serves one number only need not show it. But Python has to use up a tuple of values.
            takes_tuple = "python-format" in flags and any(
                re.match(r"%[^(%]", one) for one in placeholders.find(plural)
            )
            omissions = int(self._numbers_served[form] <= 1 and not takes_tuple)
            if form != self._singular_form or self._rule.count == 1:
                text = plural
            elif not placeholders.scan(plural).agrees_with(text, omissions):
                text = plural  # In Russian, for example, the form for 1 serves 21 too, and so must show the number.
        if "java-format" in flags:
            text = re.sub(r"(?<=\w)''(?=\w)", "'", text)
        return Source(text, syntax, key=key, plural=plural, omissions=omissions)

    def _mark_fuzzy(self, message: Message) -> list[Edit]:
        """Return the edits that add the flag. It goes in a `#,` line, since older tools take `#=` for a comment."""
        if "fuzzy" in message.flags:
            return []
        if lines := [comment for comment in message.comments if comment.text.startswith("#,")]:
            return [(lines[-1].start + 2, lines[-1].start + 2, " fuzzy,")]
        # The flags have to stand before the `#|` lines, which hold the previous source.
        place = next((comment.start for comment in message.comments if comment.text.startswith("#|")), message.start)
        return [(place, place, f"#, fuzzy{self._newline}")]

    def _strings(self, text: str) -> str:
        """Quote the text as gettext does: one string for each line, after an empty one if there are several."""
        lines = re.findall(r"[^\n]*+\n|[^\n]++", text)
        return self._newline.join(map(po_parser.quote, lines if len(lines) == 1 else ["", *lines]))


def _translation(message: Message, form: int) -> str:
    return message.forms[form].text if form in message.forms else ""


def _previous_lines(message: Message) -> list[Comment]:
    return [comment for comment in message.comments if comment.text.startswith("#|")]


def _comment(message: Message, label: str) -> Comment | None:
    return next((comment for comment in message.comments if comment.text.startswith(label)), None)


def _removal(comment: Comment) -> Edit:
    return comment.start, comment.start + len(comment.text) + 1, ""


def _in_words(match: NearMatch) -> str:
    return f"{match.similarity}%: {po_parser.quote(match.source)} = {po_parser.quote(match.translation)}"
