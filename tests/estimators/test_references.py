"""Published values, and what Weka and C5.0 give on public tables."""

import csv

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

import rulewood as rw
from tests.trees.data import folds, public_table


def root_scores(model):
    return {row["column"]: row["score"] for row in model.split_table().to_pylist() if row["node"] == 0}


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("allelectronics", ["age", "student", "credit_rating", "income"]),
        ("tennis", ["outlook", "humidity", "windy", "temperature"]),
    ],
)
def test_textbook_gains(shared, name, columns):
    model = rw.ID3Classifier().fit(*public_table(shared, name))
    gains = dict(zip(columns, [0.246750, 0.151836, 0.048127, 0.029223], strict=True))
    assert root_scores(model) == pytest.approx(gains, abs=1e-6)
    assert model.node_table()["entropy"][0].as_py() == pytest.approx(0.940286, abs=1e-6)
    assert model.get_n_leaves() == 5


def test_textbook_reductions(shared):
    model = rw.SDRRegressor().fit(*public_table(shared, "golf_hours"))
    reductions = {"outlook": 1.6622, "temperature": 0.4797, "wind": 0.2821, "humidity": 0.2723}
    assert root_scores(model) == pytest.approx(reductions, abs=1e-4)
    assert model.node_table()["std"][0].as_py() == pytest.approx(9.3211, abs=1e-4)
    assert sorted(model.to_rules()["mean"].to_pylist()) == pytest.approx(
        [26.5, 27.5, 38, 41.5, 46.25, 143 / 3]
    )


def weka_paths(text):
    trail, found = [], set()
    for line in text.splitlines():
        if " = " in line:
            test, _, label = line.replace("|  ", "").partition(": ")
            trail[line.count("|") :] = [test.replace(" = ", "=").lower()]
            if label not in ("", "null"):
                found.add((frozenset(trail), label))
    return found


@pytest.mark.parametrize("name", ["allelectronics", "car", "contact_lenses", "tennis"])
def test_id3_is_wekas(shared, name):
    rules = rw.ID3Classifier().fit(*public_table(shared, name)).to_rules()
    ours = {
        (frozenset(map(str.lower, antecedent)), consequent[0].partition("=")[2])
        for antecedent, consequent in zip(rules["antecedent"], rules["consequent"], strict=True)
    }
    assert ours == weka_paths((shared / "reference" / "weka" / f"id3_{name}.txt").read_text())


@pytest.mark.parametrize(
    "run",
    [
        "j48_contact_lenses",
        "j48_credit_g",
        "j48_iris",
        "j48_soybean",
        "j48_tennis_numeric",
        "j48_vote",
        "j48u_soybean",
    ],
)
def test_c45_has_j48s_probabilities(shared, run):
    kind, _, name = run.partition("_")
    X, y = public_table(shared, name)
    model = rw.C45Classifier(prune=kind == "j48").fit(X, y)
    header, *rows = csv.reader((shared / "reference" / "weka" / f"{run}.proba.csv").read_text().splitlines())
    expected = np.array(rows, float)[:, [header.index(label) for label in model.classes_]]
    assert np.abs(model.predict_proba(X) - expected).max() < 1e-6
    assert np.array_equal(model.predict(X), model.classes_[model.predict_proba(X).argmax(axis=1)])


def test_a_c45_threshold_is_a_training_value(shared):
    assert (
        "humidity<=75: yes (2)" in rw.C45Classifier().fit(*public_table(shared, "tennis_numeric")).to_text()
    )


def held_out_predictions(shared, name, model):
    (X, y), fold = public_table(shared, name), folds(shared, name)
    X, y = X.to_pandas(), y.column(0).to_numpy()
    predicted = np.empty(len(y), y.dtype if y.dtype == object else float)
    for held in np.unique(fold):
        predicted[fold == held] = model.fit(X[fold != held], y[fold != held]).predict(X[fold == held])
    return predicted, y


def test_grouping_values_is_as_accurate_as_c50(shared):
    accuracy = {}
    for name in ["iris", "vote", "car", "nursery", "soybean", "credit_g", "mushroom", "adult"]:
        predicted, y = held_out_predictions(shared, name, rw.C45Classifier(group_values=True))
        accuracy[name] = 100 * np.mean(predicted == y)
    assert np.mean(list(accuracy.values())) >= 92.3, accuracy
    assert accuracy["car"] > 96


@pytest.mark.parametrize(("name", "scikit_learn"), [("student-por", 1.447), ("abalone", 2.274)])
def test_a_tuned_sdr_tree_is_as_good_as_scikit_learns(shared, name, scikit_learn):
    search = GridSearchCV(rw.SDRRegressor(min_cv=0), {"min_samples_leaf": [10, 20, 50]}, cv=3)
    predicted, y = held_out_predictions(shared, name, search)
    assert np.sqrt(np.mean((predicted - y) ** 2)) < 1.05 * scikit_learn
