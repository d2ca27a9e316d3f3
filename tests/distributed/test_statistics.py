from pathlib import Path

import pytest

import rulewood as rw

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
    with pytest.raises(rw.InputError, match="discover needs transactions on one machine"):
        rw.discover(spread)
