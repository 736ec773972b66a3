import bz2
import gzip
import io
import lzma

import pytest

from helpers import read_pairs, s2s, write_lines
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


@pytest.mark.parametrize("end", ["\n", "\r\n", "\n \n", " "])
def test_blank_lines_at_the_end_of_one_side_are_ignored(tmp_path, end):
    longer, shorter = tmp_path / "a", write_lines(tmp_path / "b", ["1", "2"])
    longer.write_bytes(f"x\ny\n{end}".encode())
    assert read_pairs(longer, shorter) == [("x", "1"), ("y", "2")]
    assert read_pairs(shorter, longer) == [("1", "x"), ("2", "y")]


def test_a_blank_line_at_the_end_of_both_sides_does_not_hide_a_lost_line(tmp_path):
    with pytest.raises(InputError, match=r"has 4 lines, but .* has 3\."):
        read_pairs(write_lines(tmp_path / "a", ["x", "y", "z", ""]), write_lines(tmp_path / "b", ["1", "3", ""]))


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize(
    "text",
    [
        'en,de\rYes.,Ja.\r"Come\nin.",Herein.\rNo.,Nein.\r',
        'en,de\r"One\ntwo\nthree\nfour",Eins\rNo.,Nein.',
        "Yes.,Ja.\rNo.,Nein.\rWhy?,Warum?\n",
    ],
    ids=["a break in a cell", "more breaks than rows", "a last LF"],
)
def test_a_table_with_cr_line_ends_is_refused_though_it_has_an_lf(read, name, text):
    with pytest.raises(InputError, match="ends its lines with CR alone"):
        read(name, text.replace(",", "\t") if name == "a.tsv" else text)


def test_rows_with_cr_ends_that_were_added_to_a_table_are_refused(read):
    with pytest.raises(InputError, match="at line 7, ends its lines with CR alone"):
        read("a.tsv", TEXT * 3 + TEXT.replace("\n", "\r"))


@pytest.mark.parametrize("text", ["a\rb\rc\n", "a\rb\nc\r", "a\nb\rc\rd"])
def test_plain_text_with_cr_line_ends_is_refused_though_it_has_an_lf(tmp_path, text):
    (tmp_path / "a").write_bytes(text.encode())
    with pytest.raises(InputError, match="ends its lines with CR alone"):
        read_pairs(tmp_path / "a", tmp_path / "a")


def test_any_number_of_crs_in_a_quoted_cell_end_no_line(read):
    assert read("a.csv", '"a\rb\rc\rd",e\n') == [("a b c d", "e")]


def test_an_error_of_ours_is_not_taken_for_damage(read, monkeypatch):
    class Changed(io.BytesIO):
        def read1(self, size):
            raise TypeError("read1 has other arguments now")

    monkeypatch.setattr("xopen.xopen", lambda *_, **__: Changed())
    with pytest.raises(TypeError):
        read("a.tsv.gz", gzip.compress(TEXT.encode()))


def test_each_file_can_have_its_own_encoding(tmp_path):
    (source := tmp_path / "a.en").write_text("naïve\n", "utf-8")
    (target := tmp_path / "a.de").write_text("grün\n", "cp1252")
    for encoding in (f"{target}=latin-1", ["*.de=windows-1252"], ["a.en=utf-8", "windows-1252"]):
        assert read_pairs(source, target, encoding=encoding) == [("naïve", "grün")]
    shown = s2s("check", "--source", source, "--target", target, "--encoding=a.en=utf-8", "--encoding=latin1").stdout
    assert "naïve  →  grün" in shown
    assert "not a known encoding" in s2s("check", "--data", source, "--encoding=a.en=klingon", status=2).stderr
