import numpy as np
import pytest

import rulewood as rw
from rulewood._runtime.job import Job
from rulewood._trees.binning import TAIL_BINS, Scaler, Targets, bin_table

DRAWS = {
    "normal": lambda random, n: random.normal(size=n),
    "cauchy": lambda random, n: random.standard_cauchy(n),
    "every magnitude": lambda random, n: random.choice([-1, 1], n) * 10.0 ** random.uniform(-37, 37, n),
    "timestamps": lambda random, n: 1.7e9 + random.random(n) * 1e4,
    "mostly zero": lambda random, n: random.exponential(size=n) * (random.random(n) < 0.1),
    "extremes": lambda random, n: random.choice([-np.inf, -3e38, -0.0, 0, 1e-45, 3e38, np.inf], n),
    "constant": lambda random, n: np.ones(n),
}


def draw(name, dtype, n=3000):
    random = np.random.default_rng(0)
    return np.where(random.random(n) < 0.05, np.nan, DRAWS[name](random, n)).astype(dtype)


def binned(values, scale):
    with Job("test") as job:
        bins, _, scales, _ = bin_table([values], [scale], Targets(np.arange(len(values)) % 2, 2, None), job)
    return bins[:, 0], scales[0]


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_bins", [2, 255, None])
def test_bins_are_those_of_a_plain_search(name, dtype, max_bins):
    values = draw(name, dtype)
    scale = Scaler(1000, max_bins, None, at_values=False).scale(values[:1000])
    bins, scale = binned(values, scale)
    expected = np.where(np.isnan(values), scale.n_bins, np.searchsorted(scale.edges, values.astype(float)))
    assert scale.n_bins <= (max_bins or 1000)
    assert np.array_equal(bins, expected)


def test_the_whole_range_of_float64():
    values = np.array([-1.7e308, -1e308, -5e-324, 0, 5e-324, 1e308, 1.7e308, 1.79e308])
    assert binned(values, Scaler(8, None, None, at_values=False).scale(values))[0].tolist() == list(range(8))
    assert rw.ID3Classifier().fit(values[:, None], range(8)).predict(values[:, None]).tolist() == list(
        range(8)
    )


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("max_bins", [16, "auto"])
def test_printed_thresholds_select_the_training_rows(name, dtype, max_bins):
    values = draw(name, dtype, 400)
    values = values[~np.isnan(values)]
    y = (np.argsort(np.argsort(values)) // 40 % 3) * (np.random.default_rng(1).random(len(values)) < 0.9)
    for estimator in (rw.ID3Classifier, rw.C45Classifier):
        rules = estimator(max_bins=max_bins).fit(values[:, None], y).to_rules()
        for antecedent, count in zip(rules["antecedent"], rules["antecedent_count"], strict=True):
            for x in (values, values.astype(float)):
                meets = np.ones(len(x), bool)
                for condition in antecedent:
                    above, _, rest = condition.partition("x0")
                    if above or rest[0] == ">":
                        meets &= x > float(above[:-1] or rest[1:])
                    if rest[0] == "<":
                        meets &= x <= float(rest[2:])
                assert meets.sum() == count


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_type_and_layout_of_array(dtype, order):
    X = np.random.default_rng(0).integers(0, 100, (300, 3))
    y = X[:, 0] // 30 + (X[:, 2] > 50)
    laid_out = np.array(X[::-1], dtype, order=order)[::-1]
    model = rw.ID3Classifier().fit(laid_out, y)
    assert model.to_text() == rw.ID3Classifier().fit(X.astype(float), y).to_text()
    assert np.array_equal(model.predict(laid_out), y)


def test_a_large_table_gets_even_bins_and_keeps_its_rare_values():
    n = 200_000
    random = np.random.default_rng(0)
    flag = np.zeros(n, np.float32)
    flag[[11, 100_003]] = 1, -1
    X = np.c_[random.lognormal(0, 3, n).astype(np.float32), flag]
    sizes = np.bincount(binned(X[:, 0], Scaler(n, None, None, at_values=False).scale(X[:, 0]))[0])
    assert 250 < len(sizes) <= 255
    sizes = sizes[TAIL_BINS : 255 - TAIL_BINS]
    assert n / 255 / 2 < sizes.min() <= sizes.max() < n / 255 * 2
    model = rw.ID3Classifier().fit(X, flag)
    assert model.get_n_leaves() == 3
    assert np.array_equal(model.predict(X), flag)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_large_table_can_be_cut_in_its_tails(sign, dtype):
    x = np.random.default_rng(0).lognormal(size=70_000).astype(dtype)
    X = sign * x[:, None]
    for rare in (x > 20, (x > 15) & (x < 30), x < 0.04):
        for estimator in (rw.C45Classifier, rw.TreeClassifier):
            assert np.array_equal(estimator().fit(X, rare).predict(X), rare)
    assert rw.SDRRegressor().fit(X, x**1.5).score(X, x**1.5) > 0.97


def test_a_rare_value_beyond_a_common_one_is_a_tail():
    random = np.random.default_rng(0)
    x = random.exponential(size=70_000) * (random.random(70_000) < 0.5)
    x[[5, 30_000, 60_001]] = -1, -2, -np.inf
    assert np.array_equal(rw.ID3Classifier().fit(x[:, None], x < 0).predict(x[:, None]), x < 0)
