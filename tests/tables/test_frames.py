import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._io import find_column, frame_to_arrow, is_frame

COLUMNS = {"name": ["a", None, "c"], "n": [1, 2, 3]}
FRAMES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object).fillna(np.nan),
    "pandas with an index": lambda columns: pd.DataFrame(columns, index=[5, 9, 2]),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "arrow": pa.table,
    "record batch": pa.record_batch,
    "reader": lambda columns: pa.table(columns).to_reader(),
    "duckdb": lambda columns: duckdb.from_arrow(pa.table(columns)),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_frame_gives_the_same_table(kind):
    frame = FRAMES[kind](COLUMNS)
    assert is_frame(frame)
    assert frame_to_arrow(frame) == pa.table(COLUMNS)


def test_a_column_is_no_frame():
    assert not any(map(is_frame, [pd.Series([1]), pl.Series([1]), pa.chunked_array([[1]]), np.eye(2), [[1]]]))


def test_sparse_and_categorical_columns():
    frame = pd.DataFrame({0: pd.arrays.SparseArray([0, 2]), "c": pd.Categorical(["x", None])})
    assert frame_to_arrow(frame).to_pydict() == {"0": [0, 2], "c": ["x", None]}
    categories = frame_to_arrow(pl.DataFrame({"c": ["x", None]}, {"c": pl.Categorical}))["c"]
    assert (categories.type.value_type, categories.to_pylist()) == (pa.string(), ["x", None])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (
            pd.DataFrame({"x": [1, None, "a"]}),
            r"'x' mixes int \(1 at position 0\) and str \('a' at position 2\)",
        ),
        ({"x": [1], "y": [1, 2]}, "'x' has 1 and 'y' has 2"),
        ({"x": "abc"}, "must be a sequence"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "both called 'x'"),
    ],
)
def test_refusals(frame, message):
    with pytest.raises(rw.InputError, match=message):
        frame_to_arrow(frame)


def test_finding_a_column():
    assert find_column([" Order ID", "item"], "order id ") == " Order ID"
    assert find_column(["a", "A"], "A") == "A"
    with pytest.raises(rw.InputError, match="names 2 columns"):
        find_column(["Item", "ITEM"], "item")
    with pytest.raises(rw.InputError, match="Did you mean 'product'"):
        find_column(["order", "product"], "prodcut")
