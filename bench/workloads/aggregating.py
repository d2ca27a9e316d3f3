"""Rules by groups beside release 0.1; pairs, and their sums of values, beside DuckDB's joins."""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import rulewood as rw
from bench.data import Data, drawn_itemsets, enlarged, read_matrix
from bench.workload import OURS, Run, Workload

_COUNTS = ("count", "antecedent_count", "consequent_count")
_SUMS = ("count", "basket_value", "items_value", "consequent_value")

# Each pair is sought from its rarer item, which is the quickest plan that DuckDB finds.
_PAIRS = """
    FROM rules JOIN log AS rare ON rare.item = rules.rare
    JOIN log AS common ON common.trip = rare.trip AND common.item = rules.common
"""
_COUNTS_QUERY = f"""
    SELECT found.count, x.count, y.count FROM (SELECT rule, count(*) AS count {_PAIRS} GROUP BY rule) AS found
    JOIN rules USING (rule) JOIN items AS x ON x.item = antecedent JOIN items AS y ON y.item = consequent
    ORDER BY rule
"""
_SUMS_QUERY = f"""
    SELECT count(*), sum(total), sum(rare.amount + common.amount),
        sum(CASE WHEN consequent = rules.rare THEN rare.amount ELSE common.amount END)
    {_PAIRS} JOIN trips ON trips.trip = rare.trip GROUP BY rule ORDER BY rule
"""


class Shop(NamedTuple):
    log: pa.Table
    rules: list[tuple[tuple[int, ...], tuple[int, ...]]]


def _shop(data: Data, n_rules: int, largest: int = 4) -> Shop:
    matrix = enlarged(read_matrix(data.file("retail", "sparse")), data.size(530_000))
    rng, n, (trips, items) = np.random.default_rng(0), matrix.shape[0], matrix.nonzero()
    kept = {"store": rng.integers(400, size=n), "card": rng.permutation(n) % data.size(100_000)}
    amounts = rng.integers(20, 2_000, len(items)) / 100
    log = {"trip": trips, "item": items, "amount": amounts, **{name: kept[name][trips] for name in kept}}
    return Shop(pa.table(log), [(each[:-1], each[-1:]) for each in drawn_itemsets(matrix, n_rules, largest)])


def _grouped(shop: Shop, options: dict[str, Any]) -> Run:
    db = rw.from_log(shop.log, transaction="trip", item="item", keep=["store", "card"])
    rules, names = rw.assess(db, shop.rules), [*_COUNTS, "n", *(["distinct_count"] * ("distinct" in options))]
    return Run(
        lambda: rw.assess(db, rules, **options), lambda table: [zlib.crc32(table[name]) for name in names]
    )


def _ours(shop: Shop, columns: tuple[str, ...], **options: Any) -> Run:
    db = rw.from_log(shop.log, transaction="trip", item="item", **options)
    rules = rw.assess(db, shop.rules)
    return Run(lambda: rw.assess(db, rules), lambda table: np.column_stack([table[name] for name in columns]))


def _duckdb(shop: Shop, query: str) -> Run:
    import duckdb

    pairs = np.array([(x, y) for (x,), (y,) in shop.rules])
    counts = np.bincount(shop.log["item"])[pairs]
    rare, common = np.take_along_axis(pairs, np.argsort(counts, axis=1), axis=1).T
    columns = {"rule": np.arange(len(pairs)), "antecedent": pairs[:, 0], "consequent": pairs[:, 1]}
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    connection.from_arrow(pa.table({**columns, "rare": rare, "common": common})).create("rules")
    connection.from_arrow(shop.log.select(["trip", "item", "amount"])).create("log")
    # An index knows these too before it is asked.
    connection.execute("CREATE TABLE items AS SELECT item, count(*) AS count FROM log GROUP BY item")
    connection.execute("CREATE TABLE trips AS SELECT trip, sum(amount) AS total FROM log GROUP BY trip")
    return Run(lambda: connection.execute(query).fetchall(), np.array)


def workloads(data: Data) -> Iterator[Workload]:
    for family, case, n_rules, options in (
        ("400 stores", "10 rules", 10, {"group_by": "store"}),
        ("400 stores", "10,000 rules", data.size(10_000), {"group_by": "store"}),
        ("distinct", "10,000 rules", data.size(10_000), {"distinct": "card"}),
        ("100,000 groups", "1,000 rules", data.size(1_000), {"group_by": "card"}),
    ):
        contenders: dict[str, Any] = {OURS: partial(_grouped, options=options)}
        yield Workload(family, case, partial(_shop, data, n_rules), contenders, patience=60)
    pairs = partial(_shop, data, data.size(10_000), 2)
    contenders = {OURS: partial(_ours, columns=_COUNTS), "DuckDB": partial(_duckdb, query=_COUNTS_QUERY)}
    yield Workload("given pairs", "10,000 rules", pairs, contenders, np.array_equal, patience=60)
    contenders = {
        OURS: partial(_ours, columns=_SUMS, value="amount"),
        "DuckDB": partial(_duckdb, query=_SUMS_QUERY),
    }
    yield Workload("values", "10,000 pairs", pairs, contenders, partial(np.allclose, rtol=1e-9), patience=60)
    plain = partial(_ours, columns=_COUNTS)
    for n_rules in (10_000, 100_000):
        contenders = {OURS: partial(plain, value="amount"), "plain assess": plain}
        make = partial(_shop, data, data.size(n_rules))
        yield Workload("values", f"{n_rules:,} rules", make, contenders, np.array_equal)
