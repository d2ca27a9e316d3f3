"""Closed and maximal itemsets of few, long transactions, beside pyfim's `ista`, which is made for them."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import rulewood as rw
from bench.data import Data
from bench.workload import OURS, Run, Workload

# Transactions, items, how full they are, and the least count.
_SHAPES = ((16, 2_000, 0.5, 2), (20, 2_000, 0.5, 10), (100, 3_000, 0.05, 2))


class Task(NamedTuple):
    baskets: list[list[int]]
    min_count: int
    kind: str


def _task(n_rows: int, n_items: int, share: float, count: int, kind: str) -> Task:
    matrix = np.random.default_rng(0).random((n_rows, n_items)) < share
    # pyfim leaves out what every transaction holds.
    matrix[0, matrix.all(axis=0)] = False
    return Task([np.flatnonzero(row).tolist() for row in matrix], count, kind)


def _answer(rows: Any) -> list[int]:
    """A hash of each itemset with its count."""
    return sorted(hash((frozenset(items), int(count))) for items, count in rows)


def _ours(task: Task) -> Run:
    db = rw.from_baskets(task.baskets)
    return Run(
        lambda: rw.mine_itemsets(db, min_count=task.min_count, kind=task.kind),
        lambda table: _answer(zip(table["items"], table["count"], strict=True)),
    )


def _ista(task: Task, tree: str) -> Run:
    import fim

    # Without mode "z" it takes over a minute to pick the maximal itemsets of the first shape.
    options = {"target": task.kind[0], "supp": -task.min_count, "report": "a", "algo": tree, "mode": "z"}
    return Run(lambda: fim.ista(task.baskets, **options), _answer)


def workloads(data: Data) -> Iterator[Workload]:
    contenders = {
        OURS: _ours,
        "pyfim ista": partial(_ista, tree="x"),
        "pyfim ista, Patricia tree": partial(_ista, tree="p"),
    }
    for kind in ("closed", "maximal"):
        for n_rows, n_items, share, count in _SHAPES:
            yield Workload(
                f"few rows, {kind}",
                f"{n_rows} × {n_items:,}, {share:.0%} full, count {count}",
                partial(_task, n_rows, data.size(n_items), share, count, kind),
                dict(contenders),
                patience=4,
            )
