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
