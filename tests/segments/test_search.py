"""What `segments` finds, and what it must not."""

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from bench.segments import best_overlaps, planted_table

N = 2000
NULLS = {
    "1% events": lambda random, x: random.random(N) < 0.01,
    "log-normal": lambda random, x: random.lognormal(0, 2, N),
    "mostly zero": lambda random, x: (random.random(N) < 0.03) * random.lognormal(size=N),
    "unequal spread": lambda random, x: random.normal(size=N) * np.where(x > 1, 6, 1),
    "unequal skew": lambda random, x: random.lognormal(*np.where(x > 1, [[-0.72], [1.2]], [[-0.045], [0.3]])),
}


def members(table, found):
    return rw.matches(table, found).toarray().T


@pytest.mark.parametrize("kind", ["rate", "rare event", "amount"])
@pytest.mark.parametrize("direction", ["higher", "both"])
def test_three_planted_segments_come_back_as_three_rows(kind, direction):
    table, y, planted = planted_table(kind, 20_000, seed=0)
    found = rw.segments(table, y, direction=direction)
    assert len(found) == 3
    assert min(best_overlaps(planted, members(table, found))) >= 0.9
    assert (found["p_adjusted"] <= 0.05).all()


def test_a_low_segment_is_not_told_as_its_opposite():
    random = np.random.default_rng(0)
    x = random.integers(10, size=N)
    y = random.normal(size=N) - (x < 2)
    for direction in ("lower", "both"):
        assert rw.segments({"x": x}, y, direction=direction)["conditions"].tolist() == ["x<=1"]
    assert rw.segments({"x": x}, y)["conditions"].tolist() == ["x>1"]


def test_a_rise_of_only_the_highest_amounts_is_found():
    random = np.random.default_rng(0)
    x = random.integers(10, size=20_000)
    y = (random.random(len(x)) < 0.1) * random.gamma(4, size=len(x)) * np.where(x > 7, 4, 1)
    assert rw.segments({"x": x}, y)["conditions"].tolist() == ["x>7"]


def test_dates_and_ordered_categories_are_cut_in_their_order():
    random = np.random.default_rng(0)
    days, sizes = random.integers(60, size=N), random.integers(4, size=N)
    table = {
        "day": np.datetime64("2024-01-01") + days,
        "size": pa.DictionaryArray.from_arrays(sizes, ["S", "M", "L", "XL"], ordered=True),
    }
    found = rw.segments(table, (days > 30) & (sizes > 1))
    assert found["conditions"].tolist() == ["day>2024-01-31 and size in (L, XL)"]


def test_a_few_of_thousands_of_values_are_found():
    random = np.random.default_rng(0)
    shop = np.where(
        random.random(20_000) < 0.06, random.integers(3, size=20_000), random.integers(3000, size=20_000)
    )
    y = random.random(len(shop)) < np.where(shop < 3, 0.2, 0.02)
    assert rw.segments({"shop": np.char.add("s", shop.astype(str))}, y)["conditions"].tolist() == [
        "shop in (s0, s1, s2)"
    ]


def test_a_small_segment_of_a_large_table_is_not_lost_in_the_sample():
    random = np.random.default_rng(0)
    X = random.random((400_000, 2))
    planted = (X[:, 0] > 0.95) & (X[:, 1] > 0.9)
    found = rw.segments(X, random.random(len(X)) < np.where(planted, 0.12, 0.01))
    assert len(found) == 1
    assert best_overlaps([planted], members(X, found))[0] > 0.9


def test_the_halves_owe_nothing_to_a_target_drawn_with_the_same_seed():
    x = np.arange(N) % 10
    y = np.random.default_rng(0).random(N) < np.where(x > 7, 0.4, 0.1)
    assert rw.segments({"x": x}, y, seed=0)["conditions"].tolist() == ["x>7"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*NULLS, "many columns", "many values"])
