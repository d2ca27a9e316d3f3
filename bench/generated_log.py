"""A seeded log of any size, written batch by batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

ITEMS = 20_000
ROWS_PER_ORDER = 10
_ROWS_PER_BATCH = 1_000_000


def popular_items(rng: np.random.Generator, shape: int | tuple[int, int]) -> Any:
    """Item k is about 1/k as frequent as item 1."""
    return (ITEMS ** rng.random(shape)).astype(np.int64)


@dataclass(frozen=True)
class Log:
    """The columns `order`, `item`, and those of store, customer, day and time that `kept` names."""

    rows: int
    kept: Sequence[str] = ()
    shuffled: bool = True  # the hardest order: each transaction's rows are spread over the whole log
    text: bool = False
    first_order: int = 0
    first_item: int = 1

    def write(self, paths: Sequence[Path]) -> None:
        """As CSV or Parquet, by the suffix. The batches go to the files in turn."""
        schema = next(self._batches(1)).schema
        writers = [
            pyarrow.csv.CSVWriter(path, schema, write_options=pyarrow.csv.WriteOptions(quoting_style="none"))
            if path.suffix == ".csv"
            else pyarrow.parquet.ParquetWriter(path, schema)
            for path in paths
        ]
        for number, batch in enumerate(self._batches(min(_ROWS_PER_BATCH, -(-self.rows // len(paths))))):
            writers[number % len(paths)].write_table(batch)
        for writer in writers:
            writer.close()

    def _batches(self, size: int) -> Iterator[pa.Table]:
        rng, n_orders = np.random.default_rng(self.first_order), max(1, self.rows // ROWS_PER_ORDER)
        for start in range(0, self.rows, size):
            n = min(size, self.rows - start)
            if self.shuffled:
                orders = self.first_order + rng.integers(n_orders, size=n)
            else:
                orders = self.first_order + np.sort(rng.integers(start, start + n, n)) // ROWS_PER_ORDER
            keys = pa.table({"order": 10**9 + orders, "item": popular_items(rng, n) - 1 + self.first_item})
            table = keys.cast(pa.schema(dict.fromkeys(keys.column_names, pa.string()))) if self.text else keys
            for name in self.kept:
                table = table.append_column(name, [_kept_column(name, orders, n_orders)])
            yield table


def _kept_column(name: str, orders: Any, n_orders: int) -> Any:
    match name:
        case "store":
            return orders * 7_919 % 400
        case "customer":
            return orders * 104_729 % max(1, n_orders // 7)
        case "day":
            return pa.array((19_000 + orders * 700 // n_orders).astype(np.int32)).cast(pa.date32())
        case _:
            return pa.array(1_600_000_000 + 7 * orders).cast(pa.timestamp("s"))
