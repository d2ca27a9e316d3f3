import pickle

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from tests.brute import SIX, letters


@pytest.fixture
def rules():
    sides = [letters(rule) for rule in ("A E", "E B", "CE AB", "DE A")]
    given = {"antecedent": [x for x, _ in sides], "consequent": [y for _, y in sides], "id": [0, 1, 2, 3]}
    return rw.assess(rw.from_baskets(SIX), given)


@pytest.mark.parametrize(
    ("key", "ids"),
    [
        (slice(1, 3), [1, 2]),
        (slice(None, None, -2), [3, 1]),
        (slice(9, 20), []),
        ([3, 3, -4], [3, 3, 0]),
        ([], []),
        (-1, [3]),
        (np.array([2], np.uint8), [2]),
        ([True, False, False, True], [0, 3]),
        (pa.array([None, True, False, False]), [1]),
    ],
)
def test_selecting_rows(rules, key, ids):
    chosen = rules[key]
    assert chosen["id"].tolist() == ids
    for name in ("antecedent", "count", "n", "lift"):
        assert chosen[name].tolist() == rules[name][ids].tolist()


def test_bad_keys_are_refused(rules):
    with pytest.raises(IndexError):
        rules[[4]]
    for key in ([True], ["lift", "count"], 1.5, None, [[0]]):
        with pytest.raises(rw.InputError):
            rules[key]
    with pytest.raises(rw.InputError, match="Did you mean 'lift'"):
        rules["lfit"]
    with pytest.raises(rw.InputError, match="no measure 'id'"):
        rules.with_measures("id")


def test_sorting_is_stable_and_puts_nan_last(rules):
    assert rules.sort("conviction")["id"].tolist() == [0, 3, 2, 1]
    assert rules.sort("conviction", descending=False)["id"].tolist() == [2, 0, 3, 1]
    assert rules.sort(["confidence", "count"])["id"].tolist() == [1, 0, 3, 2]
    assert rules.sort("consequent", descending=False)["id"].tolist() == [3, 2, 1, 0]


def test_containing(rules):
    assert rules.containing("B")["id"].tolist() == [1, 2]
    assert rules.containing(["D", "C", "nothing"])["id"].tolist() == [2, 3]
    assert rules.containing(antecedent="E", consequent=["A"])["id"].tolist() == [2, 3]
    itemsets = rw.assess_itemsets(rw.from_baskets(SIX), letters("AB CD"))
    assert itemsets.containing("D")["items"].tolist() == [["C", "D"]]


def test_frames_hold_lists_and_the_chosen_measures(rules):
    table = rules.with_measures("phi", "lift", "phi")
    assert table.columns[-3:] == ["n", "phi", "id"]
    assert (
        pa.table(table).column_names == list(table.to_pandas()) == table.to_polars().columns == table.columns
    )
    assert table.to_arrow()["antecedent"][2].as_py() == table.to_pandas()["antecedent"][2] == ["C", "E"]
    assert table.to_arrow()["count"].type == pa.int64()


def test_a_table_is_immutable_and_pickles(rules):
    with pytest.raises(ValueError, match="read-only"):
        rules["count"][0] = 99
    frame = rules.to_pandas()
    frame.loc[0, ["count", "id"]] = 99
    assert (rules["count"][0], rules["id"][0]) == (4, 0)
    assert pickle.loads(pickle.dumps(rules))[::-1].to_arrow()["count"].to_pylist() == [3, 2, 5, 4]