def test_a_table_without_segments_seldom_gives_any(name):
    def gives_any(seed):
        random = np.random.default_rng(seed)
        table = {f"x{at}": random.normal(size=N) for at in range(200 if name == "many columns" else 3)}
        table["c"] = np.char.add(
            "v", random.integers(1000 if name == "many values" else 8, size=N).astype(str)
        )
        y = NULLS.get(name, NULLS["log-normal"])(random, table["x0"])
        return len(rw.segments(table, y, direction="both", alpha=0.2, n_jobs=1)) > 0

    n_tables = 20 if name == "many columns" else 60
    assert sum(map(gives_any, range(n_tables))) <= 0.25 * n_tables


@pytest.mark.slow
def test_a_true_segment_seldom_gains_a_false_condition():
    def has_false(seed):
        random = np.random.default_rng(seed)
        X = random.normal(size=(N, 10))
        found = rw.segments(X, random.lognormal(size=N) * np.where(X[:, 0] > 0.5, 3, 1), n_jobs=1)
        assert len(found)
        return any("x0" not in part for text in found["conditions"] for part in text.split(" and "))

    assert sum(map(has_false, range(60))) <= 4


@pytest.mark.parametrize("limits", [{}, {"max_overlap": 0.1, "min_count": 300, "max_conditions": 2, "k": 3}])
def test_the_limits_hold_where_the_target_varies_smoothly(limits):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 6))
    y = X @ [1, 0.8, 0.6, 0.4, 0, 0] + random.normal(size=len(X))
    found = rw.segments(X, y, direction="both", **limits)
    rows = members(X, found)
    assert 2 <= len(found) <= limits.get("k", 10)
    assert found["count"].min() >= limits.get("min_count", 20)
    assert max(text.count(" and ") for text in found["conditions"]) < limits.get("max_conditions", 3)
    assert (np.diff(abs(found["excess"]) / np.sqrt(found["count"] * (1 - found["share"]))) <= 0).all()
    for at in range(1, len(found)):
        assert best_overlaps([rows[at]], rows[:at])[0] <= limits.get("max_overlap", 0.5)
        assert (y[rows[at] & ~rows[:at].any(axis=0)].mean() - y.mean()) * found["excess"][at] > 0
    assert rw.segments(X, y, direction="both", n_jobs=1, **limits).to_arrow() == found.to_arrow()


def test_a_planted_segment_of_adult(shared):
    table = rw.read_table(shared / "data/tables/adult.csv.gz")
    age, hours, sex = (table[name].to_numpy() for name in ("age", "hours_per_week", "sex"))
    planted = (age >= 45) & (hours >= 45) & (sex == "Female")
    found = rw.segments(table, np.random.default_rng(0).random(len(table)) < np.where(planted, 0.35, 0.1))
    assert found["conditions"].tolist() == ["age>44 and sex=Female and hours_per_week>44"]


def test_the_order_of_the_rows_changes_nothing():
    random = np.random.default_rng(0)
    X = random.normal(size=(N, 4)).round(1)
    y, order = random.random(N) < 0.3 + 0.1 * X.sum(axis=1), random.permutation(N)
    found = rw.segments(X, y, direction="both")
    assert len(found) > 1
    assert rw.segments(X[order], y[order], direction="both").to_arrow() == found.to_arrow()


def test_a_category_that_only_has_to_be_known_is_not_listed():
    random = np.random.default_rng(0)
    has_coupon = random.random(N) < 0.3
    coupons = pa.array(np.char.add("c", random.integers(200, size=N).astype(str)), mask=~has_coupon)
    found = rw.segments({"coupon": coupons}, random.random(N) < np.where(has_coupon, 0.5, 0.1))
    assert found["conditions"].tolist() == ["coupon is known"]
    assert members({"coupon": ["c1", "new", None, ""]}, found).tolist() == [[True, True, False, False]]
    assert "c1" not in found["definition"][0] + found.to_sql(dialect="duckdb")[0]
