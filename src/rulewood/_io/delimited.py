"""Tables in delimited text or a sheet: the records below the header, as columns."""

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Cells, Numbered, Picked, ReadOptions, Request, Task
from rulewood._io.files import OpenFile
from rulewood._io.sniff import (
    SAMPLE_ROWS,
    HeaderRow,
    Row,
    advice_on_header,
    check_width,
    find_header,
    first_row_of_data,
    is_number,
    may_end_in_total,
    repeats_header,
    shown_mark,
    sniff_table,
    warn_if_unsure,
    without_total,
)
from rulewood._io.tokenize import TextBlock, TextFile, TextRows
from rulewood._kernels.text import tokenize
from rulewood._runtime.arrays import Array, Codes, arrow_integers
from rulewood._runtime.errors import InputError, LimitError, option, unknown_name, warn

# Work per column and block is done in Python, so wide tables take larger blocks.
_BLOCK_BYTES_PER_COLUMN = 2048
_LARGEST_BLOCK = 32 << 20

MAX_UNPACKED_BYTES = 1 << 30
MAX_SHEET_CELLS = 50_000_000

# Rows and cells that have content; those that only carry a style close at once, with "/>".
_FILLED_ROW = re.compile(rb'row r="(\d{1,18})"[^>]*(?<!/)>')
_FILLED_FAR_CELL = re.compile(rb' r="([A-Z]{2,7})\d+"[^>]*(?<!/)>')


class Layout:
    """Where the wanted columns lie in the records below a header."""

    def __init__(
        self, header: HeaderRow, rows: list[Row], place: Numbered, request: Request, sep: str | None = None
    ) -> None:
        """`rows` are the first of the file, and `place` names them."""
        check_width(len(header.cells), place(max(header.position, 0)))
        picked = picked_columns(header, rows, place, request)
        self.names = [name for name, _ in picked]
        self.positions = np.array([position for _, position in picked], np.int32)
        # A repeat of the header is known by its last names and its first.
        order = np.argsort(-self.positions).tolist() if header.position >= 0 else []
        headings = [(column, picked[column][1]) for column in order[:20] + order[20:][-1:]]
        headings = [(column, at) for column, at in headings if header.cells[at]]
        telling = any(len(header.cells[at]) > 1 and not is_number(header.cells[at]) for _, at in headings)
        self._headings = [
            (column, at, header.cells[at]) for column, at in headings if telling and headings[1:]
        ]
        self._model = "the header" if header.position >= 0 else "the first row"
        self._labels = [position for name, position in picked if name in request.labels]
        self._least, self._most = header.width, len(header.cells)
        self.first_row = first_row_of_data(header, rows, place, request, self._labels)
        self._sep, self._decimal = sep, None if sep in (",", None) else shown_mark(rows[self.first_row :])

    def cells(self, records: TextRows, *, last: bool) -> Cells:
        """`last` says that the records end the table."""
        records = without_total(records, self._labels) if last else records
        self._check_lengths(records)
        # One gather serves all columns, for tables may be thousands wide.
        text = np.frombuffer(records.cells.buffers()[2] or b"", np.uint8)
        gathered = tokenize.gather_columns(text, records.text_offsets(), records.offsets, self.positions)
        return self._as_cells(gathered, records.place)

    def regular_cells(self, block: TextBlock) -> Cells | None:
        """The `cells` of a block, sooner, if its lines are regular."""
        if block.quote != '"' or (block.last and may_end_in_total(block)):
            return None
        try:
            gathered = tokenize.regular_columns(
                block.data, ord(self._sep or ","), self._least, self._most, self.positions
            )
        except UnicodeError:
            return None  # the tokeniser names the line
        if gathered is None:
            return None
        return self._as_cells(gathered, Numbered(f"{block.name}, line", block.first))

    def _as_cells(self, gathered: tuple[Array | None, Codes, Array], place: Numbered) -> Cells:
        n_cells = len(gathered[1]) - 1
        buffers = [None if array is None else pa.py_buffer(array) for array in gathered]
        taken, n = pa.Array.from_buffers(pa.string(), n_cells, buffers), n_cells // max(len(self.names), 1)
        columns = [taken.slice(at * n, n) for at in range(len(self.names))]
        cells = Cells(pa.Table.from_arrays(columns, self.names), place, True, self._sep, self._decimal)
        headings = ((at, columns[column], name) for column, at, name in self._headings)
        return cells.filter(~repeats_header(headings, n)) if self._headings else cells

    def _check_lengths(self, records: TextRows) -> None:
        offsets, text_offsets = records.offsets, records.text_offsets()
        lengths = np.diff(offsets)
        ragged, long = lengths < self._least, np.flatnonzero(lengths > self._most)
        # Trailing separators do no harm.
        ragged[long] = text_offsets[offsets[long + 1]] > text_offsets[offsets[long] + self._least]
        if ragged.any():
            row = int(ragged.argmax())
            shown = (self._sep or ",").join(records.after(row).rows(1)[0])
            raise InputError(
                f"{records.place(row)}: {self._model} has {self._least} cells, but this row has "
                f"{lengths[row]} ({shown[:80]!r}). Give each row a cell for each column, and put quotes "
                f"around a cell that holds {self._sep!r}; if that is not the separator, give "
                f"{option('sep')}. Pass over lines above the table with {option('skip_rows')}, and delete "
                "any below it. A file with a basket a line is no table: read it as baskets."
            )


