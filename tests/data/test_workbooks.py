import datetime

import pytest

from seq2seq import InputError
from table_files import row_xml, workbook, workbook_of_xml, zipped

PAIRS = [("a dog", "ein Hund"), ("a cat", "eine Katze")]
ROWS = row_xml(1, A="a dog", B="ein Hund") + row_xml(2, A="a cat", B="eine Katze")


def test_a_workbooks_sheets_and_cells(read, caplog):
    caplog.set_level("INFO")
    cells = [(12.0, "twelve"), (datetime.datetime(2020, 1, 2), "a date"), ("a_x000D_\nb", "#N/A"), (True, "=A1")]
    content = workbook(cover=[("By", "us")], one=[("en", "de"), *cells], two=[("en", "de"), *PAIRS])
    assert read("a.xlsx", content) == [("12", "twelve"), ("2020-01-02", "a date"), ("a b", ""), ("TRUE", ""), *PAIRS]
    assert "the sheet 'cover' is not read" in caplog.text


@pytest.mark.parametrize(
    ("value", "code", "shown"),
    [
        (0.25, "0%", "25%"),
        (0.07125, "0.00%", "7.13%"),
        (42, "00000", "00042"),
        (4.5, '"$"0.00', "$4.50"),
        (-4.5, '"$"0.00', "-$4.50"),
        (1234567.891, "#,##0.00", "1,234,567.89"),
        (2.5, "0", "3"),
        (0.5, "#.0#", ".5"),
        (19.9, "#,##0.00\\ [$€-407]", "19.90 €"),
        (-1200, "#,##0_);[Red](#,##0)", "(1,200)"),
        (0, '0.0;-0.0;"nil"', "nil"),
        (3, 'General" kg"', "3 kg"),
        (0.1 + 0.2, "General", "0.3"),
        (7, "@", "7"),
    ],
)
def test_a_number_is_read_as_its_cell_shows_it(read, caplog, value, code, shown):
    assert read("a.xlsx", workbook(one=[("text", (value, code))])) == [("text", shown)]
    assert "not applied" not in caplog.text


def test_cells_whose_format_is_not_applied_are_counted(read, caplog):
    cells = [
        (45000, "d-mmm"),
        (0.75, "h:mm"),
        (1.5, "[h]:mm"),
        (0.5, "# ?/?"),
        (1500, "0.0E+00"),
        (5551234, "000-0000"),
    ]
    rows = [("source", "target", "date"), *(("text", cell, (45000, "d-mmm")) for cell in cells)]
    targets = [target for _, target in read("a.xlsx", workbook(one=rows))]
    assert targets == ["2023-03-15", "18:00:00", "36:00:00", "0.5", "1500", "5551234"]
    assert "6 cells have a number format that is not applied" in caplog.text
    assert "'2023-03-15' in row 2" in caplog.text


def test_shared_strings_with_runs_and_a_phonetic_guide(read):
    strings = '<si><r><rPr><b/></rPr><t>a</t></r><r><t xml:space="preserve"> dog_xD83D__xDC15_</t></r></si>'
    strings += '<si><t>犬</t><rPh sb="0" eb="1"><t>イヌ</t></rPh></si>'
    rows = '<row><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>'
    assert read("a.xlsx", workbook_of_xml(rows, strings)) == [("a dog🐕", "犬")]


def test_a_cell_in_the_last_column_or_row_costs_no_more_than_another(read, caplog):
    rows = "".join(row_xml(number, A="a dog", B="ein Hund", XFD="x") for number in range(1, 201))
    rows += row_xml(2**20, A="a cat", B="eine Katze")
    assert read("a.xlsx", workbook_of_xml(rows)) == PAIRS[:1] * 200 + PAIRS[1:]
    assert "beyond the limit of 1,000 columns" in caplog.text


@pytest.mark.parametrize("part", ["styles", "strings", "rows", "one long string in every row"])
def test_a_workbook_that_unpacks_to_far_more_than_its_size_is_refused(read, part):
    if part == "styles":
        content = workbook_of_xml(ROWS, styles=f"<cellXfs>{'<xf/>' * 10**6}</cellXfs>")
    elif part == "strings":
        content = workbook_of_xml(ROWS, strings="<si><t/></si>" * 400_000)
    elif part == "rows":
        content = workbook_of_xml(f"{ROWS}<row>{'<c></c>' * 10**6}</row>")
    else:
        rows = '<row><c t="s"><v>0</v></c><c t="s"><v>0</v></c></row>' * 300
        content = workbook_of_xml(rows, strings=f"<si><t>{'long ' * 6000}</t></si>")
    with pytest.raises(InputError, match="unpacks to more than the limit of 100 times its size"):
        read("a.xlsx", content)


def test_a_workbook_of_bare_elements_is_refused(read):
    with pytest.raises(InputError, match="more than the limit of 2 XML elements for each byte"):
        read("a.xlsx", workbook_of_xml(f"{ROWS}<row>{'<c/>' * 300_000}</row>"))


def test_a_workbook_past_the_limit_is_refused_unopened(read, monkeypatch):
    monkeypatch.setattr("seq2seq.data.readers.package.MAX_WHOLE_BYTES", 10**6)
    with pytest.raises(InputError, match="unpacks to more than the limit of 1 MB"):
        read("a.xlsx", zipped({"xl/sharedStrings.xml": bytes(10**6 + 1)}))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("<row>", "mismatched tag"),
        ('<row><c t="s"><v>3</v></c></row>', "no shared string 3"),
        ("<row><c><v>three</v></c></row>", "'three' for a number"),
        (row_xml(2**20 + 1, A="a", B="b"), "more than 1048576 rows"),
    ],
)
def test_damage_is_named(read, rows, cause):
    with pytest.raises(InputError, match=f"cannot be read as an .xlsx workbook.*{cause}"):
        read("a.xlsx", workbook_of_xml(rows))


def test_an_error_of_ours_is_not_blamed_on_the_workbook(read, monkeypatch):
    monkeypatch.setattr("seq2seq.data.readers.columns.role", None)
    with pytest.raises(TypeError):
        read("a.xlsx", workbook(one=PAIRS))
