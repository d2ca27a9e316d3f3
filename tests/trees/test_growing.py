import numpy as np
import pyarrow as pa
import pytest
from sklearn.base import clone

import rulewood as rw
from rulewood._kernels import dispatch
from rulewood._trees import growing
from tests.trees import naive
from tests.trees.data import as_rows, mixed_table


def case(seed, n_rows=None):
    """Sizes on both sides of where histograms begin, and every way of counting."""
    random = np.random.default_rng(seed)
    n_rows = n_rows or [12, 40, 130, 260][seed % 4]
    table, labels, numbers = mixed_table(
        seed, n_rows, n_classes=[2, 3, 2, 5, 40][seed % 5], missing=[0, 0.15, 0][seed % 3]
    )
    weights = [None, None, random.integers(0, 4, n_rows).astype(float), random.random(n_rows) * 3][
        seed // 4 % 4
    ]
    return table, labels, numbers, weights


def assert_same_tree(model, root, names):
    expected = naive.in_order(root)
    nodes = model.node_table().to_pydict()
    chosen = [row for row in model.split_table().to_pylist() if row["chosen"]]
    splits = [(at, node) for at, node in enumerate(expected) if node.children]
    assert [(row["node"], row["column"]) for row in chosen] == [
        (at, names[node.column]) for at, node in splits
    ]
    assert [row["threshold"] for row in chosen] == pytest.approx([node.threshold for _, node in splits])
    assert nodes["count"] == pytest.approx([naive.weight(node.rows) for node in expected])
    if "std" in nodes:
        assert nodes["std"] == pytest.approx([naive.std(node.rows) for node in expected], abs=1e-9)
        assert nodes["prediction"] == pytest.approx([naive.mean(node.rows) for node in expected])
    else:
        assert nodes["entropy"] == pytest.approx([naive.entropy(node.rows) for node in expected], abs=1e-9)


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    """Even these small tables are then grown by many tasks."""
    monkeypatch.setattr(growing, "LEAST_SUBTREE_CELLS", 200)
    monkeypatch.setattr(growing, "HISTOGRAM_TASK_ROWS", 50)


@pytest.mark.parametrize("seed", range(32))
def test_id3_is_the_naive_tree(seed):
    table, labels, _, weights = case(seed)
    least, depth, by_ratio = [1, 4][seed % 7 < 3], [None, 3][seed % 11 < 3], seed % 6 == 1
    criterion = "gain_ratio" if by_ratio else "gain"
    model = rw.ID3Classifier(min_samples_leaf=least, max_depth=depth, criterion=criterion)
    rows = as_rows(table, labels, weights)
    root = naive.grow(rows, impurity=naive.entropy, min_leaf=least, max_depth=depth, by_ratio=by_ratio)
    assert_same_tree(model.fit(table, labels, weights), root, table.column_names)


@pytest.mark.parametrize("seed", range(32))
def test_sdr_is_the_naive_tree(seed):
    table, _, numbers, weights = case(seed)
    numbers = (numbers.round() if seed % 2 else numbers) + 3
    least, min_cv = [1, 4][seed % 7 < 3], [0, 0.15][seed % 5 < 2]
    model = rw.SDRRegressor(min_samples_leaf=least, min_cv=min_cv).fit(table, numbers, weights)
    root = naive.grow(
        as_rows(table, numbers, weights), impurity=naive.std, min_leaf=least, min_cv=min_cv, min_split=4
    )
    assert_same_tree(model, root, table.column_names)


@pytest.mark.parametrize("seed", range(48))
@pytest.mark.slow
def test_c45_is_the_naive_tree(seed):
    table, labels, _, weights = case(seed)
    least, prune, groups = [2, 1, 5][seed % 7 % 3], seed % 9 > 0, seed % 11 < 5
    model = rw.C45Classifier(min_samples_leaf=least, prune=prune, group_values=groups)
    expected = naive.C45(as_rows(table, labels, weights), least, 0.25 if prune else None, groups)
    assert_same_tree(model.fit(table, labels, weights), expected.root, table.column_names)


