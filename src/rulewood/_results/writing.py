"""Result tables and plain Arrow tables as files."""

import datetime
import io
import json
import math
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.files import is_input, note_result
from rulewood._results.header import HEADER_KEY, Table, header_text, stored_columns, without_unused_values
from rulewood._results.notation import (
    as_large_text,
    concatenated,
    exact_text,
    is_list,
    is_number,
    joined_lists,
    list_offsets,
    plain,
    quoted_where,
    short_text,
    spelled_items,
    spelled_sets,
)
from rulewood._runtime.arrays import text_buffers
from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._runtime.job import Job
from rulewood._transactions.sets import Sets


def write_table(table: Table, path: str | os.PathLike[str], *, title: str | None = None) -> None:
    """Write the format that the extension names. Only a report shows `title`."""
    if not isinstance(title, str | None):
        raise InputError(f"{option('title')} must be text, not {title!r}.")
    with replacing(path) as draft:
        writer = _WRITERS.get(Path(path).suffix.lower())
        if writer is None:
            raise InputError(
                f"cannot tell what to write to {path}. End the name in one of {', '.join(SUFFIXES)}."
            )
        if is_input(path):
            raise InputError(f"{path} was read as input, and would be overwritten. Write another file.")
        with draft.open("wb") as stream:
            (partial(_write_report, title=title) if writer is _write_report else writer)(table, stream)
    note_result(path)


def _parts_of(table: Table) -> Iterator[Table]:
    """At least one, and each small enough to turn into text at once."""
    return (table[start : start + _ROWS_AT_ONCE] for start in range(0, max(len(table), 1), _ROWS_AT_ONCE))


def _write_parquet(table: Table, stream: BinaryIO) -> None:
    import pyarrow.parquet as pq

    schema = stored_columns(table[:0]).schema
    if not isinstance(table, pa.Table):
        schema = schema.with_metadata({HEADER_KEY: header_text(table)})
    with pq.ParquetWriter(stream, schema) as writer:
        for part in _parts_of(table):
            writer.write_table(without_unused_values(stored_columns(part)).cast(schema))


def _write_report(table: Table, stream: BinaryIO, title: str | None = None) -> None:
    from rulewood._results.report import report_page

    if isinstance(table, pa.Table):
        raise InputError(
            "only rules, itemsets and segments make an .html report. Write this table as .csv or .xlsx."
        )
    stream.write(report_page(table, title).encode())


# A spreadsheet runs a cell that starts so, unless it is a mere number or sign; an apostrophe keeps it text.
_FORMULA = r"\s*[-+=@]"
_HARMLESS = r"^[-+]*$|^[-+]?[.,]?\d[\d., ]*([eE][-+]?\d+)?%?$"
# The report's download also guards what a spreadsheet would turn into a number or a date (see csv.js).
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED = rf"(?i)[ .(]*\d[\d .,:/%)e+-]*({_MONTH}[\d ,/-]*)?$|{_MONTH}[ /-]?\d[\d ,/-]*$"
_GUARDED = f"'*(?:{_FORMULA}|{_CONVERTED})"
# Any separator is quoted, whichever the file has, since a spreadsheet may take another.
_NEEDS_QUOTES = r'[",;|\t\r\n]|^\s|\s$'
_NANOSECONDS_PER_ROW = 1_000
_ROWS_AT_ONCE = 1 << 16


def write_csv(table: Table, stream: BinaryIO, sep: str = ",") -> None:
    """Stream a header and every row as UTF-8, with items in the notation."""
    names = _csv_cells(pa.array(stored_columns(table[:0], for_sheet=True).column_names, pa.string()))
    stream.write(f"{sep.join(names.to_pylist())}\n".encode())

    def lines(rows: pa.Table, ready: tuple[str, ...]) -> pa.Array:
        named = zip(rows.column_names, rows.columns, strict=True)
        cells = [
            quoted_where(plain(c), _NEEDS_QUOTES) if name in ready else _csv_cells(c) for name, c in named
        ]
        if len(cells) == 1:
            cells[0] = quoted_where(cells[0], "^$")  # else the row would be a blank line
        return concatenated(*cells[:-1], concatenated(cells[-1], "\n"), sep=sep)

    for text in _texts(table, spelled_items, spelled_sets, lines, for_sheet=True):
        _write_all(stream, text)


