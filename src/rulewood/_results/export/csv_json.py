"""CSV and JSON, put together column by column with Arrow's string kernels."""

import json
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._results.export.file_metadata import HEADER_KEY, Table, header_text, parts_of, stored_columns
from rulewood._results.export.format_cells import exact_text, is_number, plain
from rulewood._results.notation import (
    as_large_text,
    concatenated,
    is_list,
    joined_lists,
    list_offsets,
    quoted_where,
    spelled_items,
    spelled_sets,
)
from rulewood._runtime.arrays import text_buffers
from rulewood._runtime.job import Job
from rulewood._transactions.sets import Sets

# A spreadsheet runs a cell that starts so, unless it is a mere number or sign; an apostrophe keeps it text.
_FORMULA = r"\s*[-+=@]"
_HARMLESS = r"^[-+]*$|^[-+]?\d+(\.\d+)?$"
# The report's download also guards what a spreadsheet would turn into a number or a date (see csv.js).
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED = rf"(?i)[ .(]*\d[\d .,:/%)e+-]*({_MONTH}[\d ,/-]*)?$|{_MONTH}[ /-]?\d[\d ,/-]*$"
_GUARDED = f"'*(?:{_FORMULA}|{_CONVERTED})"
# Any separator is quoted, whichever the file has, since a spreadsheet may take another.
_NEEDS_QUOTES = r'[",;|\t\r\n]|^\s|\s$'
_NANOSECONDS_PER_ROW = 1_000


def write_csv(table: Table, stream: BinaryIO, sep: str = ",") -> None:
    """Stream a header and every row as UTF-8, with items in the notation."""
    names = _csv_cells(pa.array(stored_columns(table[:0]).column_names, pa.string()))
    stream.write(f"{sep.join(names.to_pylist())}\n".encode())

    def lines(rows: pa.Table, ready: tuple[str, ...]) -> pa.Array:
        named = zip(rows.column_names, rows.columns, strict=True)
        cells = [
            quoted_where(plain(c), _NEEDS_QUOTES) if name in ready else _csv_cells(c) for name, c in named
        ]
        if len(cells) == 1:
            cells[0] = quoted_where(cells[0], "^$")  # else the row would be a blank line
        return concatenated(*cells[:-1], concatenated(cells[-1], "\n"), sep=sep)

    for text in _texts(table, spelled_items, spelled_sets, lines):
        _write_all(stream, text)


def write_json(table: Table, stream: BinaryIO) -> None:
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
) -> Iterator[memoryview]:
    """The bytes of all the lines, part by part. An item is spelled once, however often it occurs."""
    sides = () if isinstance(table, pa.Table) else table._SIDES
    if sides and len(table) < len(table._patterns.vocabulary):
        table = table._compacted()
    items = spell_items(table._patterns.vocabulary.labels) if sides else None

    def text(part: Table) -> memoryview:
        rows = stored_columns(part, {name: spell_sets(items, part._side(name)) for name in sides})
        data, ends = text_buffers(lines(rows, sides))
        return data[ends[0] : ends[-1]].data

    with Job("writing") as job:
        yield from job.stream(text, parts_of(table), cost=_NANOSECONDS_PER_ROW * len(table))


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
