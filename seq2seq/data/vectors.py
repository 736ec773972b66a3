"""Read pretrained word vectors: the text format of word2vec, fastText, GloVe and Txt2Vec, and Txt2Vec's binary."""

import io
import logging
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seq2seq.data.lines import read_lines
from seq2seq.data.unpacking import open_bytes
from seq2seq.errors import InputError
from seq2seq.text.normalization import normalize

log = logging.getLogger(__name__)

Floats = NDArray[np.float32]
Entry = tuple[str, Callable[[], Floats]]  # a word, and its vector, which is only parsed if the word is wanted

MAX_WIDTH = 10_000
_FASTTEXT_MODEL = struct.pack("<i", 793712314)


class Vectors(NamedTuple):
    """The vectors that a file has for a vocabulary. `rows[i]` belongs to the token `ids[i]`."""

    ids: list[int]
    rows: Floats  # [len(ids), width], of mean length one, as new embeddings are


def read_vectors(path: Path, words: Sequence[str | None]) -> Vectors:
    """Return the vectors of these words, whose places in the list are their ids.

    A word that the file lacks takes the first vector of the same word in another casing.
    """
    wanted = {word.lower() for word in words if word}
    exact: dict[str, Floats] = {}
    any_case: dict[str, Floats] = {}
    for spelling, parse in _entries(path):
        if (word := normalize(spelling)).lower() in wanted and word not in exact:
            any_case.setdefault(word.lower(), exact.setdefault(word, parse()))
    ids = [id for id, word in enumerate(words) if word and word.lower() in any_case]
    if not ids:
        raise InputError(f"{path} has a vector for no word of the vocabulary. Is it of the other language?")
    rows = np.array([exact.get(word, any_case[word.lower()]) for word in (str(words[id]) for id in ids)])
    return Vectors(ids, rows / float(np.linalg.norm(rows.astype(np.float64), axis=1).mean() or 1.0))


def _entries(path: Path) -> Iterator[Entry]:
    with open_bytes(path) as stream:
        start = stream.read(12)
        if start[:4] == _FASTTEXT_MODEL:
            raise InputError(f"{path} is a fastText model. Give the .vec file that comes with it.")
        if start[6:8] == b"\0\0":  # the upper half of a width; text has no two such bytes together
            yield from _binary_entries(path, stream, start)
        else:
            yield from _text_entries(path)


def _text_entries(path: Path) -> Iterator[Entry]:
    width, tabs, missing = 0, False, 0

    def parse(number: int, values: list[str]) -> Floats:
        try:
            vector = np.array(values, np.float64)
        except ValueError:
            vector = None
        if vector is None or not _is_finite(vector):
            raise InputError(f"{path}, line {number}: the word is not followed by {width} finite numbers.")
        return _as_floats(vector, unit=tabs)

    try:
        for number, text in enumerate(read_lines(path, "utf-8"), 1):
            if not (line := text.strip(" \t")):
                continue
            if not width:
                tabs, fields = "\t" in line, line.replace("\t", " ").split(" ")
                header = len(fields) == 2 and all(field.isdecimal() for field in fields)
                width = int(fields[1]) if header else len(list(filter(None, fields))) - 1
                if not 1 <= width <= MAX_WIDTH:
                    raise InputError(f"{path}, line {number}: there should be a word and 1 to {MAX_WIDTH} numbers.")
                if header:
                    missing = int(fields[0])
                    continue
            missing -= 1
            word, *values = line.rsplit(None, width)  # from the right, since a few of GloVe's words hold spaces
            if len(values) == width:
                yield word, partial(parse, number, values)
            elif len(values) + 1 < width or text[0] not in " \t\x85\xa0\u2028\u2029\u3000":  # else the word is a space
                raise InputError(f"{path}, line {number}: the word is not followed by {width} numbers.")
    except InputError as error:
        if "--encoding" not in str(error):
            raise
        raise InputError(f"{path} is not UTF-8 text. If it is word2vec's binary form, save it as text.") from None
    if not width:
        raise InputError(f"{path} is empty.")
    if missing > 0:
        log.warning("%s has %d words fewer than its first line says. Was it cut short?", path, missing)


def _binary_entries(path: Path, stream: io.BufferedIOBase, start: bytes) -> Iterator[Entry]:
    damaged = InputError(f"{path} is not a whole file of Txt2Vec vectors, nor text.")

    def read(size: int) -> bytes:
        if len(content := stream.read(size)) < size:
            raise damaged
        return content

    def parse(content: bytes) -> Floats:
        if not codes:
            vector = np.frombuffer(content, "<f4").astype(np.float64)
        elif max(content) < codes:
            vector = codebook[np.arange(width), np.frombuffer(content, np.uint8)]
        else:
            raise damaged
        if not _is_finite(vector):
            raise damaged
        return _as_floats(vector, unit=True)

    count, width, codes = struct.unpack("<iii", start + read(12 - len(start)))
    if not (1 <= width <= MAX_WIDTH and 0 <= codes <= 256):
        raise damaged
    codebook = np.frombuffer(read(8 * width * codes), "<f8").reshape(width, codes)
    for _ in range(count):
        length = read(1)[0]
        if length > 127:  # seven bits a byte, the lowest first; no word needs a third
            length += (read(1)[0] << 7) - 128
        yield read(length).decode(errors="replace"), partial(parse, read(width if codes else 4 * width))


def _is_finite(vector: NDArray[np.float64]) -> bool:
    """Tell whether the numbers are finite as float32, with room left to compute with them."""
    return bool((np.abs(vector) < 1e30).all())


def _as_floats(vector: NDArray[np.float64], unit: bool) -> Floats:
    return (vector / (np.linalg.norm(vector) or 1.0) if unit else vector).astype(np.float32)
