import csv
import datetime
import io
import random
import zipfile

import openpyxl
import pytest

from seq2seq import InputError
from seq2seq.data.readers import xlsx
from seq2seq.data.text import normalize

BODY, PAIRS = "a dog\tein Hund\na cat\teine Katze\n", [("a dog", "ein Hund"), ("a cat", "eine Katze")]


def with_column(before, after=""):
    return "".join(f"{before.format(i)}{line}{after}\n" for i, line in enumerate(BODY.splitlines()))


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (BODY, {}),
        (with_column("", "\tCC-BY"), {}),
        (with_column("\t"), {}),
        ("\n\t\n" + BODY.replace("\n", "\n\n\t\n"), {}),
        ("My phrases\n" + BODY, {}),
        ("My phrases\t\n\t\n" + BODY, {}),
        *(
            (f"{header}\n{BODY}", {})
            for header in ("en\tde", "SOURCE\tTarget ", "English (US)\tDeutsch", "src_text\ttgt_text")
        ),
        ("My phrases\t\nExported:\ttoday\n\nen\tde\n" + BODY, {}),
        ("Phrases\tby us\tin May\nen\tde\n" + BODY, {}),
        ("Exported:\ttoday\nEnglish\tGerman\n" + BODY, {}),
        (("en\tde\n" + BODY).replace("Hund\n", "Hund\nen\tde\n"), {}),
        ("id\tEnglish\tGerman\tnotes\n" + with_column("{}\t", "\tfine"), {}),
        ("\tsource\ttarget\n" + with_column("{}\t"), {}),
        ("fr\ten_US\tde-DE\n" + with_column("non\t"), {"source_lang": "en", "target_lang": "de"}),
        ("xx\tqaa\tqab\n" + with_column("non\t"), {"source_lang": "qaa", "target_lang": "qab"}),
        ("Titel\n\nNr\tFrage\tAntwort\n" + with_column("{}\t"), {"columns": ["frage", "Antwort"]}),
        (with_column("{}\t"), {"columns": [2, 3]}),
    ],
)
@pytest.mark.parametrize("form", ["txt", ",", ";", "xlsx"])
def test_titles_headers_and_other_columns(read, text, settings, form):
    if form == "xlsx":
        assert read("a.xlsx", workbook(one=[line.split("\t") for line in text.splitlines()]), **settings) == PAIRS
    else:
        assert read(*(("a.txt", text) if form == "txt" else ("a.CSV", text.replace("\t", form))), **settings) == PAIRS


def test_the_log_says_what_was_taken_as_a_header(read, caplog):
    caplog.set_level("INFO")
    assert read("a.tsv", "Phrases\ntarget\tsource\n" + BODY) == [pair[::-1] for pair in PAIRS]
    assert "line 1 is taken as a title; line 2 is taken as a header (target, source)" in caplog.text


@pytest.mark.parametrize("first", ["English\tEnglisch", "word\tWort", "no\tno", "Hund\tdog\nes\tit", "en\tɑ̃"])
def test_a_word_list_has_no_header(read, first):
    assert len(read("a.tsv", f"{first}\n{BODY}")) == first.count("\n") + 3


@pytest.mark.parametrize(
    "rows",
    [
        [('"Hi', "Hallo"), ("x", "y"), ("five", '5"')],
        [("a", "b"), ('"Hello."', '"Hallo."'), ("c", "d")],
        [('"Who?" "Me."', '"Wer?"'), ("c", "d")],
        [("quote", '"'), ("c", "d"), ("again", '"')],
    ],
)
def test_a_quote_in_plain_tsv_is_text_and_swallows_nothing(read, rows):
    assert read("a.tsv", "".join(f"{a}\t{b}\n" for a, b in rows)) == rows


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_any_table_that_the_csv_module_writes_reads_back(read, delimiter, quoting):
    chance, ambiguous = random.Random(0), 0
    pieces = ["word", "Wört", ", ", '""', "\r\n", *"猫  ,;\"'\n\r\t\\|\u2028"]

    def noise(most):
        return "".join(chance.choices(pieces, k=chance.randint(0, most)))

    for _ in range(300):
        width, text = chance.randint(2, 4), io.StringIO()
        rows = [[noise(4) + "x" + noise(2) for _ in range(width)] for _ in range(chance.choice([1, 3, 10, 250]))]
        csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
        expected = [(normalize(row[0]), normalize(row[1])) for row in rows]
        for name in ["a.csv", "a.tsv"][: 1 + (delimiter == "\t")]:
            try:
                assert read(name, text.getvalue()) == expected, text.getvalue()
            except InputError as error:
                assert "is ambiguous" in str(error), text.getvalue()  # noqa: PT017
                assert read(name, f"sep={delimiter}\n{text.getvalue()}") == expected
                ambiguous += len(rows) > 3
    assert not ambiguous


