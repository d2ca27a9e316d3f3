"""Each command gives what the Python calls give."""

import gzip
import io
import re
import shlex
import sys
from pathlib import Path

import pyarrow.compute as pc
import pytest

import rulewood as rw
from rulewood._cli import COMMANDS

pytestmark = pytest.mark.usefixtures("examples")

LOG = "orders.csv --transaction order_id --item product"


def orders():
    return rw.from_log(
        "orders.csv", transaction="order_id", item="product", keep=["store", "customer", "date"]
    )


@pytest.fixture
def gives(run):
    def gives(command, expected, said=""):
        assert len(expected)
        expected.write("expected.csv")
        assert run(*shlex.split(command)) == (0, Path("expected.csv").read_bytes().decode("utf-8-sig"), said)

    return gives


@pytest.mark.parametrize(
    ("options", "call"),
    [
        ("", lambda db, r: rw.assess(db, r)),
        ("--measures phi,zhang", lambda db, r: rw.assess(db, r).with_measures("phi", "zhang")),
        ("--sort zhang", lambda db, r: rw.assess(db, r).sort("zhang")),
        ("--sort n,lift --ascending", lambda db, r: rw.assess(db, r).sort("lift", descending=False)),
        ("--group-by store", lambda db, r: rw.assess(db, r, group_by="store")),
        ("--distinct customer --keep CUSTOMER", lambda db, r: rw.assess(db, r, distinct="customer")),
        ("--improvement --significance", lambda db, r: rw.significance(db, rw.improvement(db, r))),
        ("--correction none", lambda db, r: rw.significance(db, r, correction=None)),
        (
            "--against generalizations --correction bh --n-tests 900",
            lambda db, r: rw.significance(db, r, against="generalizations", correction="bh", n_tests=900),
        ),
        ("--intervals --n-jobs 1 --no-progress", lambda db, r: rw.intervals(db, r)),
        (
            "--cluster customer --level 0.9 --measure lift --seed 3",
            lambda db, r: rw.intervals(db, r, cluster="customer", level=0.9, measure="lift", seed=3),
        ),
        ("--rounds 20 --seed 1", lambda db, r: rw.permutation_test(db, r, rounds=20, seed=1)),
    ],
)
@pytest.mark.slow
def test_assess(gives, options, call):
    gives(f"assess {LOG} rules.txt {options}", call(orders(), "rules.txt"))


@pytest.mark.parametrize(
    ("options", "call"),
    [
        ("--min-support 0.02 --min-lift 2", lambda db: rw.mine_rules(db, min_support=0.02, min_lift=2)),
        (
            "--min-count 30 --min-confidence 0.5 --non-redundant --max-consequent none --max-size 3",
            lambda db: rw.mine_rules(
                db, min_count=30, min_confidence=0.5, non_redundant=True, max_consequent=None, max_size=3
            ),
        ),
        (
            "--min-count 5 --antecedent-items beer,pasta --consequent-items 'tomato sauce, crisps'",
            lambda db: rw.mine_rules(
                db,
                min_count=5,
                antecedent_items=["beer", "pasta"],
                consequent_items=["tomato sauce", "crisps"],
            ),
        ),
        ("--top 9 --max-per-consequent 1", lambda db: rw.top_rules(db, 9, max_per_consequent=1)),
        (
            "--top 5 --rank-by lift --min-count 10 --distinct customer --min-distinct 5",
            lambda db: rw.top_rules(db, 5, rank_by="lift", min_count=10, distinct="customer", min_distinct=5),
        ),
        ("--top 5 --significance", lambda db: rw.significance(db, rw.top_rules(db, 5))),
    ],
)
def test_rules(gives, options, call):
    gives(f"rules {LOG} {options}", call(orders()))


def test_itemsets_and_lift(gives):
    db = rw.from_baskets("baskets.csv")
    gives(
        "itemsets baskets.csv --min-count 40 --kind maximal",
        rw.mine_itemsets(db, min_count=40, kind="maximal"),
    )
    gives("lift baskets.csv itemsets.txt -q 3", rw.generalized_lift(db, "itemsets.txt", q=3))


def test_compare_two_indexes(gives):
    db = orders()
    early = pc.month(pc.field("date")) < 7
    before, after = db.filter(early), db.filter(~early)
    before.save("before.rwi")
    after.save("after.rwi")
    expected = rw.compare(before, after, "rules.txt", alpha=0.01, tolerance=0.3)
    assert "weaker" in expected["verdict"]
    said = "rulewood: The tests allow for transactions being alike within customer, date.\n"
    gives("compare before.rwi after.rwi rules.txt --alpha 0.01 --tolerance 0.3", expected, said)


def test_compare_cuts_the_later_table_where_it_cut_the_earlier(run):
    Path("a.csv").write_text("x,y\n1,no\n3,yes\n")
    Path("b.csv").write_text("x,y\n10,no\n30,yes\n")
    Path("r.txt").write_text("{x>2} => {y=yes}\n")
    assert run("compare", "a.csv", "b.csv", "r.txt", "--table", "-o", "out.csv") == (0, "", "")
    assert rw.read_rules("out.csv")["confidence"].tolist() == [0.5]


