from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rulewood as rw
from bench.shops import simulate

ORDERS = Path(__file__).parents[2] / "examples/orders.csv"
RULES = ["{bread, butter} => {milk}", "{apples} => {cheese}", "{fish} => {lemons}"]


@pytest.mark.slow
def test_the_conditional_test_is_the_same_on_a_cluster(client):
    columns = {"transaction": "order_id", "item": "product", "keep": ["store"]}
    spread, local = rw.distributed.from_log(ORDERS, **columns), rw.from_log(ORDERS, **columns)
    for against in ("independence", "generalizations"):
        ours, wanted = (
            rw.significance(db, RULES, adjust=["basket_size", "store"], against=against)
            for db in (spread, local)
        )
        assert ours.to_arrow().equals(wanted.to_arrow())
    ours, wanted = (
        rw.significance(db, rw.assess(db, RULES, group_by="store"), adjust="basket_size")
        for db in (spread, local)
    )
    assert ours["test_p_value"].tolist() == wanted["test_p_value"].tolist()


def test_discover_is_the_same_on_a_cluster(client, tmp_path):
    log = simulate(("stores", "regulars"), 0, n_trips=6000, n_items=45).log
    paths = [tmp_path / f"{part}.parquet" for part in range(3)]
    for part, path in enumerate(paths):
        pq.write_table(log.take(np.arange(part, len(log), 3)), path)
    customer = log.column_names[3]
    columns = {"transaction": "trip", "item": "item", "keep": [customer], "context": [log.column_names[2]]}
    spread, local = rw.distributed.from_log(paths, **columns), rw.from_log(log, **columns)
    ours, wanted = (rw.discover(db, explained="keep", customer=customer) for db in (spread, local))
    assert {None, customer} <= set(wanted["explained_by"])
    assert ours.to_arrow().equals(wanted.to_arrow())
    assert str(ours) == str(wanted)


@pytest.mark.slow
def test_distinct_values_intervals_and_changes_are_the_same_on_a_cluster(client):
    columns = {"transaction": "order_id", "item": "product", "keep": ["store", "customer"]}

    is_north = pc.field("store") == "north"

    def results(read):
        db, north, others = (read(ORDERS, **columns, where=where) for where in (None, is_north, ~is_north))
        return [
            rw.assess(db, RULES, distinct="customer"),
            rw.assess(db, RULES, distinct="customer", group_by="store"),
            rw.intervals(db, RULES, measure="adjusted_lift", cluster="customer"),
            rw.compare(north, others, RULES, measure="adjusted_lift"),
        ]

    for ours, wanted in zip(results(rw.distributed.from_log), results(rw.from_log), strict=True):
        assert ours.to_pandas().equals(wanted.to_pandas())
