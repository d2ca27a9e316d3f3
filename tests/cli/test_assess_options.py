import csv
import io

import pytest

LOG = """\
order,item,store,day,w,amount
1,a,N,1,3,1.5
1,b,N,1,3,2
2,a,N,1,1,4
3,a,S,2,1,8
3,b,S,2,1,16
4,b,S,2,1,1
"""


@pytest.fixture
def assess(run, tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "rules.txt").write_text("{a} => {b}\n")
    files = tmp_path / "log.csv", tmp_path / "rules.txt"
    return lambda *flags: run("assess", *files, "--transaction", "order", "--item", "item", *flags)


def test_groups_weights_and_values_together(assess):
    outcome = assess("--group-by", "store,day", "--weight", "w", "--value", "amount", "--adjust", "day")
    names = "store", "day", "weighted_confidence", "items_value", "expected_count"
    rows = [[row[name] for name in names] for row in csv.DictReader(io.StringIO(outcome.out))]
    assert [[store, *map(float, rest)] for store, *rest in rows] == [
        ["N", 1, 0.75, 3.5, 1],
        ["S", 2, 1, 24, 1],
    ]


def test_a_bad_weight_names_its_flag(assess):
    assert "--weight needs finite numbers" in assess("--weight", "store").err


def last_row(text):
    return list(csv.DictReader(text.splitlines()))[-1]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_discovered_rules_keep_their_strata_and_their_stricter_test(run, examples, suffix):
    found = last_row(run("discover", "orders.csv", "--top", 2, "-o", f"found.{suffix}", "-o", "-").out)
    for more in ([], ["--improvement", "--distinct", "customer"]):
        tested = last_row(run("assess", "orders.csv", f"found.{suffix}", "--significance", *more).out)
        assert float(tested["p_adjusted"]) >= float(found["p_adjusted"])
        assert float(tested["adjusted_lift"]) == pytest.approx(float(found["adjusted_lift"]))


def test_a_test_beside_an_adjusted_interval_is_in_its_strata(run, examples):
    asked = "assess", "orders.csv", "{apples} => {cheese}", "--significance"
    beside = last_row(run(*asked, "--intervals", "--measure", "adjusted_lift").out)
    assert beside["p_adjusted"] == last_row(run(*asked, "--adjust", "basket_size").out)["p_adjusted"]


def test_a_condition_needs_a_log_on_its_own_side_only(run, examples):
    run("index", "orders.csv", "--keep", "store", "-o", "orders.rwi")
    sides = "compare", "orders.rwi", "baskets.csv", "rules.txt"
    assert run(*sides, "--before", "store = north", "--adjust", "none").status == 0
    assert "--after applies only with a log" in run(*sides, "--after", "store = north").err
