import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import rulewood as rw
from rulewood._loaders import onehot
from tests.tables.saved import TABLE_SPELLINGS, in_order, save, save_workbook

ITEMS = ["thé", "nuts, salted", "jam"]
MATRIX = np.array([[1, 0, 0], [0, 0, 0], [2, 1, 0]])
BASKETS = [{"thé"}, set(), {"thé", "nuts, salted"}]
FRAME = pd.DataFrame(MATRIX, columns=ITEMS)


@pytest.mark.parametrize("spelling", TABLE_SPELLINGS)
def test_every_spelling_gives_the_same_baskets(tmp_path, spelling):
    db = rw.from_onehot(save(tmp_path, TABLE_SPELLINGS[spelling]([ITEMS, *MATRIX.astype(str).tolist()])))
    assert (db.items, in_order(db)) == (sorted(ITEMS), BASKETS)


@pytest.mark.parametrize(
    ("yes", "no"),
    [("TRUE", "false"), ("Yes", "n"), ("t", "?"), ("x", ""), ("1.000e+00", "0.0"), ("3,0", "0,0")],
)
def test_words_for_yes_and_no(tmp_path, yes, no):
    db = rw.from_onehot(save(tmp_path, f"tea;jam\n{yes};{no}\n{no};{yes}\n"))
    assert in_order(db) == [{"tea"}, {"jam"}]


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME > 0,
        FRAME.where(FRAME > 0),
        FRAME.astype("Int8").replace(0, pd.NA),
        (FRAME > 0).astype(object).where(FRAME > 0, None),
        (FRAME > 0).astype(pd.SparseDtype(bool, False)),
        FRAME.astype(pd.SparseDtype(int, 1)),
        FRAME.astype(str).astype("category"),
        pl.from_pandas(FRAME > 0),
        pa.table(FRAME),
        FRAME.to_dict("list"),
    ],
)
def test_frames(frame):
    assert in_order(rw.from_onehot(frame)) == BASKETS


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        np.asfortranarray,
        np.ndarray.tolist,
        sparse.csr_array,
        sparse.csc_matrix,
        lambda m: m.astype(object),
    ],
)
def test_matrices(form):
    assert in_order(rw.from_onehot(form(MATRIX), items=ITEMS)) == BASKETS
    assert rw.from_onehot(form(MATRIX)).items == [0, 1, 2]


def test_a_stored_zero_is_no():
    assert in_order(rw.from_onehot(sparse.coo_array(([0, 1], ([0, 0], [0, 1]))))) == [{1}]


def test_many_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(onehot, "_CELLS_AT_ONCE", 9999)
    matrix = np.random.default_rng(0).random((25_000, 9)) < 0.2
    frame = pd.DataFrame(matrix)
    frame.to_csv(tmp_path / "a.csv")
    pq.write_table(pa.Table.from_pandas(frame), tmp_path / "a.parquet")
    expected = [set(np.flatnonzero(row).tolist()) for row in matrix]
    assert in_order(rw.from_onehot(matrix)) == in_order(rw.from_onehot(frame)) == expected
    for name in ("a.csv", "a.parquet"):
        assert [set(map(int, basket)) for basket in in_order(rw.from_onehot(tmp_path / name))] == expected


def test_items_choose_columns(tmp_path):
    rows = [["Tea", "note", "jam"], [True, "hello", 0], [None, "", 1]]
    for source in (save_workbook(tmp_path, {"s": rows}), pd.DataFrame(rows[1:], columns=rows[0])):
        assert in_order(rw.from_onehot(source, items=["tea", "jam"])) == [{"tea"}, {"jam"}]


@pytest.mark.parametrize(
    ("name", "ids"), [("TID", [5, 9, 2, 7, 1, 3]), ("Nr", range(1, 7)), ("order_id", "abcdef")]
)
def test_a_column_of_ids_is_no_item(tmp_path, name, ids):
    frame = pd.DataFrame({name: list(ids), "tea": [1, 0] * 3})
    for source in (frame, save(tmp_path, frame.to_csv(index=False))):
        with pytest.warns(rw.RulewoodWarning, match=f"{name!r} seems to hold ids"):
            assert rw.from_onehot(source).items == ["tea"]


@pytest.mark.parametrize("cell", ["maybe", "-1", "0.5", "inf"])
def test_a_cell_that_is_no_flag_is_named(tmp_path, cell):
    with pytest.raises(rw.InputError, match=f"line 4, column 'jam': '{cell}' is no yes, no or count"):
        rw.from_onehot(save(tmp_path, f"tea,jam\n1,0\n\n0,{cell}\n"))


@pytest.mark.parametrize(
    ("source", "items", "message"),
    [
        (np.array([[0, 1], [-1, 0]]), None, "row 1, column 0: -1 is no"),
        (sparse.csr_array([[0, 0.5]]), ["a", "b"], "row 0, column 'b': 0.5 is no"),
        ({"a": [1, 0], "b": [0, 2.5]}, None, "position 1, column 'b'"),
        ({"a": [1, 0], "b": [0]}, None, "equally long"),
        (MATRIX, ["a"], "1 items, but the matrix has 3 columns"),
        (np.ones(3), None, "shape"),
        ([[1], [1, 0]], None, "from_baskets"),
        (FRAME, ["jan"], "Did you mean 'jam'"),
    ],
)
def test_refusals(source, items, message):
    with pytest.raises(rw.InputError, match=message):
        rw.from_onehot(source, items=items)


def test_a_first_column_of_distinct_numbers_is_ids():
    with pytest.warns(rw.RulewoodWarning, match="'Kunde' seems to hold ids"):
        assert rw.from_onehot({"Kunde": range(900, 600, -10), "tea": [1] * 30}).items == ["tea"]


def test_measurements_are_no_items(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(30, 3)), columns=["tea", "jam", "egg"])
    frame["age"] = rng.integers(18, 30, 30)
    frame["spend"] = [0, *rng.integers(5, 90, 29)]
    for source in (frame, save(tmp_path, frame.to_csv(index=False))):
        with pytest.warns(rw.RulewoodWarning) as caught:
            assert rw.from_onehot(source).items == ["egg", "jam", "spend", "tea"]
        assert "'age' seems to hold measurements, and is left out" in str(caught[0].message)
        assert "Give drop_items=['spend']" in str(caught[1].message)
        assert rw.from_onehot(source, drop_items=["age", "spend"]).items == ["egg", "jam", "tea"]


def test_a_table_of_quantities_keeps_its_commonest_item():
    counts = np.random.default_rng(0).poisson([9, 2, 1, 1, 0.5], (40, 5))
    assert len(rw.from_onehot(pd.DataFrame(counts)).items) == 5


def test_a_row_without_a_mark_is_not_dropped_in_silence(tmp_path):
    with pytest.warns(rw.RulewoodWarning, match=r"only empty cells are left out \(1 in all"):
        assert len(rw.from_onehot(save(tmp_path, "tea,jam\nx,\n,\n,x\n,\n"))) == 2


def test_a_code_and_a_year_are_no_items():
    frame = {"store": [1, 2, 3] * 4, "year": [2024] * 12, "tea": [0, 1] * 6, "jam": [1, 1, 0] * 4}
    with pytest.warns(rw.RulewoodWarning, match="seems to hold measurements, and is left out"):
        assert rw.from_onehot(frame).items == ["jam", "tea"]