def _write_json(table: Table, stream: BinaryIO) -> None:
    """An object with the header and the `rows`, each on a line; a plain table is just its rows."""

    def lines(rows: pa.Table, ready: tuple[str, ...]) -> pa.Array:
        pieces: list[str | pa.Array] = []
        for name, cells in zip(rows.column_names, rows.columns, strict=True):
            key = json.dumps(name, ensure_ascii=False)
            pieces += [f", {key}: " if pieces else f",\n{{{key}: "]
            pieces += [plain(cells) if name in ready else _json_cells(cells)]
        return concatenated(*pieces, "}")

    def listed(items: pa.Array, sets: Sets) -> pa.Array:
        return joined_lists(sets.offsets, items.take(sets.codes), "[]")

    bare = isinstance(table, pa.Table)
    if not bare:
        names = json.dumps(stored_columns(table[:0]).column_names, ensure_ascii=False)
        stream.write(f'{{"{HEADER_KEY}": {header_text(table)},\n"columns": {names},\n"rows": '.encode())
    stream.write(b"[")
    for at, text in enumerate(_texts(table, _json_cells, listed, lines)):
        _write_all(stream, text if at else text[1:])  # the first row follows no comma
    stream.write(b"\n]\n" if bare else b"\n]}\n")


def without_formula_guard(texts: pa.Array) -> pa.Array:
    """The cells of a CSV file as they were before `write_csv`, or the report's download."""
    return pc.replace_substring_regex(texts, f"^'({_GUARDED})", r"\1", max_replacements=1)


def _texts(
    table: Table,
    spell_items: Callable[[pa.Array], pa.Array],
    spell_sets: Callable[[pa.Array, Sets], pa.Array],
    lines: Callable[[pa.Table, tuple[str, ...]], pa.Array],
    for_sheet: bool = False,
) -> Iterator[memoryview]:
    """The bytes of all the lines, part by part. An item is spelled once, however often it occurs."""
    sides = () if isinstance(table, pa.Table) else table._SIDES
    if sides and len(table) < len(table._patterns.vocabulary):
        table = table._compacted()
    items = spell_items(table._patterns.vocabulary.labels) if sides else None

    def text(part: Table) -> memoryview:
        rows = stored_columns(
            part, {name: spell_sets(items, part._side(name)) for name in sides}, for_sheet=for_sheet
        )
        data, ends = text_buffers(lines(rows, sides))
        return data[ends[0] : ends[-1]].data

    with Job("writing") as job:
        yield from job.stream(text, _parts_of(table), cost=_NANOSECONDS_PER_ROW * len(table))


def _write_all(stream: BinaryIO, data: memoryview) -> None:
    # An unbuffered stream may take only a part.
    while len(data):
        data = data[stream.write(data) :]


