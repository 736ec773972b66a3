"""Tables saved in each format, for the tests of the readers and of the commands."""

import csv
import io
import json
import zipfile

import openpyxl

FORMS = ["tsv", "csv", "semicolons.csv", "xlsx", "jsonl"]


def saved_as(form, rows):
    """Return a file's name and its bytes."""
    if form == "xlsx":
        return "a.xlsx", workbook(one=rows)
    if form == "jsonl":
        return "a.jsonl", "".join(json.dumps(row) + "\n" for row in rows).encode()
    text = io.StringIO()
    csv.writer(text, delimiter={"tsv": "\t", "csv": ",", "semicolons.csv": ";"}[form]).writerows(rows)
    return f"a.{form}", text.getvalue().encode()


def workbook(**sheets):
    """A cell is a value, or a tuple of a value and its number format."""
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for number, row in enumerate(rows, 1):
            for column, given in enumerate(row, 1):
                value, code = given if isinstance(given, tuple) else (given, None)
                cell = sheet.cell(number, column, value)
                if code:
                    cell.number_format = code
    book.save(content)
    return content.getvalue()


def workbook_of_xml(rows, strings="", styles=""):
    """Return a workbook whose one sheet, shared strings and styles hold this XML."""
    schemas = "http://schemas.openxmlformats.org"
    main, related = f'xmlns="{schemas}/spreadsheetml/2006/main"', f"{schemas}/officeDocument/2006/relationships"
    kinds = {"workbook": "sheet.main", "worksheet": "worksheet", "sharedStrings": "sharedStrings", "styles": "styles"}
    prefix = "application/vnd.openxmlformats-officedocument.spreadsheetml"
    types = "".join(f'<Override PartName="/xl/{k}.xml" ContentType="{prefix}.{v}+xml"/>' for k, v in kinds.items())

    def relationships(**targets):
        items = "".join(f'<Relationship Id="{k}" Type="{related}/{k}" Target="{v}"/>' for k, v in targets.items())
        return f'<Relationships xmlns="{schemas}/package/2006/relationships">{items}</Relationships>'

    sheets = '<sheets><sheet name="one" sheetId="1" r:id="worksheet"/></sheets>'
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{schemas}/package/2006/content-types">{types}</Types>',
        "_rels/.rels": relationships(officeDocument="xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": relationships(**{kind: f"{kind}.xml" for kind in list(kinds)[1:]}),
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{related}">{sheets}</workbook>',
        "xl/worksheet.xml": f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst {main}>{strings}</sst>",
        "xl/styles.xml": f"<styleSheet {main}>{styles}</styleSheet>",
    }
    return zipped(parts)


def zipped(parts):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def row_xml(number, **cells):
    """Return a row with these texts, each under the letters of its column."""
    inline = "".join(f'<c r="{k}{number}" t="inlineStr"><is><t>{v}</t></is></c>' for k, v in cells.items())
    return f'<row r="{number}">{inline}</row>'
