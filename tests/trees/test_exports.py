import shutil
import sqlite3
import subprocess

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from tests.trees.data import mixed_table

AWKWARD = ["nuts, salted", '12" pizza', "A&B <x>", "Joe's", "thé", "=1+1", "{x}", "a => b", "back\\", "a\nb"]


def in_sqlite(model, table):
    database = sqlite3.connect(":memory:")
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in table.column_names)
    database.execute(f"CREATE TABLE t ({names})")
    rows = [tuple(row.values()) for row in table.to_pylist()]
    database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.num_columns)})", rows)
    found = [value for (value,) in database.execute(f"SELECT {model.to_sql(dialect='ansi')} FROM t")]
    database.close()
    return found


MODELS = [
    rw.ID3Classifier(),
    rw.SDRRegressor(min_cv=0),
    rw.C45Classifier(),
    rw.C45Classifier(group_values=True),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("missing", [0, 0.1])
def test_standard_sql_predicts_new_and_missing_values(model, missing):
    table, labels, numbers = mixed_table(6, 400, missing=missing)
    model.fit(table, numbers if isinstance(model, rw.SDRRegressor) else labels)
    other = mixed_table(7, 400, missing=0.1)[0]
    other = other.set_column(0, "few", pa.array(["a", "new", "b", "c"] * 100))
    assert in_sqlite(model, other) == pytest.approx(model.predict(other), rel=1e-15)


def test_sql_has_literals_of_each_type():
    table = pa.table(
        {"flag": [True, True, False, False] * 2, "code": [1, 2] * 4, "x": [np.inf] * 4 + [-np.inf] * 4}
    )
    y = np.array([0, 1, 1, 1, 0, 0, 0, 1], bool)
    model = rw.ID3Classifier(categorical=["code"]).fit(table, y)
    assert in_sqlite(model, table) == y.tolist()
    assert duckdb.from_arrow(table).select(model.to_sql(dialect="ansi")).fetchall() == [
        (value,) for value in y
    ]
    assert in_sqlite(rw.ID3Classifier(max_depth=0).fit(table, list("aaaaabbb")), table) == ["a"] * 8


def test_users_text_stays_text():
    table = pa.table({'the "name"': AWKWARD})
    model = rw.ID3Classifier().fit(table, AWKWARD)
    assert in_sqlite(model, table) == AWKWARD
    assert {items[0] for items in model.to_rules()["antecedent"]} == {
        f'the "name"={text}' for text in AWKWARD
    }
    assert len(model.to_text().splitlines()) == len(AWKWARD)
    assert r'[label="the \"name\"=back\\"]' in model.to_dot()
    assert "<x>" not in model._repr_mimebundle_()["text/html"]
    if shutil.which("dot"):
        drawn = subprocess.run(
            ["dot", "-Tsvg"], input=model.to_dot().encode(), capture_output=True, check=True
        )
        assert b"A&amp;B &lt;x&gt;" in drawn.stdout


def meets(condition, row):
    if condition.endswith(" is missing"):
        return row[condition.removesuffix(" is missing")] is None
    name = next(name for name in row if name in condition)
    if row[name] is None:
        return False
    if isinstance(row[name], float):
        return eval(condition, {name: row[name]})
    return row[name] in condition.removeprefix(name).removeprefix(" in").strip("= ()").split(", ")


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize(
    ("missing", "weighted", "elsewhere"), [(0, 0, 0), (0.1, 0, 0), (0, 1, 0), (0.1, 0, 1)]
)
def test_rules_count_whole_rows_that_meet_every_condition(model, missing, weighted, elsewhere):
    regression = isinstance(model, rw.SDRRegressor)
    table, *targets = mixed_table(9, 120, missing=missing)
    y = targets[regression]
    model.fit(table, y, np.arange(120) % 3 + 0.5 if weighted else None)
    if elsewhere:
        table, *targets = mixed_table(10, 90, n_classes=4, missing=missing)
        y = targets[regression]
    rules = model.to_rules(table, y) if elsewhere else model.to_rules()
    rules, rows = (rules if regression else rules.to_arrow()).to_pylist(), table.to_pylist()
    assert len(rules) == model.get_n_leaves()
    for rule in rules:
        found = y[[all(meets(condition, row) for condition in rule["antecedent"]) for row in rows]]
        if regression:
            expected = [len(found), found.mean(), found.std()] if len(found) else [0, np.nan, np.nan]
            assert [rule["count"], rule["mean"], rule["std"]] == pytest.approx(expected, nan_ok=True)
        else:
            label = int(rule["consequent"][0].removeprefix("class="))
            counts = [rule[name] for name in ("count", "antecedent_count", "consequent_count", "n")]
            assert counts == [(found == label).sum(), len(found), (y == label).sum(), len(y)]


def test_the_node_table_and_the_text():
    X = {"sky": ["sun", "sun", "sun", "rain", "rain"], "heat": [20, 30, 31, 20, 30]}
    model = rw.ID3Classifier().fit(X, pa.table({"play": ["yes", "no", "no", "yes", "yes"]}))
    assert model.to_text() == "sky=rain: yes (2)\nsky=sun\n|   heat<=25: yes (1)\n|   heat>25: no (2)"
    assert model.to_text(max_depth=1) == "sky=rain: yes (2)\nsky=sun: no (3/1) ..."
    assert str(model) == f"ID3Classifier()\n{model.to_text()}"
    assert model.node_table().drop_columns("entropy").to_pydict() == {
        "node": [0, 1, 2, 3, 4],
        "parent": [None, 0, 0, 2, 2],
        "condition": [None, "sky=rain", "sky=sun", "heat<=25", "heat>25"],
        "count": [5, 2, 3, 1, 2],
        "prediction": ["yes", "yes", "no", "yes", "no"],
        "count_no": [2, 0, 2, 0, 2],
        "count_yes": [3, 2, 1, 1, 0],
        "depth": [0, 1, 1, 2, 2],
        "leaf": [False, True, False, True, True],
    }
    assert model.to_rules()["consequent"].tolist() == [["play=yes"], ["play=yes"], ["play=no"]]


def test_printing_a_large_tree_shows_its_top():
    table, labels, _ = mixed_table(0, 2000)
    lines = str(rw.ID3Classifier().fit(table, labels)).splitlines()
    assert len(lines) <= 102
    assert "to_text() gives them all" in lines[-1]


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S"])
def test_sql_finds_midnight_however_it_is_written(spelling, tmp_path):
    days = pa.table({"day": np.array(["2020-01-01", "2020-01-02"], "M8[s]")})
    rw.ID3Classifier().fit(days, [0, 1]).save(tmp_path / "m.json")
    model = rw.load(tmp_path / "m.json")
    assert in_sqlite(
        model, pa.table({"day": [day.strftime(spelling) for day in days["day"].to_pylist()]})
    ) == [0, 1]
    for table in (days, days.cast(pa.schema({"day": pa.date32()}))):
        assert duckdb.from_arrow(table).select(model.to_sql(dialect="ansi")).fetchall() == [(0,), (1,)]
