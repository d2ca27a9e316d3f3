"""What `Rules` and `Itemsets` share: columns, selection, sorting and export."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._patterns.patterns import Patterns
from rulewood._runtime.arrays import Array, Bools, Counts, Floats, contiguous, frozen, row_mask
from rulewood._runtime.errors import InputError, unknown_name
from rulewood._runtime.optional_imports import require
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Item


class PatternTable(ABC):
    """An immutable table of patterns and their integer counts; measures are computed when asked for."""

    _SIDES: ClassVar[tuple[str, ...]]
    _USUAL_COLUMNS: ClassVar[tuple[str, ...]]
    _MEASURES: ClassVar[Mapping[str, str]]

    _patterns: Patterns
    _counts: dict[str, Counts]

    def __init__(self) -> None:
        raise TypeError(
            f"{type(self).__name__} come from assessing, mining or reading, not from a constructor"
        )

    @classmethod
    def _of(cls, patterns: Patterns, counts: Mapping[str, Counts | int]) -> Self:
        self = object.__new__(cls)
        reserved = {*cls._USUAL_COLUMNS, *cls._MEASURES}
        added = {name: column for name, column in patterns.added.items() if name not in reserved}
        self._patterns = replace(patterns, added=added)
        # A count that all rows share, as `n` usually is, takes no memory.
        self._counts = {
            name: np.broadcast_to(np.asarray(values, np.int64), len(patterns))
            for name, values in counts.items()
        }
        return self

    @abstractmethod
    def _measure(self, name: str) -> Floats: ...

    def __len__(self) -> int:
        return len(self._patterns)

    @property
    def columns(self) -> list[str]:
        """The names of the columns. Any other measure can be read by name too."""
        return [*self._USUAL_COLUMNS, *self._patterns.measures, *self._patterns.added]

    @overload
    def __getitem__(self, key: str) -> Array: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: object) -> Self: ...
    def __getitem__(self, key: object) -> "Array | Self":
        """A column or measure by name; or the rows at a mask, a slice or positions, as a new table."""
        if not isinstance(key, str):
            return self._take(self._positions(key))
        if key in self._SIDES:
            return self._patterns.vocabulary.to_lists(self._side(key))
        if key in self._counts:
            return frozen(np.ascontiguousarray(self._counts[key]))
        if key in self._MEASURES:
            return self._measure(key)
        column = self._arrow_column(key)
        if pa.types.is_nested(column.type):
            return np.fromiter(column.to_pylist(), object, len(column))
        return np.asarray(column.to_numpy(zero_copy_only=False))

    def sort(self, by: str | Sequence[str], *, descending: bool = True) -> Self:
        """The rows ordered by one or several columns or measures. NaN is last; ties keep their order."""
        names = list(by) if isinstance(by, list | tuple) else [by]
        if not names or not isinstance(descending, bool | np.bool_):
            raise InputError("sort takes one or more names, and descending=True or False.")
        keys = pa.table({str(at): self._sort_key(name) for at, name in enumerate(names)})
        direction = "descending" if descending else "ascending"
        order = pc.sort_indices(keys, sort_keys=[(name, direction) for name in keys.column_names])
        return self._take(np.asarray(order).astype(np.int64))

    def with_measures(self, *names: str) -> Self:
        """The same rows, with these measures among the columns that are shown and exported."""
        for name in names:
            if not isinstance(name, str) or (name not in self._MEASURES and name not in self._counts):
                raise unknown_name("measure", name, self._MEASURES)
        new = (name for name in dict.fromkeys(names) if name not in self.columns)
        return self._with(replace(self._patterns, measures=(*self._patterns.measures, *new)))

    def to_arrow(self) -> pa.Table:
        """A `pyarrow.Table`; the item columns hold lists."""
        return pa.table({name: self._arrow_column(name) for name in self.columns})

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame`; the item columns hold Python lists."""
        pandas = require("pandas", extra="pandas")
        added = self._patterns.added
        plain = {name: column for name, column in added.items() if not pa.types.is_nested(column.type)}
        return pandas.DataFrame(
            {name: plain[name].to_pandas() if name in plain else self[name] for name in self.columns}
        )

    def to_polars(self) -> Any:
        """A `polars.DataFrame`; the item columns hold lists."""
        return require("polars", extra="polars").from_arrow(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def write(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write a .csv, .tsv, .parquet, .json, .xlsx or .html file. A failure leaves the old one."""
        from rulewood._export.write import write_table

        write_table(self, path, title=title)

    def __repr__(self) -> str:
        from rulewood._export.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from rulewood._export.display import as_html

        return as_html(self)

    def _side(self, name: str) -> Sets:
        return self._patterns.sides[self._SIDES.index(name)]

    def _arrow_column(self, name: str) -> pa.Array:
        if name in self._SIDES:
            return self._patterns.vocabulary.to_arrow(self._side(name))
        if name in self._counts or name in self._MEASURES:
            return pa.array(self[name])
        if name not in self._patterns.added:
            raise unknown_name("column or measure", name, dict.fromkeys([*self.columns, *self._MEASURES]))
        return self._patterns.added[name]

    def _sort_key(self, name: object) -> pa.Array:
        if name in self._SIDES:
            return self._side(str(name)).as_bytes()
        column = self._arrow_column(str(name))
        if pa.types.is_nested(column.type):
            raise InputError(f"cannot sort by {name!r}, whose cells are lists. Sort by a number or a text.")
        return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column

    def _holding(self, items: Item | Iterable[Item], sides: Iterable[str]) -> Bools:
        vocabulary = self._patterns.vocabulary
        wanted = np.isin(np.arange(len(vocabulary)), vocabulary.find(items, warn_unknown=False))
        return np.logical_or.reduce([self._side(side).holds_any(wanted) for side in sides])

    def _positions(self, key: object) -> Counts:
        if isinstance(key, slice):
            return np.arange(*key.indices(len(self)))
        positions = np.asarray([key] if isinstance(key, Integral) else key)
        if positions.dtype.kind in "bO" and positions.ndim:
            return np.flatnonzero(row_mask(key, len(self)))
        if positions.ndim != 1 or (positions.dtype.kind not in "iu" and len(positions)):
            raise InputError(
                "index a table with one column name, a mask, a slice or a list of row positions."
            )
        if len(positions) and not -len(self) <= positions.min() <= positions.max() < len(self):
            raise IndexError(f"a position is outside this table of {len(self):,} rows")
        return positions.astype(np.int64) % max(len(self), 1)

    def _take(self, positions: Counts) -> Self:
        taken = self._with(self._patterns.take(positions))
        taken._counts = {
            name: np.broadcast_to(values[:1], len(positions)) if values.strides == (0,) else values[positions]
            for name, values in self._counts.items()
        }
        return taken

    def _with(self, patterns: Patterns) -> Self:
        changed = copy.copy(self)
        changed._patterns = patterns
        return changed

    def _file_only_columns(self) -> dict[str, pa.Array]:
        return {}

    def _with_columns(self, columns: Mapping[str, Array | pa.Array]) -> Self:
        """A computed column of the same name is replaced; a user's is kept as `<name>_given`."""
        patterns = self._patterns
        added = {}
        for name, cells in patterns.added.items():
            if name in columns and name not in patterns.computed:
                while name in columns or name in patterns.added:
                    name += "_given"
            added[name] = cells
        for name, cells in columns.items():
            added[name] = pa.array(cells) if isinstance(cells, np.ndarray) else contiguous(cells)
        return self._with(replace(patterns, added=added))

    def _with_computed(self, db: Countable, columns: Mapping[str, Array | pa.Array]) -> Self:
        """With columns that were computed on `db`, and that other data therefore drops."""
        patterns = self._with_columns(columns)._patterns
        origin = replace(patterns.origin, context=db._context_fingerprint)
        return self._with(replace(patterns, origin=origin, computed=patterns.computed.union(columns)))

    def _with_origin(self, **fields: Any) -> Self:
        return self._with(replace(self._patterns, origin=replace(self._patterns.origin, **fields)))
