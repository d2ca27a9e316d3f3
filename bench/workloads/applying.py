"""Putting rules to work on a sparse log: matching, recommending, and later trips."""

from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

import rulewood as rw
from bench.data import Data, drawn_itemsets, enlarged, read_matrix
from bench.workload import OURS, Run, Workload

_WINDOW = timedelta(days=30)


def _baskets(data: Data, n: int) -> csr_array:
    return enlarged(read_matrix(data.file("retail", "sparse")), data.size(n))[: data.size(n)]


def _rules_on_baskets(data: Data) -> tuple[csr_array, list[Any]]:
    matrix = _baskets(data, 1_000_000)
    return matrix, [(items[:-1], items[-1:]) for items in drawn_itemsets(matrix, data.size(10_000), 4)]


def _matching(case: tuple[csr_array, list[Any]], call: str) -> Run:
    db = rw.from_onehot(case[0])
    rules = rw.assess(db, case[1])
    if call == "assess":
        return Run(lambda: rw.assess(db, rules), lambda table: table["count"].tolist())
    return Run(
        lambda: rw.matches(db, rules), lambda held: np.bincount(held.indices, minlength=len(rules)).tolist()
    )


def _recommending(matrix: csr_array, n_baskets: int, in_bulk: bool) -> Run:
    rules = rw.mine_rules(rw.from_onehot(matrix), min_count=max(2, matrix.shape[0] // 5_000), max_size=4)
    matrix = matrix[:n_baskets]
    rw.recommend(rules, [])
    if in_bulk:
        db = rw.from_onehot(matrix)
        return Run(lambda: rw.recommend(rules, db), lambda table: table["recommended_item"].tolist())
    baskets = [basket.tolist() for basket in np.split(matrix.indices, matrix.indptr[1:-1])]
    return Run(
        lambda: [rw.recommend(rules, basket) for basket in baskets],
        lambda tables: [item for table in tables for item in table["recommended_item"].tolist()],
    )


def _dated_log(data: Data) -> pa.Table:
    """A year in which a customer comes about once a week."""
    matrix, rng = _baskets(data, 150_000), np.random.default_rng(0)
    n, (trips, items) = matrix.shape[0], matrix.nonzero()
    days = pa.array(rng.integers(20_000, 20_365, n, np.int32)[trips]).cast(pa.date32())
    return pa.table(
        {"trip": trips, "item": items, "card": rng.integers(n // 60 + 1, size=n)[trips], "day": days}
    )


def _our_next(log: pa.Table) -> Run:
    db = rw.from_log(log, transaction="trip", item="item", keep=["card", "day"])

    def counts(later: Any) -> list[tuple[int, int]]:
        items = [item for item in later.items if item.startswith("next:")]
        held = rw.assess_itemsets(later, [[item] for item in items])["count"].tolist()
        return sorted(zip((int(item[5:]) for item in items), held, strict=True))

    return Run(lambda: db.with_next(by="card", time="day", within=_WINDOW), counts)


def _polars_next(log: pa.Table) -> Run:
    import polars as pl

    rows = pl.DataFrame(log)

    def later_items() -> Any:
        days = rows.lazy().group_by("card", "day").agg("item").sort("card", "day")
        windows = days.rolling("day", period=_WINDOW, offset="0d", group_by="card").agg(
            pl.col("item").explode().unique().alias("next")
        )
        trips = rows.lazy().select("trip", "card", "day").unique("trip")
        whole = trips.filter(pl.col("day") + _WINDOW <= pl.col("day").max())
        return whole.join(windows, on=["card", "day"]).collect()

    return Run(later_items, lambda trips: sorted(trips["next"].explode().drop_nulls().value_counts().rows()))


def _polars_join(log: pa.Table) -> Run:
    import polars as pl

    rows = pl.DataFrame(log).lazy()
    trips = (
        rows.select("trip", "card", "day")
        .unique("trip")
        .filter(pl.col("day") + _WINDOW <= pl.col("day").max())
    )
    pairs = trips.join(rows, on="card", suffix="_later")
    later = pairs.filter(pl.col("day_later").is_between(pl.col("day"), pl.col("day") + _WINDOW, "right"))
    return Run(
        later.select("trip", "item").unique().collect,
        lambda found: sorted(found["item"].value_counts().rows()),
    )


def _catalogue(data: Data) -> pa.Table:
    rng, n_items = np.random.default_rng(0), data.size(670_000)
    items = np.concatenate([np.arange(n_items), rng.zipf(1.3, 2 * n_items) % n_items])
    names = pa.array([f"product {item}" for item in range(n_items)])
    return pa.table({"order": rng.integers(n_items // 4 + 1, size=len(items)), "item": names.take(items)})


def _one_rule(log: pa.Table, call: str) -> Run:
    db = rw.from_log(log, transaction="order", item="item")
    rule = ("product 40", "product 3")
    mined = rw.mine_rules(db, min_count=max(2, len(db) // 100), max_size=2)
    calls = {
        "assess": Run(lambda: rw.assess(db, [rule]), lambda table: table["count"].tolist()),
        "tidset": Run(lambda: rw.tidset(db, rule), np.ndarray.tolist),
        "containing": Run(lambda: mined.containing(rule[1]), len),
    }
    return calls[call]


def workloads(data: Data) -> Iterator[Workload]:
    matching = {OURS: partial(_matching, call="matches"), "plain assess": partial(_matching, call="assess")}
    yield Workload("matches", "10,000 rules, a million baskets", partial(_rules_on_baskets, data), matching)
    for case, n_baskets, in_bulk in (
        ("20,000 baskets", data.size(20_000), True),
        ("500 calls of one basket", 500, False),
    ):
        recommending = partial(_recommending, n_baskets=n_baskets)
        contenders = {OURS: partial(recommending, in_bulk=in_bulk)}
        yield Workload("recommend", case, partial(_baskets, data, 88_000), contenders)
    next_ones = {OURS: _our_next, "Polars rolling": _polars_next, "Polars join": _polars_join}
    yield Workload("with_next", "30 days, 150,000 trips", partial(_dated_log, data), next_ones)
    for call in ("assess", "tidset", "containing"):
        contenders = {OURS: partial(_one_rule, call=call)}
        yield Workload("one rule among 670,000 items", call, partial(_catalogue, data), contenders)
