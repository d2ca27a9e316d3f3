"""JSON Lines: an object a line, whose keys are columns, or an array a line, which is one column of lists."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import Cells, Numbered, Place, Request, Task, folded, stand_in_name
from rulewood._io.column_types import type_columns
from rulewood._io.files import OpenFile
from rulewood._io.frames import column_name, column_to_arrow
from rulewood._io.numbering import clean_text, distinct, values_of
from rulewood._io.spellings import DATE, DATE_FORMATS, Speller, cast_if_plain
from rulewood._io.tokenize import TextBlock, TextFile
from rulewood._runtime.errors import InputError, option, warn

# Arrow recurses through nested values without a limit.
_MOST_BRACKETS = 500
# Some 50 MB are held while a named key is sought, so that a misspelt one is refused in bounded memory.
_SEARCHED_BLOCKS = 24
# Marks a column that mixes numbers with text, such as "inf" or "n/a". It is typed as in a CSV file.
_MIXED = pa.large_string()


def json_lines_tasks(file: OpenFile, request: Request) -> Iterator[Task]:
    """A key that a line leaves out is null there. Named columns must occur within the first blocks."""
    request.options.refuse_no_header(f"the JSON Lines file {file.name}")
    blocks = TextFile(file, request.options).line_blocks()
    first, where = [], file.name
    names: list[str] = []
    for block in blocks:
        first.append(_parsed(block))
        names = list(dict.fromkeys([*names, *first[-1].table.column_names]))
        if request.columns is not None and {*map(folded, request.columns)} <= {*map(folded, names)}:
            break
        if request.columns is not None and len(first) == _SEARCHED_BLOCKS and not block.last:
            where = f"the first {sum(len(cells.table) for cells in first):,} records of {file.name}"
            break
    empty = not any(len(cells.table) for cells in first)  # Spark writes parts without rows
    names = list(request.columns or ()) if empty else names
    picked = [(name, names[position]) for name, position in request.pick(names, where)]
    for name, key in picked:
        if (
            name not in request.labels
            and key in first[0].table.column_names
            and not request.options.date_format
        ):
            _warn_of_text_dates(first[0].table[key], name, first[0].place)
    for cells in first:
        yield partial(_picked, cells, picked, request)
    for block in blocks:
        yield partial(_parsed_and_picked, block, picked, request)


def _parsed_and_picked(block: TextBlock, picked: list[tuple[str, str]], request: Request) -> Cells:
    return _picked(_parsed(block), picked, request)


def _picked(cells: Cells, picked: list[tuple[str, str]], request: Request) -> Cells:
    stored = dict(zip(cells.table.column_names, cells.table.columns, strict=True))
    columns = []
    for name, key in picked:
        column = stored.get(key, pa.chunked_array([pa.nulls(len(cells.table))]))
        if column.type == _MIXED:
            mixed = Cells(
                pa.table({name: column.cast(pa.string())}), cells.place, name not in request.labels, ","
            )
            column = type_columns(mixed, request.options).column(0)
        elif column.type == pa.string() and name not in request.labels:  # JSON writes dates as text
            values, codes = distinct(column)
            column = values_of(cast_if_plain(clean_text(values), DATE), codes)
        columns.append(column)
    return Cells(pa.Table.from_arrays(columns, [name for name, _ in picked]), cells.place)


def _warn_of_text_dates(column: pa.ChunkedArray, name: str, place: Place) -> None:
    """This format is typed batch by batch, where day and month cannot be told apart safely."""
    if column.type != pa.string() or not len(cells := column[:50].combine_chunks().drop_null()):
        return
    kinds, codes = Speller().kinds(cells)
    shared = np.bitwise_and.reduce(kinds[codes])
    patterns = [option("date_format", pattern) for bit, pattern in DATE_FORMATS.items() if shared & bit]
    if patterns and cast_if_plain(clean_text(cells), DATE).type == pa.string():
        warn(
            f"{place(pc.index(column, cells[0]).as_py())}, column {name!r}: {cells[0].as_py()!r:.60} looks "
            f"like a date, but is read as text. Give {' or '.join(patterns)}."
        )


def _parsed(block: TextBlock) -> Cells:
    """Arrow is fast. Python takes what Arrow cannot, such as a mix of types, and names a bad line."""
    lines = pc.ascii_trim_whitespace(
        pc.split_pattern(pa.array([block.decode()], pa.string()), "\n").flatten()
    )
    filled = np.flatnonzero(pc.binary_length(lines).to_numpy()).astype(np.int32)
    lines, place = lines.take(filled), Numbered(f"{block.name}, line", block.first, filled)
    if len(lines) and _suit_arrow(lines):
        with suppress(pa.ArrowException, UnicodeError):
            if len(table := _with_arrow(block)) == len(lines) and not any(
                map(_may_be_rounded, table.columns)
            ):
                return Cells(table, place)
    return Cells(_with_python(lines.to_pylist(), place), place)


def _suit_arrow(lines: pa.Array) -> bool:
    long = lines.filter(pc.greater(pc.binary_length(lines), _MOST_BRACKETS)).to_pylist()
    shallow = all(line.count("[") + line.count("{") <= _MOST_BRACKETS for line in long)
    return shallow and not pc.starts_with(lines, "{").false_count


def _with_arrow(block: TextBlock) -> pa.Table:
    from pyarrow import json as arrow_json

    def read(schema: pa.Schema | None) -> pa.Table:
        reading = arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1)
        return arrow_json.read_json(pa.BufferReader(block.data), reading, arrow_json.ParseOptions(schema))

    table = read(None)
    schema = pa.schema([field.with_type(_without_times(field.type)) for field in table.schema])
    table = table if schema == table.schema else read(schema)
    table.validate(full=True)
    return table


def _without_times(kind: pa.DataType) -> pa.DataType:
    """Arrow takes text that looks like a date for a timestamp, and drops its zone."""
    if pa.types.is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow reads an integer past 64 bits as a float."""
    values = pc.list_flatten(column) if pa.types.is_list(column.type) else column
    return values.type == pa.float64() and (pc.max(pc.abs(values)).as_py() or 0) >= 2**53


def _with_python(lines: list[str], place: Numbered) -> pa.Table:
    rows = []
    for position, line in enumerate(lines):
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it is too long or too deep")
            raise InputError(
                f"{place(position)}: this is not JSON ({reason}). Write one record a line."
            ) from None
        if not isinstance(row, dict | list):
            raise InputError(f"{place(position)}: expected a JSON object or array, not {line!r:.60}.")
        rows.append(row if isinstance(row, dict) else {stand_in_name(0): row})
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    columns = [_column([row.get(name) for row in rows], name) for name in names]
    return pa.Table.from_arrays(columns, list(map(column_name, names)))


def _column(cells: list[Any], name: str) -> pa.ChunkedArray:
    """Values that share no type become text."""
    with suppress(InputError):
        return column_to_arrow(cells, name)
    if all(cell is None or isinstance(cell, list) for cell in cells):
        return column_to_arrow([cell and list(map(_as_text, cell)) for cell in cells], name)
    return column_to_arrow(list(map(_as_text, cells)), name).cast(_MIXED)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
