"""Each dialect, run on its own database, predicts as `predict` does."""

import datetime
import sqlite3
from functools import cache

import duckdb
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
    if hasattr(model, "classes_"):
        chances = select(table, model.to_sql(dialect=dialect, probability_of=model.classes_[-1]))
        assert chances == pytest.approx(model.predict_proba(table)[:, -1].tolist(), rel=1e-9)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.slow
def test_every_estimator(database, name):
    table = pa.concat_tables([table_of(1, 150)[0], table_of(2, 150, wild=True)[0]])
    assert len(set(fitted(name).predict(table))) > 1
    assert_same(database, fitted(name), table)


@pytest.mark.parametrize("name", ["tree", "committee", "rules", "linear leaves", "c45"])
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


OWN_COLUMNS = {
    "BOOLEAN": ["TRUE", "FALSE"],
    "CHAR(6)": ["'ab'", "'abc'", "'abcdef'"],
    "VARCHAR(9)": ["' a'", "'b  '", "'?'", "''", "'007'"],
    "TIME(6)": ["'08:00:00'", "'08:00:00.5'", "'08:00:00.25'"],
    "INTERVAL": ["'00:05:00'", "'1 day'", "'2 days 03:00:00.5'", "'30:00:00'"],
    "TIMESTAMP(6)": ["'2024-03-01 08:00:00'", "'2024-03-01 08:00:00.0001'", "'2024-03-01 08:00:00.9996'"],
    "DATE": ["'2024-02-28'", "'2024-02-29'", "'2024-03-01'"],
    "DECIMAL(6,2)": ["-1.5", "9.25", "10", "100"],
}


@pytest.mark.parametrize("kind", OWN_COLUMNS)
def test_a_model_of_the_databases_own_export_runs_there(database, kind, tmp_path):
    dialect, select = database
    if dialect == "spark" or (dialect, kind) == ("mysql", "INTERVAL"):
        pytest.skip("no such table")
    cells = [*OWN_COLUMNS[kind], "NULL"]
    rows = ", ".join(f"({at % len(cells)}, {cell})" for at, cell in enumerate(cells * 8))
    text, values_of = select.exported(f"y INTEGER, x {kind}", rows)
    (tmp_path / "own.csv").write_text(text)
    table = rw.read_table(tmp_path / "own.csv")
    for model in (rw.ID3Classifier(), rw.TreeClassifier(), rw.C45Classifier()):
        expected = model.fit(table.select(["x"]), table["y"]).predict(table).tolist()
        assert len(set(expected)) > 1
        assert values_of(model.to_sql(dialect=dialect)) == expected


@pytest.mark.parametrize(
    ("learnt", "kind", "cells"),
    [
        (["TRUE", "FALSE"], "BOOLEAN", ["TRUE", "FALSE"]),
        (["t", "f"], "BOOLEAN", ["TRUE", "FALSE"]),
        (["yes", "no"], "BOOLEAN", ["TRUE", "FALSE"]),
        ([True, False], "BOOLEAN", ["TRUE", "FALSE"]),
        (["ab    ", "abc   "], "CHAR(6)", ["'ab'", "'abc'"]),
        ([datetime.time(8, 0, 0, 500_000), datetime.time(8)], "TIME(3)", ["'08:00:00.5'", "'08:00:00'"]),
        (
            [datetime.timedelta(minutes=5), datetime.timedelta(hours=30)],
            "INTERVAL",
            ["'00:05:00'", "'30:00:00'"],
        ),
        (
            [datetime.timedelta(hours=-1), datetime.timedelta(hours=1)],
            "INTERVAL",
            ["'-01:00:00'", "'01:00:00'"],
        ),
    ],
    ids=range(8),
)
def test_labels_match_however_the_database_spells_them(database, learnt, kind, cells):
    dialect, select = database
    if dialect == "spark":
        pytest.skip("no such table")
    kind = "TIME" if (dialect, kind) == ("mysql", "INTERVAL") else kind
    model = rw.ID3Classifier().fit({"x": [*learnt, None, None]}, [0, 1, 2, 2])
    _, values_of = select.exported(f"x {kind}", f"({cells[0]}), ({cells[1]}), (NULL)")
    assert values_of(model.to_sql(dialect=dialect)) == [0, 1, 2]


def test_a_model_of_duckdbs_own_frame_runs_there():
    with duck() as select:
        frame = duckdb.sql("SELECT to_hours(20 * (range % 4)) AS x, range % 4 AS y FROM range(12)")
        table = pa.table(frame)
        model = rw.ID3Classifier().fit(table.select(["x"]), table["y"])
        assert select(table, model.to_sql(dialect="duckdb")) == table["y"].to_pylist()


def test_more_classes_than_a_function_takes_arguments():
    table = pa.table({"x": [*(f"v{at % 130}" for at in range(260)), None]})
    model = rw.C45Classifier(prune=False).fit(table[:260], np.arange(260) % 130)
    with DATABASES["sqlite"]() as select:
        assert_same(("sqlite", select), model, table[:260])


def test_a_probability_needs_a_class_and_sql_needs_a_dialect():
    model = rw.ID3Classifier().fit({"x": [1, 2]}, [False, True])
    assert model.to_sql(dialect="ansi", probability_of=False).endswith("ELSE 0.5e0\nEND")
    with pytest.raises(rw.InputError, match="no class 'maybe'"):
        model.to_sql(dialect="ansi", probability_of="maybe")
    with pytest.raises(rw.InputError, match="predicts numbers"):
        rw.SDRRegressor().fit({"x": [1, 2]}, [1, 2]).to_sql(dialect="ansi", probability_of=1)
    with pytest.raises(TypeError, match="dialect"):
        model.to_sql()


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


def test_a_class_that_is_true_may_be_named_as_files_spell_it():
    model = rw.ID3Classifier().fit({"km": [1, 2, 8, 9]}, [False, False, True, True])
    spelt = {model.to_sql(dialect="ansi", probability_of=name) for name in (True, "true", "TRUE")}
    assert len(spelt) == 1
    assert model.to_sql(dialect="ansi", probability_of="false") not in spelt
