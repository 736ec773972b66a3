"""Read a file's bytes, and decompress them if the file is compressed."""

import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from seq2seq.errors import InputError

COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
MAX_WHOLE_BYTES = 256 * 10**6  # the limit for a file that is held in memory whole, such as a workbook

# The guard against decompression bombs. Real text compresses to about a quarter, and never a thousandfold.
_MAX_EXPANSION, _FREE_BYTES = 800, 16 * 10**6


# xopen unpacks with whichever of these modules it finds, and each has an error class of its own.
_ERROR_CLASSES = {
    "isal.isal_zlib": "error",
    "zlib_ng.zlib_ng": "error",
    "compression.zstd": "ZstdError",
    "backports.zstd": "ZstdError",
    "zstandard": "ZstdError",
}


def _damage_errors() -> tuple[type[Exception], ...]:
    optional = [getattr(sys.modules[module], name) for module, name in _ERROR_CLASSES.items() if module in sys.modules]
    return OSError, EOFError, zlib.error, lzma.LZMAError, *optional


class _Unpacked(io.RawIOBase):
    """A decompressed stream that raises InputError if the file is damaged, or expands beyond the limit."""

    def __init__(self, path: Path, packed: BinaryIO, unpacked: Any) -> None:
        self._path, self._packed, self._unpacked, self._count = path, packed, unpacked, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            block = self._unpacked.read1(len(buffer))
        except _damage_errors() as error:
            if isinstance(error, OSError) and error.errno:  # the disk's fault, and not the content's
                raise InputError(f"Cannot read {self._path}: {error.strerror}.") from None
            raise InputError(f"Cannot read {self._path}: it is damaged or cut short ({error}).") from None
        self._count += len(block)
        if self._packed.seekable() and self._count > _FREE_BYTES + _MAX_EXPANSION * self._packed.tell():
            raise InputError(
                f"{self._path} unpacks to more than the limit of {_MAX_EXPANSION} times its size. "
                "If it really is a corpus, unpack it first."
            )
        buffer[: len(block)] = block
        return len(block)


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    """Open a file to read its decompressed bytes."""
    from xopen import xopen

    with ExitStack() as stack:
        try:
            packed = stack.enter_context(path.open("rb"))
            unpacked = stack.enter_context(xopen(packed, "rb", threads=0))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
        yield io.BufferedReader(_Unpacked(path, packed, unpacked))


def read_whole(path: Path) -> bytes:
    """Return all of a file's decompressed bytes, up to MAX_WHOLE_BYTES."""
    content = io.BytesIO()
    with open_bytes(path) as stream:
        # One read of the whole limit would reserve that much memory, however small the file is.
        while block := stream.read(2**20):
            content.write(block)
            if content.tell() > MAX_WHOLE_BYTES:
                limit = MAX_WHOLE_BYTES // 10**6
                raise InputError(f"{path} is larger than the limit of {limit} MB for its format. Split it.")
    return content.getvalue()


def content_name(path: Path) -> str:
    """Return the file's name without the suffix of its compression."""
    return path.stem if path.suffix.lower() in COMPRESSED else path.name
