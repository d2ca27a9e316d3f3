"""Tables in delimited text: the separator, the header, and then the rows block by block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rulewood._io.core.cells import Cells, Task
from rulewood._io.core.options import Request
from rulewood._io.text.detect_header import SAMPLE_ROWS, Header, find_header
from rulewood._io.text.header_evidence import Row
from rulewood._io.text.non_data_rows import heading_records
from rulewood._io.text.rows_to_columns import Layout, check_width
from rulewood._io.text.text_rows import TextBlock, TextRows
from rulewood._io.text.tokenize import TextFile
from rulewood._runtime.errors import InputError, option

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
