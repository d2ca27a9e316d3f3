"""What every result table has: its columns, and selecting, sorting and converting its rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.frames import given_column
from rulewood._io.numbering import widen_half_floats
from rulewood._results.measures import AdjustedMeasure, ItemsetMeasure, RuleMeasure
from rulewood._results.notation import plain
from rulewood._results.patterns import ADJUSTED_COLUMNS, Patterns, joined_patterns
from rulewood._runtime.arrays import Array, Bools, Counts, Floats, contiguous, frozen, row_mask
from rulewood._runtime.errors import InputError, option, require, unknown_name
from rulewood._transactions.countable import Countable
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Item, Vocabulary

ITEM_COUNTS = "item_counts"  # a hidden column in files of itemsets


class PatternTable:
    """An immutable table of patterns and their integer counts; measures are computed when asked for."""

    _NOUN: ClassVar[str]
    _SIDES: ClassVar[tuple[str, ...]]
    _LABELS: ClassVar[tuple[str, ...]]  # a column for each side, where items have labels
    _USUAL_COLUMNS: ClassVar[tuple[str, ...]]
    _MEASURES: ClassVar[Mapping[str, str]]

    _patterns: Patterns
    _counts: Mapping[str, Counts]
    # Measures of itemsets also need the count of each item of the vocabulary. A frame does not carry
    # these, so a table that was read from one stores the measures that were among its columns.
    _item_counts: Counts | None = None
    _given_measures: Mapping[str, Floats] = {}

    def __init__(self) -> None:
        raise TypeError(
            f"{type(self).__name__} come from assessing, mining or reading, not from a constructor"
        )

    @classmethod
    def _of(cls, patterns: Patterns, counts: Mapping[str, Counts | int]) -> Self:
        reserved = {*cls._USUAL_COLUMNS, *cls._MEASURES}
        added = {name: column for name, column in patterns.added.items() if name not in reserved}
        if patterns.vocabulary.catalogue.label is not None:
            added = _making_room(added, cls._LABELS)
        origin = replace(patterns.origin, n_transactions=None if np.ndim(counts["n"]) else int(counts["n"]))
        self = object.__new__(cls)
        self._patterns = replace(patterns, added=added, origin=origin)
        # A count that all rows share, as `n` usually is, takes no memory. Grouped counts may be int32.
        self._counts = {
            name: np.broadcast_to(values if np.ndim(values) else np.int64(values), len(patterns))
            for name, values in counts.items()
        }
        return self

    def __len__(self) -> int:
        return len(self._patterns)

    @property
    def columns(self) -> list[str]:
        """The names of the columns. Any other measure can be read by name too.

        Examples
        --------
        >>> import rulewood as rw
        >>> rw.mine_itemsets(rw.from_baskets([["tea", "jam"]]), min_count=1).columns
        ['items', 'count', 'support', 'lift', 'n']
        """
        patterns, numbers = self._patterns, self._USUAL_COLUMNS[len(self._SIDES) :]
        if not self._SIDES:
            return [name for name in patterns.added if name != "definition"]
        return [*self._SIDES, *self._label_columns, *numbers, *patterns.measures, *patterns.added]

    @property
    def _label_columns(self) -> dict[str, str]:
        """Each column of labels, and the side that it names."""
        has_labels = self._patterns.vocabulary.catalogue.label is not None
        return dict(zip(self._LABELS, self._SIDES, strict=True)) if has_labels else {}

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
            return frozen(np.ascontiguousarray(self._counts[key], np.int64))
        if key in self._MEASURES:
            return self._measure(key)
        column = self._arrow_column(key)
        if key == "transaction" and pa.types.is_struct(column.type):  # tuples, as in `Transactions.ids`
            ids = (None if parts is None else tuple(parts.values()) for parts in column.to_pylist())
            return np.fromiter(ids, object, len(column))
        if pa.types.is_nested(column.type):
            return np.fromiter(column.to_pylist(), object, len(column))
        return np.asarray(column.to_numpy(zero_copy_only=False))

    def sort(self, by: str | Sequence[str], *, descending: bool = True) -> Self:
        """Order the rows. NaN is last, and ties keep their order.

        Parameters
        ----------
        by : str or list of str
            Columns or measures.
        descending : bool
            Whether the highest comes first.

        Returns
        -------
        Rules, Itemsets or Segments
            The same rows in that order.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea"], ["oat"]])
        >>> rules = rw.assess(db, ["tea => jam", "jam => tea"])
        >>> rules.sort("confidence")["antecedent"].tolist()
        [['jam'], ['tea']]
        """
        names = list(by) if isinstance(by, list | tuple) else [by]
        if not names or not isinstance(descending, bool | np.bool_):
            raise InputError("sort takes one or more names, and descending=True or False.")
        keys = pa.table({str(at): self._sort_key(str(name)) for at, name in enumerate(names)})
        direction = "descending" if descending else "ascending"
        order = pc.sort_indices(keys, sort_keys=[(name, direction) for name in keys.column_names])
        return self._take(np.asarray(order).astype(np.int64))._with_origin(sorted_by=names[0])

    def with_measures(self, *names: RuleMeasure | ItemsetMeasure | AdjustedMeasure) -> Self:
        """Put more measures among the columns that are shown and exported.

        Parameters
        ----------
        *names : str
            Names in `RULE_MEASURES` or `ITEMSET_MEASURES`.

        Returns
        -------
        Rules, Itemsets or Segments
            The same rows.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea"], ["oat"]])
        >>> rules = rw.assess(db, ["tea => jam", "jam => tea"])
        >>> rules.with_measures("phi").columns[-1]
        'phi'
        """
        adjusted = self._patterns.computed.intersection(ADJUSTED_COLUMNS)
        for name in names:
            if not isinstance(name, str) or name not in (*self._MEASURES, *self._counts, *adjusted):
                raise self._unknown("measure", name, self._MEASURES)
        new = (name for name in dict.fromkeys(names) if name not in self.columns)
        return self._with_fields(measures=(*self._patterns.measures, *new))

    def with_columns(self, /, **arrays: Any) -> Self:
        """Add columns of your own, or replace added ones. The table still remembers its search.

        Parameters
        ----------
        **arrays : array-like
            A value per row, from NumPy, Arrow, pandas, Polars or a list.

        Returns
        -------
        Rules, Itemsets or Segments
            The same rows. Your columns ride along through every later call.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea"], ["oat"]])
        >>> rules = rw.assess(db, ["tea => jam", "jam => tea"])
        >>> rules.with_columns(margin=[0.4, 1.5]).sort("margin")["margin"].tolist()
        [1.5, 0.4]
        """
        patterns = self._patterns
        own = {*self._USUAL_COLUMNS, *self._MEASURES, *self._label_columns, *patterns.origin.group_columns}
        if taken := [name for name in arrays if name in own or name == ITEM_COUNTS]:
            raise InputError(f"{taken[0]!r} is a column or measure of the table. Give yours another name.")
        new = {name: given_column(name, cells, len(self)) for name, cells in arrays.items()}
        return self._with_fields(added={**patterns.added, **new}, computed=patterns.computed.difference(new))

    def to_arrow(self) -> pa.Table:
        """Convert to Arrow.

        Returns
        -------
        pyarrow.Table
            The item columns hold lists.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea"], ["oat"]])
        >>> rules = rw.assess(db, ["tea => jam", "jam => tea"])
        >>> rules.to_arrow()["count"].to_pylist()
        [2, 2]
        """
        return pa.table({name: self._arrow_column(name) for name in self.columns})

    def to_pandas(self) -> Any:
        """Convert to pandas.

        Returns
        -------
        pandas.DataFrame
            The item columns hold Python lists.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea"], ["oat"]])
        >>> rules = rw.assess(db, ["tea => jam", "jam => tea"])
        >>> rules.to_pandas().loc[0, "antecedent"]
        ['tea']
        """
        pandas = require("pandas", extra="pandas")
        added = self._patterns.added
        flat = {name: column for name, column in added.items() if not pa.types.is_nested(column.type)}
        return pandas.DataFrame(
            {name: flat[name].to_pandas() if name in flat else self[name] for name in self.columns}
        )

    def to_polars(self) -> Any:
        """Convert to Polars.

        Returns
        -------
        polars.DataFrame
            The item columns hold lists.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea"], ["oat"]])
        >>> rules = rw.assess(db, ["tea => jam", "jam => tea"])
        >>> rules.to_polars()["count"].to_list()
        [2, 2]
        """
        return require("polars", extra="polars").from_arrow(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _side(self, name: str) -> Sets:
        return self._patterns.sides[self._SIDES.index(name)]

    def _measure(self, name: str) -> Floats:
        if name not in self._given_measures:
            raise InputError(f"{name} needs the count of each item, which was not read. Use assess_itemsets.")
        return self._given_measures[name].copy()

    def _arrow_column(self, name: str) -> pa.Array:
        if (side := self._label_columns.get(name, name)) in self._SIDES:
            return self._patterns.vocabulary.to_arrow(self._side(side), named=side != name)
        if name in self._counts or name in self._MEASURES:
            return pa.array(self[name])
        if name not in self._patterns.added:
            raise self._unknown("column or measure", name, dict.fromkeys([*self.columns, *self._MEASURES]))
        return self._patterns.added[name]

    def _stored_columns(self, *, for_sheet: bool) -> pa.Table:
        """What a file gets: the columns, and any hidden ones without which it could not be read back."""
        return self.to_arrow()

    def _unknown(self, kind: str, name: object, choices: Iterable[str]) -> InputError:
        if name in ADJUSTED_COLUMNS and self._NOUN == "rule":
            return InputError(f"these rules have no {name} yet. Assess them with {option('adjust')} first.")
        return unknown_name(kind, name, choices)

    def _sort_key(self, name: str) -> pa.Array:
        if name in self._SIDES:
            return self._side(name).as_bytes()
        column = self._arrow_column(name)
        if name in self._label_columns:
            return pc.binary_join(column, "\0")
        if pa.types.is_nested(column.type):
            raise InputError(f"cannot sort by {name!r}, whose cells are lists. Sort by a number or a text.")
        return widen_half_floats(plain(column))

    def _holding(self, items: Item | Iterable[Item], sides: Iterable[str]) -> Bools:
        vocabulary = self._patterns.vocabulary
        # The extra last flag is for unknown items.
        wanted = np.zeros(len(vocabulary) + 1, bool)
        wanted[vocabulary.find(items, warn_unknown=False)] = True
        return np.logical_or.reduce([self._side(side).holds_any(wanted) for side in sides])

    def _positions(self, key: object) -> Counts:
        if isinstance(key, slice):
            return np.arange(*key.indices(len(self)))
        positions = np.asarray([key] if isinstance(key, Integral) else key)
        if positions.dtype.kind in "bO" and positions.ndim:
            return np.flatnonzero(row_mask(key, len(self)))
        if positions.ndim != 1 or (positions.dtype.kind not in "iu" and len(positions)):
            raise InputError("index a table with one column name, a mask, a slice or a list of positions.")
        if len(positions) and not -len(self) <= positions.min() <= positions.max() < len(self):
            raise IndexError(f"a position is outside this table of {len(self):,} rows")
        return positions.astype(np.int64) % max(len(self), 1)

    def _take(self, positions: Counts) -> Self:
        taken = self._with(self._patterns.take(positions))
        taken._counts = {
            name: np.broadcast_to(values[:1], len(positions)) if values.strides == (0,) else values[positions]
            for name, values in self._counts.items()
        }
        taken._given_measures = {name: values[positions] for name, values in self._given_measures.items()}
        return taken

    def _with(self, patterns: Patterns) -> Self:
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), _patterns=patterns)
        return changed

    def _with_fields(self, **fields: Any) -> Self:
        return self._with(replace(self._patterns, **fields))

    def _compacted(self) -> Self:
        """Without the items that no row holds."""
        patterns, used = self._patterns.compacted()
        table = self._with(patterns)
        table._item_counts = None if self._item_counts is None else self._item_counts[used]
        return table

    def _named(self) -> Self:
        """For printing and pictures only: with each item's label in place of its id."""
        if not self._label_columns:
            return self
        table = self._compacted()
        vocabulary = table._patterns.vocabulary
        names = vocabulary.distinct_names(np.arange(len(vocabulary), dtype=np.int32))
        return table._with_fields(vocabulary=Vocabulary(names, vocabulary.catalogue))

    @classmethod
    def _joined(cls, tables: Sequence[Self]) -> Self:
        """For `concat`."""
        if strangers := [type(table).__name__ for table in tables if type(table) is not cls]:
            raise InputError(f"concat joins tables of one kind, but got {cls.__name__} and {strangers[0]}.")
        tables = [table._compacted() for table in tables]
        patterns = joined_patterns([table._patterns for table in tables])
        counts = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]._counts}
        if len(sizes := np.unique(counts.get("n", []))) == 1:
            counts["n"] = sizes[0]
        return cls._of(patterns, counts)

    def _with_columns(self, columns: Mapping[str, Array | pa.Array]) -> Self:
        """A computed column of the same name is replaced; a user's is kept as `<name>_given`."""
        patterns = self._patterns
        added = _making_room(patterns.added, columns.keys() - patterns.computed)
        for name, cells in columns.items():
            added[name] = pa.array(cells) if isinstance(cells, np.ndarray) else contiguous(cells)
        return self._with_fields(added=added)

    def _with_computed(self, db: Countable, columns: Mapping[str, Array | pa.Array]) -> Self:
        """With columns that were computed on `db`, and that other data therefore drops."""
        patterns = self._with_columns(columns)._patterns
        origin = replace(patterns.origin, context=db._context_fingerprint)
        return self._with(replace(patterns, origin=origin, computed=patterns.computed.union(columns)))

    def _with_origin(self, **fields: Any) -> Self:
        return self._with_fields(origin=replace(self._patterns.origin, **fields))


def _making_room(added: Mapping[str, pa.Array], names: Collection[str]) -> dict[str, pa.Array]:
    """The columns, with `_given` after any of these names."""
    renamed = {}
    for name, cells in added.items():
        if name in names:
            while name in names or name in added:
                name += "_given"
        renamed[name] = cells
    return renamed
