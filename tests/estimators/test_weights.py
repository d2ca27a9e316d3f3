"""`sample_weight` is an importance, and `counts` repeats rows."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone, is_regressor
from sklearn.utils.estimator_checks import check_sample_weight_equivalence_on_dense_data

import rulewood as rw
from tests.trees.data import mixed_table

NOT_REPEATS = {"check_sample_weight_equivalence_on_dense_data": "a weight is an importance; counts repeat"}
whole_weights = pytest.mark.filterwarnings("ignore:sample_weight holds whole numbers")
RECOMMENDED = [
    rw.TreeClassifier(),
    rw.TreeClassifier(trials=3),
    rw.RuleSetClassifier(),
    rw.ModelTreeRegressor(),
    rw.ModelTreeRegressor(leaves="mean"),
]
each_recommended = pytest.mark.parametrize("model", RECOMMENDED, ids=repr)
each_model = pytest.mark.parametrize(
    "model", [*RECOMMENDED, rw.ID3Classifier(), rw.C45Classifier(), rw.SDRRegressor(min_cv=0)], ids=repr
)


def table_for(model):
    X, labels, numbers = mixed_table(8, 400, missing=0.1)
    return X, numbers if is_regressor(model) else labels


def rule_counts(model):
    return np.asarray(model.to_rules()["count"]).tolist()


@each_model
@pytest.mark.parametrize("weighted", [False, True])
def test_counts_are_repeated_rows(model, weighted):
    (X, y), random = table_for(model), np.random.default_rng(0)
    counts = random.integers(4, size=400)
    rows = np.repeat(np.arange(400), counts)
    weights = random.integers(1, 9, 400) / 4
    counted = clone(model).fit(X, y, weights if weighted else None, counts=counts)
    repeated = clone(model).fit(X.take(rows), y[rows], weights[rows] if weighted else None)
    method = "predict" if is_regressor(model) else "predict_proba"
    assert getattr(counted, method)(X) == pytest.approx(getattr(repeated, method)(X))
    assert rule_counts(counted) == rule_counts(repeated)
    assert len(rule_counts(counted)) > 1


@each_recommended
def test_scikit_learns_check_of_repeats_holds_for_counts(model):
    class Counted(type(model)):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X, y, counts=sample_weight)

    check_sample_weight_equivalence_on_dense_data("Counted", Counted(**model.get_params()))


def test_a_column_of_a_frequency_table_is_no_id():
    X, late = pa.table({"town": [f"town {at}" for at in range(20)]}), np.arange(20) % 2
    model = rw.TreeClassifier().fit(X, late, counts=np.full(20, 10**9))
    assert rule_counts(model) == [10**10] * 2
    assert model.to_rules()["lift"].tolist() == [2, 2]


@each_recommended
def test_the_scale_of_weights_changes_nothing(model):
    (X, y), weights = table_for(model), np.random.default_rng(0).lognormal(size=400)
    texts = {clone(model).fit(X, y, weights * scale).to_text() for scale in (1, 1e-7, 1234.5)}
    assert len(texts) == 1
    assert clone(model).fit(X, y, np.full(400, 0.3)).to_text() == clone(model).fit(X, y).to_text()


def test_weights_sum_to_their_effective_sample_size():
    model = rw.ModelTreeRegressor().fit({"x": [1, 2, 3]}, [1, 2, 4], [0.5, 0.5, 1.5])
    assert model.node_table()["count"][0].as_py() == pytest.approx(2.5**2 / 2.75)


@each_recommended
@pytest.mark.parametrize("spread", ["survey", "log-normal"])
def test_weights_that_mean_nothing_grow_no_leaves_of_noise(model, spread):
    random = np.random.default_rng(0)
    X = random.random((3000, 4))
    y = (X[:, 0] > 0.5) ^ (random.random(3000) < 0.25)
    weights = random.uniform(800, 1200, 3000) if spread == "survey" else random.lognormal(5, 1, 3000)
    y = y * 1.0 if is_regressor(model) else y
    plain, weighted = (len(clone(model).fit(X, y, each).to_rules()) for each in (None, weights))
    assert weighted <= 2 * plain + 2


@pytest.mark.parametrize(
    "model", [rw.ID3Classifier(), rw.C45Classifier(), rw.TreeClassifier(class_weight="balanced")], ids=repr
)
def test_weights_too_far_apart_for_a_float_give_a_sound_model(model):
    model = clone(model).fit({"x": range(6)}, [0, 1] * 3, [1e50, *[1e-300] * 5])
    assert np.isfinite(model.node_table()["entropy"]).all()


def test_an_exact_equation_reads_the_same_for_counts_and_repeats():
    random = np.random.default_rng(0)
    X, counts = random.random((200, 3)), random.integers(1, 30, 200)
    y, rows = X @ [0.1, 0.7, -1.3], np.repeat(np.arange(200), counts)
    text = rw.ModelTreeRegressor().fit(X, y, counts=counts).to_text()
    assert text == rw.ModelTreeRegressor().fit(X[rows], y[rows]).to_text()
    assert text.endswith("RMSE 0)")


def test_whole_weights_get_one_message_that_names_counts():
    with pytest.warns(rw.RulewoodWarning, match="give them as counts") as messages:
        rw.TreeClassifier(trials=3).fit({"x": range(40)}, [0] * 20 + [1] * 20, [1, 3] * 20)
    assert len(messages) == 1


@pytest.mark.parametrize(
    ("weights", "counts", "message"),
    [
        (None, [1, 0.5], "whole numbers, but at position 1"),
        (None, [1, -1], "counts must be from 0"),
        (None, [1], "counts has shape"),
        (None, [1e15, 1e15], "counts sums to"),
        ([0, 1], [1, 0], "every row has 0"),
    ],
)
def test_bad_counts_are_refused(weights, counts, message):
    with pytest.raises(rw.InputError, match=message):
        rw.TreeClassifier().fit([[1], [2]], [0, 1], weights, counts=counts)
