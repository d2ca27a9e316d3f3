"""Result tables and plain Arrow tables as files."""

import datetime
import io
import json
import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.files import is_input, note_result
from rulewood._results import notation
from rulewood._results.base import PatternTable
from rulewood._results.header import HEADER_KEY, header_text, without_unused_values
from rulewood._results.notation import concatenated, exact_text, is_list, is_number, plain, quoted_where
from rulewood._runtime.arrays import text_buffers
from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._runtime.job import Job

AnyTable: TypeAlias = PatternTable | pa.Table

_NANOSECONDS_PER_ROW = 1_000
_ROWS_AT_ONCE = 1 << 16

# A spreadsheet runs a cell that starts so, unless it is a mere number or sign; an apostrophe keeps it text.
_FORMULA = r"\s*[-+=@]"
_HARMLESS = r"^[-+]*$|^[-+]?[.,]?\d[\d., ]*([eE][-+]?\d+)?%?$"
# The report's download also guards what a spreadsheet would turn into a number or a date (see csv.js).
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED = rf"(?i)[ .(]*\d[\d .,:/%)e+-]*({_MONTH}[\d ,/-]*)?$|{_MONTH}[ /-]?\d[\d ,/-]*$"
_GUARDED = f"'*(?:{_FORMULA}|{_CONVERTED})"
# Any separator is quoted, whichever the file has, since a spreadsheet may take another.
_NEEDS_QUOTES = r'[",;|\t\r\n]|^\s|\s$'

MAX_ROWS = 1_048_575  # below the header
MAX_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767

_LONGEST_NUMBER = 10**15  # a spreadsheet keeps 15 digits
_FIRST_DATE = datetime.date(1900, 3, 1)
# For each kind of number, its format and the characters that this needs besides any thousands.
_NUMBER_FORMATS = {
    "count": ("#,##0", 1),
    "money": ("#,##0.00", 4),
    "times": ("#,##0.00", 4),
    "number": ("#,##0.000", 5),
    "share": ("0.00%", 8),
    "chance": ("[<0.001]0.0E+00;0.000", 9),
}
# Text keeps clear of the number before it, and a number's heading of the filter's button.
_LEFT, _RIGHT = {"align": "left", "indent": 1}, {"align": "right", "indent": 2}


def write_table(table: AnyTable, path: str | os.PathLike[str], *, title: str | None = None) -> None:
    """Write the format that the extension names. Only a report shows `title`."""
    if not isinstance(title, str | None):
        raise InputError(f"{option('title')} must be text, not {title!r}.")
    with replacing(path) as draft, draft.open("wb") as stream:
        if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
            raise InputError(f"cannot tell what to write to {path}. End it in one of {', '.join(SUFFIXES)}.")
        if is_input(path):
            raise InputError(f"{path} was read as input, and would be overwritten. Write another file.")
        if suffix in _WRITERS:
            _WRITERS[suffix](table, stream)
        elif isinstance(table, PatternTable):
            from rulewood._results.report import report_page

            stream.write(report_page(table, title).encode())
        else:
            raise InputError("only rules, itemsets and segments make a report. Write this as .csv or .xlsx.")
    note_result(path)


def _stored(table: AnyTable, *, for_sheet: bool = False) -> pa.Table:
    return table._stored_columns(for_sheet=for_sheet) if isinstance(table, PatternTable) else table


def _parts_of(table: AnyTable) -> Iterator[AnyTable]:
    """At least one, and each small enough to turn into text at once."""
    return (table[start : start + _ROWS_AT_ONCE] for start in range(0, max(len(table), 1), _ROWS_AT_ONCE))


def _write_parquet(table: AnyTable, stream: BinaryIO) -> None:
    import pyarrow.parquet as pq

    schema = _stored(table[:0]).schema
    if isinstance(table, PatternTable):
        schema = schema.with_metadata({HEADER_KEY: header_text(table)})
    with pq.ParquetWriter(stream, schema) as writer:
        for part in _parts_of(table):
            writer.write_table(without_unused_values(_stored(part)).cast(schema))


def _lines(table: AnyTable, line_of: Callable[[AnyTable], pa.Array]) -> Iterator[memoryview]:
    """The bytes of all the lines, part by part."""
    with Job("writing") as job:
        for lines in job.stream(line_of, _parts_of(table), cost=_NANOSECONDS_PER_ROW * len(table)):
            data, ends = text_buffers(lines)
            yield data[ends[0] : ends[-1]].data


