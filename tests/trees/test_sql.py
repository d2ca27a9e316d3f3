"""Each dialect, run on its own database, predicts as `predict` does."""

import datetime
import sqlite3
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from tests.trees.databases import DATABASES, duck

pytestmark = pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")

TEXTS = [
    "sun",
    "Sun",
    "sun ",
    "",
    "thé",
    "the",
    "Joe's",
    '12" pizza',
    "back\\",
    "\\'",
    "a\nb",
    "${x}",
    "%s",
    "😀",
]
TEXT, NUMBER = 'the "sky\'s" `\\', "select"
CLASSES = np.array(["it's", "back\\", "Ünï", "${x}"], object)
ESTIMATORS = {
    "id3": (lambda: rw.ID3Classifier(max_depth=3), 3),
    "c45": (lambda: rw.C45Classifier(min_samples_leaf=8), 4),
    "c45 of two classes": (lambda: rw.C45Classifier(group_values=True, min_samples_leaf=8), 2),
    "sdr": (lambda: rw.SDRRegressor(min_cv=0, max_depth=2), 0),
    "tree": (lambda: rw.TreeClassifier(), 3),
    "committee": (lambda: rw.TreeClassifier(trials=3, max_depth=3), 3),
    "committee with costs": (
        lambda: rw.TreeClassifier(trials=3, max_depth=2, costs={tuple(CLASSES[:2]): 3}),
        2,
    ),
    "rules": (lambda: rw.RuleSetClassifier(), 3),
    "linear leaves": (lambda: rw.ModelTreeRegressor(max_leaves=4), 0),
    "mean leaves": (lambda: rw.ModelTreeRegressor(leaves="mean"), 0),
}


@pytest.fixture(
    scope="module",
    params=[
        name if name in ("sqlite", "duckdb") else pytest.param(name, marks=pytest.mark.slow)
        for name in DATABASES
    ],
)
def database(request):
    with DATABASES[request.param]() as select:
        yield request.param, select


def table_of(seed, n_rows, wild=False):
    """Columns of each type with nulls and NaN, and a number that depends on them all."""
    random = np.random.default_rng(seed)
    text, flag = random.integers(len(TEXTS), size=n_rows), random.random(n_rows) < 0.5
    x, narrow = random.normal(size=(2, n_rows)).round(1) * (1 + 3 * wild)
    count, day = random.integers(9, size=(2, n_rows))
    y = text % 3 + np.where(flag, x, -2 * x) + narrow + count / 3 + day / 2 + random.normal(size=n_rows) / 3
    x[random.random(n_rows) < 0.08] = np.nan
    texts = np.array(TEXTS, object)[text]
    texts[random.random(n_rows) < 0.1 * wild] = "SUN"
    columns = {TEXT: texts, NUMBER: x, "narrow": narrow.astype(np.float32), "flag": flag, "count": count}
    columns["day"] = np.datetime64("2024-02-25") + day
    return pa.table(
        {name: pa.array(values, mask=random.random(n_rows) < 0.05) for name, values in columns.items()}
    ), y


@cache
def fitted(name):
    make, n_classes = ESTIMATORS[name]
    table, y = table_of(0, 500)
    return make().fit(table, CLASSES[np.argsort(np.argsort(y)) * n_classes // len(y)] if n_classes else y)


def assert_same(database, model, table):
    dialect, select = database
    expected = model.predict(table).tolist()
    close = expected if hasattr(model, "classes_") else pytest.approx(expected, rel=1e-9)
    assert select(table, model.to_sql(dialect=dialect)) == close


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.slow
def test_every_estimator(database, name):
    table = pa.concat_tables([table_of(1, 150)[0], table_of(2, 150, wild=True)[0]])
    assert len(set(fitted(name).predict(table))) > 1
    assert_same(database, fitted(name), table)


@pytest.mark.parametrize("name", ["tree", "committee", "rules", "linear leaves"])
def test_standard_sql_where_there_is_no_nan_and_no_case_folding(name):
    table = table_of(1, 300)[0].filter(
        ~pa.compute.field(TEXT).isin(["sun", "Sun"]) & ~pa.compute.field(NUMBER).is_nan()
    )
    with duck() as select:
        assert_same(
            ("ansi", select), fitted(name), table.cast(table.schema.set(2, pa.field("narrow", pa.float64())))
        )


def test_a_committee_of_deep_trees(database):
    table = pa.table({"x": [*range(800), None]})
    model = rw.TreeClassifier(trials=2).fit(table[:800], np.arange(800) // 20 % 2)
    assert model.get_depth() > 25
    assert_same(database, model, table)


def test_text_is_compared_and_returned_exactly(database):
    model = rw.ID3Classifier().fit({TEXT: TEXTS}, TEXTS)
    assert_same(database, model, pa.table({TEXT: [*TEXTS, "SUN", "the ", None]}))


@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.timestamp("us"), pa.timestamp("us", "Europe/Paris")], ids=str
)
def test_dates_as_categories_cuts_and_terms(database, kind):
    steps = np.arange(60)
    step = datetime.timedelta(days=1) if kind == pa.date32() else datetime.timedelta(hours=12, seconds=0.25)
    table = pa.table(
        {
            "when": pa.array([*(datetime.datetime(2024, 3, 1) + at * step for at in range(60)), None]).cast(
                kind
            )
        }
    )
    for model in (rw.SDRRegressor(min_cv=0), rw.ModelTreeRegressor(leaves="mean"), rw.ModelTreeRegressor()):
        assert len(set(model.fit(table[:60], np.abs(steps - 25.0) + 1).predict(table))) > 3
        assert_same(database, model, table)


def test_codes_booleans_and_infinities(database):
    extreme = 1e308 if database[0] == "mysql" else np.inf
    table = pa.table({"code": [1.0, 2.5, np.nan, None] * 6, "x": [-extreme, 0, 1, 2, 3, extreme] * 4})
    y = np.arange(24) % 12
    assert_same(database, rw.ID3Classifier(categorical=["code"]).fit(table, y), table)
    assert_same(database, rw.ID3Classifier(categorical=["code"]).fit(table, y % 4 == 1), table)
    assert_same(
        database, rw.ModelTreeRegressor().fit({"code": [1.0] * 9, "x": range(9)}, np.arange(9.0)), table
    )


def test_a_float32_that_prints_as_the_threshold_lies_above_it(database):
    model = rw.ID3Classifier().fit({"x": [2.4, 2.5]}, [0, 1])
    assert_same(database, model, pa.table({"x": np.float32([2.4, 2.45, 2.5])}))


def test_sqlite_names_a_column_that_is_absent():
    with (
        DATABASES["sqlite"]() as select,
        pytest.raises(sqlite3.OperationalError, match="no such column: sky"),
    ):
        select(
            pa.table({"x": [1]}), rw.ID3Classifier().fit({"sky": ["a", "b"]}, [0, 1]).to_sql(dialect="sqlite")
        )


@pytest.mark.parametrize(
    ("X", "dialect", "message"),
    [
        ({"x": [1, 2]}, "postgres", "postgresql"),
        ({"x": ["a\0", "b"]}, "sqlite", "NUL"),
        ({"${x}": [1, 2]}, "spark", "variable"),
    ],
)
def test_what_cannot_be_written_is_refused(X, dialect, message):
    with pytest.raises(rw.InputError, match=message):
        rw.ID3Classifier().fit(X, [0, 1]).to_sql(dialect=dialect)