def picked_columns(header: HeaderRow, rows: list[Row], place: Numbered, request: Request) -> Picked:
    """Each wanted column's name and position. If the header was a guess, doubts about it are voiced."""
    guessed = request.options.header is None
    try:
        picked = request.pick(header.names, place(max(header.position, 0)))
    except InputError as error:
        raise InputError(f"{error}{advice_on_header(header, rows, place) if guessed else ''}") from None
    if guessed:
        warn_if_unsure(header, rows, place)
    return picked


def text_tasks(file: TextFile, request: Request) -> Iterator[Task]:
    start = sniff_table(file.sample(SAMPLE_ROWS), file.sep, request)
    layout = Layout(start.header, start.rows, start.records.place, request, start.sep)
    # Lines are dropped up to the last that the sample shows to start a record.
    top = min(layout.first_row, len(start.records) - 1)
    file.skip_to(start.records.place.number(top))
    size = min(_BLOCK_BYTES_PER_COLUMN * len(layout.names), _LARGEST_BLOCK)
    for number, block in enumerate(file.blocks(start.sep, size)):
        yield partial(_cells, block, start.sep, layout, 0 if number else layout.first_row - top)


def _cells(block: TextBlock, sep: str, layout: Layout, headings: int) -> Cells:
    regular = None if headings else layout.regular_cells(block)
    return regular or layout.cells(block.split(sep).after(headings), last=block.last)


def sheet_tasks(file: OpenFile, request: Request) -> Iterator[Task]:
    records, merged, others = read_sheet(file, request.options)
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
    summed = {at for name, at in zip(layout.names, layout.positions, strict=True) if name in request.summed}
    merged = [each for each in merged if each.column not in summed]
    yield partial(layout.cells, _filled_down(records.after(layout.first_row), merged), last=True)


class Merged(NamedTuple):
    """A cell that is merged over a sheet's rows `first` to `last`, which count from 1."""

    column: int
    first: int
    last: int


def _filled_down(records: TextRows, merged: list[Merged]) -> TextRows:
    """A sheet stores a merged cell's value in its first row only."""
    if not merged:
        return records
    numbers = np.array([records.place.number(row) for row in range(len(records))])
    sources = np.arange(len(records.cells))
    for column, first, last in merged:
        start, stop = numbers.searchsorted([first, last + 1])
        if start < stop and numbers[start] == first:
            sources[records.offsets[start:stop] + column] = records.offsets[start] + column
    return replace(records, cells=records.cells.take(arrow_integers(sources)))


def read_sheet(file: OpenFile, options: ReadOptions) -> tuple[TextRows, list[Merged], list[str]]:
    """The rows that are not blank, all of one length; the merged cells; and the other visible sheets."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    data = io.BytesIO(file.read())
    try:
        # The old format cannot be large. Merged cells take a second pass, which most sheets are spared.
        may_merge = data.getvalue().startswith(b"\xd0\xcf") or _look_through(data, file.name)
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
        name = _find_sheet(book.sheet_names, visible or book.sheet_names, options.sheet, file.name)
        content = book.get_sheet_by_name(name, load_merged_cells=may_merge)
        values, ranges = content.to_python(), content.merged_cell_ranges if may_merge else []
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(
            f"{file.name}: this is no workbook, or it is cut off, damaged or has a password ({error})."
        ) from None
    (top, left), width = content.start or (0, 0), len(values[0]) if values else 0
    merged = [
        Merged(column - left, first + 1, last + 1)
        for (first, column), (last, _) in ranges
        if first < last and 0 <= column - left < width
    ]
    values, top = values[max(options.skip_rows - top, 0) :], max(top, options.skip_rows)
    rows = [list(map(_as_text, row)) if row.count("") < len(row) else [] for row in values]
    steps = np.flatnonzero([any(row) for row in rows]).astype(np.int32)
    cells = pa.array([cell for step in steps for cell in rows[step]], pa.string())
    offsets = np.arange(len(steps) + 1, dtype=np.int32) * width
    place = Numbered(f"{file.name}, sheet {name!r}, row", top + 1, steps)
    return TextRows(cells, offsets, place), merged, [other for other in visible if other != name]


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


def _look_through(data: IO[bytes], place: str) -> bool:
    """Whether any cells are merged. Refuses a workbook that is too large.

    The reader fills the whole rectangle between a sheet's cells, and aborts if memory runs out.
    """
    has_merged = False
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
                    rows, columns, merges = _extent(xml)
                has_merged |= merges
                if rows * columns > MAX_SHEET_CELLS:
                    raise LimitError(
                        f"{place}: a sheet reaches row {rows:,} and column {columns:,}, past the limit of "
                        f"{MAX_SHEET_CELLS:,} cells. Delete stray cells far from the table, or use CSV."
                    )
    return has_merged


def _extent(xml: IO[bytes]) -> tuple[int, int, bool]:
    """The last row and column with content, and whether cells are merged. Columns up to Z count as 26."""
    rows, columns, merges, tail = 0, 26, False, b""
    while chunk := xml.read(1 << 22):
        text, tail = tail + chunk, chunk[-256:]
        merges = merges or b"mergeCell " in text
        rows = max([rows, *map(int, _FILLED_ROW.findall(text))])
        for letters in set(_FILLED_FAR_CELL.findall(text)):
            columns = max(
                columns, sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1]))
            )
    return rows, columns, merges
