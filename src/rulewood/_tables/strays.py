"""Rows that stand in a table without being data: units, a total, or the header again."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from rulewood._runtime.arrays import contiguous
from rulewood._runtime.errors import warn
from rulewood._tables.cells import Cells, Chosen
from rulewood._tables.header import Header, Row, is_number
from rulewood._tables.records import Records

_UNIT = re.compile(r"[-:+= ]*|\(\D+\)|\[\D+\]")
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum):?")


def heading_records(records: Records, rows: Sequence[Row], header: Header) -> int:
    """The records from the header to the data: two if a row of units, or a ruled line, is between."""
    below = rows[header.position + 1 :]
    units = [all(map(_UNIT.fullmatch, row)) for row in below]
    dashes_are_values = any("-" in row for row in below[1:])
    if len(below) < 2 or not units[0] or any(units[1:]) or dashes_are_values:
        return 1
    warn(f"{records.place(header.position + 1)} holds units or dashes, not data, and is left out.")
    return 2


def without_total(records: Records) -> Records:
    """A last row that starts with "Total", and has gaps that the row above has not, is a sheet's sum."""
    if len(records) < 2:
        return records
    above, last = ([cell.strip() for cell in row if cell] for row in records.after(len(records) - 2).rows(2))
    if len(last) >= len(above) or not _TOTAL.fullmatch(last[0]) or not all(map(is_number, last[1:])):
        return records
    warn(f"{records.place(len(records) - 1)} is a row of totals, and is left out.")
    return replace(records, offsets=records.offsets[:-1])


def without_headers(cells: Cells, headings: Sequence[tuple[int, str]]) -> Cells:
    """Files joined end to end repeat their header. `headings` are the cells it has in some columns."""
    if len(headings) < 2 or all(len(name) == 1 or is_number(name) for _, name in headings):
        return cells
    repeats = np.ones(len(cells.table), bool)
    for count, (column, name) in enumerate(headings):
        text = contiguous(cells.table.column(column))
        # The file's first column, which comes last, may bring a byte-order mark along.
        same = pc.equal(pc.utf8_ltrim(text, "\ufeff") if count else text, name)
        if not same.true_count:
            return cells
        repeats &= same.fill_null(False).to_numpy(zero_copy_only=False)
    rows = np.flatnonzero(~repeats)
    return replace(cells, table=cells.table.take(rows), place=Chosen(cells.place, rows))
