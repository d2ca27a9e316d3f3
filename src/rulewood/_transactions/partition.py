"""An index with the tables that have a row per transaction, and what calls have lately worked out of them."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from rulewood._runtime import tuning
from rulewood._runtime.arrays import Array, Bools, Floats, arrow_integers
from rulewood._runtime.job import Job
from rulewood._transactions.context import as_context
from rulewood._transactions.groups import Grouping, group_rows, narrowest
from rulewood._transactions.index import Block, BlockIndex

Value = TypeVar("Value")

# "ids" has the one column "id". "context" has the columns of the context that are not kept.
TABLES = ("ids", "kept", "context")


class Recent:
    """The few entries that were used last. Two threads may both compute one, which does no harm."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.entries: dict[Hashable, Any] = {}

    def put(self, key: Hashable, value: Value) -> Value:
        # Replaced whole, so that no thread sees it change.
        others = [entry for entry in self.entries.items() if entry[0] != key]
        self.entries = dict([*others, (key, value)][-self._size :])
        return value

    def computed(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        value: Value | None = self.entries.get(key)
        return self.put(key, compute() if value is None else value)


class Partition:
    """All the transactions of one machine, or a part of those on a cluster."""

    def __init__(self, index: BlockIndex, **tables: pa.Table | None) -> None:
        """Any of `TABLES`. One without columns counts as none."""
        self.index = index
        self._tables = {name: each for name, each in tables.items() if each is not None and each.num_columns}
        self.columns: dict[str, list[str]] = {name: [] for name in TABLES}
        self.columns |= {name: each.column_names for name, each in self._tables.items()}
        self.row_cache, self.sorted_copies = Recent(4), Recent(4)
        self._basket_values: dict[int, Floats] = {}  # by block

    def __reduce__(self) -> tuple[Callable[..., "Partition"], tuple[BlockIndex]]:
        """Without what is cached."""
        return partial(Partition, **self.tables()), (self.index,)

    def pieces(self, name: str) -> Iterator[pa.Table]:
        """A table in one piece or more; in none if it has no columns."""
        return iter([self._tables[name]] if self.columns[name] else [])

    def schema(self, name: str) -> pa.Schema:
        return next(self.pieces(name)).schema if self.columns[name] else pa.schema([])

    def table(self, name: str) -> pa.Table:
        """A file's table is read when it is first asked for."""
        if self.columns[name] and name not in self._tables:
            self._tables[name] = pa.concat_tables(self.pieces(name))
        return self._tables[name] if self.columns[name] else pa.table({})

    def tables(self) -> dict[str, pa.Table]:
        """Those that have columns."""
        return {name: self.table(name) for name in TABLES if self.columns[name]}

    def context_names(self) -> list[str]:
        """The kept columns of plain values, and then the others."""
        plain = [field.name for field in self.schema("kept") if not pa.types.is_nested(field.type)]
        return [*plain, *self.columns["context"]]

    def context(self, name: str, span: slice = slice(None), rows: Array | None = None) -> pa.ChunkedArray:
        """A `uint32` hash of each value, or the `date32` of a time; null is missing.

        A kept column is hashed on each call, so ask only for a span of transactions, or for some of its rows.
        """
        is_hashed = name in self.columns["context"]
        cells = self.table("context" if is_hashed else "kept")[name][span]
        cells = cells if rows is None else cells.take(arrow_integers(rows))
        return cells if is_hashed else as_context(cells)

    def is_time(self, name: str) -> bool:
        """Whether a column of the context holds days."""
        return bool(self.context(name, slice(0)).type == pa.date32())

    def row_groups(self, columns: Sequence[str], counted: Bools | None, job: Job) -> tuple[Grouping, Array]:
        """The groups that occur here, and each row's: by kept columns and the number of `counted` items."""

        def sizes_in(block: Block, _: int) -> Array:
            sizes = block.basket_sizes(np.asarray(counted))
            return sizes.astype(narrowest(int(sizes.max())))

        def compute() -> tuple[Grouping, Array]:
            cells, sizes, n = {name: self.table("kept")[name] for name in columns}, None, len(self.index)
            if counted is not None:
                sizes = np.concatenate([np.empty(0, np.uint8), *self.index.each_block(sizes_in, job)])
            return job.run(lambda: group_rows(cells, sizes, counted, n), cost=20 * n)

        return self.row_cache.computed((tuple(columns), counted is not None), compute)

    def basket_values(self, counted: Bools | None, block: int) -> Floats:
        """The value of each row of a block. `counted` must be the same in every call."""
        if (values := self._basket_values.get(block)) is None:
            values = self.index.blocks[block].basket_values(counted)
            if len(self.index) <= tuning.MOST_BASKET_VALUES_KEPT:
                self._basket_values[block] = values
        return values
