"""Seeded random tables: what is written is read back, and nothing gives a traceback."""

import csv
import io
import json
import zipfile
from contextlib import suppress

import pytest

from helpers import SAMPLES
from properties import for_random_cases
from seq2seq import InputError
from seq2seq.config.settings import CorpusSettings, ReadingSettings
from seq2seq.data.corpus import Corpus, Skips
from seq2seq.text.normalization import normalize
from table_files import FORMS, saved_as, workbook, zipped

NOISE = ["word", "Wört", ", ", '""', "\r\n", *"猫  ,;\"'\n\r\t\\|\u2028"]
SIDES = [("en", "de"), ("English", "German"), ("Source", "Target"), ("src_text", "tgt_text"), ("msgid", "msgstr")]
SIDES += [("Source (final)", "Target [reviewed]"), ("Source", "Wording"), ("Text A", "Text B")]
OTHERS = ["id", "Key", "Comment", "File", "Screen", "Max. length", "", "status"]


def noise(rng, most):
    return "".join(rng.choices(NOISE, k=rng.randint(0, most)))


def sentence(rng):
    words = ["".join(rng.choices("bcdfgäöü", k=rng.randint(4, 7))) for _ in range(rng.randint(1, 5))]
    return " ".join(words) + rng.choice(["", ".", "?"])


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_any_table_that_the_csv_module_writes_reads_back(read, caplog, delimiter, quoting):
    caplog.set_level("INFO")

    def check(rng):
        width, count, text = rng.randint(2, 4), rng.choice([1, 3, 10, 250]), io.StringIO()
        rows = [[noise(rng, 4) + "x" + noise(rng, 2) for _ in range(width)] for _ in range(count)]
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
        expected = [(normalize(row[0]), normalize(row[1])) for row in rows]
        settings = {"columns": "1,2"} if width > 2 else {}
        assert read("a.csv", f"sep={delimiter}\n{text.getvalue()}", **settings) == expected
        # In TSV, the quotes of a few rows may just as well be text, and are then taken for that.
        for name in ["a.csv", "a.tsv"] if delimiter == "\t" and count > 3 else ["a.csv"]:
            caplog.clear()
            try:
                pairs, said = read(name, text.getvalue(), **settings), caplog.text
            except InputError as error:
                pairs, said = None, f"{caplog.text}{error}"
            # A few rows may be valid with another delimiter too. Then the user is told how to settle it.
            assert pairs == expected or (count <= 3 and "sep=" in said), said

    for_random_cases(150, check)


def test_a_header_gives_the_right_columns_or_a_question(read):
    def check(rng):
        sides, others = rng.choice(SIDES), rng.sample(OTHERS, rng.randint(1, 3))
        header = [*sides, *others]
        rng.shuffle(header)
        if sides == ("Text A", "Text B"):  # names that say nothing leave only their order to go by
            header = [next(names) if name in sides else name for names in [iter(sides)] for name in header]
        body = [[sentence(rng) for _ in header] for _ in range(rng.randint(2, 12))]
        title = rng.choice([[], [["Our phrases"]], [["Our phrases"], []]])
        cased = [rng.choice([str, str.upper, str.lower])(name) for name in header]
        saved = saved_as(rng.choice(FORMS), [*title, cased, *body])
        expected = [tuple(row[header.index(side)] for side in sides) for row in body]
        try:
            pairs = read(*saved, source_lang="en", target_lang="de")
        except InputError as error:
            assert sides in SIDES[-2:], error  # noqa: PT017
            assert "--columns" in str(error)  # noqa: PT017
            pairs = read(*saved, columns=list(sides))
        assert pairs == expected

    for_random_cases(300, check)


