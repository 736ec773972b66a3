"""Read compiled gettext catalogues. Python's `gettext` is not used, since it drops the plural of each msgid."""

import struct
from collections.abc import Iterator

from seq2seq.data.readers import po_parser
from seq2seq.data.readers.base import Document, Entry
from seq2seq.data.readers.declared_encoding import codec_for, wrong_encoding
from seq2seq.data.readers.po import read_messages
from seq2seq.data.readers.po_parser import Form, Message
from seq2seq.data.unpacking import read_whole
from seq2seq.errors import InputError

_BYTE_ORDERS = {b"\xde\x12\x04\x95": "<", b"\x95\x04\x12\xde": ">"}  # by the magic number


def read_mo(document: Document) -> Iterator[Entry]:
    return read_messages(document, *parse(document))


def parse(document: Document) -> tuple[dict[str, str], list[Message]]:
    """Return the header's fields and the entries. The file has no lines, so an entry's number stands for its line."""
    pairs = _string_pairs(document, read_whole(document.path))
    declared = po_parser.declared_charset(dict(pairs).get(b"", b""))
    encoding, header, messages = codec_for(document, declared), "", []
    for number, pair in enumerate(pairs, 1):
        try:
            original, translation = (side.decode(encoding) for side in pair)
        except UnicodeError:
            raise wrong_encoding(document, number, declared) from None
        if not original:
            header = translation
            continue
        # EOT ends a context, and NUL separates plural forms.
        context, has_context, source = original.rpartition("\x04")
        msgid, has_plural, plural = source.partition("\0")
        forms = {form: Form(text, (0, 0), 0) for form, text in enumerate(translation.split("\0"))}
        messages.append(
            Message(number, 0, [], context if has_context else None, msgid, plural if has_plural else None, forms)
        )
    return po_parser.header_fields(header), messages


def _string_pairs(document: Document, content: bytes) -> list[tuple[bytes, bytes]]:
    damaged = InputError(f"{document.path} is not a whole compiled gettext catalogue. Give the .po file instead.")
    order = _BYTE_ORDERS.get(content[:4])
    if order is None or len(content) < 20:
        raise damaged
    count, *tables = struct.unpack_from(f"{order}3I", content, 8)
    (revision,) = struct.unpack_from(f"{order}I", content, 4)
    if revision & 0xFFFF and any(content[36:40]):
        document.note("entries with a macro such as <PRIu64> are stored in parts, and are not read.")
    sides = []
    for table in tables:  # of the originals and of the translations: a length and an offset for each string
        if table + 8 * count > len(content):
            raise damaged
        places = list(struct.iter_unpack(f"{order}2I", content[table : table + 8 * count]))
        # Strings that overlap could make a small file fill the memory.
        if sum(length for length, _ in places) > len(content) or any(sum(place) > len(content) for place in places):
            raise damaged
        sides.append([content[offset : offset + length] for length, offset in places])
    return list(zip(*sides, strict=True))
