"""Records under a header to columns."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import contiguous
from rulewood._runtime.errors import InputError, LimitError
from rulewood._tables.cells import Cells, Chosen
from rulewood._tables.header import Header, is_number, warn_if_data
from rulewood._tables.options import Request
from rulewood._tables.records import Records

MAX_COLUMNS = 200_000


@dataclass(frozen=True)
class Layout:
    """Where the wanted columns lie in records of `least` to `most` cells."""

    names: list[str]
    positions: list[int]
    headings: list[str]
    least: int
    most: int
    sep: str | None

    @classmethod
    def of(cls, header: Header, request: Request, place: str, sep: str | None = None) -> "Layout":
        check_width(len(header.cells), place)
        picked = request.pick(header.names, place)
        warn_if_data(header, place)
        names, positions = [name for name, _ in picked], [position for _, position in picked]
        return cls(
            names,
            positions,
            [header.cells[position] for position in positions],
            header.width,
            len(header.cells),
            sep,
        )

    def cells(self, records: Records) -> Cells:
        starts, ends = records.offsets[:-1], records.offsets[1:]
        self._check_lengths(records)
        # One gather serves all columns, for tables may be thousands wide.
        wanted = starts + np.array(self.positions, np.int32)[:, None]
        present = wanted < ends
        wanted *= present
        text_offsets = records.text_offsets()
        present &= text_offsets[1:][wanted] > text_offsets[wanted]
        validity = pa.py_buffer(np.packbits(present, bitorder="little"))
        taken = records.cells.take(
            pa.Array.from_buffers(pa.int32(), wanted.size, [validity, pa.py_buffer(wanted)])
        )
        columns = [taken.slice(column * len(records), len(records)) for column in range(len(self.names))]
        return self._without_headers(
            Cells(pa.Table.from_arrays(columns, self.names), records.place, True, self.sep)
        )

    def _without_headers(self, cells: Cells) -> Cells:
        """Files joined end to end repeat their header."""
        named = [(column, name) for column, name in enumerate(self.headings) if name]
        if len(named) < 2 or all(len(name) == 1 or is_number(name) for _, name in named):
            return cells
        repeats = np.ones(len(cells.table), bool)
        for column, name in sorted(named, key=lambda pair: -self.positions[pair[0]]):
            text = contiguous(cells.table.column(column))
            first = self.positions[column] == 0
            same = pc.equal(pc.utf8_ltrim(text, "\ufeff") if first else text, name)
            if not same.true_count:
                return cells
            repeats &= same.fill_null(False).to_numpy(zero_copy_only=False)
        return replace(
            cells, table=cells.table.filter(~repeats), place=Chosen(cells.place, np.flatnonzero(~repeats))
        )

    def _check_lengths(self, records: Records) -> None:
        lengths = np.diff(records.offsets)
        ragged = lengths < self.least
        if (long := np.flatnonzero(lengths > self.most)).size:  # trailing separators do no harm
            text_offsets = records.text_offsets()
            ragged[long] = (
                text_offsets[records.offsets[long + 1]] > text_offsets[records.offsets[long] + self.least]
            )
        if ragged.any():
            row = int(ragged.argmax())
            shown = (self.sep or ",").join(records.after(row).rows(1)[0])
            raise InputError(
                f"{records.place(row)}: the header has {self.least} cells, but this row has {lengths[row]} "
                f"({shown[:80]!r}). Give each row a cell for each column, and put quotes around a cell that "
                f"holds {self.sep!r}; if that is not the separator, give sep= (--sep). A file with a basket "
                "a line is for from_baskets."
            )


def check_width(columns: int, place: str) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(
            f"{place}: {columns:,} columns are more than the limit of {MAX_COLUMNS:,}. Data this wide is "
            "better kept as baskets or as a log."
        )