@pytest.mark.parametrize("seed", [0, 1, 10])
def test_numeric_histograms_and_their_subtraction(seed):
    table, labels, numbers, weights = case(seed, 1200)
    model = rw.ID3Classifier(max_depth=3).fit(table, labels, weights)
    root = naive.grow(as_rows(table, labels, weights), impurity=naive.entropy, max_depth=3)
    assert_same_tree(model, root, table.column_names)
    model = rw.SDRRegressor(max_depth=3, min_cv=0).fit(table, numbers, weights)
    root = naive.grow(as_rows(table, numbers, weights), impurity=naive.std, max_depth=3)
    assert_same_tree(model, root, table.column_names)


@pytest.mark.parametrize("estimator", [rw.ID3Classifier, rw.C45Classifier, rw.SDRRegressor])
def test_threads_and_tasks_change_nothing(estimator, monkeypatch):
    table, labels, numbers = mixed_table(5, 6000, missing=0.05)
    targets = numbers if estimator is rw.SDRRegressor else labels
    one, many = (estimator(n_jobs=n_jobs).fit(table, targets) for n_jobs in (1, 5))
    monkeypatch.setattr(growing, "LEAST_SUBTREE_CELLS", 10**9)
    whole = estimator().fit(table, targets)
    assert one.get_n_leaves() > 50
    assert one.node_table() == many.node_table()
    assert one.split_table() == many.split_table()
    # Other tasks add the same numbers in another order.
    assert one.to_text() == whole.to_text()
    assert one.split_table()["score"].to_numpy() == pytest.approx(whole.split_table()["score"].to_numpy())


@pytest.mark.parametrize("estimator", [rw.ID3Classifier, rw.C45Classifier, rw.SDRRegressor])
def test_a_weight_is_a_repeat_count(estimator):
    table, labels, numbers = mixed_table(8, 300, missing=0.1)
    targets = numbers if estimator is rw.SDRRegressor else labels
    weights = np.random.default_rng(0).integers(0, 4, 300)
    repeats = np.repeat(np.arange(300), weights)
    weighted = estimator(max_bins=16).fit(table, targets, weights)
    assert weighted.to_text() == estimator(max_bins=16).fit(table.take(repeats), targets[repeats]).to_text()


@pytest.mark.parametrize(("offset", "factor"), [(1.7e9, 1), (0, 2.0**600), (0, 2.0**-600)])
def test_sdr_ignores_the_origin_and_unit_of_the_target(offset, factor):
    table, _, numbers = mixed_table(2, 1500)
    numbers = (numbers * 8).round()
    plain = rw.SDRRegressor(min_cv=0).fit(table, numbers)
    moved = rw.SDRRegressor(min_cv=0).fit(table, numbers * factor + offset)
    assert moved.node_table()["condition"] == plain.node_table()["condition"]
    assert (moved.predict(table) - offset) / factor == pytest.approx(plain.predict(table), abs=1e-6)


def test_sdr_sees_small_differences_inside_far_clusters():
    far, near = np.tile([0.0, 0, 1, 1], 500), np.tile([0.0, 1], 1000)
    noise = np.random.default_rng(0).integers(0, 5, 2000)
    X, y = np.c_[noise, far, near], far * 1e12 + near
    model = rw.SDRRegressor(min_cv=0).fit(X, y)
    assert model.get_n_leaves() == 4
    assert np.array_equal(model.predict(X), y)


def test_a_tree_thousands_of_levels_deep():
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = rw.ID3Classifier().fit(X, y)
    assert model.get_depth() == 2999
    assert np.array_equal(model.predict(X), y)
    assert len(model.to_rules()) == 3000
    assert model.to_text().count("\n") == 2 * 2999 - 1
    with pytest.raises(rw.LimitError, match="2,999 levels"):
        model.to_sql(dialect="ansi")


