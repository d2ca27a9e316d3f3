"""Result files of formats 2 and 3: labels, group columns, computed columns, and absent items."""

from pathlib import Path

import pytest

import rulewood as rw

FIXTURES = Path(__file__).parents[1] / "fixtures"

pytestmark = pytest.mark.parametrize("suffix", ["json", "parquet", "xlsx"])


def shop():
    log = {"order": [1, 1, 2, 3, 3], "sku": [7, 8, 7, 7, 8], "amount": [1.5, 2, 1.5, 3, 2]}
    db = rw.from_log(log, transaction="order", item="sku", value="amount")
    db = db.with_columns(store=["N", "N", "S"], week=[1, 1, 2])
    return db.with_items({"sku": [7, 8], "name": ["tea", "nuts, salted"]}, label="name")


def third_table():
    db = rw.from_baskets([["tea", "!sale"], ["tea", "milk"], ["milk"]]).with_absent(["milk"])
    return rw.assess(db, [(["!milk", "tea"], "!sale"), ("tea", "!milk")])


def test_format_2_opens_whole(suffix):
    table = rw.read_rules(FIXTURES / f"rules_v2.{suffix}")
    rules = rw.top_rules(shop(), 1).with_columns(improvement=["mine"])
    expected = rw.assess(shop(), rules, group_by=["store", "week"])
    adjusted = {"expected_count": [1.0, 1.0], "adjusted_lift": [1.0, 1.0], "adjusted_leverage": [0.0, 0.0]}
    stored = table.to_arrow().to_pydict()
    assert {name: stored.pop(name) for name in adjusted} == adjusted
    assert repr(stored) == repr(expected.to_arrow().to_pydict())
    assert table._patterns.computed == {*expected._patterns.computed, *adjusted}
    assert table._patterns.origin.group_columns == ("store", "week")
    assert table._patterns.origin.settings["k"] == 1


def test_format_3_tells_an_absence_from_a_name(suffix):
    table = rw.read_rules(FIXTURES / f"rules_v3.{suffix}")
    assert table.to_arrow().equals(third_table().to_arrow())
    assert rw.recommend(table, ["tea"])["recommended_item"].tolist() == ["!sale"]
    assert len(rw.recommend(table, ["tea", "milk"])) == 0
