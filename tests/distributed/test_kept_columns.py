import datetime
from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import pytest

import rulewood as rw
import rulewood.distributed as rd
from rulewood._runtime.job import Job

pytestmark = pytest.mark.slow

RULES = [([0], [1]), ([1, 2], [3])]
COLUMNS = {"transaction": "order", "item": "item"}


def in_files(folder, suffix):
    """Transactions span the files. The first is empty, and the last alone shows that `shop` is text."""
    rng = np.random.default_rng(0)
    orders = np.append(rng.integers(400, size=2_000), 400)
    table = pa.table(
        {
            "order": orders,
            "item": rng.integers(8, size=len(orders)),
            "paid": rng.integers(-5, 99, len(orders)) / 4,
            "shop": pa.array(
                [str(order % 3) if order < 400 else "07" for order in orders], mask=orders % 9 == 0
            ),
            "day": pa.array((19_000 + orders % 4).astype(np.int32)).cast(pa.date32()),
            "weight": orders % 5 / 2,
        }
    )
    write = pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table
    for number, part in enumerate([table[:0], table[:900], table[900:]]):
        write(part, folder / f"log{number}.{suffix}")
    return folder


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_groups_weights_and_values_are_those_of_one_machine(client, tmp_path, suffix):
    options = {
        "keep": ["shop", "day", "weight"],
        "value": "paid",
        "where": pc.field("paid") > -1,
        "drop_items": 7,
    }
    folder = in_files(tmp_path, suffix)
    db, local = rd.from_log(folder, **COLUMNS, **options), rw.from_log(folder, **COLUMNS, **options)
    assert (len(db), db.items) == (len(local), local.items)
    for asked in ({"group_by": ["shop", "day"]}, {"weight": "weight"}, {"adjust": ["basket_size", "shop"]}):
        found, expected = (rw.assess(each, RULES, **asked).to_arrow() for each in (db, local))
        assert found.schema.types == expected.schema.types
        assert "items_value" in found.column_names
        assert repr(found.to_pydict()) == repr(expected.to_pydict())


def test_baskets_take_the_options_of_one_machine(client, tmp_path):
    (tmp_path / "a.csv").write_text("Sales\nid,bought\n1,tea|jam|bag\n\n2,tea\n")
    options = {"column": "bought", "item_sep": "|", "id_column": "id", "keep_blank": True, "skip_rows": 1}
    db = rd.from_baskets(tmp_path, **options, drop_items=iter(["bag"]))
    assert (len(db), db.items) == (len(rw.from_baskets(tmp_path, **options)), ["jam", "tea"])


def test_a_kept_column_that_varies_across_files_is_refused(client, tmp_path):
    with pytest.raises(rw.InputError, match="'paid' varies within transaction"):
        rd.from_log(in_files(tmp_path, "csv"), **COLUMNS, keep="paid")


def test_a_product_table_works_and_other_transforms_are_refused(client):
    db = rd.from_baskets([[1, 2], [1]])
    named = db.with_items({"id": [1, 2], "name": ["tea", "jam"]}, label="name")
    assert rw.assess(named, [(1, 2)])["consequent_labels"].tolist() == [["jam"]]
    assert (named.item_attributes.column_names, db.item_attributes.column_names) == (["name"], [])
    for name in ("roll_up", "with_absent", "with_next", "with_columns"):
        with pytest.raises(rw.InputError, match=f"{name} needs transactions on one machine"):
            getattr(named, name)("name")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_context_is_that_of_one_machine(client, tmp_path, suffix):
    def values(db):
        def counted(part, _):
            return Counter(zip(*(part.context(name).to_pylist() for name in names), strict=True))

        names = db.context
        with Job("") as job:
            return names, db._reduce(counted, partial(sum, start=Counter()), job)

    source = in_files(tmp_path, suffix)
    names, rows = values(rd.from_log(source, **COLUMNS, keep="weight"))
    assert (names, rows) == values(rw.from_log(source, **COLUMNS, keep="weight"))
    assert (names, rows.total()) == (["weight", "shop", "day"], len(rw.from_log(source, **COLUMNS)))


def test_exports_that_overlap_are_refused(client, tmp_path):
    for name, last in (("a", 1), ("b", 3)):
        (tmp_path / f"{name}.csv").write_text(f"order,item\n2,tea\n2,jam\n{last},tea\n")
    with pytest.raises(rw.InputError, match="a.csv and .*b.csv overlap"):
        rd.from_log(tmp_path, **COLUMNS)


def test_a_kept_value_outlives_its_row_in_another_file(client, tmp_path):
    (tmp_path / "a.csv").write_text("order,item,shop\n1,fee,north\n2,tea,south\n")
    (tmp_path / "b.csv").write_text("order,item,shop\n1,tea,\n1,jam,\n2,jam,\n")
    db = rd.from_log(tmp_path, **COLUMNS, keep="shop", where=pc.field("item") != "fee")
    assert rw.assess(db, ["tea => jam"], group_by="shop")["shop"].tolist() == ["north", "south"]


def test_where_types_and_fills_its_columns_across_files(client, tmp_path):
    header = "order,item,status,code,day\n"
    (tmp_path / "a.csv").write_text(header + "1,tea,paid,7,01/02/2024\n2,tea,void,8,03/02/2024\n")
    (tmp_path / "b.csv").write_text(header + "1,jam,,07,\n2,jam,,7,\n3,jam,paid,x,13/02/2024\n")
    for where, counts in (
        (pc.field("status") == "paid", [2, 1]),
        (pc.field("code") == "7", [1, 1]),
        (pc.field("day") > datetime.date(2024, 2, 2), [2, 1]),
    ):
        for read in (rd.from_log, rw.from_log):
            db = read(tmp_path, **COLUMNS, where=where)
            assert (len(db), db.item_counts.tolist()) == (2, counts)
