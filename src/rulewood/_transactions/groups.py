"""Kept columns as group numbers and as weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import find_column, widen_half_floats
from rulewood._kernels.index.blocks import distinct_codes
from rulewood._runtime.arrays import (
    Array,
    Bools,
    Codes,
    Counts,
    Floats,
    arrow_integers,
    contiguous,
    numpy_codes,
)
from rulewood._runtime.errors import InputError, by_interface, option


class Groups(NamedTuple):
    """A kept column as numbers: transaction t has the value `values[codes[t]]`, or none if the code is -1."""

    name: str
    codes: Codes
    values: pa.Array  # distinct and ascending


@dataclass(frozen=True, eq=False)
class Grouping:
    """The combinations of kept values and basket size that occur, in ascending order with missing last."""

    keys: Mapping[str, pa.Array]  # each group's value in each column
    basket_sizes: Codes | None
    n: Counts  # each group's transactions
    strata: Codes  # the number of each group's combination of `keys` alone
    counted: Bools | None = None  # the items that count towards a basket's size
    codes: Codes | None = None  # each transaction's group, where the caller chose that; -1 is none

    def __len__(self) -> int:
        return len(self.n)

    @classmethod
    def merged(cls, parts: Sequence["Grouping"]) -> "Grouping":
        return parts[0] if len(parts) == 1 else _united(parts)[0]

    def numbers_in(self, whole: "Grouping") -> Codes:
        """The number of each group among those of `whole`, which has them all."""
        return _united([self, whole])[1][: len(self)]


def find_kept(names: Sequence[str], column: object) -> str:
    if not names:
        mend = by_interface("from_log(keep=...)", "--keep")
        raise InputError(f"there is no kept column {column!r}. Name it in {mend} when the log is read.")
    return find_column(names, column)


def groups_of(kept: pa.Table | None, column: str) -> Groups:
    kept = pa.table({}) if kept is None else kept
    name = find_kept(kept.column_names, column)
    return _numbered(name, kept[name])


def group_rows(
    columns: Mapping[str, pa.Array | pa.ChunkedArray], sizes: Codes | None, counted: Bools | None, n_rows: int
) -> tuple[Grouping, Codes]:
    """The groups of rows that agree in every column and in size, and the group of each row."""
    codes, strata = np.zeros(n_rows, np.int32), np.zeros(min(n_rows, 1), np.int32)
    keys: dict[str, pa.Array] = {}
    for name, cells in columns.items():
        _, numbers, values = _numbered(name, cells)
        numbers = np.where(numbers < 0, np.int32(len(values)), numbers)
        codes, outer, inner = _subdivided(codes, len(strata), numbers, len(values) + 1)
        keys = {earlier: key.take(arrow_integers(outer)) for earlier, key in keys.items()}
        keys[name] = pa.concat_arrays([values, pa.nulls(1, values.type)]).take(arrow_integers(inner))
        strata = np.arange(len(outer), dtype=np.int32)
    if sizes is not None:
        codes, strata, sizes = _subdivided(codes, len(strata), sizes, int(sizes.max(initial=0)) + 1)
        keys = {name: key.take(arrow_integers(strata)) for name, key in keys.items()}
    return Grouping(keys, sizes, np.bincount(codes, minlength=len(strata)), strata, counted), codes


def weights_of(name: str, cells: pa.ChunkedArray) -> Floats:
    kind = getattr(cells.type, "value_type", cells.type) if pa.types.is_dictionary(cells.type) else cells.type
    numeric = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    if cells.null_count:
        fault = f"is missing in {cells.null_count:,} of the transactions. Fill those in, or filter them out"
    elif not len(cells):
        return np.empty(0)
    elif not any(is_kind(kind) for is_kind in numeric):
        fault = f"holds {kind} values, such as {cells[0].as_py()!r}"
    else:
        weights: Floats = widen_half_floats(cells.cast(kind)).cast(pa.float64(), safe=False).to_numpy()
        valid = np.isfinite(weights) & (weights >= 0)
        if valid.all():
            return weights
        fault = f"holds {weights[valid.argmin()]}"
    raise InputError(
        f"{option('weight')} needs finite numbers of 0 or more, but the column {name!r} {fault}."
    )


def _numbered(name: str, cells: pa.Array | pa.ChunkedArray) -> Groups:
    if pa.types.is_nested(cells.type):
        raise InputError(f"the kept column {name!r} holds {cells.type}; groups need one plain value each.")
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    cells = widen_half_floats(cells)
    if pa.types.is_floating(cells.type):
        # Adding zero makes -0.0 and 0.0 one value.
        cells = pc.if_else(pc.is_nan(cells), None, pc.add(cells, pa.scalar(0, cells.type)))
    if cells.null_count == len(cells):
        return Groups(name, np.full(len(cells), -1, np.int32), pa.nulls(0, cells.type))
    encoded = contiguous(cells.dictionary_encode())
    order = pc.sort_indices(encoded.dictionary)
    ranks = np.full(len(order) + 1, -1, np.int32)
    ranks[numpy_codes(order)] = np.arange(len(order))
    return Groups(name, ranks.take(numpy_codes(encoded.indices)), encoded.dictionary.take(order))


def _subdivided(outer: Codes, n_outer: int, inner: Codes, n_inner: int) -> tuple[Codes, Codes, Codes]:
    """The rank of each (outer, inner) pair among the distinct pairs, and the two halves of those."""
    distinct: Array
    ranks: Array
    if n_outer * n_inner < min(4 * len(inner), 1 << 31):
        pairs = inner if n_outer == 1 else outer * np.int32(n_inner) + inner
        distinct, ranks = distinct_codes(pairs, n_outer * n_inner)
    else:
        distinct, ranks = np.unique(outer * np.int64(n_inner) + inner, return_inverse=True)
    halves = (distinct // n_inner).astype(np.int32), (distinct % n_inner).astype(np.int32)
    return ranks.astype(np.int32, copy=False), *halves


def _united(parts: Sequence[Grouping]) -> tuple[Grouping, Codes]:
    """The groups of all parts, and the number there of each part's groups, one part after another."""
    first = parts[0]
    columns = {name: pa.concat_arrays([part.keys[name] for part in parts]) for name in first.keys}
    sizes = [part.basket_sizes for part in parts if part.basket_sizes is not None]
    n = np.concatenate([part.n for part in parts])
    whole, numbers = group_rows(columns, np.concatenate(sizes) if sizes else None, first.counted, len(n))
    whole.n[:] = 0
    np.add.at(whole.n, numbers, n)
    return whole, numbers
