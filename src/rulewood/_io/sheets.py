"""Sheets of a workbook, read as text so that they go the way of CSV files."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Numbered, ReadOptions, Request, Task
from rulewood._io.delimited import Layout
from rulewood._io.files import OpenFile
from rulewood._io.sniff import SAMPLE_ROWS, find_header
from rulewood._io.tokenize import TextRows
from rulewood._runtime.errors import InputError, LimitError, option, unknown_name, warn

MAX_UNPACKED_BYTES = 1 << 30
MAX_SHEET_CELLS = 50_000_000

# Rows and cells that have content; those that only carry a style close at once, with "/>".
_FILLED_ROW = re.compile(rb'row r="(\d{1,18})"[^>]*(?<!/)>')
_FILLED_FAR_CELL = re.compile(rb' r="([A-Z]{2,7})\d+"[^>]*(?<!/)>')


def sheet_tasks(file: OpenFile, request: Request) -> Iterator[Task]:
    records, others = read_sheet(file, request.options)
    choices = f" Choose another sheet ({', '.join(others)}) with {option('sheet')}." if others else ""
    if not len(records):
        raise InputError(f"{records.place.label.removesuffix(', row')}: the sheet is empty.{choices}")
    rows = records.rows(SAMPLE_ROWS)
    header = find_header(rows, request.hints, request.options.header)
    place = records.place(max(header.position, 0))
    try:
        layout = Layout(header, rows, records.place, request)
    except InputError as error:
        raise type(error)(f"{error}{choices}") from None
    if others and request.options.sheet == 0 and header.width == 1 and not header.hints_found:
        warn(f"{place}: the first sheet has one column, and may be notes.{choices}")
    yield partial(layout.cells, records.after(layout.first_row), last=True)


def read_sheet(file: OpenFile, options: ReadOptions) -> tuple[TextRows, list[str]]:
    """The rows that are not blank, all of one length, and the names of the other visible sheets."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    data = io.BytesIO(file.read())
    try:
        if not data.getvalue().startswith(b"\xd0\xcf"):  # the old format cannot be large
            _check_size(data, file.name)
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        name = _find_sheet(book.sheet_names, visible or book.sheet_names, options.sheet, file.name)
        content = book.get_sheet_by_name(name)
        values = content.to_python()
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(
            f"{file.name}: this is no workbook, or it is cut off, damaged or has a password ({error})."
        ) from None
    top = (content.start or (0, 0))[0]
    values, top = values[max(options.skip_rows - top, 0) :], max(top, options.skip_rows)
    rows = [list(map(_as_text, row)) if row.count("") < len(row) else [] for row in values]
    steps = np.flatnonzero([any(row) for row in rows]).astype(np.int32)
    cells = pa.array([cell for step in steps for cell in rows[step]], pa.string())
    offsets = np.arange(len(steps) + 1, dtype=np.int32) * (len(values[0]) if values else 0)
    place = Numbered(f"{file.name}, sheet {name!r}, row", top + 1, steps)
    return TextRows(cells, offsets, place), [other for other in visible if other != name]


def _find_sheet(names: list[str], visible: list[str], sheet: int | str, place: str) -> str:
    """Positions count the tabs that the user sees."""
    for name in names:
        if isinstance(sheet, str) and name.strip().casefold() == sheet.strip().casefold():
            return name
    if str(sheet).isdecimal() and int(sheet) < len(visible):
        return visible[int(sheet)]
    raise unknown_name("sheet", sheet, visible, place=place)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value if value.strip() else ""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ")
    return str(value)


def _check_size(data: IO[bytes], place: str) -> None:
    """The reader fills the whole rectangle between a sheet's cells, and aborts if memory runs out."""
    with zipfile.ZipFile(data) as archive:
        parts = archive.infolist()
        if not any(part.filename.lower() == "xl/workbook.xml" for part in parts):
            raise InputError(
                f"{place}: this is a zip archive, but no xlsx workbook. Unpack it, or save it as xlsx."
            )
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise LimitError(
                f"{place}: the workbook unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20:,} MiB. "
                "Save the sheet as CSV."
            )
        for part in parts:
            if "worksheets/" in part.filename and part.filename.endswith(".xml"):
                with archive.open(part) as xml:
                    rows, columns = _extent(xml)
                if rows * columns > MAX_SHEET_CELLS:
                    raise LimitError(
                        f"{place}: a sheet reaches row {rows:,} and column {columns:,}, past the limit of "
                        f"{MAX_SHEET_CELLS:,} cells. Delete stray cells far from the table, or use CSV."
                    )


def _extent(xml: IO[bytes]) -> tuple[int, int]:
    """The last row and column with content; columns up to Z count as 26."""
    rows, columns, tail = 0, 26, b""
    while chunk := xml.read(1 << 22):
        text, tail = tail + chunk, chunk[-256:]
        rows = max([rows, *map(int, _FILLED_ROW.findall(text))])
        for letters in set(_FILLED_FAR_CELL.findall(text)):
            columns = max(
                columns, sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
            )
    return rows, columns
