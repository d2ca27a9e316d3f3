"""Columns of the user's own on result tables, and small pickles."""

import pickle

import numpy as np
import pytest

import rulewood as rw
from rulewood._results import header
from rulewood._runtime import pickling


@pytest.fixture(scope="module")
def db():
    return rw.from_baskets([["a", "b"]] * 10 + [["c", "d", "e"]] * 10)


def test_a_table_with_a_column_still_remembers_its_search(db):
    mined = rw.mine_rules(db, min_count=5)[:2]
    tested = rw.significance(db, mined.with_columns(margin=[1.5, 2]))
    assert tested["p_adjusted"].tolist() == rw.significance(db, mined)["p_adjusted"].tolist()
    assert tested["margin"].tolist() == [1.5, 2]


@pytest.mark.parametrize("suffix", [None, "parquet", "json", "xlsx"])
def test_a_column_rides_along_until_a_call_writes_its_name(db, tmp_path, suffix):
    rules = rw.assess(db, ["a => b"]).with_columns(improvement=[7], expected_count=[8])
    if suffix:
        rules.write(tmp_path / f"r.{suffix}")
        rules = rw.read_rules(tmp_path / f"r.{suffix}")
    other = rw.from_baskets([["a", "b"], ["c"]])
    improved = rw.improvement(other, rw.improvement(db, rules))
    assert improved.to_arrow().select(improved.columns[-3:]).to_pylist() == [
        {"improvement_given": 7, "expected_count": 8, "improvement": 0.5}
    ]
    assert rw.assess(db, improved).columns[-2:] == ["improvement_given", "expected_count"]


def test_a_column_of_a_users_own_table_rides_along_whatever_its_name(db):
    assert rw.assess(db, {"rule": ["a => b"], "p_adjusted": [3]})["p_adjusted"].tolist() == [3]


@pytest.mark.parametrize(
    "columns", [{"lift": [1]}, {"phi": [1]}, {"mine": [1, 2]}, {"mine": 1}, {"\ud800": [1]}], ids=range(5)
)
def test_a_name_of_the_tables_or_another_length_is_refused(db, columns):
    with pytest.raises(rw.InputError):
        rw.assess(db, ["a => b"]).with_columns(**columns)


def test_a_few_rows_pickle_without_the_catalogue():
    db = rw.from_baskets([[f"item {at}"] for at in range(20_000)] + [["item 7", "item 9"]] * 2)
    for table in (rw.mine_rules(db, min_count=2), rw.mine_itemsets(db, min_count=2)):
        assert len(pickled := pickle.dumps(table)) < 5_000
        assert pickle.loads(pickled).to_arrow().equals(table.to_arrow())


def test_a_later_releases_pickle_is_refused(db, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(pickling, "VERSION", pickling.VERSION + 1)
        patch.setattr(header, "VERSION", header.VERSION + 1)
        pickles = [pickle.dumps(thing) for thing in (db, rw.assess(db, ["a => b"]))]
    for pickled in pickles:
        with pytest.raises(rw.InputError, match="Upgrade"):
            pickle.loads(pickled)


@pytest.mark.parametrize("seed", range(20))
def test_items_are_found_as_a_dict_finds_them(seed):
    rng = np.random.default_rng(seed)
    numbers = [0, 7, 10, 99, -1, -20, -3, 10**18 - 1, 10**18, -(10**18), 2**63 - 1, -(2**63)]
    texts = [*map(str, numbers), "007", "-0", "-", "a", "ab", "é", "7a", "Z", str(2**63), "9" * 19, "9" * 30]
    ours, theirs = (
        rw.from_baskets([[pool[at] for at in rng.choice(len(pool), 9)]])._vocabulary
        for pool in ([numbers, texts][seed % 2], [numbers, texts][seed // 2 % 2])
    )
    codes = {str(item): code for code, item in enumerate(ours.items)}
    assert ours.codes_of(theirs).tolist() == [codes.get(str(item), -1) for item in theirs.items]


def test_the_apostrophes_of_a_downloaded_report_come_off(db, tmp_path):
    path = tmp_path / "rules.csv"
    codes = ["007", "3-4", "MAR1", "'007", "'tis"]
    cells = ["'007", "'3-4", "'MAR1", "''007", "'tis"]
    lines = [f"{{a}},{{b}},1,1,1,2,{cell}" for cell in cells]
    path.write_text(
        "\n".join(["antecedent,consequent,count,antecedent_count,consequent_count,n,code", *lines])
    )
    rules = rw.read_rules(path)
    assert rules["code"].tolist() == codes
    rules.write(path)
    assert rw.read_rules(path)["code"].tolist() == codes


def test_half_floats_can_be_sorted(db):
    rules = rw.assess(db, ["a => b", "c => d"]).with_columns(score=np.array([1, 2], np.float16))
    assert rules.sort("score")["score"].tolist() == [2, 1]