@pytest.mark.filterwarnings("ignore:column 'id'")
def test_more_categories_than_two_bytes_hold_and_thousands_of_classes():
    codes = np.arange(70_000)
    X, y = {"id": codes.astype(str), "x": codes % 3500 * 0.5}, codes % 3500
    with pytest.warns(rw.RulewoodWarning, match="'id'"):
        by_id = rw.ID3Classifier().fit({"id": X["id"]}, y)
    assert by_id.get_n_leaves() == 70_000
    assert np.array_equal(by_id.predict(X), y)
    by_x = rw.C45Classifier(max_bins=4000).fit(X, y)
    assert by_x.get_n_leaves() == 3500
    assert np.array_equal(by_x.predict(X), y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_counts_beyond_the_table_of_logarithms(n_classes):
    table, labels, _ = mixed_table(3, 80_000, n_classes=n_classes)
    counted = rw.ID3Classifier(max_depth=4).fit(table, labels).split_table()
    weighed = rw.ID3Classifier(max_depth=4).fit(table, labels, np.full(len(labels), 1.5)).split_table()
    assert counted.drop_columns("score") == weighed.drop_columns("score")
    assert counted["score"].to_numpy() == pytest.approx(weighed["score"].to_numpy(), abs=1e-10)
    branches = [np.bincount(labels[table["few"].to_numpy() == value]) for value in "abc"]
    assert counted["score"][0].as_py() == pytest.approx(rw.information_gain(branches))


@pytest.mark.parametrize("n_columns", range(1, 21))
@pytest.mark.parametrize("n_wide", [0, 1, 3])
@pytest.mark.slow
def test_every_width_of_table_with_some_columns_outside_the_histograms(n_columns, n_wide):
    """Histograms take columns 7, 3 and 1 at a time. Scores show a fault in a column that is not chosen."""
    random = np.random.default_rng([n_columns, n_wide])
    X = random.integers(0, random.integers(2, 6, n_columns), (700, n_columns))
    for column in random.permutation(n_columns)[:n_wide]:
        X[:, column] = random.integers(0, [90, 600][n_columns % 2], 700)
    numbers = X % 2 @ random.normal(size=n_columns) + random.normal(size=700)
    labels, weights = np.digitize(numbers, np.quantile(numbers, [0.3, 0.6])), random.integers(1, 4, 700)

    def gain(rows, keys, weights):
        counts = np.zeros((6, 3))
        np.add.at(counts, (keys[rows].astype(int), labels[rows]), 1 if weights is None else weights[rows])
        return rw.information_gain(counts)

    def sdr(rows, keys, _):
        return rw.sdr(numbers[rows & (keys == key)] for key in np.unique(keys))

    narrow = {"categorical": np.flatnonzero(X.max(axis=0) < 6), "max_depth": 2}
    for model, y, w, score in (
        (rw.ID3Classifier(**narrow), labels, None, gain),
        (rw.ID3Classifier(**narrow), labels, weights, gain),
        (rw.SDRRegressor(min_cv=0, **narrow), numbers, None, sdr),
    ):
        first = clone(model).set_params(max_depth=1).fit(X, y, w).apply(X)
        depths = model.fit(X, y, w).node_table()["depth"].to_numpy()
        rows_of = {node: first == at for at, node in enumerate(np.flatnonzero(depths == 1), 1)}
        splits = model.split_table().to_pylist()
        assert sum(split["node"] == 0 for split in splits) == n_columns
        for split in splits:
            rows, values = rows_of.get(split["node"], first > 0), X[:, int(split["column"][1:])]
            keys = values if split["threshold"] is None else values > split["threshold"]
            assert split["score"] == pytest.approx(score(rows, keys, w), abs=1e-9)


@pytest.mark.parametrize("n_values", [4, 20])
@pytest.mark.parametrize("seed", range(3))
def test_c45_on_a_wide_category_that_is_half_missing(seed, n_values):
    """Branches then sum the shared rows once, merge those that are alike, and scan them from a histogram."""
    random = np.random.default_rng(seed)
    wide, narrow, level = (random.integers(size, size=400) for size in (n_values, 2, 4))
    labels = (wide % 2) ^ ((wide < 3) & (narrow == 1)) ^ (random.random(400) < 0.03)
    columns = {"wide": pa.array(np.char.zfill(wide.astype(str), 3), mask=random.random(400) < 0.5)}
    table = pa.table({**columns, "narrow": np.array(["a", "b"])[narrow], "level": level.astype(float)})
    for prune in (True, False):
        expected = naive.C45(as_rows(table, labels), 2, 0.25 if prune else None, False)
        model = rw.C45Classifier(prune=prune).fit(table, labels)
        assert model.get_n_leaves() >= n_values
        assert_same_tree(model, expected.root, table.column_names)


@pytest.mark.parametrize("n_columns", [8, 11, 37])
@pytest.mark.parametrize("kind", ["counts", "weights", "numbers"])
def test_histograms_filled_by_columns_agree_with_those_of_one_column(kind, n_columns, monkeypatch):
    monkeypatch.setattr(growing, "HISTOGRAM_TASK_ROWS", 1 << 16)
    random = np.random.default_rng(n_columns)
    X = random.integers(0, 250, (64_001, n_columns), np.uint8)
    numbers = X @ random.normal(size=n_columns) / 100 + random.normal(size=len(X))
    y = numbers if kind == "numbers" else np.digitize(numbers, np.quantile(numbers, np.arange(1, 7) / 7))
    weights = None if kind == "counts" else random.integers(1, 4, len(X))
    model = rw.SDRRegressor(min_cv=0, max_depth=1) if kind == "numbers" else rw.ID3Classifier(max_depth=1)
    scores = model.fit(X, y, weights).split_table()["score"].to_pylist()
    for at in (0, 5, n_columns - 4, n_columns - 1):
        assert scores[at] == pytest.approx(
            model.fit(X[:, [at]], y, weights).split_table()["score"][0].as_py()
        )


@pytest.mark.parametrize("seed", range(4))
def test_c45_rules_out_only_the_cuts_that_a_scan_would(seed):
    """Small branches of a wide split bound the gain of a fine column, instead of scanning the shared rows."""
    random = np.random.default_rng(seed)
    wide, fine = random.integers(20, size=900), random.permutation(900) * 1.0
    labels = np.where(wide < 8 + seed, fine > 450, wide % 2) ^ (random.random(900) < 0.02)
    column = pa.array(np.char.zfill(wide.astype(str), 3), mask=random.random(900) < 0.6)
    table, weights = pa.table({"wide": column, "fine": fine}), np.full(900, 1.0 + seed % 2)
    model = rw.C45Classifier(prune=False, max_depth=2).fit(table, labels, weights)
    # A second category that is too wide for a histogram makes every branch scan its rows.
    gaps = pa.DictionaryArray.from_arrays(np.arange(900, dtype=np.int32) % 300, np.arange(300))
    light = np.append(weights, np.full(900, 1e-300))
    padded = pa.concat_tables(
        [table.append_column("gaps", pa.nulls(900, gaps.type)), table.append_column("gaps", gaps)]
    )
    scanned = rw.C45Classifier(prune=False, max_depth=2).fit(padded, np.tile(labels, 2), light)
    assert model.get_n_leaves() > 20
    assert model.to_text() == scanned.to_text()


@pytest.mark.parametrize("seed", range(8))
def test_cuts_scored_in_lanes_are_those_scored_one_by_one(seed, simd):
    rng = np.random.default_rng(seed)
    X = rng.integers([40, 255, 3, 200, 90, 600 if seed == 7 else 33, 250], size=(4000, 7)).astype(float)
    y = np.sin(X[:, 0] / 5) + X[:, 1] / 200 + (X[:, 4] > 60) + rng.standard_normal(len(X))
    y = y.round() if seed % 2 else y + 1e6
    X[rng.random(len(X)) < 0.003, 3] = np.nan
    weights = rng.integers(1, 9, len(X)) / 4 if seed % 3 == 0 else None
    model = rw.SDRRegressor(min_cv=0, min_samples_leaf=[1, 5, 20, 70][seed % 4])
    found = clone(model).fit(X, y, sample_weight=weights)
    dispatch.activate("portable")
    model.fit(X, y, sample_weight=weights)
    assert model.get_n_leaves() > 20
    assert found.node_table().to_pandas().equals(model.node_table().to_pandas())
    assert found.split_table().to_pandas().equals(model.split_table().to_pandas())
