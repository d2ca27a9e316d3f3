import csv
import io
import re
import sys

import numpy as np
import pytest
import xlsxwriter

import rulewood as rw
from rulewood._cli import main
from rulewood._cli.tree_rows import held_out

TABLE = "sky,heat,play,hours\n" + "sun,20,yes,9\nsun,31,no,1\nrain,?,yes,5\nrain,NA,yes,5\n" * 5 + "fog,9,,\n"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(TABLE)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_a_tree_is_grown_tested_saved_and_applied(run):
    status, out, err = run(
        "tree t.csv --target Play --features sky,heat --algorithm id3 --gains --rules -o m.json"
    )
    assert status == 0
    assert "left out 1 of 21 rows" in err
    for part in (
        "grown on 14 rows",
        "heat is missing: yes",
        "accuracy 100.0% (6 of 6)",
        "Confusion",
        "play=no",
        "chosen",
    ):
        assert part in out
    status, out, err = run("predict m.json t.csv --probabilities")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert [row["prediction"] for row in rows[:20]] == [row["play"] for row in rows[:20]]
    assert float(rows[1]["probability_no"]) == 1
    assert "(20 of 20)" in err


def test_regression_reports_its_error(run):
    status, out, _ = run("tree t.csv --target hours --algorithm sdr --test-size 0")
    assert status == 0
    assert "On 20 training rows: RMSE 0 (predicting the mean: 2.828)" in out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target plays", "Did you mean 'play'"),
        ("--target play --features play,sky", "cannot be a feature"),
        ("--target play --algorithm id3 --group-values", "--group-values applies only with --algorithm c45"),
        ("--target play --algorithm sdr", "needs numbers"),
        ("--target play --test-size 1", "--test-size must be below 1"),
        ("--target play -o t.csv", "overwritten"),
    ],
)
def test_bad_options_exit_with_one_message(run, options, message):
    status, out, err = run(f"tree t.csv {options}")
    assert (status, out) == (2, "")
    assert message in err


def test_each_class_is_held_out_in_proportion_and_stays_in_training():
    strata = np.repeat(np.arange(5), [100, 50, 10, 1, 1])
    held = held_out(strata, 0.3, seed=0)
    assert held.sum() == 49
    assert np.abs(np.bincount(strata[held], minlength=5) - [30, 15, 3, 0, 0]).sum() == 1
    assert not held[-2:].any()
    assert np.bincount(strata[~held_out(strata, 0.99, seed=0)]).tolist() == [1] * 5


def test_student_grades_from_a_workbook(run, shared):
    table = rw.read_table(shared / "data" / "tables" / "student-por.csv")
    with xlsxwriter.Workbook("grades.xlsx") as book:
        sheet = book.add_worksheet()
        for at, name in enumerate(table.column_names):
            sheet.write_column(0, at, [name, *table[name].to_pylist()])
    features = "--features sex,guardian,studytime,paid"
    status, out, _ = run(
        f"tree grades.xlsx --target G3 {features} --algorithm c45 --group-values --plot tree.png"
    )
    assert status == 0
    assert "C45Classifier for G3, grown on 454 rows" in out
    matrix = [line.split() for line in out.partition("actual \\ predicted")[2].splitlines()]
    assert sum(int(cell) for row in matrix[1:] if len(row) == 18 for cell in row[1:]) == 195
    with open("tree.png", "rb") as picture:
        assert picture.read(4) == b"\x89PNG"


def test_the_confusion_matrix_has_actual_classes_down_and_predicted_across(run):
    _, out, _ = run("tree t.csv --target play --max-depth 0 --test-size 0")
    assert [line.split() for line in out.splitlines()[-2:]] == [["no", "0", "5"], ["yes", "0", "15"]]


@pytest.mark.parametrize(
    "cells", [("1.10", "1.1"), ("2020-01-01T10:00", "2020-01-02T10:00"), ("NA", "7"), ("5", "?")]
)
def test_text_stays_text_in_a_file_where_it_looks_like_something_else(run, tmp_path, cells):
    lines = f"{cells[0]},1.0\n{cells[1]},1\n"
    (tmp_path / "all.csv").write_text("code,y\n" + lines + "x,p\nz,p\nw,p\n")
    (tmp_path / "some.csv").write_text("code,y\n" + lines)
    run("tree all.csv --target y --algorithm id3 --test-size 0 -o m.json")
    _, out, err = run("predict m.json some.csv")
    assert out.split()[1:] == [f"{cells[0]},1.0,1.0", f"{cells[1]},1,1"]
    assert "(2 of 2)" in err


