"""A caller's file, frame or list as rows, before anything is made of their items."""

import json
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import (
    Cells,
    ReadOptions,
    format_of,
    frame_to_arrow,
    is_frame,
    is_paths,
    read_cells,
    read_text,
    rereadable,
)
from rulewood._io.cells import folded, tidy_name
from rulewood._io.files import DATA_SUFFIXES, suffix_of
from rulewood._io.frames import frame_places, library_of
from rulewood._results.header import HEADER_KEY, TableHeader, parsed_header
from rulewood._results.notation import ARROW, Place, excerpt
from rulewood._results.patterns import computed_columns
from rulewood._results.sides import r_table
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.job import Job

# The names that the columns of items have here, in mlxtend and in arules.
ANTECEDENT = ("antecedent", "antecedents", "lhs")
CONSEQUENT = ("consequent", "consequents", "rhs")
RULE = ("rules", "rule")
ITEMS = ("items", "itemsets", "itemset")

_HEADINGS = (*ANTECEDENT, *CONSEQUENT, *RULE, *ITEMS)
_PATTERN = rf"^\s*{{|{ARROW}"
_HEADER_WITHIN = 1 << 14  # characters
# How a spreadsheet saves a line that it held in one cell.
_ONE_QUOTED_CELL = r'^"((?:[^"]|"")*)"$'


@dataclass(frozen=True)
class Listed:
    """A pattern per row: Python objects, or a column of text."""

    rows: list[Any] | pa.Array
    place: Place
    is_text_file: bool = False


@dataclass(frozen=True)
class Tabled:
    """Named columns. Columns of items that Arrow cannot hold are in `objects`, and null in `cells`."""

    cells: Cells
    name: str
    objects: Mapping[str, list[Any]] = field(default_factory=dict)
    header: TableHeader = field(default_factory=TableHeader)


def opened(source: Any, options: ReadOptions, noun: str, job: Job | None) -> Listed | Tabled:
    if isinstance(source, str) and _is_notation(source):
        return _lines(source, "the text")
    if isinstance(source, str | os.PathLike):
        return _file(os.fsdecode(source), options, job)
    if is_paths(source) and all(map(_is_data_file, source)):
        for path in map(os.fsdecode, source):
            if format_of(path) == "text" and read_text(path, options)[-1:] not in "\r\n":
                _refuse_cut_row(read_cells(path, options, hints=_HEADINGS, job=job))
        return Tabled(read_cells(source, options, hints=_HEADINGS, job=job), os.fsdecode(source[0]))
    if isinstance(source, pa.Array | pa.ChunkedArray):
        source = source.to_pylist()
    elif hasattr(type(source), "to_list"):  # one column of pandas or Polars
        source = source.to_list()
    elif (
        isinstance(source, dict)
        and source
        and all(isinstance(level, dict) and isinstance(size, int) for size, level in source.items())
    ):
        source = list(chain.from_iterable(source.values()))  # efficient-apriori's itemsets, by size
    if is_frame(source):
        return _frame(source, "the table", frame_places())
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        raise InputError(f"{noun} are given as a table, a path, a frame or a list, not as {excerpt(source)}.")
    return _objects(list(source), "the list", "the list's row at position {}".format)


def _is_data_file(path: Any) -> bool:
    return suffix_of(os.fsdecode(path)) in DATA_SUFFIXES and os.path.isfile(path)


def _is_notation(text: str) -> bool:
    like_a_path = suffix_of(text) in (*DATA_SUFFIXES, ".json") or os.path.exists(text)
    return bool(re.search(_PATTERN, text)) and not like_a_path


def _objects(rows: list[Any], name: str, place: Place) -> Listed | Tabled:
    if not rows or not all(isinstance(row, dict) for row in rows):
        return Listed(rows, place)
    names = dict.fromkeys(chain.from_iterable(rows))
    return _frame({key: _with_infinities([row.get(key) for row in rows]) for key in names}, name, place)


def _with_infinities(cells: list[Any]) -> list[Any]:
    """JSON has text where a number is infinite."""
    kinds = set(map(type, cells))
    if str not in kinds or kinds.isdisjoint((int, float)):
        return cells
    return [float(cell) if cell in ("inf", "-inf") else cell for cell in cells]


def _frame(frame: Any, name: str, place: Place) -> Tabled:
    objects = {}
    if isinstance(frame, Mapping) or "pandas" in library_of(frame):
        # Arrow takes neither frozensets nor a mix of lists and bare items.
        for key, cells in frame.items():
            python = isinstance(cells, list | tuple) or getattr(cells, "dtype", None) == np.dtype(object)
            if folded(key) in _HEADINGS and python and set(map(type, cells)) - {str, float, type(None)}:
                objects[key] = list(cells)
    if objects:
        frame = {key: pa.nulls(len(cells)) if key in objects else cells for key, cells in frame.items()}
    return Tabled(
        Cells(frame_to_arrow(frame), place), name, {tidy_name(key): cells for key, cells in objects.items()}
    )


def _file(path: str, options: ReadOptions, job: Job | None) -> Listed | Tabled:
    path = rereadable(path)
    form = "folder" if os.path.isdir(path) else format_of(path)
    if suffix_of(path) == ".html":
        raise InputError(
            f"{path} is a report, which is not read back. Write the table as .csv or .parquet too."
        )
    text = read_text(path, options) if form == "text" else None
    if text is not None and (rows := _text_file(path, text, options)) is not None:
        return rows
    unfinished, text = text is not None and text[-1] not in "\r\n", None  # it is read again, as cells
    cells = read_cells(path, options, hints=_HEADINGS, job=job)
    if unfinished:
        _refuse_cut_row(cells)
    table = cells.table
    if form == "workbook" and table.num_columns == 1 and re.search(_PATTERN, first := table.column_names[0]):
        rows = pa.chunked_array([[first], *table[0].chunks], pa.string())
        return Listed(rows, lambda row: cells.place(row - 1) if row else f"{path}, first row")
    stated = (
        _sheet_header(path) if form == "workbook" else (table.schema.metadata or {}).get(HEADER_KEY.encode())
    )
    return Tabled(cells, path, header=parsed_header(stated, path) if stated else TableHeader())


