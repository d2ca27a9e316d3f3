"""Rows that stand in a table without being data: units, a total, or the header again."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from rulewood._io.core.cells import Cells, Chosen
from rulewood._io.text.detect_header import Header
from rulewood._io.text.header_evidence import Row, is_number
from rulewood._io.text.text_rows import TextRows
from rulewood._runtime.arrays import contiguous
from rulewood._runtime.errors import warn

_UNIT = re.compile(r"\(\D+\)|\[\D+\]")
_RULED = re.compile(r"[-:+= ]*")
_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum):?")


def heading_records(records: TextRows, rows: Sequence[Row], header: Header) -> int:
    """The records from the header to the data: two if a row of units, or a ruled line, is between."""
    if header.position < 0:
        return 0
    below = rows[header.position + 1 :]
    wordless = [all(_UNIT.fullmatch(cell) or _RULED.fullmatch(cell) for cell in row) for row in below]
    dashes_are_values = any("-" in row for row in below[1:])
    if len(below) < 2 or not wordless[0] or any(wordless[1:]) or dashes_are_values:
        return 1
    # "+" and "(none)" are values too: a line is longer, and a unit stands above numbers.
    if not any(
        (top and any(map(is_number, values))) or (len(top) > 1 and _RULED.fullmatch(top))
        for top, *values in zip(*below, strict=False)
    ):
        return 1
    warn(f"{records.place(header.position + 1)} holds units or dashes, not data, and is left out.")
    return 2


def without_total(records: TextRows, labels: Sequence[int]) -> TextRows:
    """A last row that starts with "Total", and has gaps that the row above has not, is a sheet's sum.

    `labels` are the positions of a log's id and item: a row that has those is data.
    """
    if len(records) < 2:
        return records
    rows = records.after(len(records) - 2).rows(2)
    if labels and all(any(rows[1][position : position + 1]) for position in labels):
        return records
    above, last = ([cell.strip() for cell in row if cell] for row in rows)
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