def test_an_infinite_target_is_named_by_its_row_in_the_file(run, tmp_path):
    (tmp_path / "i.csv").write_text("x,y\n1,\n2,1.5\n3,inf\n4,2\n")
    status, out, err = run("tree i.csv --target y")
    assert (status, out) == (2, "")
    assert "row 3" in err


@pytest.fixture
def late(tmp_path):
    """One row in five is late, and all those are far away in the rain."""
    lines = (
        f"{'rain' if at % 5 < 2 else 'sun'},{at % 5 * 2 + at % 2},{'no' if at % 5 != 1 else 'yes'},{at}"
        for at in range(200)
    )
    (tmp_path / "late.csv").write_text("sky,km,late,minutes\n" + "\n".join(lines))
    return "tree late.csv --target late --features sky,km"


def test_the_baseline_and_recall_unmask_a_tree_that_always_says_no(run, late):
    _, out, _ = run(f"{late} --max-depth 0")
    assert "accuracy 80.0% (48 of 60); majority baseline 80.0% (always no)" in out
    assert "recall: no 100.0%, yes 0.0%" in out


def test_the_target_chooses_the_algorithm_and_no_flag_does(run, late):
    assert run(late)[1].startswith("TreeClassifier")
    assert run("tree late.csv --target minutes")[1].startswith("ModelTreeRegressor")
    status, _, err = run("tree late.csv --target minutes --pruning-confidence 0.1")
    assert status == 2
    assert "--pruning-confidence applies only with --algorithm tree or rules or c45, not model" in err


def test_counts_stand_for_repeated_rows(run, tmp_path):
    rows = {"sun,no": 60, "sun,yes": 5, "rain,yes": 30, "rain,no": 4, "fog,no": 0}
    (tmp_path / "few.csv").write_text("sky,late,n\n" + "".join(f"{row},{n}\n" for row, n in rows.items()))
    (tmp_path / "all.csv").write_text("sky,late\n" + "".join(f"{row}\n" * n for row, n in rows.items()))
    counted = "tree few.csv --target late --counts n"
    assert run(f"{counted} --test-size 0") == run("tree all.csv --target late --test-size 0")
    assert (
        "On 99 rows, by 5-fold cross-validation: accuracy 90.9% (90 of 99)" in run(f"{counted} --folds 5")[1]
    )
    grown, tested = map(int, re.search(r"(?s)grown on (\d+).*On (\d+) test", run(counted)[1]).groups())
    assert grown + tested == 99
    assert 15 < tested < 45
    assert "needs whole numbers" in run("tree few.csv --target late --counts sky")[2]


def test_a_column_of_weights(run, tmp_path):
    (tmp_path / "survey.csv").write_text("sky,late,w\n" + "sun,no,1.5\nsun,no,1.5\nsun,yes,9.5\n" * 20)
    command = "tree survey.csv --target late --test-size 0"
    assert "yes (" in run(f"{command} --sample-weight w")[1]
    assert "yes (" not in run(f"{command} --features sky")[1]
    assert "must hold numbers" in run(f"{command} --sample-weight sky")[2]


def test_sql_for_the_probability_of_a_class(run, late):
    out = run(f"{late} --dialect sqlite --probability-of yes -o m.json")[1]
    assert rw.load("m.json").to_sql(dialect="sqlite", probability_of="yes") in out


def test_columns_are_copied_as_they_were_typed(run, late, tmp_path):
    lines = [
        "sky,km,phone,version,code,n,x",
        "sun,1.50,+4917012345,1.10,12E3,7,-1e5",
        "rain,3,+49 170,1.2,007,8,-.5",
    ]
    (tmp_path / "new.csv").write_text("\n".join(lines))
    run(f"{late} -o m.json")
    assert [line.rpartition(",")[0] for line in run("predict m.json new.csv")[1].splitlines()] == lines
    run("predict m.json new.csv -o out.parquet")
    first = list(rw.read_table("out.parquet").to_pylist()[0].values())
    assert first[:-1] == ["sun", 1.5, "+4917012345", "1.10", "12E3", 7, "-1e5"]


def test_a_copied_text_keeps_its_na(run, late, tmp_path):
    (tmp_path / "new.csv").write_text("sky,km,country\nsun,1,NA\nrain,3,DE\n")
    run(f"{late} -o m.json")
    run("predict m.json new.csv -o out.parquet")
    assert rw.read_table("out.parquet")["country"].to_pylist() == ["NA", "DE"]


