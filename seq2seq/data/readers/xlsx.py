"""Excel workbooks. A line is a row's number."""

import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from seq2seq.data.readers import table
from seq2seq.data.readers.base import Document, Entry, NotACorpusError
from seq2seq.data.unpacking import MAX_WHOLE_BYTES, read_whole
from seq2seq.errors import InputError

_MAX_ROWS = 2**20  # Excel's own limit


def read_xlsx(document: Document) -> Iterator[Entry]:
    """One sheet, and any others with the same header. It is the first with a header, or else the first with pairs."""
    with _blaming_the_file(document), closing(_open(document)) as workbook:
        sheets = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        heads = {sheet.title: table.take_head(_rows(sheet)) for sheet in sheets}
        tables = [sheet for sheet in sheets if any(table.filled(cells) > 1 for _, cells in heads[sheet.title])]
        if not tables:
            raise NotACorpusError(f"{document.path} has no visible sheet with two columns of text.")
        headers = {}
        for sheet in tables:
            if (place := table.find_header(document, heads[sheet.title])) is not None:
                headers[sheet.title] = [cell.strip() for cell in heads[sheet.title][place][1] if cell.strip()]
        chosen = [title for title, header in headers.items() if header == next(iter(headers.values()))]
        for sheet in tables:
            if sheet.title in (chosen or [tables[0].title]):
                document.note(f"reading the sheet '{sheet.title}'.")
                yield from table.read_table(document, _rows(sheet))
            else:
                document.note(f"the sheet '{sheet.title}' is not read, since its header is not the same.")


def _open(document: Document) -> Any:
    import openpyxl

    content = io.BytesIO(read_whole(document.path))
    if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > MAX_WHOLE_BYTES:
        raise InputError(
            f"{document.path} unpacks to more than the limit of {MAX_WHOLE_BYTES // 10**6} MB. Save it as CSV."
        )
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are of no concern here
        return openpyxl.load_workbook(content, read_only=True, data_only=True, keep_links=False)


def _rows(sheet: Any) -> Iterator[table.Row]:
    sheet.reset_dimensions()  # some programs state them wrongly
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > _MAX_ROWS:
            raise ValueError(f"a sheet has more than {_MAX_ROWS} rows")
        yield number, [_text(cell) for cell in cells]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # the likes of #N/A
        return ""
    if isinstance(value, str):
        return _unescape(value) if "_x" in value else value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def _unescape(text: str) -> str:
    """Excel writes some characters as _xHHHH_, and an emoji as two of those."""
    from openpyxl.utils.escape import unescape

    return str(unescape(text)).encode("utf-16", "surrogatepass").decode("utf-16")


@contextmanager
def _blaming_the_file(document: Document) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise InputError(
            f"{document.path} cannot be read as an .xlsx workbook ({error}). "
            "If it has a password or is of an older kind, save it again as .xlsx or CSV."
        ) from None
