from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rulewood as rw
from tests.tables.saved import SPELLINGS, in_order, lines, save, save_workbook

ROWS = [
    ["whole milk", "bread", "thé"],
    ["bread"],
    ["nuts, salted", "007", "7", "NA"],
    ["bread", "thé", "thé"],
]
BASKETS = [set(row) for row in ROWS]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_baskets(tmp_path, spelling):
    assert in_order(rw.from_baskets(save(tmp_path, SPELLINGS[spelling](ROWS)))) == BASKETS


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.dat", "1 2 \n\n2\t 3 \n", ["1|2", "2|3"]),
        ("a.csv", "1 2\n2\n", ["1|2", "2"]),
        ("a.txt", "a b\nc d\n", ["a|b", "c|d"]),
        ("a.txt", "tea jam\ntea\njam tea egg\n", ["tea|jam", "tea", "jam|tea|egg"]),
        ("a.dat", '"whole milk" tea\n', ["whole milk|tea"]),
        ("a.txt", "tea\njam\n", ["tea", "jam"]),
        ("a.csv", "whole milk\nbrown bread\n", ["whole milk", "brown bread"]),
        ("a.csv", "milk 1,5%;tea\nmilk 1,5%\n", ["milk 1,5%|tea", "milk 1,5%"]),
        ("a.csv", "a,b\n" * 4 + "a|b,c\n", ["a|b"] * 4 + [None]),
        ("a.txt", "#tea #jam\n#tea\n", ["#tea|#jam", "#tea"]),
        ("a.csv", "item1,item2,item3\nitem2,item4\n", ["item1|item2|item3", "item2|item4"]),
        ("a.csv", "7\n" * 25 + "#1\ntea\n", ["7"] * 25 + ["#1", "tea"]),
        ("a.csv", "", []),
    ],
)
def test_finds_the_separator(tmp_path, name, content, expected):
    baskets = [{"a|b", "c"} if basket is None else set(basket.split("|")) for basket in expected]
    assert in_order(rw.from_baskets(save(tmp_path, content, name))) == baskets


def test_says_when_the_separator_is_in_doubt(tmp_path):
    with pytest.raises(rw.InputError, match="either ',' or ';' may separate the items.*sep="):
        rw.from_baskets(save(tmp_path, "a,b;c\nd;e,f\n"))
    with pytest.raises(rw.InputError, match="either ',' or ' '"):
        rw.from_baskets(save(tmp_path, "1 2\n2 3\n" * 5 + "1,2 3\n", "a.dat"))
    path = save(tmp_path, "whole milk\nbrown bread\n", "a.txt")
    with pytest.warns(rw.RulewoodWarning, match="spaces are taken to separate items"):
        assert len(rw.from_baskets(path).items) == 4
    assert rw.from_baskets(path, sep="\n").items == ["brown bread", "whole milk"]


@pytest.mark.parametrize(
    "header", ["order,item", "Report\n\nInvoiceNo;StockCode", "Member_number\titemDescription"]
)
def test_a_log_is_refused(tmp_path, header):
    sep = next(sep for sep in ",;\t" if sep in header)
    with pytest.raises(rw.InputError, match=r"from_log\(source, transaction=.*, item="):
        rw.from_baskets(save(tmp_path, header + "\n" + lines([["1", "tea"], ["1", "jam"]], sep)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Bon,Ware\n1,tea\n1,jam\n2,tea\n", "from_log"),
        ("1,tea\n1,jam\n2,tea\n3,egg\n3,tea\n", "from_log"),
        (",0,1\n0,tea,jam\n1,tea,\n", "id_column='column_1'"),
        ("['tea', 'jam']\n['tea']\n", "brackets around baskets"),
        ("tea,jam\n1,0\n1,1\n", "from_onehot"),
        ("Sales report\n\ntea,jam\ntea\njam\n", "line 1 .*looks like a title. Give skip_rows=2"),
        ('"tea,jam"\n"tea,egg"\n"jam"\n', "item_sep=','"),
    ],
)
def test_other_files_get_a_warning(tmp_path, content, message):
    with pytest.warns(rw.RulewoodWarning, match=message):
        rw.from_baskets(save(tmp_path, content))


@pytest.mark.parametrize(
    "content",
    [
        "product,cart,order\nhome,product,cart\nproduct,cart,order\n",
        "cart,product_page\nhome,cart\nhome,product_page\n",
        "0,1,2\n3,4,5\n",
        "1,2,3\ntea,jam\n",
        "{x},{y}\n{x}\n",
    ],
)
def test_baskets_that_resemble_other_files(tmp_path, content):
    assert in_order(rw.from_baskets(save(tmp_path, content))) == [
        {*row.split(",")} for row in content.split()
    ]


@pytest.mark.parametrize("header", ["Item 1,Item 2,Item 3", "0,1,2"])
def test_numbered_headings_are_left_out(tmp_path, header):
    with pytest.warns(rw.RulewoodWarning, match="line 1 is taken as a header"):
        db = rw.from_baskets(save(tmp_path, header + "\ntea,jam,\ntea,,\n"))
    assert in_order(db) == [{"tea", "jam"}, {"tea"}]


