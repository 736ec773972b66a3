"""Read pairs from gettext's PO catalogues."""

import gettext
import re
from collections.abc import Iterator

from seq2seq.data import languages
from seq2seq.data.readers import directions, po_parser
from seq2seq.data.readers.base import FUZZY, UNTRANSLATED, Document, Entry
from seq2seq.data.readers.po_parser import Message

# A key has no space, and is made of words that are joined as in `menu.open`, `label_name`, `open-file` or `openFile`.
_KEY = re.compile(r"(?=\S*\Z)[\w.:/-]*?(?:[a-z0-9][_.:][A-Za-z]|[A-Z]_[A-Z])|[a-z]++[A-Z-]\S*\Z")
_DEFAULT = re.compile(r"#\.?\s*+Default:\s*+")


def read_po(document: Document) -> Iterator[Entry]:
    catalogue = po_parser.parse(document)
    return read_messages(document, catalogue.fields, catalogue.messages)


def read_messages(document: Document, header: dict[str, str], messages: list[Message]) -> Iterator[Entry]:
    """Yield an entry for each msgstr. A plural form is paired with msgid_plural, and the singular with msgid."""
    direction = direction_of(header, document)
    reverse = directions.is_reversed(direction, document.settings)
    if reverse is None:
        raise directions.missing([direction], document.settings, document.path)
    document.take_languages(*(direction[::-1] if reverse else direction))
    if not reverse:
        document.messages = messages
    report_keys(document, messages)
    singular = PluralRule(header).form_of(1)  # in Arabic it is not the first
    for message in messages:
        source, fuzzy = source_of(message), "fuzzy" in message.flags
        for number, (text, _, _) in sorted(message.forms.items()):
            original = source if message.msgid_plural is None or number == singular else message.msgid_plural
            skip = UNTRANSLATED if not text.strip() else FUZZY if fuzzy else None
            yield (message.line, text, original, skip) if reverse else (message.line, original, text, skip)


def direction_of(header: dict[str, str], document: Document) -> directions.Direction:
    """Return the catalogue's languages, from its header or else from its path."""
    return header.get("x-source-language") or None, header.get("language") or languages.by_path(document.path)


def source_of(message: Message) -> str:
    """Return the text to translate. Zope and Plone make the msgid a key, and give the text in a `Default:` comment."""
    if message.msgid_plural is None and (default := _default(message)):
        return default
    return message.msgid


def report_keys(document: Document, messages: list[Message]) -> None:
    """Tell the user if the msgids are keys rather than text."""
    sources = [source_of(message) for message in messages]
    if any(source != message.msgid for source, message in zip(sources, messages, strict=True)):
        document.note("where a msgid is a key, the source is the text in its `Default:` comment.")
    keys = [source for source in sources if _KEY.match(source)]
    if len(keys) > len(sources) / 2:
        document.warn(
            f"{len(keys)} of {len(sources)} sources look like keys rather than text, such as '{keys[0][:60]}'. "
            "Put the text in each msgid, or in a `#. Default:` comment."
        )


class PluralRule:
    """The rule in a header's Plural-Forms. Without one, gettext goes by that of English."""

    def __init__(self, header: dict[str, str]) -> None:
        stated = header.get("plural-forms", "")
        count, formula = re.search(r"nplurals\s*+=\s*+([0-9]{1,3})", stated), re.search(r"\bplural\s*+=([^;]+)", stated)
        self.count = int(count[1]) if count else None  # a template has only the words INTEGER and EXPRESSION here
        try:
            self._formula = gettext.c2py(formula[1] if formula else "n != 1")
        except (ValueError, SyntaxError):  # Python refuses a number with a leading zero only when it compiles it
            self._formula = gettext.c2py("n != 1")

    def form_of(self, number: int) -> int:
        """Return the index of the plural form that is used for this number."""
        try:
            return int(self._formula(number))
        except ZeroDivisionError:
            return int(number != 1)


def _default(message: Message) -> str | None:
    """Return the text in the entry's `Default:` comment.

    A comment such as `Default: 10` may also describe a setting, so it counts only if the msgid is a key.
    """
    lines = [comment.text.rstrip() for comment in message.comments]
    first, found = next(((i, found) for i, line in enumerate(lines) if (found := _DEFAULT.match(line))), (0, None))
    if found is None:
        return None
    text = lines[first][found.end() :]
    if not text.startswith('"'):
        return text if _KEY.match(message.msgid) and re.search("[_.]", message.msgid) else None
    if not _KEY.match(message.msgid) and not re.fullmatch("[a-z]+", message.msgid):
        return None
    # A long text goes on in the next comments: either as further strings, or wrapped inside the one string.
    for line in lines[first + 1 :]:
        rest = line.lstrip("#.").strip()
        closed = text.endswith('"') and len(text) > 1
        if not line.startswith(("#.", "# ")) or (closed and not rest.startswith('"')) or len(text) > 10_000:
            break
        text = text[:-1] + rest[1:] if closed else f"{text} {rest}"
    return po_parser.unescape(text[1:].removesuffix('"'))
