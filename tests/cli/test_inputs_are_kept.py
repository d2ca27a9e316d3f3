"""No output replaces an input or becomes one, and an index that is both loses nothing."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import rulewood as rw

LOG = "orders.csv --transaction order_id --item product --keep date,customer"


@pytest.fixture
def command(run, examples):
    Path("data/deep").mkdir(parents=True)
    shutil.copy("baskets.csv", "data/deep/a.csv")
    return lambda line: run(*shlex.split(line))


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(command, line, message):
    before = everything()
    outcome = command(line)
    assert (outcome.status, everything()) == (2, before)
    assert message in outcome.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rules data --top 3 -o data/deep/a.csv", "among the data"),
        ("rules data --top 3 -o data/rules.csv", "among the data"),
        ("rules data/ --top 3 -o ./data/deep/../deep/rules.parquet", "among the data"),
        ("index data -o data/deep/a.csv", "among the data"),
        ("rules baskets.csv --top 3 -o data/../baskets.csv", "overwritten"),
        ("rules orders.csv --top 3 --item-table products.csv -o products.csv", "overwritten"),
        ("index orders.csv --item-table products.csv -o products.csv", "overwritten"),
        ("assess baskets.csv rules.csv -o rules.csv", "overwritten"),
        ("compare data baskets.csv rules.txt -o baskets.csv", "overwritten"),
        ("predict model.json data -o data/predicted.csv", "among the data"),
        ("predict model.json deliveries.csv -o model.json", "overwritten"),
        ("tree data --target late -o data/deep/a.csv", "among the data"),
    ],
)
def test_an_output_may_not_touch_an_input(command, line, message):
    Path("model.json").write_text("{}")
    Path("rules.csv").write_text("antecedent,consequent\nbread,milk\n")
    assert_refused(command, line, message)


@pytest.mark.parametrize("name", ["data/report.html", "data/_out/rules.csv"])
def test_what_a_folder_passes_over_may_be_written_in_it(command, name):
    Path("data/_out").mkdir()
    assert [command(f"rules data --top 3 -o {name}") for _ in range(2)] == [(0, "", "")] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_links_hide_nothing(command):
    os.link("data/deep/a.csv", "hard.csv")
    os.symlink("baskets.csv", "soft.csv")
    os.mkdir("outer")
    os.symlink("../data/deep", "outer/linked")
    assert_refused(command, "rules data --top 3 -o hard.csv", "overwritten")
    assert_refused(command, "rules baskets.csv --top 3 -o soft.csv", "overwritten")
    assert_refused(command, "rules outer --top 3 -o data/deep/new.csv", "among the data")


@pytest.mark.every_platform
def test_the_files_behind_standard_input_and_output(command, monkeypatch):
    with open("baskets.csv") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", file)
        assert_refused(command, "rules - --top 3 -o baskets.csv", "overwritten")
    with open("data/rules.csv", "w") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", file)
        assert_refused(command, "rules data --top 3", "standard output goes to")


@pytest.mark.parametrize(
    "flags",
    [
        "--where date>=2025-12-01",
        "--item-table products.csv --roll-up category",
        "--next-by customer --next-time date",
    ],
)
def test_an_index_is_not_cut_down_in_place(command, flags):
    command(f"index {LOG} -o y.rwi")
    assert_refused(command, f"index y.rwi {flags} -o ./y.rwi", "for good")


@pytest.mark.parametrize("new", ["new.rwi", "orders.csv"])
def test_where_chooses_among_what_is_appended(command, new):
    command(f"index {LOG} --where date<2025-07-01 -o y.rwi")
    command(f"index {LOG} --where date>=2025-07-01 -o new.rwi")
    history = set(rw.load("y.rwi").ids.tolist())
    assert command(f"index y.rwi {new} --where date>=2099-01-01 -o y.rwi").status == 0
    assert set(rw.load("y.rwi").ids.tolist()) == history
    assert command(f"index y.rwi {new} --where date>=2025-12-01 -o y.rwi").status == 0
    db = rw.load("y.rwi")
    months = [day.month for day in db.attributes["date"].to_pylist()]
    assert history < set(db.ids.tolist())
    assert len(db) - len(history) == months.count(12) == 169


def test_a_product_table_may_be_added_in_place(command):
    command(f"index {LOG} -o y.rwi")
    assert command("index y.rwi --item-table products.csv -o y.rwi").status == 0
    db = rw.load("y.rwi")
    assert (len(db), len(db.items), "category" in db.item_attributes.column_names) == (2000, 30, True)