def _number_text(column: pa.Array) -> pa.Array:
    """The shortest digits that read back the same; a whole float keeps its point, and so its type."""
    texts = column.cast(pa.large_string())
    if pa.types.is_floating(column.type):
        values = column.to_numpy(zero_copy_only=False)
        if (whole := np.isfinite(values) & (np.floor(values) == values)).any():
            has_no_point = pc.and_not(pa.array(whole), pc.match_substring(texts, "e"))
            return pc.if_else(has_no_point, concatenated(texts, ".0"), texts)
    return texts


def write_csv(table: AnyTable, stream: BinaryIO, sep: str = ",") -> None:
    """Stream a header and every row as UTF-8, with items in the notation."""

    def line_of(part: AnyTable) -> pa.Array:
        *cells, last = (_csv_cells(plain(column)) for column in _stored(part, for_sheet=True))
        # A lone empty cell would make a blank line.
        return concatenated(*cells, concatenated(last if cells else quoted_where(last, "^$"), "\n"), sep=sep)

    names = _csv_cells(pa.array(_stored(table[:0], for_sheet=True).column_names, pa.string()))
    stream.write(f"{sep.join(names.to_pylist())}\n".encode())
    for data in _lines(table, line_of):
        while len(data):  # An unbuffered standard output may take only a part.
            data = data[stream.write(data) :]


def _csv_cells(column: pa.Array) -> pa.Array:
    if is_number(column.type):
        return _number_text(column).fill_null("")
    texts, risky = exact_text(column).fill_null(""), f"^'*{_FORMULA}|^'{_GUARDED}"
    if not is_list(column.type) and (is_risky := pc.match_substring_regex(texts, risky)).true_count:
        is_risky = pc.and_not(is_risky, pc.match_substring_regex(texts, _HARMLESS))
        texts = pc.if_else(is_risky, concatenated("'", texts), texts)
    return quoted_where(texts, _NEEDS_QUOTES)


def without_formula_guard(texts: pa.Array) -> pa.Array:
    """The cells of a CSV file as they were before `write_csv`, or the report's download."""
    return pc.replace_substring_regex(texts, f"^'({_GUARDED})", r"\1", max_replacements=1)


def _write_json(table: AnyTable, stream: BinaryIO) -> None:
    """An object with the header and the `rows`, each on a line; a plain table is just its rows."""
    names = [json.dumps(name, ensure_ascii=False) for name in _stored(table[:0]).column_names]

    def line_of(part: AnyTable) -> pa.Array:
        pieces: list[str | pa.Array] = []
        for name, cells in zip(names, _stored(part), strict=True):
            pieces += [f", {name}: " if pieces else f",\n{{{name}: ", _json_cells(cells)]
        return concatenated(*pieces, "}")

    start, end = "[", "\n]\n"
    if isinstance(table, PatternTable):
        start = f'{{"{HEADER_KEY}": {header_text(table)},\n"columns": [{", ".join(names)}],\n"rows": ['
        end = "\n]}\n"
    stream.write(start.encode())
    for at, data in enumerate(_lines(table, line_of)):
        stream.write(data if at else data[1:])  # the first row follows no comma
    stream.write(end.encode())


