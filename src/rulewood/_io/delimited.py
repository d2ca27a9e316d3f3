"""Records under a header to columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Cells, Numbered, Request, Task
from rulewood._io.sniff import (
    SAMPLE_ROWS,
    Header,
    Row,
    advice_on_header,
    find_header,
    heading_records,
    shown_mark,
    warn_if_unsure,
    without_headers,
    without_total,
)
from rulewood._io.tokenize import TextBlock, TextFile, TextRows
from rulewood._kernels.text import tokenize
from rulewood._runtime.arrays import Array, Codes
from rulewood._runtime.errors import InputError, LimitError, by_interface, option

MAX_COLUMNS = 200_000


class Layout:
    """Where the wanted columns lie in the records below a header."""

    def __init__(
        self, header: Header, rows: list[Row], place: Numbered, request: Request, sep: str | None = None
    ) -> None:
        """`rows` are the first of the file, and `place` names them."""
        check_width(len(header.cells), place(max(header.position, 0)))
        picked = picked_columns(header, rows, place, request)
        self.names = [name for name, _ in picked]
        self._positions = np.array([position for _, position in picked], np.int32)
        headings = (
            (column, header.cells[picked[column][1]]) for column in np.argsort(-self._positions).tolist()
        )
        self._headings = [(column, name) for column, name in headings if name and header.position >= 0]
        self._model = "the header" if header.position >= 0 else "the first row"
        self._labels = [position for name, position in picked if name in request.labels]
        self._least, self._most = header.width, len(header.cells)
        self._sep, self._decimal = (
            sep,
            shown_mark(rows[header.position + 1 :]) if sep not in (",", None) else None,
        )

    def cells(self, records: TextRows, *, last: bool) -> Cells:
        """`last` says that the records end the table."""
        records = without_total(records, self._labels) if last else records
        self._check_lengths(records)
        # One gather serves all columns, for tables may be thousands wide.
        text = np.frombuffer(records.cells.buffers()[2] or b"", np.uint8)
        gathered = tokenize.gather_columns(text, records.text_offsets(), records.offsets, self._positions)
        return self._as_cells(gathered, records.place)

    def regular_cells(self, block: TextBlock) -> Cells | None:
        """The `cells` of a block in mid-table, sooner, if its lines are regular."""
        gathered = tokenize.regular_columns(
            block.data, ord(self._sep or ","), self._least, self._most, self._positions
        )
        if gathered is None:
            return None
        block.check_encoding()
        return self._as_cells(gathered, Numbered(f"{block.name}, line", block.first))

    def _as_cells(self, gathered: tuple[Array | None, Codes, Array], place: Numbered) -> Cells:
        n_cells = len(gathered[1]) - 1
        buffers = [None if array is None else pa.py_buffer(array) for array in gathered]
        taken, n = pa.Array.from_buffers(pa.string(), n_cells, buffers), n_cells // max(len(self.names), 1)
        table = pa.Table.from_arrays([taken.slice(at * n, n) for at in range(len(self.names))], self.names)
        return without_headers(Cells(table, place, True, self._sep, self._decimal), self._headings)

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
                f"{option('sep')}. Pass over lines above the table with {option('skip_rows')}. A file with a "
                "basket a line is "
                + by_interface("for from_baskets.", "read without --transaction, --onehot or --table.")
            )


def picked_columns(
    header: Header, rows: list[Row], place: Numbered, request: Request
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


def check_width(columns: int, place: str) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(
            f"{place}: {columns:,} columns are more than the limit of {MAX_COLUMNS:,}. Data this wide is "
            "better kept as baskets or as a log."
        )


SEPARATORS = ",;\t|"
_ALIGNED_NUMBERS = re.compile(r"[-\d.?]+  +[-\d.?]+")
# Work per column and block is done in Python, so wide tables take larger blocks.
_BLOCK_BYTES_PER_COLUMN = 2048
_LARGEST_BLOCK = 32 << 20


@dataclass(frozen=True)
class TableStart:
    """The first rows as one separator splits them."""

    sep: str
    records: TextRows
    rows: list[Row]
    header: Header
    quotes_fit: bool

    def is_likely(self) -> bool:
        return self._is_split() and (self.quotes_fit or self.header.hints_found > 0)

    def _is_split(self) -> bool:
        """A header may name only its first column, as "name,,," does."""
        return self.header.width > 1 or (
            len(self.header.cells) > 1 and any(any(row[1:]) for row in self.rows)
        )

    def merit(self) -> tuple[float, ...]:
        header = self.header
        fit = header.fit(self.rows)
        return header.hints_found, self._is_split(), fit, self.quotes_fit, -header.position, header.width


def table_start(file: TextFile, request: Request) -> TableStart:
    """The separator and the header, unless the user gave them."""
    sample = file.sample(SAMPLE_ROWS)
    reading = _read(sample, file.sep, request) if file.sep else _best_reading(sample, request)
    if reading is None:
        sample.split(file.sep or ",")
        skipped = f" below the lines that {option('skip_rows')} passes over" * bool(request.options.skip_rows)
        raise InputError(f"{file.name}: the file is empty{skipped}; a table needs at least one line.")
    return reading


def text_tasks(file: TextFile, request: Request) -> Iterator[Task]:
    reading = table_start(file, request)
    place, header = reading.records.place, reading.header
    file.skip_to(place.number(max(header.position, 0)))
    layout = Layout(header, reading.rows, place, request, reading.sep)
    headings = heading_records(reading.records, reading.rows, header)
    size = min(_BLOCK_BYTES_PER_COLUMN * len(layout.names), _LARGEST_BLOCK)
    for number, block in enumerate(file.blocks(reading.sep, size)):
        yield partial(_cells, block, reading.sep, layout, 0 if number else headings)


def _cells(block: TextBlock, sep: str, layout: Layout, headings: int) -> Cells:
    regular = None if headings or block.last else layout.regular_cells(block)
    return regular or layout.cells(block.split(sep).after(headings), last=block.last)


def _best_reading(sample: TextBlock, request: Request) -> TableStart | None:
    text = sample.decode()
    candidates = [sep for sep in SEPARATORS if sep in text]
    readings = [reading for sep in candidates if (reading := _read(sample, sep, request))]
    if not any(map(TableStart.is_likely, readings)):
        readings += filter(None, [_read_without_separators(sample, candidates, request)])
        return max(readings, key=TableStart.merit, default=None)
    best, *others = sorted(readings, key=TableStart.merit, reverse=True)
    if others and others[0].merit() == best.merit():
        raise InputError(
            f"{sample.name}: both {best.sep!r} and {others[0].sep!r} split the lines into columns. Say which "
            f"is the separator, as in {option('sep', best.sep)}."
        )
    if best.sep == "\t" and all(_ALIGNED_NUMBERS.match(row[0]) for row in best.rows):  # a tab among blanks
        spaced = _read(sample, " ", request)
        return spaced if spaced and len({*map(len, spaced.rows)}) == 1 else best
    return best


def _read_without_separators(sample: TextBlock, present: list[str], request: Request) -> TableStart | None:
    """Columns set apart by blanks, or else a single column."""
    single = _read(sample, next((sep for sep in SEPARATORS if sep not in present), "\n"), request)
    spaced = _read(sample, " ", request)
    if single is None or spaced is None:
        return single
    if spaced.header.hints_found != single.header.hints_found:
        return max(single, spaced, key=TableStart.merit)
    regular = spaced.header.position <= 0 and spaced.header.fit(spaced.rows) == 1
    return spaced if regular and spaced.header.width > 2 else single


def _read(sample: TextBlock, sep: str, request: Request) -> TableStart | None:
    records, bad_line = sample.try_split(sep)
    if not len(records):
        return None
    if sep != " ":
        check_width(int(np.diff(records.offsets).min()), sample.name)
    rows = records.rows(SAMPLE_ROWS)
    header = find_header(rows, request.hints, request.options.header)
    if header.position >= 0 and _has_row_names(sample, sep, rows):
        header = replace(find_header(rows[:1], request.hints), cells=["", *rows[0]])
    return TableStart(sep, records, rows, header, bad_line is None)


def _has_row_names(sample: TextBlock, sep: str, rows: list[Row]) -> bool:
    """R writes a name before each row, and no cell above those. Unless they are quoted or count from 1,
    the rows are taken to be ragged."""
    header, body = rows[0], rows[1:]
    if not all(len(row) == len(header) + 1 for row in body) or not any(row[-1] for row in body):
        return False
    names = [row[0] for row in body]
    quoted = re.match(rb'"[^\r\n]*[\r\n]+"', sample.data) is not None
    counting = names == [str(number + 1) for number in range(len(names))]
    # Between commas, an extra cell is more likely the half of a decimal number.
    split_number = sep == "," and all(row[-1].isdigit() and row[-2].isdigit() for row in body)
    if quoted:
        return len(set(names)) == len(names) and (counting or len(header) > 1)
    return counting and not split_number and len(header) > 2
