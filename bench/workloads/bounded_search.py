"""Rule searches with small answers and countless itemsets. An answer is the rows and their total count."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import rulewood as rw
from bench import zipf_log
from bench.data import Data, read_lists
from bench.workload import OURS, Run, Workload


class Task(NamedTuple):
    load: Callable[[], Any]
    options: dict[str, Any]


def _answer(rules: Any) -> tuple[int, int]:
    return len(rules), int(rules["count"].sum())


def _search(task: Task) -> Run:
    db, search = task.load(), rw.top_rules if "k" in task.options else rw.mine_rules
    return Run(lambda: search(db, **task.options), _answer)


def _mine_and_sort(task: Task, column: str) -> Run:
    db, options = (
        task.load(),
        {name: value for name, value in task.options.items() if name not in ("k", "rank_by")},
    )
    return Run(lambda: rw.mine_rules(db, **options).sort([column, "count"])[: task.options["k"]], _answer)


def _read(path: Path) -> Any:
    return rw.from_baskets(path)


def _weak_pairs(n_items: int) -> Any:
    rng = np.random.default_rng(0)
    matrix = rng.random((4_000, n_items)) < 0.3
    for pair in range(5):
        copied = rng.random(len(matrix)) < 0.08
        matrix[copied, 2 * pair + 1] = matrix[copied, 2 * pair]
    return rw.from_onehot(matrix)


def _with_long_orders(path: Path, size: int) -> Any:
    baskets = read_lists(path)
    order = np.random.default_rng(0).choice(np.unique(np.concatenate(baskets)), size, replace=False)
    return rw.from_baskets(baskets + [order.tolist()] * 5)


def _with_prices(path: Path) -> Any:
    baskets = read_lists(path)
    items, orders = np.concatenate(baskets), np.repeat(np.arange(len(baskets)), list(map(len, baskets)))
    prices = np.random.default_rng(0).lognormal(1, 1, items.max() + 1).round(2)
    log = {"order": orders, "item": items, "amount": prices[items]}
    return rw.from_log(log, transaction="order", item="item", value="amount")


def _zipf(rows: int) -> Any:
    log = pa.concat_tables(zipf_log.batches(rows)).select(["order", "item"])
    return rw.from_log(log, transaction="order", item="item")


def _unadjusted(task: Task) -> Run:
    return _search(task._replace(options=task.options | {"adjust": None}))


def _alone(data: Data) -> Iterator[tuple[str, str, Task]]:
    """The searches that no peer offers."""

    def task(path: Path, **options: Any) -> Task:
        return Task(partial(_read, path), options)

    full, sparse = data.scale == 1, data.file("retail", "sparse")
    if path := data.files.get("mushroom"):
        options: dict[str, Any] = {"min_count": 80 if full else 2_000, "non_redundant": True}
        yield "non-redundant rules", "mushroom", task(path, **options)
        yield "non-redundant rules", "mushroom, classes", task(path, consequent_items=[1, 2], **options)
    if path := data.files.get("connect"):
        yield (
            "non-redundant rules",
            "connect",
            task(path, min_support=0.5 if full else 0.9, non_redundant=True),
        )
        yield "top rules", "connect, 6 items", task(path, k=100, max_size=6 if full else 3)
    if path := data.files.get("chess"):
        yield "rules by lift", "chess", task(path, min_support=0.3 if full else 0.7, min_lift=4)

    yield "top rules", "five weak pairs", Task(partial(_weak_pairs, max(data.size(330), 60)), {"k": 10})
    for case, options in (
        ("3 per consequent", {"k": 100_000, "max_per_consequent": 3, "min_count": 1 if full else 100}),
        ("confidence 0.8", {"k": 100, "min_confidence": 0.8}),
        ("any consequent", {"k": 1_000, "max_consequent": None}),
        ("a long list", {"k": data.size(100_000)}),
    ):
        yield "top rules", f"{sparse.stem}, {case}", task(sparse, **options)
    by_lift = {"k": 10, "rank_by": "lift", "min_count": 5}
    long_orders = Task(partial(_with_long_orders, sparse, data.size(300)), by_lift)
    yield "top rules", f"{sparse.stem} and long orders, by lift", long_orders


def _made(task: Task) -> Callable[[], Task]:
    return partial(lambda made: made, task)


def workloads(data: Data) -> Iterator[Workload]:
    for family, case, task in _alone(data):
        yield Workload(family, case, _made(task), {OURS: _search}, patience=60)

    sparse = data.file("retail", "sparse")
    options = {"k": 100, "max_size": 3, "min_count": 5 if data.scale == 1 else 100}
    for column, load, adjust in (
        ("adjusted_leverage", _read, "basket_size"),
        ("adjusted_lift", _read, "basket_size"),
        ("consequent_value", _with_prices, None),
    ):
        task = Task(partial(load, sparse), {"rank_by": column, "adjust": adjust, **options})
        contenders: dict[str, Any] = {
            OURS: _search,
            "mine_rules and sort": partial(_mine_and_sort, column=column),
        }
        yield Workload("top rules", f"{sparse.stem}, by {column}", _made(task), contenders, patience=15)

    for case, rows, size in (("pairs of 10 million rows", 9_500_000, 2), ("200,000 baskets", 1_900_000, 4)):
        task = Task(partial(_zipf, data.size(rows)), {"k": 100, "max_size": size, "adjust": "basket_size"})
        yield Workload(
            "adjusted top rules", case, _made(task), {OURS: _search, "plain top_rules": _unadjusted}, None
        )
