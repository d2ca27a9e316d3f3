"""Rule searches with small answers and countless itemsets. An answer is the rows and their total count."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import rulewood as rw
from bench.data import Data, read_lists
from bench.workload import OURS, Run, Workload

_HOPELESS = 6  # seconds, where the other contender ends in a LimitError or takes minutes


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
    matrix = rng.random((5_000, n_items)) < 0.3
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


def _rows(data: Data) -> Iterator[tuple[str, str, Task, dict[str, Any], float]]:
    def task(path: Path, **options: Any) -> Task:
        return Task(partial(_read, path), options)

    full, sparse = data.scale == 1, data.file("retail", "sparse")
    if path := data.files.get("mushroom"):
        options: dict[str, Any] = {"min_count": 80 if full else 2_000, "non_redundant": True}
        yield "non-redundant rules", "mushroom", task(path, **options), {}, 15
        yield (
            "non-redundant rules",
            "mushroom, classes",
            task(path, consequent_items=[1, 2], **options),
            {},
            15,
        )
    if path := data.files.get("connect"):
        support = 0.5 if full else 0.9
        yield (
            "non-redundant rules",
            "connect",
            task(path, min_support=support, non_redundant=True),
            {},
            15,
        )
        yield "top rules", "connect, 6 items", task(path, k=100, max_size=6 if full else 3), {}, 15
    if path := data.files.get("chess"):
        yield (
            "rules by lift",
            "chess",
            task(path, min_support=0.3 if full else 0.7, min_lift=4),
            {},
            _HOPELESS,
        )

    yield (
        "top rules",
        "five weak pairs",
        Task(partial(_weak_pairs, max(data.size(400), 60)), {"k": 10}),
        {},
        60,
    )
    partners = task(sparse, k=100_000, max_per_consequent=3, min_count=1 if full else 100)
    yield "top rules", f"{sparse.stem}, 3 per consequent", partners, {}, _HOPELESS
    for case, options in (
        ("confidence 0.8", {"k": 100, "min_confidence": 0.8}),
        ("any consequent", {"k": 1_000, "max_consequent": None}),
        ("a long list", {"k": data.size(100_000)}),
    ):
        yield "top rules", f"{sparse.stem}, {case}", task(sparse, **options), {}, 15
    by_lift = {"k": 10, "rank_by": "lift", "min_count": 5}
    long_orders = Task(partial(_with_long_orders, sparse, data.size(300)), by_lift)
    yield "top rules", f"{sparse.stem} and long orders, by lift", long_orders, {}, _HOPELESS

    options = {"k": 100, "max_size": 3, "min_count": 5 if full else 100}
    for column, ranked in (
        ("adjusted_leverage", task(sparse, adjust="basket_size", **options)),
        ("adjusted_lift", task(sparse, adjust="basket_size", rank_by="lift", **options)),
        ("consequent_value", Task(partial(_with_prices, sparse), {"rank_by": "consequent_value", **options})),
    ):
        sorting = {"mine_rules and sort": partial(_mine_and_sort, column=column)}
        yield "top rules", f"{sparse.stem}, by {column}", ranked, sorting, 15


def workloads(data: Data) -> Iterator[Workload]:
    for family, case, task, others, patience in _rows(data):
        yield Workload(
            family, case, partial(lambda made: made, task), {OURS: _search, **others}, patience=patience
        )
