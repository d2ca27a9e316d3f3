"""Tables joined by `concat`, and pickled; and what neither a pickle nor a file may give away."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from tests.results.tables import assert_same, awkward_rules, shop_rules


def shop():
    log = {"order": [1, 1, 2, 3, 3, 4, 4], "sku": [7, 8, 7, 7, 8, 8, 9]}
    db = rw.from_log(log, transaction="order", item="sku")
    db = db.with_columns(email=pa.array(["ann@x", "bob@x", "ann@x", "cy@x"]).dictionary_encode())
    products = {"sku": [7, 8, 9], "name": ["tea", None, "caviar"], "supplier": ["ACME"] * 3}
    return db.with_items(products, label="name")


def unpickled(table):
    return pickle.loads(pickle.dumps(table))


TABLES = {
    "awkward": awkward_rules,
    "empty": lambda: shop_rules(note=list("wxyz"))[:0],
    "one row": lambda: shop_rules()[:1].with_measures("phi"),
    "labelled": lambda: rw.mine_rules(shop().with_absent([9]), min_count=1).sort("lift"),
    "grouped": lambda: rw.assess(shop(), ["7 => 8", "8 => 9"], group_by="email"),
    "itemsets": lambda: rw.mine_itemsets(shop(), min_count=1).with_measures("all_confidence"),
    "itemsets of a frame": lambda: rw.read_itemsets(rw.mine_itemsets(shop(), min_count=1).to_arrow()),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_pickle_is_the_table(name):
    table = TABLES[name]()
    again = unpickled(table)
    assert_same(again, table)
    assert vars(again._patterns.origin) == vars(table._patterns.origin)
    assert b"rulewood._" not in pickle.dumps(table)


@pytest.mark.parametrize("name", TABLES)
def test_the_parts_of_a_table_join_to_the_whole(name):
    table = TABLES[name]()
    assert_same(rw.concat([table[:1], unpickled(table[1:3]), table[3:]]), table)


def test_tables_of_other_items_and_columns_join():
    first = rw.assess(rw.from_baskets([["tea", "jam"], ["tea"]]), ["tea => jam"]).with_columns(note=["x"])
    second = rw.significance(shop(), rw.mine_rules(shop(), min_count=2)[:1])
    both = rw.concat([first, second])
    assert both["antecedent"].tolist() == [["tea"], ["8"]]
    assert both["consequent_labels"].tolist() == [["jam"], ["tea"]]
    assert (both["n"].tolist(), both["note"].tolist()) == ([2, 4], ["x", None])
    assert np.isnan(both["p_adjusted"]).tolist() == [True, False]
    assert both._patterns.origin.is_mined


def test_itemsets_of_different_data_keep_their_own_measures():
    parts = [rw.mine_itemsets(rw.from_baskets(rows), min_count=1) for rows in ([[1, 2], [1]], [[1, 2], [3]])]
    for name in rw.ITEMSET_MEASURES:
        assert rw.concat(parts)[name].tolist() == [*parts[0][name], *parts[1][name]]


def test_tables_that_do_not_join():
    with pytest.raises(rw.InputError, match="one kind"):
        rw.concat([shop_rules(), TABLES["itemsets"]()])
    with pytest.raises(rw.InputError, match="not grouped by the same"):
        rw.concat([shop_rules(), TABLES["grouped"]()])
    with pytest.raises(rw.InputError, match="write"):
        rw.concat([shop_rules()], out="rules.rwi")


@pytest.mark.parametrize("suffix", ["pickle", "parquet", "json", "csv", "html"])
def test_a_selection_holds_nothing_of_the_other_rows(tmp_path, suffix):
    table = rw.assess(shop(), ["7 => 8", "8 => 9"], group_by="email")
    table = table.with_columns(note=pa.array(list("abc") + ["SECRET"] * 3).dictionary_encode())[:1]
    path = tmp_path / f"r.{suffix}"
    path.write_bytes(pickle.dumps(table)) if suffix == "pickle" else table.write(path)
    stored = path.read_bytes()
    assert b"ann@x" in stored
    assert [text for text in (b"bob@x", b"caviar", b"ACME", b"SECRET") if text in stored] == []