def test_labels_that_are_no_class_of_the_model_are_not_scored_in_silence(run, late, tmp_path):
    (tmp_path / "new.csv").write_text("sky,km,late\nsun,8,no.\nrain,3,yes.\n")
    run(f"{late} -o m.json")
    err = run("predict m.json new.csv")[2]
    assert "in 2 of 2 rows, late is no class of the model, such as 'no.' (did you mean 'no'?)" in err
    assert "accuracy" not in err


def test_a_terminal_is_told_the_kind_of_each_column(run, late, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert run(late)[2] == "rulewood: read 200 rows; categories: sky, late; numbers: km, minutes.\n"


@pytest.mark.parametrize(
    ("options", "name", "parameters"),
    [
        ("--algorithm tree --class-weight balanced", "TreeClassifier", {"class_weight": "balanced"}),
        ("--trials 3 --class-weight yes=3,no=0.5", "TreeClassifier", {"class_weight": {"yes": 3, "no": 0.5}}),
        (
            "--algorithm rules --max-rules 2 --costs yes:no=5",
            "RuleSetClassifier",
            {"costs": {("yes", "no"): 5}},
        ),
    ],
)
def test_the_recommended_classifiers(run, late, options, name, parameters):
    status, out, _ = run(f"{late} {options} --folds 4 --rules --dialect mysql -o m.json --plot m.svg")
    assert status == 0
    assert f"{name} for late, grown on 200 rows" in out
    assert "On 200 rows, by 4-fold cross-validation: accuracy 100.0%" in out
    assert "`km`" in out
    assert parameters.items() <= rw.load("m.json").get_params().items()
    rows = list(csv.DictReader(io.StringIO(run("predict m.json late.csv --explain")[1])))
    assert [row["prediction"] for row in rows] == [row["late"] for row in rows]
    assert any("km" in row["conditions"] for row in rows)


def test_folds_test_on_rows_that_the_tree_did_not_see(run, late):
    command = "tree late.csv --target km --features minutes --algorithm sdr --min-cv 0 --min-samples-split 2"
    assert "RMSE 0 " in run(f"{command} --test-size 0")[1]
    assert float(run(f"{command} --folds 3")[1].partition("RMSE ")[2].split()[0]) > 1


def test_a_model_tree_with_its_sql_and_equations(run, tmp_path):
    (tmp_path / "f.csv").write_text("km,fare\n" + "".join(f"{km},{3 + 2 * km}\n" for km in range(30)))
    _, out, _ = run("tree f.csv --target fare --algorithm model --sql f.sql --dialect sqlite -o m.json")
    assert "fare = 3 + 2*km" in out
    assert (tmp_path / "f.sql").read_text() == rw.load("m.json").to_sql(dialect="sqlite") + "\n"
    assert run("predict m.json f.csv --explain")[1].splitlines()[3].endswith("fare = 3 + 2*km")


def test_a_shared_row_is_explained_in_one_cell(run, tmp_path):
    (tmp_path / "s.csv").write_text("x,y\n" + "p,y\n" * 3 + "q,n\n" * 2)
    (tmp_path / "new.csv").write_text("x,z\np,1\n,2\n")
    run("tree s.csv --target y --algorithm c45 --no-prune --test-size 0 -o m.json")
    rows = csv.DictReader(io.StringIO(run("predict m.json new.csv --explain")[1]))
    assert [row["conditions"] for row in rows] == ["x=p", "60% y: x=p; 40% n: x=q"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--algorithm c45 --trials 3", "--trials applies only with --algorithm tree, not c45"),
        ("--class-weight yess=2", "Did you mean 'yes'"),
        ("--class-weight yes", "CLASS=WEIGHT"),
        ("--costs yes=2", "TRUE:PREDICTED=COST"),
        ("--folds 1", "--folds must be"),
        ("--folds 201", "number of rows"),
        ("--folds 3 --test-size 0.2", "not allowed with"),
        ("--algorithm rules --gains", "single tree"),
        ("--sql late.csv --dialect sqlite", "overwritten"),
        ("--sql late.sql", "--sql applies only with --dialect"),
    ],
)
def test_bad_options_of_the_recommended_algorithms(run, late, options, message):
    status, out, err = run(f"{late} {options}")
    assert (status, out) == (2, "")
    assert message in err


def test_the_decimal_mark_may_be_named(run, tmp_path):
    (tmp_path / "d.csv").write_text("x;y\n1.000;a\n2.000;b\n")
    assert "x<=1500: a" in run("tree d.csv --target y --algorithm id3 --test-size 0 --decimal , -o m.json")[1]
    assert "(2 of 2)" in run("predict m.json d.csv --decimal ,")[2]
