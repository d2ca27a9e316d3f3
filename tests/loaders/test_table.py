import math
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rulewood as rw

EXAMPLES = Path(__file__).parents[2] / "examples"


def rows_by_item(db):
    return {item: rw.tidset(db, item).tolist() for item in db.items}


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_each_cell_that_is_not_missing_is_an_item(frame):
    table = {
        "sky": ["sun", " sun ", "", None],
        "x": [2.45, 2.46, math.nan, 9],
        "wind": [True, False, True, True],
    }
    db = rw.from_table(frame(table), bins={"X": [4.75, 2.45]})
    assert rows_by_item(db) == {
        **{"sky=sun": [0, 1], "wind=True": [0, 2, 3], "wind=False": [1]},
        **{"x<=2.45": [0], "2.45<x<=4.75": [1], "x>4.75": [3]},
    }
    assert db.cuts == {"x": [2.45, 4.75]}


def test_a_file_with_a_title_decimal_commas_and_question_marks(tmp_path):
    (tmp_path / "t.csv").write_text("Survey\nx;Class\n1,5;a\n2,5;?\n?;b\n")
    db = rw.from_table(tmp_path / "t.csv", target="class", bins=2)
    assert rows_by_item(db) == {"x<=2": [0], "x>2": [1], "Class=a": [0], "Class=b": [2]}


def test_default_bins_are_mdl_with_a_target_and_thirds_without():
    table = {"x": range(30), "noise": [1, 2] * 15, "y": [0] * 8 + [1] * 22}
    assert rw.from_table(table).cuts == {"x": [9.5, 19.5], "noise": [1.5], "y": [0.5]}
    db = rw.from_table(table, target="y")
    assert db.cuts == {"x": [7.5], "noise": [1.5]}
    assert db.items == ["noise<=1.5", "noise>1.5", "x<=7.5", "x>7.5", "y=0", "y=1"]
    assert rw.from_table(table, target="y", bins={"noise": [1]}).cuts == {"x": [7.5], "noise": [1]}


def test_a_target_with_cuts_is_binned_and_its_bins_are_the_classes():
    table = {"x": range(30), "price": np.arange(30) * 1.5}
    assert rw.from_table(table, target="price", bins={"price": [10]}).cuts == {"x": [6.5], "price": [10]}
    with pytest.warns(rw.RulewoodWarning, match="'price' has 30 values"):
        rw.from_table(table, target="price")


def test_held_out_rows_get_the_same_items():
    db = rw.from_table({"x": range(30), "z": range(30), "flat": [1] * 30})
    held = rw.from_table({"x": [9.5, 100], "z": [None, None], "flat": [1, 2]}, bins=db.cuts)
    assert (held.items, held.cuts) == (db.items, db.cuts)
    assert {item: rows for item, rows in rows_by_item(held).items() if rows} == {"x<=9.5": [0], "x>19.5": [1]}


def test_infinite_edges_add_no_bin():
    db = rw.from_table({"x": [-math.inf, 1, math.inf]}, bins={"x": np.array([-math.inf, 0, 0, math.inf])})
    assert rows_by_item(db) == {"x<=0": [0], "x>0": [1, 2]}


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_every_item_holds_the_rows_that_its_text_says(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=70_000).round(2).astype(kind)
    x[::7] = np.nan
    table = {"x": x, "y": np.digitize(x + rng.normal(size=len(x)), [-1, 1])}
    db = rw.from_table(table, target="y", n_jobs=2)
    assert db.cuts == rw.from_table(table, target="y", n_jobs=1).cuts
    assert len(db.cuts["x"]) > 5
    frame = pd.DataFrame({"x": x.astype(float), "y": table["y"]})
    for item, rows in rows_by_item(db).items():
        assert rows == frame.query(item.replace("y=", "y==")).index.tolist()