def _refuse_cut_row(cells: Cells) -> None:
    """A result ends in a line break. An editor may have dropped it, so the last row must show the cut too."""
    table, names = cells.table, cells.table.column_names
    if not (len(table) and "count" in names and "support" in names):
        return
    (last,), name = table[-1:].to_pylist(), names[-1]
    cell, above = last[name] or "", table[:-1]
    whole = above[name].filter(pc.starts_with(above[name], cell))  # the cells of which this may be the start
    is_start = len(whole) > 0 and cell not in whole.to_pylist()
    if not cell:
        is_cut = len(above) > 0 and not above[name].null_count
    elif name == "n":
        count, support, n = (_number(last[each]) for each in ("count", "support", "n"))
        is_cut = count > 5 * support * n > 0 or n < count or (not count and is_start)
    elif name in computed_columns(names) and not math.isnan(_number(cell[0])):
        is_cut = math.isnan(_number(cell)) or (name.endswith(("p_value", "p_adjusted")) and _number(cell) > 1)
    else:  # a verdict or the name of a group, which the rows with the same n repeat
        same = above[name].filter(pc.equal(above["n"], last["n"])) if "n" in names else whole[:0]
        is_cut = is_start and (name in computed_columns(names) or len(same.unique()) == 1)
    if is_cut:
        raise InputError(
            f"{cells.place(len(table) - 1)}: the file stops in the middle of this row, so it was cut short. "
            "Write or copy it again. If the row is whole, end it with a line break."
        )


def _number(text: str | None) -> float:
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return math.nan


def _text_file(path: str, text: str, options: ReadOptions) -> Listed | Tabled | None:
    """None where the file is a table of several columns."""
    name = "standard input" if path == "-" else path
    if not text or text.isspace():
        warn(f"{name} is empty.")
        return Listed([], str)
    if suffix_of(path) == ".json":
        return _json(text, name)
    if (table := r_table(text)) is not None:
        return Tabled(Cells(table, lambda row: f"{name}, row {row + 1}", untyped=True), name)
    # A header stands above the first line that gives a pattern.
    separators = f'[,;|\t{re.escape(options.sep or "")}]|" '
    for number, line in enumerate(_with_line_feeds(text[:_HEADER_WITHIN]).split("\n"), 1):
        cells = [cell for cell in (cell.strip(' "').lower() for cell in re.split(separators, line)) if cell]
        if len(cells) == 1 and cells[0] in RULE + ITEMS:
            return _lines(text, name, skip=number)
        # A column's name may hold a brace or an arrow too.
        headings, is_rule = set(cells).intersection(_HEADINGS), re.search(ARROW, line)
        known = len(headings) + len({"count", "support"}.intersection(cells))
        if headings and not cells[0].startswith("{") and (known > 1 or not is_rule):
            return None
        if (is_rule or "{" in line) and not line.startswith("#"):
            break
    return _lines(text, name)


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _lines(text: str, name: str, skip: int = 0) -> Listed:
    """All but blank lines and comments. `skip` lines end in the header of a table of one column."""
    lines = pc.split_pattern(pa.array([_with_line_feeds(text)], pa.large_string()), "\n").flatten()[skip:]
    lines = pc.ascii_rtrim(pc.ascii_ltrim(lines, " \t"), " \t,;|")
    skipped = pc.equal(lines, "")
    if pc.starts_with(lines, "#").true_count:
        skipped = pc.match_substring_regex(lines, r"^(#+(\s|$)|$)")
    numbers = np.flatnonzero(pc.invert(skipped))
    lines = lines.take(numbers)
    if pc.starts_with(lines, '"').true_count:
        whole = pc.match_substring_regex(lines, _ONE_QUOTED_CELL)
        if not skip:
            whole = pc.and_(whole, pc.match_substring_regex(lines, rf'^"{{|{ARROW}'))
        inner = pc.replace_substring(pc.replace_substring_regex(lines, _ONE_QUOTED_CELL, r"\1"), '""', '"')
        lines = pc.if_else(whole, inner, lines)
    return Listed(lines, lambda row: f"{name}, line {skip + numbers[row] + 1}", is_text_file=True)


def _sheet_header(path: str) -> str | None:
    try:
        hidden = read_cells(path, ReadOptions(sheet=HEADER_KEY)).table
    except InputError:
        return None
    return "".join(hidden[0].drop_null().to_pylist()) if hidden.column_names == [HEADER_KEY] else None


def _json(text: str, path: str) -> Listed | Tabled:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). If it was cut off, write it again.") from None
    fields = content if isinstance(content, dict) else {"rows": content}
    header = parsed_header(fields[HEADER_KEY], path) if HEADER_KEY in fields else TableHeader()
    rows = fields.get("rows")
    if not isinstance(rows, list):
        raise InputError(f'{path} holds no list of rows. From pandas, write it with orient="records".')

    def place(row: int) -> str:
        return f"{path}, row {row + 1}"

    if rows:
        table = _objects(rows, path, place)
        return replace(table, header=header) if isinstance(table, Tabled) else table
    names = fields.get("columns")
    if not isinstance(names, list):
        return Listed([], place)
    return Tabled(Cells(pa.table({str(name): pa.nulls(0) for name in names}), place), path, header=header)