def test_an_unclosed_quote_is_refused(tmp_path):
    with pytest.raises(rw.InputError, match="line 2: a quote opens"):
        rw.from_baskets(save(tmp_path, 'a,b\nc,"d\ne,f\n'))


def test_several_files_of_any_format(tmp_path):
    pq.write_table(pa.table({"id": [5], "items": [[1001, 7]]}), tmp_path / "a.parquet")
    files = [
        tmp_path / "a.parquet",
        save_workbook(tmp_path, {"s": [[1001, "007"], [], ["tea"]]}),
        save(tmp_path, "7,tea"),
    ]
    assert in_order(rw.from_baskets(list(map(str, files)))) == [
        {"1001", "7"},
        {"1001", "007"},
        {"tea"},
        {"7", "tea"},
    ]
    with pytest.raises(rw.InputError, match="missing.csv: there is no such file"):
        rw.from_baskets(["missing.csv", "too.csv"])


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_file_of_many_blocks(tmp_path, n_jobs):
    rng = np.random.default_rng(0)
    rows = [
        [f"item-number-{item}" for item in row[: 1 + row[0] % 6]]
        for row in rng.integers(30, size=(50_000, 6))
    ]
    db = rw.from_baskets(save(tmp_path, lines(rows, cell=str)), n_jobs=n_jobs)
    assert in_order(db) == [set(row) for row in rows]


LISTS = [["b", "a"], [], ["a", None, " a ", ""]]
SOURCES = {
    "lists": lambda: LISTS,
    "generators": lambda: (iter(basket) for basket in LISTS),
    "sets and tuples": lambda: [{"a", "b"}, None, (np.str_("a"), float("nan"), pd.NA)],
    "counters": lambda: [Counter("abb"), {}, {"a": 1, "c": 0}],
    "padded array": lambda: np.array([basket + [np.nan] * (4 - len(basket)) for basket in LISTS], object),
    "pandas column": lambda: pd.Series(LISTS),
    "pandas frame": lambda: pd.DataFrame({"id": [1, 2, 3], "items": LISTS}),
    "polars column": lambda: pl.Series(LISTS),
    "polars frame": lambda: pl.DataFrame({"id": [1, 2, 3], "items": LISTS}),
    "polars categories": lambda: pl.Series(LISTS, dtype=pl.List(pl.Categorical)),
    "arrow slice": lambda: pa.array([["z"], LISTS[0], None, LISTS[2]]).slice(1),
    "dict": lambda: {"items": LISTS},
}


@pytest.mark.parametrize("kind", SOURCES)
def test_objects(kind):
    db = rw.from_baskets(SOURCES[kind]())
    assert (db.items, in_order(db)) == (["a", "b"], [{"a", "b"}, set(), {"a"}])


def test_missing_values_are_no_items():
    db = rw.from_baskets([["a", "b"], ["a", np.nan], [np.nan, None]])
    assert (len(db), db.items) == (3, ["a", "b"])


def test_integers_stay_integers_unless_mixed_with_text():
    assert rw.from_baskets([[10, 2.0], np.array([2, 3])]).items == [2, 3, 10]
    assert in_order(rw.from_baskets([[7, "7", "007"], [2**70]])) == [{"7", "007"}, {str(2**70)}]


def test_strings_need_a_separator():
    with pytest.raises(rw.InputError, match="letter by letter.*sep="):
        rw.from_baskets(["tea,jam", "tea"])
    expected = [{"tea", "jam"}, {"tea"}]
    assert in_order(rw.from_baskets(["tea,jam", "tea"], sep=",")) == expected
    assert (
        in_order(rw.from_baskets(pa.table({"n": [1, 2], "b": ["tea::jam", "tea"]}), column="B", sep="::"))
        == expected
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([[1], [True]], "position 1 holds True.*from_onehot"),
        ([[1.5]], "holds 1.5"),
        ([[["a"]]], "items are text or integers"),
        ([1, 2], "position 0 is 1"),
        ([["\ud800"]], "not valid Unicode"),
        (5, "not int"),
        (np.eye(3), "from_onehot"),
        ({"order": [1], "item": ["a"]}, "from_log"),
        ({"a": [[1]], "b": [[2]]}, "column="),
    ],
)
def test_refusals(source, message):
    with pytest.raises(rw.InputError, match=message):
        rw.from_baskets(source)


def test_an_item_of_its_own_in_each_basket():
    db = rw.from_baskets([item] for item in range(200_000))
    assert (len(db), len(db.items), rw.tidset(db, [199_999]).tolist()) == (200_000, 200_000, [199_999])


@pytest.mark.parametrize(
    ("name", "shape"),
    [("groceries.csv", (9835, 169)), ("retail.dat", (88162, 16470)), ("connect.dat", (67557, 129))],
)
def test_public_baskets(shared, name, shape):
    db = rw.from_baskets(shared / "data/baskets" / name)
    assert (len(db), len(db.items)) == shape
