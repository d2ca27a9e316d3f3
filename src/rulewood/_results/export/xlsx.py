"""A table as an xlsx workbook, in which text is never a formula."""

import datetime
import io
import json
import math
from typing import Any, BinaryIO

import pyarrow as pa

from rulewood._results.export.file_metadata import HEADER_KEY, Table, header_text, parts_of, stored_columns
from rulewood._results.export.format_cells import exact_text, plain, short_text
from rulewood._runtime.errors import LimitError

MAX_ROWS = 1_048_575  # below the header
MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767

_LONGEST_NUMBER = 10**15  # a spreadsheet keeps 15 digits
_FIRST_DATE = datetime.date(1900, 3, 1)
_OTHER_FORMATS = "Write .csv or .parquet instead"


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, where a double needs 17."""

    def __format__(self, _: str) -> str:
        return repr(self).upper()


def write_workbook(table: Table, stream: BinaryIO) -> None:
    """The rows on the first sheet; the header with the version on a hidden one."""
    import tempfile

    import xlsxwriter

    sample = stored_columns(table[:200])
    if len(table) > MAX_ROWS or sample.num_columns > MAX_COLUMNS:
        raise LimitError(
            f"a sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns, but this table has {len(table):,} "
            f"rows of {sample.num_columns:,}. {_OTHER_FORMATS}, or fewer rows."
        )
    # The archive is made in memory, so that a full disk raises a plain OSError.
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        book = xlsxwriter.Workbook(archive, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        _fill(book, table, sample)
        if not isinstance(table, pa.Table):
            hidden = book.add_worksheet(HEADER_KEY)
            # With no space, because a cell is trimmed when it is read.
            header = json.dumps(json.loads(header_text(table)), separators=(",", ":")).replace(" ", r"\u0020")
            cells = (header[at : at + MAX_CELL_LENGTH] for at in range(0, len(header), MAX_CELL_LENGTH))
            for row, text in enumerate([HEADER_KEY, *cells]):
                _write_text(hidden, row, 0, text)
            hidden.hide()
        book.close()
    stream.write(archive.getbuffer())


def _fill(book: Any, table: Table, sample: pa.Table) -> None:
    sheet = book.add_worksheet(type(table).__name__.lower())
    bold, date = book.add_format({"bold": True}), book.add_format({"num_format": "yyyy-mm-dd"})
    for at, name in enumerate(sample.column_names):
        sheet.set_column(at, at, min(60, max(10, len(name) + 4, *map(len, short_text(sample[at])))))
        _write_text(sheet, 0, at, name, bold)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), sample.num_columns - 1)
    rows = (row for part in parts_of(table) for row in zip(*map(_cells, stored_columns(part)), strict=True))
    for row, cells in enumerate(rows, 1):
        for at, cell in enumerate(cells):
            if isinstance(cell, float):
                if math.isfinite(cell):
                    sheet.write_number(row, at, _Exact(cell))
                elif not math.isnan(cell):
                    sheet.write_string(row, at, str(cell))
            elif isinstance(cell, bool):
                sheet.write_boolean(row, at, cell)
            elif isinstance(cell, int) and abs(cell) < _LONGEST_NUMBER:
                sheet.write_number(row, at, cell)
            elif isinstance(cell, datetime.date) and cell >= _FIRST_DATE:
                sheet.write_datetime(row, at, cell, date)
            elif cell is not None:
                _write_text(sheet, row, at, str(cell))


def _cells(column: pa.ChunkedArray) -> list[Any]:
    cells = plain(column)
    native = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date)
    return list((cells if any(test(cells.type) for test in native) else exact_text(cells)).to_pylist())


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    if len(text) > MAX_CELL_LENGTH:
        raise LimitError(
            f"row {row:,}, column {column + 1} has {len(text):,} characters, but a cell of a sheet holds "
            f"{MAX_CELL_LENGTH:,}. {_OTHER_FORMATS}."
        )
    if text.startswith("<r>"):
        # XlsxWriter would take this for markup of its own, and copy it unescaped.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)
