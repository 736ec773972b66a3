"""gettext catalogues."""

import gettext
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seq2seq.data import languages
from seq2seq.data.lines import line_blocks
from seq2seq.data.readers import directions
from seq2seq.data.readers.base import FUZZY, UNTRANSLATED, Document, Entry
from seq2seq.data.unpacking import content_name, read_whole

# polib would end a line at each of these. They become spaces later in any case.
_FALSE_LINE_ENDS = re.compile("[\r\v\f\x1c-\x1e\x85\u2028\u2029]")


def read_po(document: Document) -> Iterator[Entry]:
    catalogue = parse(document)
    header = header_of(catalogue)
    direction = direction_of(header, document)
    reverse = directions.is_reversed(direction, document.settings)
    if reverse is None:
        raise directions.missing([direction], document.settings, document.path)
    document.take_languages(*(direction[::-1] if reverse else direction))
    singular = plural_form(header.get("plural-forms", ""), 1)  # in Arabic it is not the first
    for entry in catalogue:
        if entry.obsolete:
            continue
        for form, text in sorted(entry.msgstr_plural.items()) or [(singular, entry.msgstr)]:
            original = entry.msgid if form == singular else entry.msgid_plural
            skip = UNTRANSLATED if not text.strip() else FUZZY if entry.fuzzy else None
            yield (entry.linenum, text, original, skip) if reverse else (entry.linenum, original, text, skip)


def header_of(catalogue: Any) -> dict[str, str]:
    return {key.casefold(): value.strip() for key, value in catalogue.metadata.items()}


def direction_of(header: dict[str, str], document: Document) -> directions.Direction:
    return header.get("x-source-language") or None, header.get("language") or _language_by_name(document.path)


def parse(document: Document) -> Any:
    import polib
    import webencodings

    content, encoding = read_whole(document.path), document.settings.encoding
    if encoding == "utf-8":  # the default gives way to the charset in the file's header
        encoding = webencodings.lookup(polib.detect_encoding(content)) or encoding
    lines = [line for block in line_blocks(io.BytesIO(content), str(document.path), encoding) for line in block]
    try:
        # polib takes a string for a path if there is such a file; one that ends in a line break is none.
        return polib.pofile(_FALSE_LINE_ENDS.sub(" ", "\n".join(lines)) + "\n", encoding="utf-8")
    except (OSError, ValueError, IndexError) as error:
        line = re.search(r"line (\d+)", str(error))
        raise document.error(int(line[1]) if line else 1, "this is not valid in a gettext PO file.") from None


def _language_by_name(path: Path) -> str | None:
    """As in de.po, app.de.po, de/app.po or de/LC_MESSAGES/app.po."""
    folder = path.parent.parent if path.parent.name == "LC_MESSAGES" else path.parent
    return next(filter(languages.is_language, (Path(content_name(path)).stem.rpartition(".")[2], folder.name)), None)


def plural_form(plural_forms: str, count: int) -> int:
    """By the rule in a header; or with none, as in English."""
    formula = re.search(r"\bplural\s*=([^;]+)", plural_forms)
    try:
        return int(gettext.c2py(formula[1] if formula else "n != 1")(count))
    except (ValueError, ArithmeticError):  # a template has only the word EXPRESSION here
        return int(count != 1)
