"""Reading a table with its types, beside pandas: very wide, and long."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
from numpy.random import default_rng

import rulewood as rw
from bench.data import Data
from bench.workload import OURS, Run, Workload


def _csv(data: Data, n_rows: int, n_columns: int, kinds: list[str]) -> Path:
    rng = default_rng(0)
    draw = {
        "integers": lambda: rng.integers(1000, size=n_rows),
        "floats": lambda: rng.normal(size=n_rows).round(4),
        "words": lambda: rng.choice(["AA", "AB", "BB", "g12"], n_rows),
    }
    table = pa.table({f"x{at}": draw[kinds[at % len(kinds)]]() for at in range(n_columns)})
    pyarrow.csv.write_csv(table, data.scratch / "table.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    return data.scratch / "table.csv"


def _summary(columns: dict[str, list[Any]]) -> list[Any]:
    """Each column's type, and the sum of its numbers or of its words' lengths."""
    return [
        [name, type(cells[0]).__name__, round(sum(len(c) if isinstance(c, str) else c for c in cells), 4)]
        for name, cells in columns.items()
    ]


def _ours(path: Path) -> Run:
    return Run(lambda: rw.read_table(path), lambda table: _summary(table.to_pydict()))


def _pandas(path: Path) -> Run:
    import pandas as pd

    return Run(lambda: pd.read_csv(path), lambda frame: _summary(frame.to_dict("list")))


def workloads(data: Data) -> Iterator[Workload]:
    mixed, wide = ["integers", "floats", "words"], data.size(10_000)
    for case, shape, kinds in (
        ("100 x 10,000 floats", (100, wide), ["floats"]),
        ("100 x 10,000 integers", (100, wide), ["integers"]),
        ("100 x 10,000 mixed", (100, wide), mixed),
        ("500,000 x 9 mixed", (data.size(500_000), 9), mixed),
    ):
        yield Workload(
            "read_table", case, partial(_csv, data, *shape, kinds), {OURS: _ours, "pandas": _pandas}
        )
