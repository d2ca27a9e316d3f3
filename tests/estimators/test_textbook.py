import pickle
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import rulewood as rw
from tests.trees.data import mixed_table


@pytest.mark.filterwarnings("ignore:the tree is one leaf")
@parametrize_with_checks([rw.ID3Classifier(), rw.C45Classifier(group_values=True), rw.SDRRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_pipeline_in_a_grid_search():
    table, labels, _ = mixed_table(0, 300, n_classes=2)
    pipeline = make_pipeline(FunctionTransformer(), rw.C45Classifier())
    search = GridSearchCV(pipeline, {"c45classifier__max_depth": [0, 4]}, cv=3).fit(table.to_pandas(), labels)
    assert search.best_params_ == {"c45classifier__max_depth": 4}


CONTAINERS = {
    "pandas": lambda table: table.to_pandas(),
    "pandas categories": lambda table: table.to_pandas().astype({"few": pd.CategoricalDtype(list("zcab"))}),
    "pandas nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas objects": lambda table: table.to_pandas().astype(object),
    "polars": pl.from_arrow,
    "polars categories": lambda table: pl.from_arrow(table).cast({"many": pl.Categorical}),
    "duckdb": duckdb.from_arrow,
    "dict": lambda table: table.to_pydict(),
    "chunks": lambda table: pa.concat_tables([table.slice(0, 7), table.slice(7)]),
    "objects": lambda table: table.to_pandas().to_numpy(),
    "lists": lambda table: table.to_pandas().to_numpy().tolist(),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_every_container_gives_the_same_tree(container):
    table, labels, _ = mixed_table(1, 200, missing=0.1)
    X = CONTAINERS[container](table)
    expected, model = rw.C45Classifier().fit(table, labels), rw.C45Classifier().fit(X, labels)
    assert model.node_table().drop_columns("condition") == expected.node_table().drop_columns("condition")
    assert np.array_equal(expected.predict_proba(X), expected.predict_proba(table))


@pytest.mark.parametrize(
    "y",
    [
        np.array([-5, 70_000, -5]),
        np.array([3, 7, 3], np.uint8),
        np.array([True, False, True]),
        np.array([2.0, 1.0, 2.0]),
        ["b", "a", "b"],
        pd.Series(["b", "a", "b"], dtype="category"),
        pd.Series([4, 2, 4], dtype="Int64"),
        pl.Series(["b", "a", "b"]),
        pa.array([4, 2, 4]),
    ],
)
def test_labels_come_back_as_they_went_in(y):
    X, values = {"x": ["p", "q", "p"]}, np.asarray(y).tolist()
    model = rw.ID3Classifier().fit(X, y)
    assert [(type(v), v) for v in model.predict(X).tolist()] == [(type(v), v) for v in values]
    assert model.classes_.tolist() == sorted(set(values))
    assert model.score(X, y) == 1


def test_large_neighbouring_integers_are_told_apart():
    X = [[20260300], [20260301]]
    model = rw.ID3Classifier().fit(X, [0, 1])
    assert model.to_text() == "x0<=20260300.5: 0 (1)\nx0>20260300.5: 1 (1)"
    assert model.predict(X).tolist() == [0, 1]


def test_c45_shares_a_missing_value_among_the_branches():
    model = rw.C45Classifier(prune=False).fit({"x": [*"ppqq", None]}, list("yynny"))
    assert model.predict_proba({"x": [None]})[0] == pytest.approx([0.4, 0.6])
    assert model.apply({"x": [None, "q"]}).tolist() == [0, 2]


@pytest.mark.parametrize("estimator", [rw.ID3Classifier, rw.C45Classifier])
def test_an_unseen_value_gets_the_nodes_own_prediction(estimator):
    model = estimator().fit({"x": list("pppqq")}, list("yyynn"))
    assert model.predict_proba({"x": ["z", "a", None]}) == pytest.approx(np.tile([0.4, 0.6], (3, 1)))


def test_being_missing_can_be_all_that_a_numeric_column_says():
    model = rw.ID3Classifier().fit({"x": [1.0, 1.0, np.nan], "empty": [None] * 3}, list("aab"))
    assert model.to_text() == "x<=1: a (2)\nx is missing: b (1)"


def test_the_first_column_and_the_first_class_win_a_tie():
    model = rw.ID3Classifier().fit({"b": list("ppqq"), "a": [1, 1, 0, 0]}, list("zyxx"))
    assert model.to_text() == "b=p: y (2/1)\nb=q: x (2)"
    assert model.feature_importances_.tolist() == [1, 0]


def test_columns_are_found_by_name():
    table, labels, _ = mixed_table(3, 100)
    model = rw.ID3Classifier().fit(table, labels)
    shuffled = table.select([4, 2, 0, 1, 3]).append_column("other", table["few"])
    assert np.array_equal(model.predict(shuffled), model.predict(table))
    assert model.predict(table.slice(0, 0)).shape == (0,)
    with pytest.raises(rw.InputError, match="no column 'fine'"):
        model.predict(table.drop_columns("fine"))
    with pytest.raises(rw.InputError, match="'fine' held numbers"):
        model.predict(table.set_column(3, "fine", table["few"]))


@pytest.mark.parametrize("categorical", ["all", "X", ["x"], [0], [True]])
def test_numbers_as_categories_match_in_any_type(categorical):
    model = rw.ID3Classifier(categorical=categorical).fit({"x": [1, 2, 3, 3]}, list("abcc"))
    assert model.to_text().startswith("x=1: a")
    for values in ([2.0, 1.0], ["2", "1.0"], np.array([2, 1], np.uint8)):
        assert model.predict({"x": values}).tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("X", "y", "weights", "message"),
    [
        ([[1], [2]], [0, 1, 1], None, "2 rows but y has 3"),
        ([[1], [2]], [0, np.inf], None, "infinity .* position 1"),
        ([[1], [2]], ["a", None], None, "missing value .* position 1"),
        ([[1], [2]], ["a", np.nan], None, "missing value .* position 1"),
        ([[1], [2]], [0, 1], [1, -1], "position 1 it is -1"),
        ([[1], [2]], [0, 1], [1], "sample_weight has shape"),
        ([[1], [2, 3]], [0, 1], None, "differ in length"),
        (sparse.eye(2), [0, 1], None, "sparse"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), [0], None, "2 columns named 'a'"),
        (pa.table({"a": [[1], [2]]}), [0, 1], None, "column 'a' holds list"),
    ],
)
@pytest.mark.parametrize("estimator", [rw.C45Classifier, rw.SDRRegressor])
def test_bad_data_is_refused(estimator, X, y, weights, message):
    with pytest.raises(rw.InputError, match=message):
        estimator().fit(X, y, weights)


@pytest.mark.parametrize(
    "model",
    [
        rw.ID3Classifier(criterion="gini"),
        rw.ID3Classifier(max_depth=-1),
        rw.ID3Classifier(max_bins=1),
        rw.ID3Classifier(categorical=[1]),
        rw.ID3Classifier(categorical=["absent"]),
        rw.C45Classifier(pruning_confidence=0.7),
        rw.C45Classifier(prune="no"),
        rw.SDRRegressor(min_samples_leaf=0),
        rw.SDRRegressor(min_cv=np.nan),
    ],
    ids=repr,
)
def test_a_bad_parameter_is_named(model):
    with pytest.raises(rw.InputError, match=repr(model).partition("(")[2].partition("=")[0]):
        model.fit([[1], [2]], [0, 1])
    with pytest.raises(NotFittedError):
        model.to_text()


def test_the_cv_stop_at_the_root_is_told_of():
    X, years = np.arange(8.0)[:, None], 2020 + np.arange(8)
    with pytest.warns(rw.RulewoodWarning, match="min_cv"):
        assert rw.SDRRegressor().fit(X, years).get_n_leaves() == 1
    assert rw.SDRRegressor(min_cv=0).fit(X, years).get_n_leaves() > 1


def test_a_pickled_model_is_whole():
    table, labels, _ = mixed_table(4, 200, missing=0.1)
    model = rw.C45Classifier().fit(table, labels)
    again = pickle.loads(pickle.dumps(model))
    assert again.split_table() == model.split_table()
    assert np.array_equal(again.predict_proba(table), model.predict_proba(table))


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.slow
def test_ctrl_c_ends_a_fit_that_would_take_minutes():
    script = """if True:
        import os, signal, threading, numpy as np, rulewood as rw
        model, X = rw.ID3Classifier(), np.tile(np.arange(60_000.0)[:, None], 30)
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model.fit(X, np.arange(60_000) % 2)
        except KeyboardInterrupt:
            print(model.fit([[0], [1]], [0, 1]).get_n_leaves())
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120).stdout == b"2\n"


@pytest.mark.parametrize(
    ("column", "first"),
    [
        (pd.cut([1, 2, 8, 9], [0, 5, 10]), "x=(0, 5]"),
        (pd.Categorical([1, 1, "a", None]), "x=1"),
        (pd.Series([1, 1, "a", pd.NA], dtype=object), "x=1"),
        (pd.arrays.SparseArray([0, 0, 3, 3]), "x<=1.5"),
        (pd.array([True, True, None, None], dtype="boolean"), "x=True"),
        (pd.to_datetime(["2020-01-01", "2020-01-01", "2020-01-02", None]), "x=2020-01-01"),
        (pd.to_datetime(["2020-01-01"] * 2 + [None] * 2, utc=True), "x=2020-01-01 00:00:00+00:00"),
        (pd.PeriodIndex(["2020-01", "2020-01", "2020-02", None], freq="M"), "x=2020-01"),
    ],
)
def test_pandas_own_types(column, first):
    X = pd.DataFrame({"x": column})
    model = rw.ID3Classifier().fit(X, list("aabb"))
    assert model.to_text().splitlines()[0] == f"{first}: a (2)"
    assert model.predict(X).tolist() == list("aabb")


@pytest.mark.parametrize(
    "y",
    [
        pd.Series([3, 1, 2], dtype=object),
        pd.to_datetime(["2020-01-03", "2020-01-01", "2020-01-02"]),
        pd.Series(pd.cut([1, 2, 3], 3)),
        pa.array([1, 2**63 + 1, 2**63 + 2], pa.uint64()),
        np.array([1, 123456792, 123456800], np.float32),
    ],
)
def test_whatever_can_be_a_class_can_be_scored(y):
    model = rw.ID3Classifier().fit([[0], [1], [2]], y)
    assert model.score([[0], [1], [2]], y) == 1
    assert model.score([[0], [2], [1]], y, [2, 1, 1]) == 0.5


def test_an_infinite_class_is_refused_in_arrow_too():
    with pytest.raises(rw.InputError, match="infinity"):
        rw.ID3Classifier().fit([[0], [1]], pa.array([1, np.inf]))


@pytest.mark.parametrize("names", [[0, 1], ["a", 0]])
def test_columns_whose_names_are_not_text_are_found_in_any_order(names):
    X = pd.DataFrame([[0, 5], [1, 5]], columns=names)
    assert rw.ID3Classifier().fit(X, [0, 1]).predict(X[names[::-1]]).tolist() == [0, 1]


@pytest.mark.parametrize("cells", [["$3.20", "$5.00", "$7.10"], ["1,5", "2,5", "(3,5)"]])
def test_a_model_of_amounts_as_text_knows_them_as_a_file_gives_them(tmp_path, cells):
    model = rw.ID3Classifier().fit({"plan": cells}, list("pqr"))
    (tmp_path / "new.csv").write_text("plan;n\n" + "".join(f"{cell};1\n" for cell in cells))
    assert model.predict(rw.read_table(tmp_path / "new.csv")).tolist() == list("pqr")
    with pytest.warns(rw.RulewoodWarning, match="'plan' .* the model knows none"):
        model.predict({"plan": [9.0, 8.0]})


@pytest.mark.filterwarnings("ignore:.*splits by value")
def test_a_time_is_the_same_category_in_any_zone():
    times = pa.array([0, 86_400, 172_800], pa.timestamp("s", "UTC"))
    model = rw.ID3Classifier().fit({"at": times}, list("pqr"))
    assert model.predict({"at": times.cast(pa.timestamp("s", "+02:00"))}).tolist() == list("pqr")
