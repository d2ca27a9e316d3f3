"""Columns that a tree warns of or refuses, and what a fitted tree keeps of them."""

import datetime
import pickle

import numpy as np
import pytest

import rulewood as rw

ESTIMATORS = [rw.ID3Classifier, rw.C45Classifier, rw.SDRRegressor, rw.TreeClassifier, rw.RuleSetClassifier]
DAYS = [datetime.date(2024, 1, 1 + row % 20) for row in range(60)]
Y = np.arange(60) % 2


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"customer {row}" for row in range(60)], "like an id"),
        ([f"{row % 20 / 4}" for row in range(59)] + ["n/a"], "numbers held as text"),
        ([str(day) for day in DAYS], "dates held as text"),
    ],
)
def test_a_warning_names_the_column(estimator, column, message):
    with pytest.warns(rw.RulewoodWarning, match=f"column 'odd': .*{message}"):
        estimator().fit({"x": Y, "odd": column}, Y)


def test_dates_split_by_value_are_warned_of_unless_asked_for():
    with pytest.warns(rw.RulewoodWarning, match="column 'day': dates, which this tree splits by value"):
        rw.C45Classifier().fit({"day": DAYS}, Y)
    rw.C45Classifier(categorical=["day"]).fit({"day": DAYS}, Y)


def test_measurements_and_codes_pass_without_a_word():
    X = {
        "income": np.arange(60),
        "zip": [f"0{row % 20}11" for row in range(60)],
        "shop_id": np.arange(60) % 7,
    }
    assert rw.TreeClassifier().fit(X, np.arange(60) > 30).to_text().startswith("income<=30")


@pytest.mark.parametrize(
    "arguments",
    [
        ([[1], [10**400]], [0, 1]),
        ({"x": [1, 10**400]}, [0, 1]),
        ([[1], [2]], [0, 10**400]),
        ([[1], [2]], [0, 1], [1, 10**400]),
        ([["a"], ["\ud800"]], [0, 1]),
        (np.array([["a"], ["\ud800"]]), [0, 1]),
        ({"\ud800": [1, 2]}, [0, 1]),
        ([[1], [2]], ["a", "\ud800"]),
        (np.array(1), [0]),
        ({"x": np.array(1)}, [0]),
        ([[1]], np.array(0)),
    ],
    ids=range(11),
)
@pytest.mark.parametrize("estimator", [rw.SDRRegressor, rw.TreeClassifier])
def test_odd_values_are_input_errors(estimator, arguments):
    with pytest.raises(rw.InputError):
        estimator().fit(*arguments)


@pytest.mark.parametrize("function", [rw.entropy, rw.information_gain, rw.sdr])
@pytest.mark.parametrize("value", [np.array(1), [10**400], [[10**400]]], ids=range(3))
def test_the_textbook_quantities_refuse_odd_values(function, value):
    with pytest.raises(rw.InputError):
        function(value)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_pickle_holds_no_training_data(estimator):
    X = np.random.default_rng(0).random((5000, 5))
    model = estimator(max_depth=1).fit(X, X[:, 0] > 0.5)
    model.predict(X)
    assert len(pickle.dumps(model)) < 5000


def test_weights_that_sum_to_one_are_rescaled_to_the_rows():
    X, y = np.arange(49)[:, None], np.arange(49) > 20
    plain = rw.C45Classifier().fit(X, y)
    assert rw.C45Classifier().fit(X, y, np.full(49, 1 / 49)).node_table() == plain.node_table()


def test_columns_that_are_taken_by_position_get_scikit_learns_warning():
    X = {"a": Y, "b": np.arange(60)}
    array = np.c_[X["b"], X["a"]]
    with pytest.warns(
        UserWarning, match="X does not have valid feature names, but TreeClassifier was fitted"
    ):
        rw.TreeClassifier().fit(X, Y).predict(array)
    with pytest.warns(UserWarning, match="X has feature names, but TreeClassifier was fitted without"):
        rw.TreeClassifier().fit(array, Y).predict(X)


def test_a_blank_is_missing_unless_it_is_a_label():
    model = rw.ID3Classifier().fit({"x": ["NA", "US", "US", "US", None, None]}, list("abbbcc"))
    assert model.predict({"x": ["NA", "NA ", "?", "", None, "FR"]}).tolist() == list("aacccb")
