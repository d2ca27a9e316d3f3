"""Tables in delimited text or a sheet: the records below the header, as columns."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Cells, Chosen, Numbered, Request, Task
from rulewood._io.sniff import (
    SAMPLE_ROWS,
    HeaderRow,
    Row,
    advice_on_header,
    check_width,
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
from rulewood._runtime.arrays import Array, Codes
from rulewood._runtime.errors import InputError, option

# Work per column and block is done in Python, so wide tables take larger blocks.
_BLOCK_BYTES_PER_COLUMN = 2048
_LARGEST_BLOCK = 32 << 20


class Layout:
    """Where the wanted columns lie in the records below a header."""

    def __init__(
        self, header: HeaderRow, rows: list[Row], place: Numbered, request: Request, sep: str | None = None
    ) -> None:
        """`rows` are the first of the file, and `place` names them."""
        check_width(len(header.cells), place(max(header.position, 0)))
        picked = picked_columns(header, rows, place, request)
        self.names = [name for name, _ in picked]
        self._positions = np.array([position for _, position in picked], np.int32)
        # A repeat of the header is known by its last names and its first.
        order = np.argsort(-self._positions).tolist() if header.position >= 0 else []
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
        gathered = tokenize.gather_columns(text, records.text_offsets(), records.offsets, self._positions)
        return self._as_cells(gathered, records.place)

    def regular_cells(self, block: TextBlock) -> Cells | None:
        """The `cells` of a block, sooner, if its lines are regular."""
        if block.quote != '"' or (block.last and may_end_in_total(block)):
            return None
        try:
            gathered = tokenize.regular_columns(
                block.data, ord(self._sep or ","), self._least, self._most, self._positions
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
        if self._headings and (repeats := repeats_header(headings, n)).any():
            rows = np.flatnonzero(~repeats)
            return replace(cells, table=cells.table.take(rows), place=Chosen(place, rows))
        return cells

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


def picked_columns(
    header: HeaderRow, rows: list[Row], place: Numbered, request: Request
) -> list[tuple[str, int]]:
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
