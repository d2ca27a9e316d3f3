import datetime
import shlex
from pathlib import Path

import pyarrow.compute as pc
import pytest

import rulewood as rw
from tests.transactions.samples import contents

LOG = "orders.csv --transaction order_id --item product"
COLUMNS = {"transaction": "order_id", "item": "product"}


@pytest.fixture
def command(run, examples):
    return lambda line: run(*shlex.split(line))


@pytest.fixture
def indexed(command):
    def indexed(line, path="out.rwi"):
        outcome = command(f"index {line} -o {path}")
        assert outcome.status == 0, outcome.err
        return contents(rw.load(path))

    return indexed


def test_the_options_of_a_log(indexed):
    where = (pc.field("amount") > 2) & (pc.field("store") != "north")
    db = rw.from_log("orders.csv", **COLUMNS, value="amount", where=where, drop_items=["milk", "tea"])
    line = f"{LOG} --value amount --where amount>2 --where 'store != north' --drop-items milk,tea"
    assert indexed(line) == contents(db)


def test_the_options_of_baskets(indexed):
    Path("cells.csv").write_text("id,bought\nA,tea|jam\nB,tea|bag\n")
    found = indexed("cells.csv --column bought --item-sep | --id-column id --drop-items bag")[4]
    assert found == {"A": (["jam", "tea"], None), "B": (["tea"], None)}
    Path("blank.csv").write_text("tea,jam\n\ntea\n")
    assert len(indexed("blank.csv --keep-blank")[4]) == 3


def test_the_decimal_mark(indexed):
    Path("marks.csv").write_text("order;item;paid\n1;tea;1.500\n2;tea;3.000\n")
    log = "marks.csv --transaction order --item item --value paid"
    assert indexed(f"{log} --decimal ,")[5]["1"] == {"tea": 1500}
    assert len(indexed("marks.csv --table --bins paid=2000 --decimal ,")[4]) == 2
    assert rw.load("out.rwi").cuts["paid"] == [2000]


def test_indexes_are_joined_filtered_and_appended_to(indexed, command):
    log = f"{LOG} --keep date,store --value amount"
    whole = indexed(log)
    early = indexed(f"{log} --where date<2025-07-01", "a.rwi")
    assert early[4]
    assert indexed(f"{log} --where date>=2025-07-01", "b.rwi")[4]
    assert indexed("a.rwi b.rwi --where date<2025-07-01")[4] == early[4]
    top = "--top 5 --rank-by items_value"
    assert command(f"rules a.rwi b.rwi {top}").out == command(f"rules {log} {top}").out != ""
    assert indexed("a.rwi b.rwi", "a.rwi") == whole
    assert "is in both a.rwi and b.rwi" in command("index a.rwi b.rwi -o a.rwi").err
    assert contents(rw.load("a.rwi")) == whole


def test_an_index_is_saved_with_its_transforms(indexed, examples):
    before = set(examples.iterdir())
    db = rw.from_log("orders.csv", **COLUMNS, keep=["customer", "date"]).with_items("products.csv")
    db = db.roll_up("category").with_next(by="customer", time="date", within=datetime.timedelta(30))
    later = "--next-by customer --next-time date --next-within 30d"
    assert indexed(f"{LOG} --item-table products.csv --roll-up category {later}") == contents(db)
    assert set(examples.iterdir()) - before == {examples / "out.rwi"}


@pytest.mark.parametrize(
    "options",
    [
        "--item-table products.csv --roll-up category",
        "--next-by customer --next-time date --next-within 30d",
        "--absent milk",
    ],
)
def test_transforms_go_with_a_search(command, options):
    outcome = command(f"rules {LOG} --top 3 {options}")
    assert (outcome.status, outcome.err) == (0, "")


def test_returns_are_left_out_unless_kept(command):
    Path("returns.csv").write_text("order,item,Units Sold\n1,glue,2\n2,glue,-2\n")
    line = "index returns.csv --transaction order --item item -o out.rwi"
    assert "It is left out" in command(line).err
    assert "saved 2 transactions" in command(f"{line} --returns keep").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("baskets.csv --value amount", "--value applies only with a log"),
        ("baskets.csv --where a=1", "--where applies only with a log"),
        ("baskets.csv --table --drop-items a", "--drop-items applies only"),
        (f"{LOG} --item-sep |", "--item-sep applies only with baskets"),
        (f"{LOG} --where amount", "COL OP VALUE"),
        ("b.rwi --drop-items a", "--drop-items applies only"),
        ("b.rwi --where a=1", "has none"),
        ("b.rwi c.rwi", "c.rwi: there is no such file"),
    ],
)
def test_refusals(command, line, message):
    rw.from_baskets([["a"]]).save("b.rwi")
    outcome = command(f"rules {line} --top 3")
    assert outcome.status == 2
    assert message in outcome.err
