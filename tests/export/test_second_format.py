"""Result files of format 2: labels, several group columns, and which columns were computed."""

from pathlib import Path

import pytest

import rulewood as rw
from tests.results.tables import assert_same

FIXTURES = Path(__file__).parents[1] / "fixtures"


def stored_table():
    log = {"order": [1, 1, 2, 3, 3], "sku": [7, 8, 7, 7, 8], "amount": [1.5, 2, 1.5, 3, 2]}
    db = rw.from_log(log, transaction="order", item="sku", value="amount")
    db = db.with_columns(store=["N", "N", "S"], week=[1, 1, 2])
    db = db.with_items({"sku": [7, 8], "name": ["tea", "nuts, salted"]}, label="name")
    rules = rw.top_rules(db, 1).with_columns(improvement=["mine"])
    return rw.assess(db, rules, group_by=["store", "week"], adjust="basket_size")


@pytest.mark.parametrize("suffix", ["json", "parquet", "xlsx"])
def test_a_released_file_opens_whole(suffix):
    table, expected = rw.read_rules(FIXTURES / f"rules_v2.{suffix}"), stored_table()
    assert_same(table, expected)
    assert table._patterns.computed == expected._patterns.computed
    assert table._patterns.origin.group_columns == ("store", "week")
    assert table._patterns.origin.settings["k"] == 1
