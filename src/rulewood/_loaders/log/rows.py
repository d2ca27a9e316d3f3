"""A log's rows as Arrow tables that can be regrouped by id, on disk or on a cluster.

A table has the id columns, the kept ones and the context's hashes, each named by its role and its own name;
then the number of its file, if there are several; then the item's code and any value. Where a transaction's
rows are adjacent, a row of the table stands for a run of them, and has lists of codes and values:

    id:order  kept:store  context:card  item        value
    1001      north       1804289383    [7, 2, 9]   [2.5, 4.0, 1.0]
    1002      south       -1            [2]         [4.0]
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa

from rulewood._io.numbering import Numbering, as_type, clean_text, distinct, recoded, values_of
from rulewood._kernels.log import rows as kernel
from rulewood._runtime.arrays import (
    Array,
    Bools,
    Codes,
    Floats,
    arrow_integers,
    contiguous,
    raw_values,
    text_buffers,
)
from rulewood._runtime.job import Job
from rulewood._transactions.context import key_hashes

Role = Literal["id", "kept", "context"]

# What `agreed` gives an owner whose rows have no code, and one whose rows have several.
NONE, SEVERAL = -1, -2


def columns_of(rows: pa.Table, role: Role) -> dict[str, pa.ChunkedArray]:
    prefix = f"{role}:"
    return {name.removeprefix(prefix): rows[name] for name in rows.column_names if name.startswith(prefix)}


def id_hashes(rows: pa.Table) -> Array:
    return key_hashes(list(columns_of(rows, "id").values()))


def with_entries(
    columns: Mapping[str, pa.Array], codes: Array, values: Floats | None, lengths: Codes | None
) -> pa.Table:
    """`columns` have a cell for each run of these `lengths`, or without them for each code."""
    entries = {"item": arrow_integers(codes)} | ({} if values is None else {"value": arrow_integers(values)})
    if lengths is not None:
        ends = arrow_integers(np.cumsum(np.append(0, lengths), dtype=np.int32))
        entries = {name: pa.ListArray.from_arrays(ends, each) for name, each in entries.items()}
    return pa.table({**columns, **entries})


def entries_of(rows: pa.Table) -> tuple[Codes, Floats | None, Codes | None]:
    """The codes, values and lengths of `with_entries`."""
    entries, lengths = (
        [contiguous(rows[name]) for name in ("item", "value") if name in rows.column_names],
        None,
    )
    if pa.types.is_list(entries[0].type):
        entries, lengths = (
            [each.flatten() for each in entries],
            np.diff(raw_values(entries[0].offsets, np.int32)),
        )
    codes = raw_values(entries[0], f"i{entries[0].type.byte_width}").astype(np.int32, copy=False)
    return codes, raw_values(entries[1], np.float64) if entries[1:] else None, lengths


def row_by_row(rows: pa.Table, new_codes: Codes | None = None) -> pa.Table:
    """Without lists, and with item c as `new_codes[c]`."""
    codes, values, lengths = entries_of(rows)
    others = rows.select(range(rows.column_names.index("item")))
    if lengths is not None:
        others = others.take(arrow_integers(np.arange(len(rows)).repeat(lengths)))
    columns = dict(zip(others.column_names, others.columns, strict=True))
    return with_entries(columns, recoded([codes], new_codes), values, None)


def without_repeats(rows: pa.Table) -> pa.Table:
    """Rows that differ only in their value become one, with the sum."""
    rows = row_by_row(rows)
    keys = [name for name in rows.column_names if name != "value"]
    # As codes, empty cells are values like any other.
    numbering = IdNumbering(keys)
    numbering.add(arrow_integers(distinct(rows[name])[1]) for name in keys)
    owners, kinds = numbering.finish()
    thinned = rows.select(keys).take(first_rows(owners))
    if "value" not in rows.column_names:
        return thinned
    return thinned.append_column(
        "value", pa.array(np.bincount(owners, np.asarray(rows["value"]), len(kinds)))
    )


def in_types(rows: pa.Table, types: Mapping[str, pa.DataType]) -> pa.Table:
    """Files may store a column in different types."""
    columns = zip(rows.column_names, rows.columns, strict=True)
    return pa.table({name: as_type(cells, types.get(name, cells.type)) for name, cells in columns})


def decoded(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def clean_ids(columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> tuple[list[pa.Array], Bools | None]:
    """The columns with equal bytes for equal ids; and which rows have a whole id, unless all have."""
    cleaned = [_clean_id(name, contiguous(cells)) for name, cells in columns.items()]
    present = [np.asarray(cells.is_valid()) for cells in cleaned if cells.null_count]
    return cleaned, np.all(present, axis=0) if present else None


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


class IdNumbering:
    """Numbers clean ids in order of first appearance, batch after batch."""

    def __init__(self, names: Iterable[str]) -> None:
        self._columns = {name: (Numbering(name), list[Codes]()) for name in names}

    def add(self, columns: Iterable[pa.Array | pa.ChunkedArray]) -> None:
        for (numbering, batches), column in zip(self._columns.values(), columns, strict=True):
            batches.append(numbering.add(column))

    def finish(self, job: Job | None = None) -> tuple[Codes, pa.Array]:
        """The number of each row's id, and the ids: a struct if of several parts."""
        parts = []
        for numbering, batches in self._columns.values():
            values, new = numbering.settle()
            parts.append((recoded(batches, new, job), values))
        rows, ids = parts[0][0], [parts[0][1]]
        for codes, values in parts[1:]:
            pairs, rows = distinct(arrow_integers(rows.astype(np.int64) << 32 | codes))
            earlier, own = np.divmod(raw_values(pairs, np.int64), 1 << 32)
            ids = [*(part.take(earlier) for part in ids), values.take(own)]
        return rows, ids[0] if len(ids) == 1 else pa.StructArray.from_arrays(ids, list(self._columns))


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
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for cells in map(contiguous, columns):
        cells = cells.indices if pa.types.is_dictionary(cells.type) else cells
        if cells.null_count == len(cells):
            continue
        if cells.null_count:
            _mark_unequal(np.asarray(cells.is_valid()), changed)
        if cells.type == pa.string():
            kernel.mark_changes(*text_buffers(cells), changed.view(np.uint8))
        elif cells.type == pa.bool_():
            _mark_unequal(np.asarray(cells.fill_null(False)), changed)
        elif pa.types.is_primitive(cells.type) and cells.type.bit_width <= 64:
            _mark_unequal(raw_values(cells, f"i{cells.type.byte_width}"), changed)
        else:
            changed[:] = True
    return changed


def run_starts(columns: Iterable[pa.Array]) -> Bools | None:
    """As `changes`, or None if those are most of the rows."""
    starts = None
    for cells in columns:
        starts = changes([cells]) if starts is None else starts | changes([cells])
        if 2 * np.count_nonzero(starts) >= len(starts):
            return None
    return starts


def _mark_unequal(values: Array, changed: Bools) -> None:
    changed[1:] |= values[1:] != values[:-1]