def test_an_index_stands_for_its_data(run, gives):
    outcome = run("index", *LOG.split(), "--keep", "store", "-o", "orders.rwi")
    assert outcome == (0, "", "rulewood: saved 2,000 transactions of 30 items in orders.rwi.\n")
    gives("assess orders.rwi rules.txt --group-by store", rw.assess(orders(), "rules.txt", group_by="store"))
    assert run("index", "baskets.csv", "-o", "baskets.rwi").status == 0
    gives("rules baskets.rwi --top 5", rw.top_rules(orders(), 5))


def test_several_files_a_folder_and_standard_input(gives, monkeypatch):
    lines = Path("baskets.csv").read_bytes().splitlines(keepends=True)
    Path("parts").mkdir()
    Path("parts/1.csv").write_bytes(b"".join(lines[:700]))
    Path("parts/2.csv.gz").write_bytes(gzip.compress(b"".join(lines[700:])))
    expected = rw.assess(orders(), "rules.txt")
    gives("assess parts/1.csv parts/2.csv.gz --n-jobs 1 rules.txt", expected)
    gives("assess parts rules.txt", expected)
    for name, command in [("baskets.csv", "assess - rules.txt"), ("rules.txt", "assess baskets.csv - -o -")]:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(name).read_bytes())))
        gives(command, expected)


def test_onehot_with_a_separator_and_an_encoding(gives):
    Path("flags.txt").write_text("thé\tjam\tegg\n1\t1\t1\n1\t0\t1\n", encoding="cp1252")
    expected = rw.mine_itemsets(rw.from_baskets([["thé", "jam", "egg"], ["thé", "egg"]]), min_count=1)
    gives(r"itemsets flags.txt --onehot --sep '\t' --encoding cp1252 --min-count 1", expected)


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--target late", {"target": "late"}),
        ("--bins 4", {"bins": 4}),
        ("--bins minutes=30,45 --bins distance_km=", {"bins": {"minutes": [30, 45], "distance_km": []}}),
    ],
)
def test_tables(gives, options, keywords):
    expected = rw.top_rules(rw.from_table("deliveries.csv", **keywords), 20)
    gives(f"rules deliveries.csv --table --top 20 {options}", expected)


def test_every_format_at_once(run):
    files = [f"out.{suffix}" for suffix in ("csv", "TSV", "parquet", "json", "xlsx", "html")]
    assert run("rules", "baskets.csv", "--top", 7, *(f"-o{name}" for name in files)) == (0, "", "")
    expected = rw.top_rules(orders(), 7).to_arrow()
    assert all(rw.read_rules(name).to_arrow() == expected for name in files[:-1])
    assert "tomato sauce" in Path("out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("rules baskets.csv --top 9 --plot-x jaccard", "jaccard"),
        ("assess baskets.csv rules.txt --plot-kind graph", "candles"),
        ("itemsets baskets.csv --min-count 99", "bananas"),
    ],
)
def test_plots(run, command, shown):
    assert run(*command.split(), "--plot", "picture.SVG").status == 0
    assert shown in Path("picture.SVG").read_text(encoding="utf-8").lower()


def test_groceries_from_csv_to_a_report(run, shared):
    options = ["--min-support", 0.001, "--min-confidence", 0.5, "-o", "report.html"]
    assert run("rules", shared / "data/baskets/groceries.csv", *options) == (0, "", "")
    assert "5,668" in Path("report.html").read_text(encoding="utf-8")


def test_info(run):
    lines = dict(line.split(": ") for line in run("info").out.splitlines())
    assert lines == {**rw.info(), "simd_available": ", ".join(rw.info()["simd_available"])}


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "info"])
@pytest.mark.slow
def test_the_examples_in_the_help_run(run, command):
    header, first = Path("orders.csv").read_text().splitlines()[:2]
    Path("this_week.csv").write_text(f"{header}\n9{first}\n")
    if command == "predict":
        run("tree", "deliveries.csv", "--target", "late", "-o", "late.json")
    lines = re.findall(r"(?m)^  rulewood (.*)", run(command, "--help").out)
    assert len(lines) >= 2
    for line in lines:
        outcome = run(*shlex.split(line))
        assert outcome.status == 0, (line, outcome.err)


@pytest.mark.parametrize("rules", ["written.csv", "written.xlsx", "typed.csv"])
def test_file_options_suit_the_data_and_may_suit_the_rules(run, examples, rules):
    Path("export.csv").write_text("thé;jam\nthé\n", "cp1252")
    Path("typed.csv").write_text("antecedent;consequent\njam;thé\n", "cp1252")
    db = rw.from_baskets("export.csv", encoding="cp1252")
    for name in ("written.csv", "written.xlsx"):
        rw.assess(db, [("jam", "thé")]).write(name)
    status, out, err = run(
        "assess", "export.csv", rules, "--sep", ";", "--encoding", "cp1252", "--sheet", "Sales"
    )
    assert (status, err) == (0, "")
    assert out.splitlines()[1].startswith("{jam},{thé},1,0.5,1.0,")