def test_a_table_with_no_rows():
    db = rw.from_table(
        pa.table({"x": pa.array([], pa.float64()), "y": pa.array([], pa.string())}), target="y"
    )
    assert (len(db), db.items, db.cuts) == (0, [], {"x": []})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "colur"}, "Did you mean 'colour'"),
        ({"bins": "mdl"}, "target"),
        ({"bins": "equal"}, "bins must be"),
        ({"bins": [1, 2]}, "bins must be"),
        ({"bins": 1}, "at least 2"),
        ({"bins": True}, "at least 2"),
        ({"bins": {"xx": [1]}}, "no column 'xx'"),
        ({"bins": {"x": 3}}, "list of numbers"),
        ({"bins": {"x": [math.nan]}}, "list of numbers"),
        ({"bins": {"x": ["1"]}}, "list of numbers"),
        ({"bins": {"colour": [1]}}, "not numbers"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.from_table({"x": [1, 2], "colour": ["red", "blue"]}, **options)


@pytest.mark.parametrize("table", [pa.table([[1], [2]], names=["x", "x"]), {"x": [[1, 2]]}])
def test_repeated_names_and_nested_cells_are_refused(table):
    with pytest.raises(rw.InputError, match="'x'"):
        rw.from_table(table)


@pytest.fixture
def iris_rules(shared):
    table = rw.read_table(shared / "data/tables/iris.csv").rename_columns(["sl", "sw", "pl", "pw", "class"])
    db = rw.from_table(table, target="class")
    assert db.cuts == {"sl": [5.55, 6.15], "sw": [2.95, 3.35], "pl": [2.45, 4.75], "pw": [0.8, 1.75]}
    classes = [item for item in db.items if item.startswith("class=")]
    return rw.mine_rules(db, min_count=10, min_confidence=0.1, consequent_items=classes)


BY_SUPPORT, BY_LIFT = ["count", "confidence"], ["lift", "conviction", "count"]


@pytest.mark.parametrize(
    ("species", "ranking", "antecedent", "figures"),
    [
        ("setosa", BY_SUPPORT, {"pl<=2.45", "pw<=0.8"}, [50, 1, 3, math.inf]),
        ("setosa", BY_LIFT, {"pl<=2.45", "pw<=0.8"}, [50, 1, 3, math.inf]),
        ("versicolor", BY_SUPPORT, {"0.8<pw<=1.75"}, [49, 49 / 54, 49 / 18, 7.2]),
        ("versicolor", BY_LIFT, {"5.55<sl<=6.15", "2.45<pl<=4.75"}, [21, 1, 3, math.inf]),
        ("virginica", BY_SUPPORT, {"pl>4.75"}, [49, 49 / 55, 147 / 55, 55 / 9]),
        ("virginica", BY_LIFT, {"sl>6.15", "pl>4.75", "pw>1.75"}, [37, 1, 3, math.inf]),
    ],
)
def test_the_best_iris_rules(iris_rules, species, ranking, antecedent, figures):
    assert len(iris_rules) == 79
    ranked = iris_rules.containing(consequent=f"class=Iris-{species}").sort(ranking)
    best = ranked[np.all([ranked[name] == ranked[name][0] for name in ranking], axis=0)]
    assert antecedent in list(map(set, best["antecedent"]))
    assert [best[name][0] for name in ("count", "confidence", "lift", "conviction")] == pytest.approx(figures)


def test_the_iris_example(capsys):
    runpy.run_path(str(EXAMPLES / "iris_rules.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "petal_length is cut at 2.45 and 4.75" in printed
    assert "79 rules" in printed
    assert "petal_length>4.75 => class=virginica  (count 49, confidence 0.8909)" in printed


def test_columns_that_pandas_has_binned():
    frame = pd.DataFrame(
        {"cut": pd.cut([1, 9, np.nan], [0, 5, 10]), "q": pd.qcut([1, 2, 3], 2, ["low", "high"])}
    )
    expected = {"cut=(0, 5]": [0], "cut=(5, 10]": [1], "q=low": [0, 1], "q=high": [2]}
    assert rows_by_item(rw.from_table(frame)) == expected


def test_row_numbers_get_a_warning(tmp_path):
    pd.DataFrame({"sky": ["sun", "rain", "sun"]}).to_csv(tmp_path / "t.csv")
    with pytest.warns(rw.RulewoodWarning, match=r"give bins={'column_1': \[\]}"):
        rw.from_table(tmp_path / "t.csv")
    assert rw.from_table(tmp_path / "t.csv", bins={"column_1": []}).items == ["sky=rain", "sky=sun"]


def test_the_decimal_mark_can_be_given(tmp_path):
    (tmp_path / "t.csv").write_text("x;y\n1.000;a\n3.000;b\n")
    assert rw.from_table(tmp_path / "t.csv", bins=2, decimal=",").cuts == {"x": [2000]}
