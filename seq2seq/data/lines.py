"""Decode a stream of bytes into lines. Only LF, or CR LF, ends a line."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import webencodings

from seq2seq.data.unpacking import open_bytes
from seq2seq.errors import InputError

MAX_LINE_BYTES = 2**20
_BLOCK_BYTES = 2**18
OTHER_ENCODING = (
    "Save it as UTF-8, or name its encoding with --encoding or data.encoding: {0} for all files, or FILE={0} for one."
)
_LONE_CR = re.compile(r"\r(?<=[^\r\n]\r)\r*+(?=[^\n])")  # between two pieces of text
_SURROGATE = re.compile("[\ud800-\udfff]")
_QUOTED_CELL = re.compile(r'"(?<![^,;|\t\r\n ]")(?:[^"]++|"")*+"')


def text_blocks(stream: io.BufferedIOBase, name: str, encoding: str) -> Iterator[str]:
    """Yield the text as it arrives, without waiting for a pipe to fill. A byte order mark overrules `encoding`."""
    decoder = webencodings.IncrementalDecoder(encoding, errors="strict")
    line = 1
    while True:
        block = stream.read1(_BLOCK_BYTES)
        # The decoder holds back the first two bytes in case they begin a byte order mark, which a short line does not.
        final = not block or (decoder.encoding is None and len(block) < 3 and block.endswith(b"\n"))
        try:
            text: str = decoder.decode(block, final)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].count(b"\n")
            remedy = OTHER_ENCODING.format("windows-1252")
            raise InputError(f"{name}, line {line} is not valid {decoder.encoding.name}. {remedy}") from None
        if "\0" in text:
            line += text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{name}, line {line} has a NUL byte, so the file is not text in this encoding. "
                + OTHER_ENCODING.format("utf-16")
            )
        line += text.count("\n")
        yield text
        if not block:
            return


def line_blocks(stream: io.BufferedIOBase, name: str, encoding: str) -> Iterator[list[str]]:
    """Yield lists of the complete lines that have arrived so far, without their line ends."""
    return _split(without_cr_ends(text_blocks(stream, name, encoding), name), name)


def read_line_blocks(path: Path, encoding: str) -> Iterator[list[str]]:
    with open_bytes(path) as stream:
        yield from line_blocks(stream, str(path), encoding)


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    return chain.from_iterable(read_line_blocks(path, encoding))


def read_table_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield the lines of a CSV or TSV file, whose quoted cells may hold any number of CRs and LFs."""
    with open_bytes(path) as stream:
        blocks = without_cr_ends(text_blocks(stream, str(path), encoding), str(path), has_quoted_cells=True)
        for lines in _split(blocks, str(path)):
            yield from lines


def _split(blocks: Iterator[str], name: str) -> Iterator[list[str]]:
    count, rest = 0, ""
    for text in blocks:
        *lines, rest = (rest + text).replace("\r\n", "\n").split("\n")
        # Only a line that began in an earlier block can be too long.
        if lines and too_long(lines[0]):
            raise _refusal(name, count + 1, lines[0])
        count += len(lines)
        if lines:
            yield lines
        if too_long(rest):
            raise _refusal(name, count + 1, rest)
    if rest:
        yield [rest]


def without_cr_ends(blocks: Iterator[str], name: str, has_quoted_cells: bool = False) -> Iterator[str]:
    """Pass the text on, but refuse it if more of its lines end with a lone CR than with LF."""
    returns = feeds = 0
    last = ""
    for text in blocks:
        bare = _QUOTED_CELL.sub('""', text) if has_quoted_cells and "\r" in text else text
        feeds += bare.count("\n")
        if "\r" in bare:
            returns += len(_LONE_CR.findall(bare))
        if returns > feeds and "\n" in text:
            raise only_carriage_returns(name)
        last = text[-1:] or last
        yield text
    if returns and returns + (last == "\r") > feeds:
        raise only_carriage_returns(name)


def too_long(line: str) -> bool:
    """Tell whether the line is longer than the limit of 1 MB in UTF-8."""
    return len(line) > MAX_LINE_BYTES // 4 and len(line.encode(errors="replace")) > MAX_LINE_BYTES


def has_surrogate(text: str) -> bool:
    """Tell whether the text holds half of a surrogate pair, which JSON and Python can spell but UTF-8 cannot."""
    return not text.isascii() and _SURROGATE.search(text) is not None


def only_carriage_returns(name: str) -> InputError:
    return InputError(f"{name} ends its lines with CR alone, as old Macs did. Save it with LF or CRLF line ends.")


def _refusal(name: str, number: int, line: str) -> InputError:
    if number == 1 and "\r" in line.rstrip():
        return only_carriage_returns(name)
    return InputError(f"{name}, line {number} is longer than the limit of 1 MB. Put one sentence on each line.")
