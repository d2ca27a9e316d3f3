"""Records under a header to columns."""

import numpy as np
import pyarrow as pa

from rulewood._runtime.errors import InputError, LimitError
from rulewood._tables.core.cells import Cells
from rulewood._tables.core.numbering import spread
from rulewood._tables.core.options import Request
from rulewood._tables.text.detect_header import Header, warn_if_data
from rulewood._tables.text.non_data_rows import without_headers, without_total
from rulewood._tables.text.text_rows import Records

MAX_COLUMNS = 200_000


class Layout:
    """Where the wanted columns lie in the records below a header."""

    def __init__(self, header: Header, request: Request, place: str, sep: str | None = None) -> None:
        check_width(len(header.cells), place)
        picked = request.pick(header.names, place)
        if request.options.header is None:
            warn_if_data(header, place)
        self.names = [name for name, _ in picked]
        self._positions = np.array([position for _, position in picked], np.int32)
        headings = (
            (column, header.cells[picked[column][1]]) for column in np.argsort(-self._positions).tolist()
        )
        self._headings = [(column, name) for column, name in headings if name]
        self._labels = [position for name, position in picked if name in request.labels]
        self._least, self._most = header.width, len(header.cells)
        self._sep = sep

    def cells(self, records: Records, *, last: bool) -> Cells:
        """`last` says that the records end the table."""
        records = without_total(records, self._labels) if last else records
        self._check_lengths(records)
        # One gather serves all columns, for tables may be thousands wide.
        wanted = records.offsets[:-1] + self._positions[:, None]
        present = wanted < records.offsets[1:]
        text_offsets = records.text_offsets()
        present &= text_offsets[1:].take(wanted, mode="clip") > text_offsets.take(wanted, mode="clip")
        wanted[~present] = -1
        taken, n = spread(records.cells, wanted.ravel()), len(records)
        table = pa.Table.from_arrays(
            [taken.slice(column * n, n) for column in range(len(wanted))], self.names
        )
        return without_headers(Cells(table, records.place, True, self._sep), self._headings)

    def _check_lengths(self, records: Records) -> None:
        offsets, text_offsets = records.offsets, records.text_offsets()
        lengths = np.diff(offsets)
        ragged, long = lengths < self._least, np.flatnonzero(lengths > self._most)
        # Trailing separators do no harm.
        ragged[long] = text_offsets[offsets[long + 1]] > text_offsets[offsets[long] + self._least]
        if ragged.any():
            row = int(ragged.argmax())
            shown = (self._sep or ",").join(records.after(row).rows(1)[0])
            raise InputError(
                f"{records.place(row)}: the header has {self._least} cells, but this row has {lengths[row]} "
                f"({shown[:80]!r}). Give each row a cell for each column, and put quotes around a cell that "
                f"holds {self._sep!r}; if that is not the separator, give sep= (--sep). A file with a basket "
                "a line is for from_baskets."
            )


def check_width(columns: int, place: str) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(
            f"{place}: {columns:,} columns are more than the limit of {MAX_COLUMNS:,}. Data this wide is "
            "better kept as baskets or as a log."
        )
