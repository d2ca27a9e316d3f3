"""Any source to `Cells`, in batches or whole."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, islice
from operator import call
from typing import Literal, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import (
    Cells,
    Picked,
    Places,
    ReadOptions,
    Request,
    Task,
    folded,
    sep_of_both,
    stand_in_name,
)
from rulewood._io.column_types import type_columns
from rulewood._io.delimited import sheet_tasks, text_tasks
from rulewood._io.files import OpenFile, list_files, open_file
from rulewood._io.frames import frame_places, frame_tasks, frame_to_arrow, is_frame
from rulewood._io.numbering import in_one_type
from rulewood._io.partitions import FileInFolder, with_folder_columns
from rulewood._io.tokenize import TextFile
from rulewood._io.typed_files import arff_tasks, json_lines_tasks, parquet_tasks
from rulewood._runtime.arrays import contiguous
from rulewood._runtime.errors import InputError, silenced, warn
from rulewood._runtime.job import Job

Result = TypeVar("Result")


def read_table(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    sep: str | None = None,
    encoding: str = "utf-8",
    sheet: int | str = 0,
    header: bool | None = None,
    skip_rows: int = 0,
    decimal: Literal[".", ","] | None = None,
    date_format: str | None = None,
    missing: str | Sequence[str] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pa.Table:
    """Read a table as the typed `pyarrow.Table` that `from_table` and the trees use.

    Columns of a text file or a sheet become integers, floats, dates, timestamps or trimmed text, and a
    missing cell is null. Codes with leading zeros stay text. Parquet, ARFF and JSON Lines files keep their
    own types.

    Parameters
    ----------
    path : path or list of paths
        A delimited, ARFF or JSON Lines file (also .gz, .bz2 or .zst), a Parquet file or an xlsx workbook; a
        list or a folder of files with the same columns; or "-" for standard input.
    sep : str, optional
        The separator of a text file. By default it is found from the file.
    encoding : str, default "utf-8"
        The encoding of a text file.
    sheet : int or str, default 0
        The name of a workbook's sheet, or its position from 0 among the visible ones.
    header : bool, optional
        True if the first row names the columns. False if none does: they are then ``column_1``,
        ``column_2`` and so on. By default the header is found, below any titles.
    skip_rows : int, default 0
        The lines to pass over at the top of each file.
    decimal : {".", ","}, optional
        The decimal mark. By default it is found from the numbers.
    date_format : str, optional
        A `strptime` pattern, such as ``%d/%m/%Y``, for dates that could be read two ways.
    missing : list of str, optional
        The spellings of a missing cell, besides an empty one. By default ``?``, ``\\N``, and ``NA`` without
        quotes.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    pyarrow.Table
        The rows of all the files, in order.

    Raises
    ------
    InputError
        The file is missing, damaged or ragged. The message names the file and the line.

    Warns
    -----
    RulewoodWarning
        The header or a spelling is in doubt, or a column holds numbers but for a few cells or a unit.

    Examples
    --------
    >>> import rulewood as rw
    >>> from pathlib import Path
    >>> _ = Path("prices.csv").write_text("drink;price\\ntea;2,5\\nmilk;?\\n")
    >>> rw.read_table("prices.csv").to_pydict()
    {'drink': ['tea', 'milk'], 'price': [2.5, None]}
    """
    with Job("reading", n_jobs, progress) as job:
        return load_table(path, ReadOptions.among(locals()), job=job)


def load_table(
    source: object, options: ReadOptions, *, hints: Sequence[str] = (), job: Job | None = None
) -> pa.Table:
    """The typed table of a path or a frame."""
    cells = read_cells(source, options, hints=hints, job=job)
    table = type_columns(cells, options, job=job)
    if cells.untyped and table.num_columns and table.field(-1).type == pa.string():
        _warn_of_full_stops(table.column(-1), table.field(-1).name)
    return table


def _warn_of_full_stops(last: pa.ChunkedArray, name: str) -> None:
    """C4.5 lets a record end in a full stop, and its test files often do where its data files do not."""
    stopped = pc.ends_with(last, ".")
    if 0 < pc.sum(stopped, min_count=0).as_py() < len(last) and len(labels := last.unique()) < 1000:
        known = set(labels.to_pylist())
        if twin := next((label for label in labels.to_pylist() if f"{label}." in known), None):
            warn(
                f"column {name!r} has both {twin!r} and {twin + '.'!r}, which are read as two values. If "
                "they are one, delete the full stops at the ends of the lines."
            )


def read_cells(
    source: object, options: ReadOptions, *, hints: Sequence[str] = (), job: Job | None = None
) -> Cells:
    """Every column. The header is the line that holds most of `hints`, if any line holds one.

    A column with values but no name, such as row names, is called "column_1", by its position.
    """
    if is_frame(source):
        options.refuse_line_options("a frame")
        return Cells(frame_to_arrow(source), frame_places())
    batches = list(read_batches(source, Request(options, hints=hints), job))
    places = Places()
    for batch in batches:
        places.add(batch.place, len(batch.table))
    table = _joined([batch.table for batch in batches])
    if batches[0].untyped:
        table = table.select(
            [at for at, name in enumerate(table.column_names) if not _is_void(table, at, name)]
        )
    untyped, sep = any(batch.untyped for batch in batches), reduce(sep_of_both, (b.sep for b in batches))
    return replace(batches[0], table=table, place=places, untyped=untyped, sep=sep)


def _is_void(table: pa.Table, position: int, name: str) -> bool:
    """Trailing separators make columns with neither name nor values."""
    return name == stand_in_name(position) and table[position].null_count == len(table)


def read_header(source: object, options: ReadOptions) -> list[str]:
    """The names of the first file's columns, or of a frame's. No row is converted, and nothing is said."""
    names: list[str] = []

    def pick_none(found: Sequence[str], _: str) -> Picked:
        names.extend(found)
        return []

    with silenced():
        next(request_tasks(source, Request(options, (), picker=pick_none)))
    return names


def _joined(tables: list[pa.Table]) -> pa.Table:
    first = tables[0]
    if all(table.schema == first.schema for table in tables[1:]):
        return pa.concat_tables(tables) if len(tables) > 1 else first
    by_column = zip(*(table.columns for table in tables), strict=True)
    columns = [in_one_type(list(map(contiguous, pieces))) for pieces in by_column]
    return pa.Table.from_arrays(columns, first.column_names, metadata=first.schema.metadata)


def request_tasks(source: object, request: Request) -> Iterator[Task]:
    """A task for each batch of the requested columns, under the requested names. There is at least one."""
    if is_frame(source):
        yield from frame_tasks(source, request)
        return
    for path in list_files(source):
        with open_file(path) as file:
            if isinstance(path, FileInFolder) and path.folder_values and request.folder_columns:
                yield from with_folder_columns(partial(table_tasks, file), request, path.folder_values)
            else:
                yield from table_tasks(file, request)


def run_tasks(tasks: Iterator[Callable[[], Result]], job: Job | None) -> Iterator[Result]:
    """The results in order. A single batch is read without threads."""
    first = list(islice(tasks, 2))
    every = chain(first, tasks)
    return job.stream(call, every) if job and len(first) == 2 else map(call, every)


def table_tasks(file: OpenFile, request: Request) -> Iterator[Task]:
    match file.format():
        case "parquet":
            return parquet_tasks(file, request)
        case "workbook":
            return sheet_tasks(file, request)
        case "arff":
            return arff_tasks(file, request)
        case "jsonl":
            return json_lines_tasks(file, request)
    return text_tasks(TextFile(file, request.options), request)


def read_batches(source: object, request: Request, job: Job | None) -> Iterator[Cells]:
    """In bounded memory, with the first file's columns; others may order and capitalise them differently."""
    names: list[str] | None = None
    for batch in run_tasks(request_tasks(source, request), job):
        own = batch.table.column_names
        names = own if names is None and own else names
        if own == names:
            yield batch
        elif names is not None and len(batch.table):
            yield replace(batch, table=_with_columns(batch, names))
    if names is None:
        yield batch


def _with_columns(batch: Cells, names: list[str]) -> pa.Table:
    """A column without a name need not be in every file, unless it has values that would be lost."""
    table = batch.table
    empty = pa.nulls(len(table), pa.string())
    columns = {name: empty for at, name in enumerate(names) if name == stand_in_name(at)}
    columns |= {
        folded(name): table[at] for at, name in enumerate(table.column_names) if not _is_void(table, at, name)
    }
    if odd := sorted(set(columns).symmetric_difference(map(folded, names))):
        raise InputError(
            f"{batch.place(0)}: files read together need the same columns, but only one of this file and the "
            f"first has {', '.join(map(repr, odd[:10]))}."
        )
    return pa.Table.from_arrays([columns[folded(name)] for name in names], names)
