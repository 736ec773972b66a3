import bz2
import gzip
import lzma

import pytest

from helpers import read_pairs, write_lines
from seq2seq import InputError

TEXT, PAIRS = "café\tKaffee\ntea\tTee\n", [("café", "Kaffee"), ("tea", "Tee")]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r\r\n"),
        TEXT.rstrip(),
        TEXT.replace("é", "e\u0301"),
        *(("\ufeff" + TEXT).encode(encoding) for encoding in ("utf-8", "utf-16-le", "utf-16-be")),
    ],
)
def test_however_it_was_saved(read, content):
    assert read("a.tsv", content) == PAIRS


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(read, suffix, library):
    packed = library.compress(TEXT.encode("utf-16"))
    assert read(f"a.tsv.{suffix}", packed) == PAIRS
    for damaged in (packed[:-12], packed[:14] + bytes(12) + packed[26:]):
        with pytest.raises(InputError, match="damaged or cut short"):
            read(f"a.tsv.{suffix}", damaged)


@pytest.mark.parametrize("inside", ["\r", "\x85", "\u2028", "\u2029", "\v", "\f", "\t"])
def test_only_a_line_feed_ends_a_line(tmp_path, inside):
    source, target = write_lines(tmp_path / "a", [f"one{inside}two", "x"]), write_lines(tmp_path / "b", ["1", "y"])
    assert read_pairs(source, target) == [("one two", "1"), ("x", "y")]


def test_a_character_or_a_line_end_that_spans_two_blocks(read):
    for padding in range(2**18 - 6, 2**18):
        assert read("a.tsv", "x" * padding + "\té\r\nb\tc")[1:] == [("b", "c")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("\n", "\r"), "ends its lines with CR alone"),
        (b"a\tb\n" * 100_000 + TEXT.encode("cp1252"), "line 100001 is not valid utf-8.*--encoding"),
        (TEXT + "a\0\tb", "line 3 has a NUL byte"),
        (TEXT + "é" * 600_000, "line 3 is longer than the limit of 1 MB"),
        (bz2.compress((b"x" * 999 + b"\ty\n") * 40_000), "more than the limit of 800 times its size"),
    ],
    ids=range(5),
)
def test_what_is_not_text_is_refused_by_line(read, content, message):
    with pytest.raises(InputError, match=f"a.tsv.*{message}"):
        read("a.tsv", content)


@pytest.mark.parametrize("name", ["windows-1252", "cp1252", "latin-1", "ISO-8859-1"])
def test_a_named_encoding(read, name):
    assert read("a.tsv", TEXT.encode("cp1252"), encoding=name) == PAIRS


@pytest.mark.parametrize("counts", [(5, 3), (3, 5)])
def test_sides_of_unequal_length(tmp_path, counts):
    with pytest.raises(InputError, match=r"has {} lines, but .* has {}\.".format(*counts)):
        read_pairs(*(write_lines(tmp_path / str(count), ["x"] * count) for count in counts))


def test_blank_lines_at_the_end_of_one_side_are_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match=r"has 3 lines, but .* has 1\..*ends in blank lines"):
        read_pairs(write_lines(tmp_path / "a", ["x", "", " "]), write_lines(tmp_path / "b", ["y"]))