def test_commas_in_the_text_of_a_file_with_semicolons(read):
    assert read("a.csv", "Yes, sir;Ja\nNo;Nein, danke\n") == [("Yes, sir", "Ja"), ("No", "Nein, danke")]
    assert read("a.csv", 'yes, "ja, gern"\nno, nein\n') == [("yes", "ja, gern"), ("no", "nein")]


@pytest.mark.parametrize(
    ("name", "text", "settings", "message"),
    [
        ("a.csv", "a,b;c\nd;e,f\n", {}, "ambiguous.*commas or between semicolons"),
        ("a.csv", "a,b\nYes, sir,Ja\nc,d\n", {}, "line 2: there are 3 cells, where other rows have 2"),
        ("a.csv", 'a,b\n"open,c\nd,"e"\n', {}, "line 2: a cell begins with a quote"),
        ("a.txt", "one side\nonly\n", {}, "only one column.*--source and --target"),
        ("a.tsv", with_column("{}\t"), {}, "column 1 holds only numbers.*--columns"),
        ("a.tsv", "en\tde\tfr\n" + with_column("", "\tx"), {}, "these languages: de, en, fr"),
        ("a.tsv", "en\tde\n" + BODY, {"target_lang": "fr"}, "no language 'fr'. It has: de, en"),
        ("a.tsv", BODY, {"columns": [1, 3]}, "has 2 columns, but data.columns asks for column 3"),
        ("a.tsv", BODY, {"columns": ["x", "y"]}, "no header row with 'x' and 'y'"),
        ("a.xlsx", BODY, {}, "cannot be read as an .xlsx workbook"),
        ("a.xls", BODY, {}, "Save it as .xlsx"),
    ],
)
def test_an_ambiguity_is_named(read, name, text, settings, message):
    with pytest.raises(InputError, match=message):
        read(name, text, **settings)


def test_a_workbooks_sheets_and_cells(read, caplog):
    caplog.set_level("INFO")
    cells = [(12.0, "twelve"), (datetime.datetime(2020, 1, 2), "a date"), ("a_x000D_\nb", "#N/A")]
    content = workbook(cover=[("By", "us")], one=[("en", "de"), *cells], two=[("en", "de"), *PAIRS])
    assert read("a.xlsx", content) == [("12", "twelve"), ("2020-01-02", "a date"), ("a b", ""), *PAIRS]
    assert "the sheet 'cover' is not read" in caplog.text


def test_a_workbook_past_the_limit_is_refused_unopened(read, monkeypatch):
    monkeypatch.setattr(xlsx, "MAX_WHOLE_BYTES", 10**6)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(10**6 + 1))
    with pytest.raises(InputError, match="unpacks to more than the limit of 1 MB"):
        read("a.xlsx", content.getvalue())


@pytest.mark.parametrize(
    ("name", "text", "settings"),
    [
        ("r.tsv", "en\tde\n1\tdog\tHund\n", {}),
        ("pandas.csv", "Unnamed: 0,sentence,rendering\n0,dog,Hund\n", {}),
        ("a.csv", "de,source\nHund,dog\n", {}),
        ("a.csv", "target,en\nHund,dog\n", {}),
        ("a.csv", "No,English,German\n1,dog,Hund\n", {}),
        ("a.csv", "en,id\ndog,Hund\n", {}),
        ("a.csv", "text,translation\ndog,Hund\n", {}),
        ("a.csv", "English,Hmong\nHund,dog\n", {"source_lang": "hmn", "target_lang": "en"}),
        ("a.json", '{"columns": ["de", "en"], "data": [["Hund", "dog"]]}', {"source_lang": "en"}),
    ],
)
def test_headers_that_say_only_half(read, name, text, settings):
    assert read(name, text, **settings) == [("dog", "Hund")]


def test_rows_that_may_be_misread_are_named(read, caplog):
    caplog.set_level("INFO")
    read("a.tsv", BODY + "big\tcat\tgroße Katze\n")
    assert "line 3 has more cells than most" in caplog.text
    read("a.csv", 'a,b\n"c,d\ne",f\n')
    assert "runs over several lines, first at line 2" in caplog.text
    with pytest.raises(InputError, match="column 1 holds only numbers"):
        read("a.tsv", with_column("1.{}\t"))