def _json_cells(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    column = plain(column)
    if is_list(column.type):
        texts = notation.joined_lists(column, _json_cells, "[]")
    elif pa.types.is_floating(column.type):
        texts = _number_text(column)
        if pc.is_finite(column).false_count:
            texts = pc.if_else(pc.is_inf(column), concatenated('"', texts, '"'), texts)
            texts = pc.if_else(pc.is_nan(column), None, texts)
    elif pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        texts = exact_text(column)
    else:
        texts = pc.replace_substring_regex(exact_text(column), r'["\\]', r"\\\0")
        if pc.match_substring_regex(texts, r"[\x00-\x1f]").true_count:
            for code in range(0x20):
                texts = pc.replace_substring(texts, chr(code), json.dumps(chr(code))[1:-1])
        texts = concatenated('"', texts, '"')
    return texts.fill_null("null")


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, where a double needs 17."""

    def __format__(self, _: str) -> str:
        return repr(self).upper()


def _write_workbook(table: AnyTable, stream: BinaryIO) -> None:
    """The rows on the first sheet; the header with the version on a hidden one."""
    import xlsxwriter

    n_columns = _stored(table[:0], for_sheet=True).num_columns
    if len(table) > MAX_ROWS or n_columns > MAX_COLUMNS:
        raise LimitError(
            f"a sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns, but this table has {len(table):,} "
            f"rows of {n_columns:,}. Write .csv or .parquet instead, or fewer rows."
        )
    archive = io.BytesIO()  # in memory, so that a full disk raises a plain OSError
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        book = xlsxwriter.Workbook(archive, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        _fill(book, table)
        if isinstance(table, PatternTable):
            hidden = book.add_worksheet(HEADER_KEY)
            # With no space, because a cell is trimmed when it is read.
            header = json.dumps(json.loads(header_text(table)), separators=(",", ":")).replace(" ", r"\u0020")
            cells = (header[at : at + MAX_CELL_LENGTH] for at in range(0, len(header), MAX_CELL_LENGTH))
            for row, text in enumerate([HEADER_KEY, *cells]):
                _write_text(hidden, row, 0, text)
            hidden.hide()
        book.close()
    stream.write(archive.getbuffer())


def _fill(book: Any, table: AnyTable) -> None:
    sheet = book.add_worksheet(f"{table._NOUN}s" if isinstance(table, PatternTable) else "table")
    date = book.add_format({"num_format": "yyyy-mm-dd", **_LEFT})
    sample = _stored(table[:: len(table) // 1000 + 1], for_sheet=True)
    for at, name in enumerate(sample.column_names):
        # A cell with no format of its own takes its column's.
        is_numeric = is_number(sample[at].type)
        code, width = _number_format(table, name) if is_numeric else ("General", 0)
        width = width or max([12 * is_numeric, *map(len, notation.short_text(sample[at]))])
        style = book.add_format({"num_format": code, "align": "right"} if is_numeric else _LEFT)
        sheet.set_column(at, at, min(80, max(width, len(name) + 2) + 4), style)
        _write_text(sheet, 0, at, name, book.add_format({"bold": True, **(_RIGHT if is_numeric else _LEFT)}))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), sample.num_columns - 1)
    parts = (_stored(part, for_sheet=True) for part in _parts_of(table))
    rows = (row for part in parts for row in zip(*map(_sheet_cells, part), strict=True))
    for row, cells in enumerate(rows, 1):
        for at, cell in enumerate(cells):
            if isinstance(cell, float) and math.isfinite(cell):
                sheet.write_number(row, at, _Exact(cell))
            elif isinstance(cell, bool):
                sheet.write_boolean(row, at, cell)
            elif isinstance(cell, int) and abs(cell) < _LONGEST_NUMBER:
                sheet.write_number(row, at, cell)
            elif isinstance(cell, datetime.date) and cell >= _FIRST_DATE:
                sheet.write_datetime(row, at, cell, date)
            elif cell is not None and cell == cell:  # NaN leaves the cell empty too
                _write_text(sheet, row, at, str(cell))


def _number_format(table: AnyTable, name: str) -> tuple[str, int]:
    """As the report shows the column; and the width that this needs, or 0 for the general format."""
    from rulewood._results.headings import heading_of
    from rulewood._results.subject import Subject

    kind = heading_of(Subject(table[:0]), name).format if isinstance(table, PatternTable) else None
    if kind not in _NUMBER_FORMATS:
        return "General", 0
    (code, width), values = _NUMBER_FORMATS[kind], np.abs(np.asarray(table[name], np.float64))
    if kind == "share" and ((values > 0) & (values < 0.001)).any():
        return "0.0000%", 10
    if "#,##" in code:  # a number that is too wide shows as ####
        width += len(f"{values[np.isfinite(values)].max(initial=0):,.0f}")
    return code, width


def _sheet_cells(column: pa.ChunkedArray) -> list[Any]:
    cells = plain(column)
    native = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date)
    return list((cells if any(test(cells.type) for test in native) else exact_text(cells)).to_pylist())


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    if len(text) > MAX_CELL_LENGTH:
        raise LimitError(
            f"row {row:,}, column {column + 1} has {len(text):,} characters, but a cell of a sheet holds "
            f"{MAX_CELL_LENGTH:,}. Write .csv or .parquet instead."
        )
    if text.startswith("<r>"):
        # XlsxWriter would take this for markup of its own, and copy it unescaped.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)


_WRITERS: dict[str, Callable[[AnyTable, BinaryIO], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, sep="\t"),
    ".parquet": _write_parquet,
    ".json": _write_json,
    ".xlsx": _write_workbook,
}
SUFFIXES = (*_WRITERS, ".html")
