"""Read the zip archive of an Office file. Its parts are XML, and are streamed within a limit on their size."""

import io
import lzma
import posixpath
import zipfile
import zlib
from collections.abc import Iterator
from urllib.parse import unquote
from xml.parsers import expat

from seq2seq.data.readers.base import Document
from seq2seq.data.unpacking import MAX_WHOLE_BYTES, read_whole
from seq2seq.errors import InputError

# An element's name without its prefix, its attributes, and its text. An end tag is named "/name".
Event = tuple[str, dict[str, str], str]

# A workbook's XML is some 5 to 30 times as large as the file.
_MAX_EXPANSION, _FREE_BYTES = 100, 2 * 10**6
# Bare elements such as <c/> take the most time for their size. Real sheets have under one for each byte of the file.
_MAX_ELEMENTS_PER_BYTE, _FREE_ELEMENTS = 2, 200_000
_BLOCK_BYTES = 2**16
# zipfile raises these for a damaged archive: NotImplementedError for an unknown version or compression, RuntimeError
# for a password, and ValueError or OSError for a wrong offset or name.
_ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
    OSError,
    OverflowError,
)


class Package:
    """An open archive. It refuses a file that expands far more than a real workbook does."""

    def __init__(self, document: Document) -> None:
        self._path = document.path
        content = read_whole(document.path)
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(content))
        except _ZIP_ERRORS as error:
            raise self.damaged(error) from None
        self._members = {member.filename.replace("\\", "/").casefold(): member for member in self._archive.infolist()}
        if sum(member.file_size for member in self._members.values()) > MAX_WHOLE_BYTES:
            raise InputError(
                f"{self._path} unpacks to more than the limit of {MAX_WHOLE_BYTES // 10**6} MB. Save it as CSV."
            )
        self._allowance = _FREE_BYTES + _MAX_EXPANSION * len(content)
        self._elements_left = _FREE_ELEMENTS + _MAX_ELEMENTS_PER_BYTE * len(content)

    def damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self._path} cannot be read as an .xlsx workbook ({cause}). "
            "If it has a password or is of an older kind, save it again as .xlsx or CSV."
        )

    def spend(self, size: int) -> None:
        """Count so many bytes towards the limit on what the file may unpack to."""
        self._allowance -= size
        if self._allowance < 0:
            raise InputError(
                f"{self._path} unpacks to more than the limit of {_MAX_EXPANSION} times its size. Save it as CSV."
            )

    def has(self, part: str) -> bool:
        return part.casefold() in self._members

    def size(self, part: str) -> int:
        """Return the size that the archive states for a part. zipfile never unpacks more than that."""
        return self._member(part).file_size

    def relationships(self, part: str) -> dict[str, tuple[str, str]]:
        """Return the kind and the name of each part that this one refers to, by id. The package itself is ""."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        self.spend(self.size(listing))
        found = {}
        for tag, attributes, _ in self.events(listing):
            if tag == "Relationship":
                target = posixpath.normpath(posixpath.join("/", folder, unquote(attributes.get("Target", ""))))
                found[attributes.get("Id", "")] = attributes.get("Type", "").rpartition("/")[2], target.lstrip("/")
        return found

    def events(self, part: str) -> Iterator[Event]:
        """Yield each start and end tag of a part. An end tag comes with the text that stands before it."""
        events: list[Event] = []
        text: list[str] = []

        def start(name: str, attributes: dict[str, str]) -> None:
            events.append((name.rpartition(":")[2], attributes, ""))
            text.clear()

        def end(name: str) -> None:
            events.append(("/" + name.rpartition(":")[2], {}, "".join(text)))
            text.clear()

        def refuse(*_: object) -> None:
            raise self.damaged(f"{part} has a DTD")

        def check_encoding(_version: str, encoding: str | None, _standalone: int) -> None:
            if encoding and encoding.lower() not in ("utf-8", "utf8", "utf-16", "us-ascii", "iso-8859-1"):
                raise self.damaged(f"{part} is in {encoding}")

        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text.append
        parser.StartDoctypeDeclHandler, parser.XmlDeclHandler, parser.buffer_text = refuse, check_encoding, True
        for block in self._blocks(part):
            try:
                parser.Parse(block, not block)
            except expat.ExpatError as error:
                raise self.damaged(f"{part}: {error}") from None
            self._elements_left -= len(events) // 2
            if self._elements_left < 0:
                raise InputError(
                    f"{self._path} has more than the limit of {_MAX_ELEMENTS_PER_BYTE} XML elements for each byte of "
                    "its size. Save it as CSV."
                )
            yield from events
            events.clear()

    def _member(self, part: str) -> zipfile.ZipInfo:
        if not self.has(part):
            raise self.damaged(f"it has no {part}")
        return self._members[part.casefold()]

    def _blocks(self, part: str) -> Iterator[bytes]:
        """Yield a part's bytes, and then an empty block."""
        member = self._member(part)
        try:
            with self._archive.open(member) as stream:
                while block := stream.read(_BLOCK_BYTES):
                    yield block
        except _ZIP_ERRORS as error:
            raise self.damaged(error) from None
        yield b""
