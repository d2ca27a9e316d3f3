"""What `segments` takes, and what can be done with its result."""

import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import rulewood as rw
from tests.trees.databases import DATABASES

PATH = Path(__file__).parents[2] / "examples/tickets.csv"
TICKETS = rw.read_table(PATH)
X = np.arange(400) % 10
COLUMNS = "conditions count share mean mean_low mean_high overall_mean lift excess p_adjusted"


@pytest.fixture(scope="module")
def late():
    return rw.segments(PATH, "late")


def test_the_figures_are_those_of_the_matching_rows(late):
    y = TICKETS["late"].to_numpy() == "yes"
    assert (late.columns, len(late)) == (COLUMNS.split(), 3)
    for row, rows in zip(late.to_arrow().to_pylist(), rw.matches(PATH, late).toarray().T, strict=True):
        n, mean = rows.sum(), y[rows].mean()
        interval = stats.binomtest(y[rows].sum(), n).proportion_ci(method="wilson")
        expected = [n, rows.mean(), mean, *interval, y.mean(), mean / y.mean(), n * (mean - y.mean())]
        assert list(row.values())[1:-1] == pytest.approx(expected)
    assert rw.assess(TICKETS, late).to_arrow() == late.to_arrow()


def test_the_interval_of_a_skewed_mean_covers_it():
    random = np.random.default_rng(0)
    found = rw.segments({"x": X}, (X > 7) + random.random(400))
    tables = [found.assess({"x": X}, random.lognormal(-0.5, 1, 400)) for _ in range(200)]
    assert 0.9 <= np.mean([each["mean_low"][0] <= 1 <= each["mean_high"][0] for each in tables]) <= 0.99
    assert np.mean([each["p_adjusted"][0] < 0.05 for each in tables]) <= 0.08


def test_assess_takes_other_rows_and_keeps_added_columns(late):
    rows = {name: TICKETS[name][:50] for name in TICKETS.column_names} | {"channel": ["chat"] * 50}
    found = rw.assess(rows, late.with_columns(owner=list("abc")))
    assert (found["count"][0], found["p_adjusted"][0], found["owner"].tolist()) == (0, 1, list("abc"))
    with pytest.raises(rw.InputError, match="no column 'topic'"):
        rw.assess(TICKETS.drop_columns("topic"), late)
    with pytest.raises(rw.InputError, match="found for an array"):
        rw.assess({"x": X, "target": X}, rw.segments({"x": X}, X > 7))


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
def test_the_sql_selects_the_same_rows(late, dialect):
    with DATABASES[dialect]() as select:
        selected = [list(map(bool, select(TICKETS, sql))) for sql in late.to_sql(dialect=dialect)]
    assert selected == rw.matches(TICKETS, late).toarray().T.tolist()


def test_a_saved_result_works_and_holds_no_other_value(late, tmp_path):
    late.write(tmp_path / "late.json")
    for again in rw.load(tmp_path / "late.json"), pickle.loads(pickle.dumps(late)):
        assert rw.assess(TICKETS, again).to_arrow() == late.to_arrow()
    text = (tmp_path / "late.json").read_text()
    assert ("billing" in text, "delivery" in text, "north" in text) == (True, False, False)
    (tmp_path / "late.json").write_text(text.replace("operator", "other"))
    with pytest.raises(rw.InputError, match="damaged"):
        rw.matches(TICKETS, rw.load(tmp_path / "late.json"))


def test_the_first_saved_result_still_opens():
    found = rw.load(Path(__file__).parents[1] / "fixtures/segments_v2.json")
    assert rw.assess(TICKETS, found)["count"].tolist() == found["count"].tolist()


@pytest.mark.parametrize(
    ("inside", "others"), [("yes", ["y", "YES"]), ("a", ["a ", "b"]), (None, ["NA", "b"])]
)
def test_labels_that_look_alike_stay_apart(inside, others):
    table = {"x": [inside, *others, others[0]] * 50}
    found = rw.segments(table, [True, False, False, False] * 50)
    assert rw.matches(table, found).sum() == found["count"][0] == 50


