"""A log's rows as Arrow tables that can be regrouped by id, on disk or on a cluster.

Each column is named by its role and its own name. A table has the ids, the kept columns and the context's
hashes; the number of its file, if there are several; and the item's code and any value. Where a transaction's
rows are adjacent, a row of the table stands for a run of them, and has lists of codes and values:

    id:order  kept:store  context:card  item        value
    1001      north       1804289383    [7, 2, 9]   [2.5, 4.0, 1.0]
    1002      south       -1            [2]         [4.0]
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import ReadOptions
from rulewood._io.numbering import Numbering, clean_text, distinct, in_one_type, recoded, values_of
from rulewood._kernels.log import rows as kernel
from rulewood._runtime.arrays import (
    Array,
    Bools,
    Codes,
    Floats,
    arrow_flags,
    arrow_integers,
    arrow_texts,
    contiguous,
    numpy_flags,
    places_in,
    raw_values,
    text_buffers,
)
from rulewood._transactions.context import key_hashes

Role = Literal["id", "item", "kept", "value", "tested", "context", "quantity"]

# What `agreed` gives an owner whose rows have no code, and one whose rows have several.
NONE, SEVERAL = -1, -2

_GAP_WORDS = ("?", "\\N", "NA", "<NA>", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "NaT")


def columns_of(rows: pa.Table, role: Role) -> dict[str, pa.ChunkedArray]:
    prefix = f"{role}:"
    return {name.removeprefix(prefix): rows[name] for name in rows.column_names if name.startswith(prefix)}


def decoded(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """As one array that is no dictionary."""
    return contiguous(column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column)


def gap_words(options: ReadOptions, untyped: bool) -> Sequence[str]:
    """What R, pandas and databases write into a text file for an empty cell, unless `missing` says what."""
    return (_GAP_WORDS if untyped else ()) if options.missing is None else options.missing


def without_words(cells: pa.Array, words: Sequence[str]) -> pa.Array:
    """Null where text is one of these words."""
    if cells.type != pa.string() or not words:
        return cells
    # Their first letters spare most columns the search.
    (data, offsets), starts = text_buffers(cells), np.zeros(256, bool)
    starts[[word.encode()[0] for word in words if word]] = True
    if not (len(data) and starts.take(data.take(offsets[:-1], mode="clip")).any()):
        return cells
    return pc.if_else(pc.is_in(cells, arrow_texts(list(words))), pa.nulls(len(cells), cells.type), cells)


class Entries(NamedTuple):
    """The items of some rows. Without `lengths`, each row is a run of its own."""

    codes: Codes
    values: Floats | None
    lengths: Codes | None

    @classmethod
    def of(cls, rows: pa.Table) -> "Entries":
        columns = [contiguous(rows[name]) for name in ("item", "value") if name in rows.column_names]
        lengths = None
        if pa.types.is_list(columns[0].type):
            lengths = np.diff(raw_values(columns[0].offsets, np.int32))
            columns = [each.flatten() for each in columns]
        codes = raw_values(columns[0], f"i{columns[0].type.byte_width}").astype(np.int32, copy=False)
        return cls(codes, raw_values(columns[1], np.float64) if columns[1:] else None, lengths)

    def added_to(self, runs: pa.Table) -> pa.Table:
        for name, cells in (("item", self.codes), ("value", self.values)):
            if cells is not None:
                column = arrow_integers(cells)
                if self.lengths is not None:
                    ends = np.cumsum(np.append(0, self.lengths), dtype=np.int32)
                    column = pa.ListArray.from_arrays(arrow_integers(ends), column)
                runs = runs.append_column(name, column)
        return runs


def row_by_row(rows: pa.Table, new_codes: Codes | None = None) -> pa.Table:
    """Without lists, and with item c as `new_codes[c]`."""
    codes, values, lengths = Entries.of(rows)
    others = rows.select(range(rows.column_names.index("item")))
    if lengths is not None:
        others = others.take(arrow_integers(np.arange(len(rows)).repeat(lengths)))
    return Entries(recoded([codes], new_codes), values, None).added_to(others)


def without_repeats(rows: pa.Table) -> pa.Table:
    """Rows that differ only in their value become one, with the sum."""
    rows = row_by_row(rows)
    keys = rows.select(range(rows.column_names.index("item") + 1))
    # One more than its code makes an empty cell a value like any other.
    owners = combined(distinct(column)[1] + 1 for column in keys.columns)
    thinned = keys.take(first_rows(owners))
    if "value" not in rows.column_names:
        return thinned
    return thinned.append_column("value", arrow_integers(np.bincount(owners, np.asarray(rows["value"]))))


def combined(columns: Iterable[Codes]) -> Codes:
    """A code for each combination of codes. If there are several columns, in order of first appearance."""
    codes, *others = columns
    for other in others:
        codes = distinct(arrow_integers(codes.astype(np.int64) << 32 | other))[1]
    return codes


def first_rows(codes: Codes) -> Array:
    """The first row of each code, where codes were given in order of first appearance."""
    return np.searchsorted(np.maximum.accumulate(codes), np.arange(codes.max(initial=-1) + 1, dtype=np.int32))


def agreed(owners: Codes, codes: Codes, n_owners: int) -> Codes:
    """For each owner the code that its rows have, besides `NONE`; or `NONE` or `SEVERAL`."""
    chosen = np.full(n_owners, NONE, np.int32)
    kernel.agree(owners, codes, chosen)
    return chosen


def changes(columns: Sequence[pa.Array | pa.ChunkedArray]) -> Bools:
    """The first row, and each that may differ from the one before."""

    def mark_unequal(values: Array) -> None:
        changed[1:] |= values[1:] != values[:-1]

    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for cells in map(contiguous, columns):
        cells = cells.indices if pa.types.is_dictionary(cells.type) else cells
        if cells.null_count == len(cells):
            continue
        if cells.null_count:
            mark_unequal(numpy_flags(cells.is_valid()))
        if cells.type == pa.string():
            kernel.mark_changes(*text_buffers(cells), changed.view(np.uint8))
        elif cells.type == pa.bool_():
            mark_unequal(numpy_flags(cells))
        elif pa.types.is_primitive(cells.type) and cells.type.bit_width <= 64:
            mark_unequal(raw_values(cells, f"i{cells.type.byte_width}"))
        else:
            changed[:] = True
    return changed


def clean_ids(rows: pa.Table) -> tuple[pa.Table, Bools]:
    """The rows with equal bytes for equal ids, and which of them have a whole id."""
    has_id = np.ones(len(rows), bool)
    for name, column in columns_of(rows, "id").items():
        ids = _clean_id(name, contiguous(column))
        rows = rows.set_column(rows.column_names.index(f"id:{name}"), f"id:{name}", ids)
        if ids.null_count:
            has_id &= numpy_flags(ids.is_valid())
    return rows, has_id


def _clean_id(name: str, cells: pa.Array) -> pa.Array:
    if pa.types.is_integer(cells.type):
        return cells
    if cells.type == pa.string():
        data, offsets = text_buffers(cells)
        if kernel.is_clean(data, offsets):
            return cells if np.diff(offsets).all() else clean_text(cells)
    numbering = Numbering(name)
    codes = numbering.add(cells)
    values, new = numbering.settle()
    return values_of(values, recoded([codes], new))


def id_hashes(rows: pa.Table) -> Array:
    return key_hashes(list(columns_of(rows, "id").values()))


def keyed(rows: pa.Table, columns: pa.Table) -> pa.Table:
    """`columns` of those `rows` that have an id, after its hash, which stands for the id from then on."""
    rows, has_id = clean_ids(rows)
    table = pa.table(
        [arrow_integers(id_hashes(rows).view(np.int64)), *columns.columns], ["id:", *columns.column_names]
    )
    return table if has_id.all() else table.filter(arrow_flags(has_id))


def by_key(tables: Iterable[pa.Table]) -> tuple[Array, Codes, pa.Table]:
    """Of `keyed` tables: the distinct hashes, each row's position among them, and the shared columns."""
    tables = list(tables)
    names = [name for name in tables[-1].column_names if all(name in each.column_names for each in tables)]
    table = pa.table({name: in_one_type([decoded(each[name]) for each in tables]) for name in names})
    hashes, owners = distinct(table[0])
    return raw_values(hashes, np.uint64), owners, table.remove_column(0)


@dataclass(frozen=True)
class Tallies:
    """How many rows or transactions there are of each kind, and what tells the first of them."""

    counts: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, Any] = field(default_factory=dict)

    def note(self, kind: str, flags: Bools, describe: Callable[[int], Any]) -> None:
        if count := int(np.count_nonzero(flags)):
            self.counts[kind], self.firsts[kind] = count, describe(int(flags.argmax()))

    def __add__(self, later: "Tallies") -> "Tallies":
        return Tallies(self.counts + later.counts, later.firsts | self.firsts)


class Lookup:
    """A value for each of some hashes."""

    def __init__(self, hashes: Array, values: pa.Array | pa.ChunkedArray) -> None:
        order = np.argsort(hashes)
        self._hashes, self._values = hashes[order], contiguous(values).take(arrow_integers(order))

    def __call__(self, wanted: Array) -> pa.Array:
        """Null for a hash that is not known."""
        if not len(self._hashes):
            return pa.nulls(len(wanted), self._values.type)
        return values_of(self._values, places_in(self._hashes, wanted).astype(np.int32))
