import bz2
from datetime import UTC, date, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rulewood as rw
from tests.tables.saved import save


def part(folder, name, **columns):
    pq.write_table(pa.table(columns or {"n": [1]}), save(folder, "", name))


def numbers(source):
    return rw.read_table(source)["n"].to_pylist()


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
@pytest.mark.parametrize("given", ["", "table", "table/data/year=2024"])
def test_table_formats_are_refused(tmp_path, marker, name, given):
    part(tmp_path, "table/data/year=2024/a.parquet")
    save(tmp_path / "table", "{}", marker)
    with pytest.raises(rw.InputError, match=f"{name} format.*current rows as a frame"):
        rw.read_table(tmp_path / given)
    assert numbers(tmp_path / "table/data/year=2024/a.parquet") == [1]


def test_links_are_followed_and_no_file_counts_twice(tmp_path):
    part(tmp_path, "log/year=2024/a.parquet", n=[1])
    part(tmp_path, "elsewhere/b.parquet", n=[2])
    links = {
        "year=2025": "../elsewhere",
        "latest": "year=2024",
        "loop": ".",
        "c.parquet": "year=2024/a.parquet",
    }
    try:
        for name, target in links.items():
            (tmp_path / "log" / name).symlink_to(target, target_is_directory="parquet" not in name)
        (tmp_path / "log/loop").readlink()  # Wine makes none, and says nothing
    except OSError:
        pytest.skip("this user cannot make links")
    assert rw.read_table(tmp_path / "log").to_pydict() == {"n": [1, 2], "year": [2024, 2025]}
    (tmp_path / "log/year=2026").symlink_to("../unmounted")
    with pytest.warns(rw.RulewoodWarning, match="but not year=2026"):
        rw.read_table(tmp_path / "log")


def test_parts_of_any_name_and_compression(tmp_path):
    for name, content in {
        "a.csv": b"n\n1",
        "b.csv.bz2": bz2.compress(b"n\n2"),
        "part-00000": b"n\n3",
    }.items():
        save(tmp_path / "text", content, name)
    for name in ("README.txt", "_SUCCESS", "plot.png"):
        save(tmp_path / "text", "Hello", name)
    assert numbers(tmp_path / "text") == [1, 2, 3]
    part(tmp_path, "parquet/20240131_0", n=[1])
    part(tmp_path, "parquet/b.parquet", n=[2])
    assert numbers(tmp_path / "parquet") == [1, 2]


def test_files_that_are_passed_over_are_named(tmp_path):
    part(tmp_path, "a.parquet")
    others = [save(tmp_path, "n\n2", "b.csv"), save(tmp_path, "n\n3", "c.export")]
    with pytest.warns(
        rw.RulewoodWarning, match="1 of 3 files are read, but not b.csv, c.export.*list of their paths"
    ):
        assert numbers(tmp_path) == [1]
    assert numbers([tmp_path / "a.parquet", *others]) == [1, 2, 3]


def test_a_file_beside_its_compressed_copy(tmp_path):
    save(tmp_path, "n\n1", "a.csv")
    save(tmp_path, bz2.compress(b"n\n1"), "a.csv.bz2")
    with pytest.raises(rw.InputError, match="compressed copy"):
        numbers(tmp_path)


def test_the_index_that_dask_stores_is_no_column(tmp_path):
    part(tmp_path, "part.0.parquet", tea=[1, 0, 1], __null_dask_index__=[0, 1, 1])
    for source in (tmp_path, pq.read_table(tmp_path), pd.read_parquet(tmp_path)):
        assert rw.from_onehot(source).items == ["tea"]
        assert list(rw.from_table(source).cuts) == ["tea"]
        assert len(rw.from_log(source, transaction="__null_dask_index__", item="tea")) == 2


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["2024-01-31", "__HIVE_DEFAULT_PARTITION__"], [date(2024, 1, 31), None]),
        (
            ["2024-01-31 10%3A00%3A00", "2024-02-01%2000%3A00%3A00.000000000"],
            [datetime(2024, 1, 31, 10), datetime(2024, 2, 1)],
        ),
        (["-1", "2.5"], [-1, 2.5]),
        (["01", "10"], ["01", "10"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["2024-01-31", "soon"], ["2024-01-31", "soon"]),
    ],
)
def test_folder_names_are_typed_together(tmp_path, texts, values):
    for number, text in enumerate(texts):
        part(tmp_path, f"log/x={text}/a.parquet", n=[number], i=["tea"])
    assert rw.read_table(tmp_path / "log")["x"].to_pylist() == values
    db = rw.from_log(tmp_path / "log", transaction="n", item="i", keep="x")
    assert db.attributes["x"].to_pylist() == values


@pytest.mark.every_platform
def test_parts_in_different_zones(tmp_path):
    noon = datetime(2024, 1, 31, 12, tzinfo=UTC)
    part(tmp_path, "a.parquet", t=[1], i=[1], n=pa.array([noon], pa.timestamp("ms", "UTC")))
    part(tmp_path, "b.parquet", t=[2], i=[1], n=pa.array([noon], pa.timestamp("us", "+02:00")))
    assert numbers(tmp_path) == [noon, noon]
    assert rw.from_log(tmp_path, transaction="t", item="i", keep="n").attributes["n"].to_pylist() == [
        noon,
        noon,
    ]
    part(tmp_path, "c.parquet", t=[3], i=[1], n=[datetime(2024, 1, 31)])
    with pytest.raises(rw.InputError, match="with a time zone and without"):
        numbers(tmp_path)


def test_the_text_parts_that_dask_writes(tmp_path):
    for number in range(2):
        (tmp_path / f"{number}.part").write_text(f"order,item\n{number},tea\n")
    assert rw.read_table(tmp_path)["order"].to_pylist() == [0, 1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "o;i\n{0};tea\n{0};jam\n"),
        ("a.jsonl", '{{"o": {0}, "i": "tea"}}\n{{"o": {0}, "i": "jam"}}\n'),
    ],
)
def test_folders_name_columns_above_files_of_any_format(tmp_path, name, content):
    for order, folder in enumerate(["store=north/day=2024-01-31", "store=south/day="]):
        save(tmp_path / folder, content.format(order), name)
    stores = ["north", "north", "south", "south"]
    days = [date(2024, 1, 31)] * 2 + [None] * 2
    expected = {"o": [0, 0, 1, 1], "i": ["tea", "jam"] * 2, "store": stores, "day": days}
    assert rw.read_table(tmp_path).to_pydict() == expected
    db = rw.from_log(tmp_path, transaction="Store", item="i", keep=["day"])
    assert (db.ids.tolist(), db.items) == (["north", "south"], ["jam", "tea"])


def test_a_folder_is_an_item_of_a_one_hot_table_only_if_named(tmp_path):
    save(tmp_path / "promo=1", "tea,jam\n1,0\n1,1\n", "a.csv")
    assert rw.from_onehot(tmp_path).items == ["jam", "tea"]
    assert rw.tidset(rw.from_onehot(tmp_path, items=["promo"]), ["promo"]).tolist() == [0, 1]
