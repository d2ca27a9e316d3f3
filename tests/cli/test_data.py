import datetime
import io
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.compute as pc
import pytest

import rulewood as rw
from rulewood._cli import data
from rulewood._runtime import tuning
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
    assert found == {"A": (["jam", "tea"], None, None), "B": (["tea"], None, None)}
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


def test_plainly_named_columns_are_used_and_named(command, monkeypatch):
    named = command(f"rules {LOG} --top 5")
    found = command("rules orders.csv --top 5")
    assert found == (0, named.out, "rulewood: reading a log, with --transaction order_id --item product.\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("orders.csv").read_bytes())))
    assert command("rules - --top 5") == found
    assert command("rules orders.csv --top 5 --transaction customer").err.endswith("with --item product.\n")


def test_columns_that_could_be_either_are_not_guessed(command):
    rows = "".join(f"{at // 3},{at % 7},name{at % 7}\n" for at in range(60))
    Path("two.csv").write_text(f"order_id,product_id,product_name\n{rows}")
    outcome = command("rules two.csv --top 5")
    assert outcome.status == 2
    assert "--transaction order_id --item product_" in outcome.err


def test_a_terminal_is_told_what_was_read(command, monkeypatch):
    Path("few.csv").write_text("tea,jam\ntea\ntea,jam,egg,ham\negg,tea,jam\n")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    said = "rulewood: read 4 transactions of 4 items; the commonest: tea (4), jam (3), egg (2).\n"
    assert command("rules few.csv --top 1").err == said


def test_the_context_is_read_by_the_commands_that_use_it(command, monkeypatch):
    command(f"index {LOG} -o with.rwi")
    command(f"index {LOG} --no-context -o without.rwi")
    assert {"store", "customer", "date"} <= set(rw.load("with.rwi").context)
    assert not rw.load("without.rwi").context
    read = []
    monkeypatch.setattr(data, "described", lambda db: read.append(bool(db.context)) or db)
    assert [command(f"{name} {LOG} --top 3").status for name in ("rules", "discover")] == [0, 0]
    assert read == [False, True]


def test_a_log_is_appended_with_the_columns_and_format_of_the_index(indexed):
    for name, rows in {"a": "1;thé;1,5;N\n2;jam;2,5;S\n", "b": "3;thé;4,5;S\n"}.items():
        Path(f"{name}.csv").write_text(f"nr;what;paid;shop\n{rows}", "cp1252")
    log = "--transaction nr --item what --value paid --keep shop --encoding cp1252"
    indexed(f"a.csv {log} --where shop=N", "y.rwi")
    assert indexed("y.rwi b.csv", "y.rwi")[5] == {"1": {"thé": 1.5}, "3": {"thé": 4.5}}
    assert rw.load("y.rwi").attributes["shop"].to_pylist() == ["N", "S"]


def test_a_product_table_without_a_header(command):
    Path("bare.csv").write_text("".join(Path("products.csv").read_text().splitlines(keepends=True)[1:]))
    assert command(f"index {LOG} --item-table bare.csv --item-no-header -o y.rwi").status == 0
    assert rw.load("y.rwi").item_attributes["column_2"].null_count == 0


def test_the_sides_of_a_comparison_may_come_from_one_source_or_differ_in_form(command):
    command(f"index {LOG} --keep date -o y.rwi")
    sides = "rules.txt --before date<2025-07-01 --after date>=2025-07-01"
    index, log, both = (
        command(f"compare {a_b} {sides}") for a_b in ("y.rwi y.rwi", f"orders.csv {LOG}", f"y.rwi {LOG}")
    )
    assert "weaker" in index.out
    assert index.out == log.out == both.out


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder, to which every log is large."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(tuning, "LARGE_TEXT_BYTES", 1)
    return folder


@pytest.mark.parametrize("ending", [None, KeyboardInterrupt, MemoryError])
@pytest.mark.every_platform
def test_a_large_log_is_indexed_in_a_file_that_is_removed(command, request, monkeypatch, ending):
    in_memory = command(f"discover {LOG}")
    scratch, seen = request.getfixturevalue("scratch"), []

    def described(db):
        seen.extend(path.name for path in scratch.rglob("*.rwi"))
        if ending:
            raise ending
        return db

    monkeypatch.setattr(data, "described", described)
    assert (command(f"discover {LOG}") == in_memory) == (ending is None)
    assert (seen, list(scratch.iterdir())) == (["index.rwi"], [])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without telling it")
def test_a_terminated_command_removes_its_temporary_index(command, scratch):
    program = (
        "import os, signal, sys; from rulewood._cli import data, main; data.tuning.LARGE_TEXT_BYTES = 1\n"
        "data.described = lambda db: (print(*os.listdir(os.environ['TMPDIR'])), signal.raise_signal(15))\n"
        "sys.exit(main())"
    )
    environment = {**os.environ, "TMPDIR": str(scratch)}
    done = subprocess.run(
        [sys.executable, "-c", program, "discover", *LOG.split()], env=environment, capture_output=True
    )
    assert (done.returncode, done.stdout[:8], list(scratch.iterdir())) == (143, b"rulewood", [])
