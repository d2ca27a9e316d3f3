import csv
import io

import pyarrow as pa
import pyarrow.parquet as pq

from rulewood._tables.cells import Cells
from rulewood._tables.files import list_files, read_text
from rulewood._tables.frames import frame_to_arrow, is_frame
from rulewood._tables.names import find_column
from rulewood._tables.options import ReadOptions
from rulewood._tables.typed import type_columns


def read_table(path, *, sep=None, encoding="utf-8", sheet=0, n_jobs=None, progress=None) -> pa.Table:
    return load_table(path, ReadOptions(sep, encoding, sheet))


def load_table(source, options: ReadOptions, *, hints=(), job=None) -> pa.Table:
    return type_columns(read_cells(source, options, hints=hints))


def read_cells(source, options: ReadOptions, *, hints=(), job=None) -> Cells:
    """Every column. The header is the first line that holds one of `hints`, if any line does.

    A column with no name (row names) is called "column_1", by its position.
    """
    if is_frame(source):
        return Cells(frame_to_arrow(source), lambda row: f"row {row}")
    path = list_files(source)[0]
    if path.endswith(".parquet"):
        return Cells(pq.ParquetFile(path).read(), lambda row: f"{path}, row {row + 1}")
    text = read_text(path, options)
    sep = options.sep or max(",;\t|", key=text.partition("\n")[0].count)
    names, *rows = filter(None, csv.reader(io.StringIO(text, newline=""), delimiter=sep))
    columns = [pa.array([row[i] or None for row in rows], pa.string()) for i in range(len(names))]
    names = [name.strip() or f"column_{i + 1}" for i, name in enumerate(names)]
    return Cells(pa.table(columns, names=names), lambda row: f"{path}, line {row + 2}", True, sep)


def stream_cells(source, columns, options: ReadOptions, *, job=None):
    """Yields `Cells` of the `columns`, in that order and under those names."""
    cells = read_cells(source, options)
    names = [find_column(cells.table.column_names, column) for column in columns]
    yield Cells(cells.table.select(names).rename_columns(list(columns)), cells.place, cells.untyped, cells.sep)
