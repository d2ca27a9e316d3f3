import pickle

import pytest

import rulewood as rw
from rulewood._transactions.sections import is_index


def test_an_index_and_a_model_are_told_apart_by_content(tmp_path):
    rw.from_baskets([["a", "b"], ["a"]]).save(tmp_path / "one.json")
    rw.ID3Classifier().fit([[0], [1]], ["no", "yes"]).save(tmp_path / "two.rwi")
    assert rw.load(tmp_path / "one.json").items == ["a", "b"]
    assert rw.load(str(tmp_path / "two.rwi")).predict([[1]]).tolist() == ["yes"]
    assert [is_index(tmp_path / name) for name in ("one.json", "two.rwi", "none", ".")] == [True] + 3 * [
        False
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_file_of_rules_is_sent_to_read_rules(suffix, tmp_path):
    rw.assess(rw.from_baskets([["a", "b"]]), [("a", "b")]).write(tmp_path / f"rules.{suffix}")
    with pytest.raises(rw.InputError, match="read_rules"):
        rw.load(tmp_path / f"rules.{suffix}")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b'{"a", b} => {c}', "read_rules"),
        (pickle.dumps([1]), "not a saved index or model"),
    ],
)
def test_other_files_are_refused(data, message, tmp_path):
    (tmp_path / "file").write_bytes(data)
    with pytest.raises(rw.InputError, match=message):
        rw.load(tmp_path / "file")


def test_what_is_no_file_is_refused(tmp_path):
    for path, message in [(tmp_path / "none", "no such file"), (tmp_path, "not a file"), (3, "not int")]:
        with pytest.raises(rw.InputError, match=message):
            rw.load(path)


def test_a_file_of_another_kind_than_was_asked_for_is_refused(tmp_path):
    rw.from_baskets([["tea"]]).save(path := tmp_path / "shop.rwi")
    assert rw.load(path, rw.Transactions).items == ["tea"]
    with pytest.raises(rw.InputError, match="holds Transactions, not Rules"):
        rw.load(path, rw.Rules)


def test_rules_written_as_json_open_as_rules(tmp_path):
    rules = rw.assess(rw.from_baskets([["a", "b"]]), [("a", "b")])
    rules.write(tmp_path / "rules.json")
    assert rw.load(tmp_path / "rules.json", rw.Rules)["count"].tolist() == [1]
