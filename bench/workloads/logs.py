"""A CSV log with kept columns beside Polars, indexing in bounded memory, and appending to an index."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import rulewood as rw
from bench.data import Data
from bench.generated_log import ROWS_PER_ORDER, Log
from bench.workload import OURS, Run, Workload

_Input = tuple[Path, list[str]]
_COLUMNS: dict[str, Any] = {"transaction": "order", "item": "item"}


def _written(log: Log, path: Path) -> _Input:
    log.write([path])
    return path, list(log.kept)


def _summary(n: int, n_entries: int, kept: pa.Table) -> list[object]:
    return [
        n,
        n_entries,
        *([pc.count_distinct(cells).as_py(), pc.max(cells).as_py()] for cells in kept.columns),
    ]


def _our_summary(db: Any) -> list[object]:
    return _summary(len(db), int(db.item_counts.sum()), db.attributes)


def _in_memory(given: _Input) -> Run:
    path, kept = given
    return Run(lambda: rw.from_log(path, **_COLUMNS, keep=kept), _our_summary)


def _remembering(given: _Input, as_context: bool) -> Run:
    path, names = given
    return Run(
        lambda: rw.from_log(path, **_COLUMNS, keep=[] if as_context else names),
        lambda db: [len(db), int(db.item_counts.sum()), sorted(db.context)],
    )


def _polars(given: _Input) -> Run:
    """It lists each order's items, and neither indexes them nor checks that the kept columns are constant."""
    import polars as pl

    path, kept = given
    # Told the types, Polars parses dates far faster than if it has to find their form.
    types: Any = {"day": pl.Date, "time": pl.Datetime}

    def call() -> pl.DataFrame:
        log = pl.read_csv(path, schema_overrides={name: types[name] for name in kept if name in types})
        return log.group_by("order").agg(pl.col("item"), pl.col(kept).first())

    return Run(
        call,
        lambda orders: _summary(len(orders), orders["item"].list.n_unique().sum(), orders[kept].to_arrow()),
    )


def _to_file(given: _Input) -> Run:
    path, kept = given
    return Run(lambda: rw.from_log(path, **_COLUMNS, keep=kept, out=path.with_name("log.rwi")), _our_summary)


def _history_and_week(rows: int, folder: Path) -> list[Path]:
    """The week has a new item that sorts first, so that every code of the history changes."""
    paths = [folder / "history.parquet", folder / "week.parquet"]
    Log(rows).write(paths[:1])
    Log(rows // 100, first_order=rows // ROWS_PER_ORDER, first_item=0).write(paths[1:])
    return paths


def _appending(paths: list[Path]) -> Run:
    history, out = paths[0].with_suffix(".rwi"), paths[0].with_name("log.rwi")
    rw.from_log(paths[0], **_COLUMNS, out=history)
    return Run(lambda: rw.concat([history, rw.from_log(paths[1], **_COLUMNS)], out=out), _our_summary)


def _rebuilding(paths: list[Path]) -> Run:
    return Run(lambda: rw.from_log(paths, **_COLUMNS, out=paths[0].with_name("log.rwi")), _our_summary)


def _many_items(n_items: int, path: Path) -> Path:
    codes = np.arange(n_items)
    log = {"order": codes // 4, "item": np.char.add("product ", codes.astype(str))}
    rw.from_log(log, **_COLUMNS, out=path)
    return path


def _first_calls(path: Path) -> Run:
    def call() -> list[int]:
        db = rw.load(path)
        return [int(rw.assess(db, [f"product {at} => product {at + 1}"])["count"][0]) for at in range(20)]

    return Run(call, lambda counts: counts)


def workloads(data: Data) -> Iterator[Workload]:
    csv, rows = data.scratch / "log.csv", data.size(5_000_000)
    with_day, with_time = ["store", "customer", "day"], ["store", "customer", "time"]
    for case, log in (
        ("a date", Log(rows, with_day, shuffled=False)),
        ("a date, shuffled", Log(rows, with_day)),
        ("a time per order", Log(rows, with_time, shuffled=False)),
    ):
        contenders: dict[str, Any] = {OURS: _in_memory, "polars": _polars}
        yield Workload("5M-row CSV log, three kept columns", case, partial(_written, log, csv), contenders)
        contenders = {
            OURS: partial(_remembering, as_context=True),
            "keep": partial(_remembering, as_context=False),
        }
        yield Workload(
            "5M-row CSV log, three columns of context", case, partial(_written, log, csv), contenders
        )
    for case, log, path in (
        ("5M rows of CSV, a time per order", Log(rows, with_time, shuffled=False), csv),
        (
            "20M rows of Parquet, in order",
            Log(4 * rows, with_day, shuffled=False),
            data.scratch / "log.parquet",
        ),
        ("20M rows of Parquet, shuffled", Log(4 * rows), data.scratch / "log.parquet"),
    ):
        yield Workload("log to index file", case, partial(_written, log, path), {OURS: _to_file})
    make = partial(_history_and_week, 4 * rows, data.scratch)
    yield Workload(
        "growing index", "1% more than 20M rows", make, {OURS: _appending, "rebuilding": _rebuilding}
    )
    many = partial(_many_items, data.size(700_000), data.scratch / "items.rwi")
    yield Workload(
        "first twenty one-rule calls", "a saved index of 700,000 text items", many, {OURS: _first_calls}
    )
