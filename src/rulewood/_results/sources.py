"""Opens the file, frame or list in which rules are given, before anything is made of their items."""

import csv
import io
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

from rulewood._io import Cells, ReadOptions, frame_to_arrow, is_frame, read_cells, read_text
from rulewood._io.cells import folded, tidy_name
from rulewood._io.files import DATA_SUFFIXES, format_of, is_paths, rereadable, suffix_of
from rulewood._io.frames import frame_places, library_of
from rulewood._results.header import HEADER_KEY, TableHeader, parsed_header
from rulewood._results.notation import ARROW, Place, excerpt
from rulewood._results.patterns import computed_columns
from rulewood._runtime.errors import InputError, warn
from rulewood._runtime.job import Job

# The names that the columns of items have here, in mlxtend and in arules.
_ANTECEDENT = ("antecedent", "antecedents", "lhs")
_CONSEQUENT = ("consequent", "consequents", "rhs")
_RULE, _ITEMS = ("rules", "rule"), ("items", "itemsets", "itemset")
LAYOUTS: dict[str, list[list[tuple[str, ...]]]] = {
    "rule": [[_ANTECEDENT, _CONSEQUENT], [_RULE]],
    "itemset": [[_ITEMS]],
}

_HEADINGS = (*_ANTECEDENT, *_CONSEQUENT, *_RULE, *_ITEMS)
_PATTERN = rf"^\s*{{|{ARROW}"
_HEADER_WITHIN = 1 << 14  # characters
# How a spreadsheet saves a line that it held in one cell.
_ONE_QUOTED_CELL = r'^"((?:[^"]|"")*)"$'


@dataclass(frozen=True)
class Source:
    """A table, or a plain list with a pattern in each of its `rows`, whose `cells` then have no column."""

    cells: Cells
    name: str = ""
    header: TableHeader = field(default_factory=TableHeader)
    objects: Mapping[str, list[Any]] = field(default_factory=dict)  # columns that Arrow cannot hold
    rows: list[Any] | pa.Array | None = None
    is_text: bool = False  # whether the rows are the lines of a text


def opened(source: Any, options: ReadOptions, noun: str, job: Job | None) -> Source:
    if isinstance(source, str) and _is_notation(source):
        return _lines(source, "the text")
    if isinstance(source, str | os.PathLike):
        return _file(rereadable(os.fsdecode(source)), options, job)
    if is_paths(source) and all(map(_is_data_file, source)):
        for path in map(os.fsdecode, source):
            if format_of(path) == "text" and read_text(path, options)[-1:] not in "\r\n":
                _refuse_cut_row(read_cells(path, options, hints=_HEADINGS, job=job))
        return Source(read_cells(source, options, hints=_HEADINGS, job=job), os.fsdecode(source[0]))
    if isinstance(source, pa.Array | pa.ChunkedArray):
        source = source.to_pylist()
    elif hasattr(type(source), "to_list"):  # one column of pandas or Polars
        source = source.to_list()
    elif isinstance(source, dict) and source and all(map(_is_level, source.items())):
        source = list(chain.from_iterable(source.values()))
    if is_frame(source):
        return _frame(source, "the table", frame_places())
    if not isinstance(source, Iterable) or isinstance(source, bytes):
        raise InputError(f"{noun} are given as a table, a path, a frame or a list, not as {excerpt(source)}.")
    return _objects(list(source), "the list", "the list's row at position {}".format)


def _is_level(entry: tuple[Any, Any]) -> bool:
    """efficient-apriori gives a dict of itemsets for each size."""
    return isinstance(entry[0], int) and isinstance(entry[1], dict)


def _is_data_file(path: Any) -> bool:
    return suffix_of(os.fsdecode(path)) in DATA_SUFFIXES and os.path.isfile(path)


def _is_notation(text: str) -> bool:
    like_a_path = suffix_of(text) in (*DATA_SUFFIXES, ".json") or os.path.exists(text)
    return bool(re.search(_PATTERN, text)) and not like_a_path


def _listed(rows: list[Any] | pa.Array, place: Place, *, is_text: bool = False) -> Source:
    return Source(Cells(pa.table({}), place), rows=rows, is_text=is_text)


def _objects(rows: list[Any], name: str, place: Place) -> Source:
    if rows and all(isinstance(row, dict) for row in rows):
        keys = dict.fromkeys(chain.from_iterable(rows))
        return _frame({key: _with_infinities([row.get(key) for row in rows]) for key in keys}, name, place)
    are_texts = rows and all(isinstance(row, str) for row in rows)
    return _listed(pa.array(rows, pa.large_string()) if are_texts else rows, place)


def _with_infinities(cells: list[Any]) -> list[Any]:
    """JSON has text where a number is infinite."""
    kinds = set(map(type, cells))
    if str not in kinds or kinds.isdisjoint((int, float)):
        return cells
    return [float(cell) if cell in ("inf", "-inf") else cell for cell in cells]