@pytest.mark.parametrize(
    ("classes", "positive", "expected"),
    [
        ((True, False), None, "x<=7"),
        (("TRUE", "FALSE"), None, "x<=7"),
        (("stay", "leave"), None, "x>7"),
        (("stay", "leave"), "stay", "x<=7"),
        ((True, False), "false", "x>7"),
        ((1, 0), None, "x<=7"),
        ((1, 0), 0, "x>7"),
    ],
)
def test_the_class_that_is_compared(classes, positive, expected):
    table = {"x": X, "y": np.where(X <= 7, *classes)}
    found = rw.segments(table, "y", positive=positive)
    assert (found["conditions"].tolist(), rw.assess(table, found)["mean"].tolist()) == ([expected], [1])


def test_rows_without_a_target_are_left_out_and_counted():
    found = rw.segments({"x": X, "y": pa.array(X > 7, mask=X == 9)}, "y")
    assert (found["count"].tolist(), found["share"].tolist()) == ([40], [40 / 360])
    assert "Left out 40 of 400 rows" in repr(found)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_target_and_ids_describe_nothing(library):
    frame = pytest.importorskip(library).DataFrame({"order_id": range(400), "y": np.arange(400) > 300})
    with pytest.warns(rw.RulewoodWarning, match="like an id"):
        found = rw.segments(frame, frame["y"])
    assert "passed over as an id" in repr(found)


def test_an_empty_result_says_why_and_works(tmp_path):
    found = rw.segments({"x": X}, np.arange(400) // 10 % 2)
    assert "0 segments. No " in repr(found)
    found.write(tmp_path / "none.json")
    assert rw.matches({"x": X}, rw.load(tmp_path / "none.json")).shape == (400, 0)
    assert (len(found.assess({"x": X}, X)), found.to_sql(dialect="ansi")) == (0, [])


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_the_targets_scale_changes_nothing(scale):
    y = (X > 7) + np.random.default_rng(0).random(400)
    assert rw.segments({"x": X}, y * scale)["lift"] == pytest.approx(rw.segments({"x": X}, y)["lift"])


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("lat", {}, "Did you mean 'late'"),
        ("topic", {}, "6 classes"),
        ("late", {"positive": "maybe"}, "no class 'maybe'"),
        ("late", {"features": ["late"]}, "is the target"),
        ("late", {"features": ["que"]}, "Did you mean 'queue'"),
        ("late", {"min_count": 3000}, "too few"),
        ("late", {"direction": "up"}, "direction"),
        (np.ones(3000), {}, "constant"),
        (["a"] * 3000, {}, "constant"),
        (np.full(3000, np.nan), {}, "no row has"),
        (np.r_[np.arange(9), np.full(2991, np.nan)], {}, "too few"),
        (np.r_[np.inf, np.ones(2999)], {}, "infinite"),
        ([1, 2], {}, "3,000 rows"),
        (3, {}, "column's name"),
    ],
    ids=range(14),
)
def test_bad_input_is_named(target, options, message):
    with pytest.raises(rw.InputError, match=message):
        rw.segments(TICKETS, target, **options)


def test_a_letter_among_others_is_no_truth_value():
    found = rw.segments({"grade": list("ABCF") * 50}, [False, False, False, True] * 50)
    assert rw.matches({"grade": ["F", "N", "0", "other"]}, found).toarray().sum() == 1
    assert found.to_sql(dialect="ansi")[0].endswith(" = 'F'")


def test_assess_refuses_classes_that_are_spelt_another_way():
    y = np.where(X > 7, "late", "fine")
    found = rw.segments({"x": X}, y)
    with pytest.raises(rw.InputError, match="no class 'late'"):
        found.assess({"x": X}, np.char.upper(y))
    assert found.assess({"x": X}, ["fine"] * len(X))["mean"].tolist() == [0]


@pytest.mark.parametrize("column", [TICKETS["late"], TICKETS["late"].to_numpy(), TICKETS["late"].to_pylist()])
def test_a_column_given_as_an_array_is_known_as_the_target(late, column):
    assert rw.assess(TICKETS, rw.segments(TICKETS, column)).to_arrow() == late.to_arrow()


def test_three_conditions_print_whole():
    names = ["days_since_the_last_order", "orders_in_the_last_year", "complaints_in_the_last_year"]
    table = dict(zip(names, np.random.default_rng(0).integers(2, size=(3, 800)), strict=True))
    found = rw.segments(table, sum(table.values()) == 3)
    assert " and ".join(f"{name}>0" for name in names) in repr(found)
