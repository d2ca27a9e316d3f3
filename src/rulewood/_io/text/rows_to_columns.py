"""Records under a header to columns."""

import numpy as np
import pyarrow as pa

from rulewood._io.core.cells import Cells, Numbered
from rulewood._io.core.options import Request
from rulewood._io.text.detect_header import Header, advice_on_header, warn_if_unsure
from rulewood._io.text.header_evidence import Row
from rulewood._io.text.non_data_rows import without_headers, without_total
from rulewood._io.text.text_rows import TextBlock, TextRows
from rulewood._kernels.text import gather, regular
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
        self._sep = sep

    def cells(self, records: TextRows, *, last: bool) -> Cells:
        """`last` says that the records end the table."""
        records = without_total(records, self._labels) if last else records
        self._check_lengths(records)
        # One gather serves all columns, for tables may be thousands wide.
        text = np.frombuffer(records.cells.buffers()[2] or b"", np.uint8)
        gathered = gather.columns(text, records.text_offsets(), records.offsets, self._positions)
        return self._as_cells(gathered, records.place)

    def regular_cells(self, block: TextBlock) -> Cells | None:
        """The `cells` of a block in mid-table, sooner, if its lines are regular."""
        gathered = regular.columns(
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
        return without_headers(Cells(table, place, True, self._sep), self._headings)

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