def _frame(frame: Any, name: str, place: Place) -> Source:
    objects = {}
    if isinstance(frame, Mapping) or "pandas" in library_of(frame):
        # Arrow takes neither frozensets nor a mix of lists and bare items.
        for key, cells in frame.items():
            python = isinstance(cells, list | tuple) or getattr(cells, "dtype", None) == np.dtype(object)
            if folded(key) in _HEADINGS and python and set(map(type, cells)) - {str, float, type(None)}:
                objects[key] = list(cells)
    if objects:
        frame = {key: pa.nulls(len(cells)) if key in objects else cells for key, cells in frame.items()}
    objects = {tidy_name(key): cells for key, cells in objects.items()}
    return Source(Cells(frame_to_arrow(frame), place), name, objects=objects)


def _file(path: str, options: ReadOptions, job: Job | None) -> Source:
    form, is_unfinished = "folder" if os.path.isdir(path) else format_of(path), False
    if suffix_of(path) == ".html":
        raise InputError(f"{path} is a report, which is not read back. Write it as .csv or .parquet too.")
    if form == "text":
        text = read_text(path, options)
        if source := _text_file(path, text, options):
            return source
        is_unfinished, text = text[-1] not in "\r\n", ""  # A table is read again, as cells.
    cells = read_cells(path, options, hints=_HEADINGS, job=job)
    if is_unfinished:
        _refuse_cut_row(cells)
    table = cells.table
    if form == "workbook" and table.num_columns == 1 and re.search(_PATTERN, first := table.column_names[0]):
        rows = pa.chunked_array([[first], *table[0].chunks], pa.string())
        return _listed(rows, lambda row: cells.place(row - 1) if row else f"{path}, first row")
    metadata = table.schema.metadata or {}
    header = _sheet_header(path) if form == "workbook" else metadata.get(HEADER_KEY.encode())
    return Source(cells, path, parsed_header(header, path) if header else TableHeader())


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


def _text_file(path: str, text: str, options: ReadOptions) -> Source | None:
    """None where the file is a table of several columns."""
    name = "standard input" if path == "-" else path
    if not text or text.isspace():
        warn(f"{name} is empty.")
        return _listed([], str)
    if suffix_of(path) == ".json":
        return _json(text, name)
    if (table := _r_table(text)) is not None:
        return Source(Cells(table, _row_places(name), untyped=True), name)
    # A header stands above the first line that gives a pattern.
    separators = f'[,;|\t{re.escape(options.sep or "")}]|" '
    for number, line in enumerate(_with_line_feeds(text[:_HEADER_WITHIN]).split("\n"), 1):
        cells = [cell for cell in (cell.strip(' "').lower() for cell in re.split(separators, line)) if cell]
        if len(cells) == 1 and cells[0] in _RULE + _ITEMS:
            return _lines(text, name, skip=number)
        # A column's name may hold a brace or an arrow too.
        headings, is_rule = set(cells).intersection(_HEADINGS), re.search(ARROW, line)
        known = len(headings) + len({"count", "support"}.intersection(cells))
        if headings and not cells[0].startswith("{") and (known > 1 or not is_rule):
            return None
        if (is_rule or "{" in line) and not line.startswith("#"):
            break
    return _lines(text, name)


def _row_places(name: str) -> Place:
    return lambda row: f"{name}, row {row + 1}"


def _r_table(text: str) -> pa.Table | None:
    """What arules' `write` saved, if it holds a quote: R writes one as `\\"`, which is no CSV."""
    header = re.match(r'(?:"",)?"(?:rules|items)"(.)"support"', text)
    if header is None or '\\"' not in text:
        return None
    try:
        names, *rows = filter(None, csv.reader(io.StringIO(text.replace('\\"', '""')), delimiter=header[1]))
    except csv.Error:
        return None
    # The header has no cell for the row names.
    if any(len(row) - len(names) not in (0, 1) for row in rows):
        return None
    return pa.table({name: [row[at - len(names)] for row in rows] for at, name in enumerate(names) if name})


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _lines(text: str, name: str, skip: int = 0) -> Source:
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
    return _listed(lines, lambda row: f"{name}, line {skip + numbers[row] + 1}", is_text=True)


def _sheet_header(path: str) -> str | None:
    try:
        hidden = read_cells(path, ReadOptions(sheet=HEADER_KEY)).table
    except InputError:
        return None
    return "".join(hidden[0].drop_null().to_pylist()) if hidden.column_names == [HEADER_KEY] else None


def _json(text: str, path: str) -> Source:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}). If it was cut off, write it again.") from None
    fields = content if isinstance(content, dict) else {"rows": content}
    header = parsed_header(fields[HEADER_KEY], path) if HEADER_KEY in fields else TableHeader()
    rows, names, place = fields.get("rows"), fields.get("columns"), _row_places(path)
    if not isinstance(rows, list):
        raise InputError(f'{path} holds no list of rows. From pandas, write it with orient="records".')
    if not rows and isinstance(names, list):
        return Source(Cells(pa.table({str(name): pa.nulls(0) for name in names}), place), path, header)
    return replace(_objects(rows, path, place), header=header)