def _csv_cells(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    column = plain(column)
    if is_number(column.type):
        return _number_text(column).fill_null("")
    texts = exact_text(column).fill_null("")
    risky = pc.match_substring_regex(texts, f"^'*{_FORMULA}|^'{_GUARDED}")
    if risky.true_count:
        risky = pc.and_not(risky, pc.match_substring_regex(texts, _HARMLESS))
        texts = pc.if_else(risky, concatenated("'", texts), texts)
    return quoted_where(texts, _NEEDS_QUOTES)


def _json_cells(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    column = plain(column)
    if is_list(column.type):
        lists = joined_lists(list_offsets(column), _json_cells(column.flatten()), "[]")
        texts = pc.if_else(column.is_valid(), lists, None)
    elif pa.types.is_floating(column.type):
        texts = _number_text(column)
        if pc.is_finite(column).false_count:
            texts = pc.if_else(pc.is_inf(column), concatenated('"', texts, '"'), texts)
            texts = pc.if_else(pc.is_nan(column), None, texts)
    elif pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        texts = as_large_text(column)
    else:
        texts = _json_strings(exact_text(column))
    return texts.fill_null("null")


def _json_strings(texts: pa.Array) -> pa.Array:
    texts = pc.replace_substring_regex(texts, r'["\\]', r"\\\0")
    if pc.match_substring_regex(texts, r"[\x00-\x1f]").true_count:
        for code in range(0x20):
            texts = pc.replace_substring(texts, chr(code), json.dumps(chr(code))[1:-1])
    return concatenated('"', texts, '"')


def _number_text(column: pa.Array) -> pa.Array:
    """The shortest digits that read back the same; a whole float keeps its point, and so its type."""
    texts = as_large_text(column)
    if not pa.types.is_floating(column.type):
        return texts
    values = column.to_numpy(zero_copy_only=False)
    whole = np.isfinite(values) & (np.floor(values) == values)
    if not whole.any():
        return texts
    pointless = pc.and_not(pa.array(whole), pc.match_substring(texts, "e"))
    return pc.if_else(pointless, concatenated(texts, ".0"), texts)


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
_OTHER_FORMATS = "Write .csv or .parquet instead"


class _Exact(float):
    """XlsxWriter formats a number to 16 digits, where a double needs 17."""

    def __format__(self, _: str) -> str:
        return repr(self).upper()


def _write_workbook(table: Table, stream: BinaryIO) -> None:
    """The rows on the first sheet; the header with the version on a hidden one."""
    import tempfile

    import xlsxwriter

    rows = np.arange(0, len(table), len(table) // 1000 + 1)
    sample = table.take(rows) if isinstance(table, pa.Table) else stored_columns(table[rows], for_sheet=True)
    if len(table) > MAX_ROWS or sample.num_columns > MAX_COLUMNS:
        raise LimitError(
            f"a sheet holds {MAX_ROWS:,} rows of {MAX_COLUMNS:,} columns, but this table has {len(table):,} "
            f"rows of {sample.num_columns:,}. {_OTHER_FORMATS}, or fewer rows."
        )
    # The archive is made in memory, so that a full disk raises a plain OSError.
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        book = xlsxwriter.Workbook(archive, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        _fill(book, table, sample)
        if not isinstance(table, pa.Table):
            hidden = book.add_worksheet(HEADER_KEY)
            # With no space, because a cell is trimmed when it is read.
            header = json.dumps(json.loads(header_text(table)), separators=(",", ":")).replace(" ", r"\u0020")
            cells = (header[at : at + MAX_CELL_LENGTH] for at in range(0, len(header), MAX_CELL_LENGTH))
            for row, text in enumerate([HEADER_KEY, *cells]):
                _write_text(hidden, row, 0, text)
            hidden.hide()
        book.close()
    stream.write(archive.getbuffer())


def _fill(book: Any, table: Table, sample: pa.Table) -> None:
    sheet = book.add_worksheet("table" if isinstance(table, pa.Table) else f"{table._NOUN}s")
    date = book.add_format({"num_format": "yyyy-mm-dd", **_LEFT})
    for at, name in enumerate(sample.column_names):
        # A cell with no format of its own takes its column's.
        is_numeric = is_number(sample[at].type)
        code, width = _number_format(table, name) if is_numeric else ("General", 0)
        width = width or max([12 * is_numeric, *map(len, short_text(sample[at]))])
        style = book.add_format({"num_format": code, "align": "right"} if is_numeric else _LEFT)
        sheet.set_column(at, at, min(80, max(width, len(name) + 2) + 4), style)
        _write_text(sheet, 0, at, name, book.add_format({"bold": True, **(_RIGHT if is_numeric else _LEFT)}))
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), sample.num_columns - 1)
    parts = (stored_columns(part, for_sheet=True) for part in _parts_of(table))
    rows = (row for part in parts for row in zip(*map(_cells, part), strict=True))
    for row, cells in enumerate(rows, 1):
        for at, cell in enumerate(cells):
            if isinstance(cell, float):
                if math.isfinite(cell):
                    sheet.write_number(row, at, _Exact(cell))
                elif not math.isnan(cell):
                    sheet.write_string(row, at, str(cell))
            elif isinstance(cell, bool):
                sheet.write_boolean(row, at, cell)
            elif isinstance(cell, int) and abs(cell) < _LONGEST_NUMBER:
                sheet.write_number(row, at, cell)
            elif isinstance(cell, datetime.date) and cell >= _FIRST_DATE:
                sheet.write_datetime(row, at, cell, date)
            elif cell is not None:
                _write_text(sheet, row, at, str(cell))


def _number_format(table: Table, name: str) -> tuple[str, int]:
    """As the report shows the column; and the width that this needs, or 0 for the general format."""
    from rulewood._results.headings import heading_of
    from rulewood._results.subject import Subject

    kind = None if isinstance(table, pa.Table) else heading_of(Subject(table[:0]), name).format
    if kind not in _NUMBER_FORMATS:
        return "General", 0
    (code, width), values = _NUMBER_FORMATS[kind], np.abs(np.asarray(table[name], np.float64))
    if kind == "share" and ((values > 0) & (values < 0.001)).any():
        return "0.0000%", 10
    if "#,##" in code:  # a number that is too wide shows as ####
        width += len(f"{values[np.isfinite(values)].max(initial=0):,.0f}")
    return code, width


def _cells(column: pa.ChunkedArray) -> list[Any]:
    cells = plain(column)
    native = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date)
    return list((cells if any(test(cells.type) for test in native) else exact_text(cells)).to_pylist())


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> None:
    if len(text) > MAX_CELL_LENGTH:
        raise LimitError(
            f"row {row:,}, column {column + 1} has {len(text):,} characters, but a cell of a sheet holds "
            f"{MAX_CELL_LENGTH:,}. {_OTHER_FORMATS}."
        )
    if text.startswith("<r>"):
        # XlsxWriter would take this for markup of its own, and copy it unescaped.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:], *style)
    else:
        sheet.write_string(row, column, text, *style)


_WRITERS: dict[str, Callable[[Table, BinaryIO], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, sep="\t"),
    ".parquet": _write_parquet,
    ".json": _write_json,
    ".xlsx": _write_workbook,
    ".html": _write_report,
}
SUFFIXES = tuple(_WRITERS)
