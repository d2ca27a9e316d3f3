"""Kept columns as group numbers and as weights."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import find_column, widen_half_floats
from rulewood._runtime.arrays import (
    Array,
    Bools,
    Codes,
    Counts,
    Floats,
    arrow_integers,
    decoded_type,
    numpy_codes,
)
from rulewood._runtime.errors import InputError, option

_ROWS_IN_CACHE = 1 << 16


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
    chosen: Callable[[Any], Array] | None = None  # where the caller chose them: a `Partition`'s groups, or -1

    def __len__(self) -> int:
        return len(self.n)

    @property
    def count_type(self) -> np.dtype[Any]:
        """The narrowest signed type that holds any group's count."""
        return np.min_scalar_type(-1 - int(self.n.max(initial=0)))

    @classmethod
    def merged(cls, parts: Sequence["Grouping"]) -> "Grouping":
        return parts[0] if len(parts) == 1 else _united(parts)[0]

    def numbers_in(self, whole: "Grouping") -> Codes:
        """The number of each group among those of `whole`, which has them all."""
        return _united([self, whole])[1][: len(self)].astype(np.int32)

    def within(self, coarser: "Grouping | None") -> Codes:
        """The group of `coarser` in which each lies. Its columns must be the first of these."""
        sizes = self.n.sum(keepdims=True) if coarser is None else coarser.n
        return np.searchsorted(np.cumsum(sizes), np.cumsum(self.n)).astype(np.int32)

    def known_within(self, coarser: "Grouping | None", column: str) -> Codes:
        """As `within`, but one past the last group where `column` has no value."""
        is_missing = numpy_codes(self.keys[column].is_null().cast(pa.int8())) > 0
        return np.where(is_missing, np.int32(1 if coarser is None else len(coarser)), self.within(coarser))


def find_kept(names: Sequence[str], column: object) -> str:
    if not names:
        raise InputError(f"there is no kept column {column!r}. Read the log with {option('keep', column)}.")
    return find_column(names, column)


def groups_of(kept: pa.Table | None, column: str) -> Groups:
    kept = pa.table({}) if kept is None else kept
    name = find_kept(kept.column_names, column)
    numbers, values = _numbered(name, kept[name])
    return Groups(name, np.where(numbers == len(values), np.int32(-1), numbers.astype(np.int32)), values)


def narrowest(most: int) -> np.dtype[Any]:
    """The smallest type for a number per transaction, of which there may be a billion."""
    return np.min_scalar_type(most) if most < 1 << 16 else np.dtype(np.int32)


def group_rows(
    columns: Mapping[str, pa.Array | pa.ChunkedArray], sizes: Array | None, counted: Bools | None, n_rows: int
) -> tuple[Grouping, Array]:
    """The groups of rows that agree in every column and in size, and the group of each row."""
    codes: Array = np.zeros(n_rows, np.uint8)
    n = np.full(min(n_rows, 1), n_rows)
    keys: dict[str, pa.Array] = {}
    for name, cells in columns.items():
        numbers, values = _numbered(name, cells)
        codes, n, outer, inner = _subdivided(codes, len(n), numbers, len(values) + 1)
        keys = {earlier: key.take(arrow_integers(outer)) for earlier, key in keys.items()}
        keys[name] = pa.concat_arrays([values, pa.nulls(1, values.type)]).take(arrow_integers(inner))
    strata = np.arange(len(n), dtype=np.int32)
    if sizes is not None:
        codes, n, strata, sizes = _subdivided(codes, len(n), sizes, int(sizes.max(initial=0)) + 1)
        keys = {name: key.take(arrow_integers(strata)) for name, key in keys.items()}
    return Grouping(keys, sizes, n, strata, counted), codes


def weights_of(name: str, cells: pa.ChunkedArray) -> Floats:
    kind = decoded_type(cells.type)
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


def _numbered(name: str, cells: pa.Array | pa.ChunkedArray) -> tuple[Array, pa.Array]:
    """The place of each cell among the distinct values, a missing one's being last; and those, ascending."""
    if pa.types.is_nested(cells.type):
        raise InputError(f"the kept column {name!r} holds {cells.type}; groups need one plain value each.")
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    cells = widen_half_floats(cells)
    if pa.types.is_floating(cells.type):
        # Adding zero makes -0.0 and 0.0 one value.
        cells = pc.if_else(pc.is_nan(cells), None, pc.add(cells, pa.scalar(0, cells.type)))
    if cells.null_count == len(cells):
        return np.zeros(len(cells), np.uint8), pa.nulls(0, cells.type)
    if pa.types.is_integer(cells.type) and not cells.null_count:
        low, high = (end.as_py() for end in pc.min_max(cells).values())
        if high - low < len(cells) // 2 and high < 1 << 62:
            # Numbers that lie close together need no hashing.
            steps = np.subtract(np.asarray(cells), np.int64(low), dtype=np.int32, casting="unsafe")
            ranks, _, _, found = _subdivided(steps, 1, steps, high - low + 1)
            return ranks, arrow_integers(found + np.int64(low)).cast(cells.type)
    encoded = pa.chunked_array(cells if isinstance(cells, pa.ChunkedArray) else [cells]).dictionary_encode()
    values = encoded.chunks[-1].dictionary  # which all chunks share
    order = pc.sort_indices(values)
    ranks = np.full(len(order) + 1, len(order), narrowest(len(order)))
    ranks[numpy_codes(order)] = np.arange(len(order))
    return np.concatenate([ranks[numpy_codes(chunk.indices)] for chunk in encoded.chunks]), values.take(order)


def _subdivided(outer: Array, n_outer: int, inner: Array, n_inner: int) -> tuple[Array, Counts, Codes, Codes]:
    """The rank of each (outer, inner) pair among the distinct pairs; and their counts and two halves."""
    n_pairs = n_outer * n_inner
    step = max(_ROWS_IN_CACHE, 4 * n_pairs)

    def pairs() -> Iterator[Array]:
        for start in range(0, len(inner), step):
            rows = slice(start, start + step)
            yield inner[rows] if n_outer == 1 else outer[rows] * np.int64(n_inner) + inner[rows]

    if n_pairs < len(inner):
        n = sum((np.bincount(part, minlength=n_pairs) for part in pairs()), np.zeros(n_pairs, np.int64))
        distinct = np.flatnonzero(n)
        rank_of = (np.cumsum(n > 0) - 1).astype(narrowest(int(np.count_nonzero(n))))
        is_rank = n_outer == 1 and distinct[-1] == len(distinct) - 1
        ranks = (
            inner.astype(rank_of.dtype, copy=False)
            if is_rank
            else np.concatenate([rank_of.take(part) for part in pairs()])
        )
        n = n[distinct]
    else:
        distinct, ranks, n = np.unique(
            outer * np.int64(n_inner) + inner, return_inverse=True, return_counts=True
        )
        ranks = ranks.astype(narrowest(len(n)))
    return ranks, n, (distinct // n_inner).astype(np.int32), (distinct % n_inner).astype(np.int32)


def _united(parts: Sequence[Grouping]) -> tuple[Grouping, Array]:
    """The groups of all parts, and the number there of each part's groups, one part after another."""
    first = parts[0]
    columns = {name: pa.concat_arrays([part.keys[name] for part in parts]) for name in first.keys}
    sizes = [part.basket_sizes for part in parts if part.basket_sizes is not None]
    n = np.concatenate([part.n for part in parts])
    whole, numbers = group_rows(columns, np.concatenate(sizes) if sizes else None, first.counted, len(n))
    whole.n[:] = 0
    np.add.at(whole.n, numbers, n)
    return whole, numbers