def test_a_table_to_translate_has_a_source_for_each_row(tmp_path):
    def check(rng):
        cells = ["", "NA", "word", "note", "term", "id", "yes, sir", sentence(rng)]
        rows = [rng.choices(cells, k=rng.randint(0, 2)) for _ in range(rng.randint(0, 12))] + [["last"]]
        name, content = saved_as(rng.choice(FORMS), [["term", "remark"], *rows])
        (tmp_path / name).write_bytes(content)
        corpus = Corpus(CorpusSettings(path=tmp_path / name), ReadingSettings(columns="term,term"))
        assert list(corpus.sources()) == [row[0] if row else "" for row in rows]

    for_random_cases(200, check)


def damaged(rng, content):
    pieces = [b"", b"-1", b"9" * 30, b"1e999", b"XFD", b"NA", *(bytes([byte]) for byte in b'"<>/,;\t\r\n[]{}:0\xff')]
    for _ in range(rng.randint(1, 4)):
        at, start = rng.randint(0, len(content)), rng.randint(0, len(content))
        piece = rng.choice([rng.choice(pieces), content[start : start + rng.randint(1, 40)]])
        content = content[:at] + piece + content[at + rng.choice([0, 1, 1, 2, 20]) :]
    return content


def read_or_refuse(rng, path, content):
    path.write_bytes(content)
    columns = rng.choice([None, None, "1,2", "2+1,3", "en,de"])
    corpus = Corpus(CorpusSettings(path=path), ReadingSettings(columns=columns, source_lang=rng.choice([None, "en"])))
    with suppress(InputError):
        texts = corpus.sources() if columns and rng.random() < 0.5 else (p.target for p in corpus.pairs(Skips()))
        for text in texts:
            assert b"\n" not in text.encode()


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "tmx", "tbx", "xlsx"])
def test_a_damaged_sample_is_read_or_refused(tmp_path, suffix):
    content = (SAMPLES / f"sample.{suffix}").read_bytes()
    for_random_cases(150, lambda rng: read_or_refuse(rng, tmp_path / f"a.{suffix}", damaged(rng, content)))


def test_a_workbook_with_a_damaged_part_is_read_or_refused(tmp_path):
    archive = zipfile.ZipFile(io.BytesIO(workbook(one=[("en", "de"), ((0.5, "0.0%"), (45000, "d-mmm")), (True, 7)])))
    parts = {name: archive.read(name) for name in archive.namelist() if "theme" not in name and "docProps" not in name}

    def check(rng):
        name = rng.choice(list(parts))
        read_or_refuse(rng, tmp_path / "a.xlsx", zipped(parts | {name: damaged(rng, parts[name])}))

    for_random_cases(300, check)


def test_any_number_format_gives_some_text(read):
    pieces = [*'0#?,.%;"\\_*@[]$-/E dhm', "General", "[Red]", "[$€-407]", "[h]", "[>5]", '"x"', "0.00", "#,##0"]

    def check(rng):
        values = [0, -1, 0.5, 1e300, -1e-300, 45000.5, 2958466]
        cells = [(rng.choice(values), "".join(rng.choices(pieces, k=rng.randint(1, 6)))) for _ in range(40)]
        assert len(read("a.xlsx", workbook(one=[("en", "de"), *(("text", cell) for cell in cells)]))) == 40

    for_random_cases(20, check)


def test_any_json_value_is_read_or_refused(tmp_path):
    def value(rng, depth):
        kind, count = rng.choice(["leaf", "array", "object", "object"]) if depth else "leaf", rng.randint(0, 3)
        if kind == "leaf":
            return rng.choice(["a dog", "en", "", "NA", "\ud800", None, True, 1.5])
        if kind == "array":
            return [value(rng, depth - 1) for _ in range(count)]
        keys = rng.sample(["en", "de", "data", "columns", "schema", "translation", "0", "1", "a dog", ""], count)
        return {key: value(rng, depth - 1) for key in keys}

    def check(rng):
        read_or_refuse(rng, tmp_path / "a.json", json.dumps(value(rng, rng.randint(1, 3))).encode())

    for_random_cases(600, check)
