from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._io import tokenize
from rulewood._loaders.log import spill
from rulewood._runtime import tuning
from tests.transactions.samples import values_of


@pytest.fixture(params=["memory", "out"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "SPILL_PART_BYTES", 20_000)
    out = tmp_path / "index" if request.param == "out" else None
    return lambda source, **options: rw.from_log(
        source, **{"transaction": "order", "item": "item", "value": "paid", "out": out, **options}
    )


def saved(folder, cells, sep=";"):
    rows = [["order", "item", "paid"], *([str(at), "tea", f'"{cell}"'] for at, cell in enumerate(cells))]
    (folder / "log.csv").write_text("".join(sep.join(row) + "\n" for row in rows), encoding="utf-8")
    return folder / "log.csv"


def amounts(db):
    found = values_of(db)
    return [found[order]["tea"] for order in sorted(found, key=int)]


def test_values_agree_with_a_plain_loop(read, monkeypatch):
    monkeypatch.setattr(spill, "_FAN_OUT", 4)
    rng = np.random.default_rng(0)
    # The first order is so large that its repeats are added up on the way.
    orders = np.where(rng.random(20_000) < 0.6, 0, rng.integers(900, size=20_000))
    paid = pa.array(rng.integers(-40, 400, len(orders)) / 4, mask=rng.random(len(orders)) < 0.1)
    log = pa.table({"order": orders, "item": rng.integers(9, size=len(orders)), "paid": paid})
    expected = {}
    for row in log.to_pylist():
        basket = expected.setdefault(row["order"], {})
        if row["item"] != 3:
            basket[row["item"]] = basket.get(row["item"], 0) + (row["paid"] or 0)
    assert values_of(read(log.to_reader(3_000), drop_items=3, returns="keep")) == expected


@pytest.mark.parametrize(
    ("cells", "sep", "expected"),
    [
        (["1.5", "", "-2", "1.234", "1e3"], ";", [1.5, 0, -2, 1.234, 1000]),
        (["1,5", "1.234", "1.234,56", "1 234,5", "12,-", "−3"], ";", [1.5, 1234, 1234.56, 1234.5, 12, -3]),
        (["1,50", "2,25"], ",", [1.5, 2.25]),
        (["1,234", "980"], ",", [1234, 980]),
        (["1.234", "980"], "\t", [1.234, 980]),
        (["1.234", "1.234.567"], ";", [1234, 1234567]),
        (["$1,234.50", "($3.00)", "-$2", "$-2", "$ (4)", " $-   "], ",", [1234.5, -3, -2, -2, -4, 0]),
        (["3,20 €", "€ 1,00-", "-7€", "(1,5 €)"], ";", [3.2, -1, -7, -1.5]),
        (["CHF 1'234.50", "CHF 12.-", "7.20-", "007.50"], ";", [1234.5, 12, -7.2, 7.5]),
        (["₹1,23,456.5"], ",", [123456.5]),
        (["12 kr.", "kr. 3,5"], ";", [12, 3.5]),
    ],
)
def test_amounts_as_people_save_them(read, tmp_path, cells, sep, expected):
    assert amounts(read(saved(tmp_path, cells, sep), returns="keep")) == expected


@pytest.mark.parametrize(
    "cell",
    [
        "abc",
        "12%",
        "1.2.3",
        "inf",
        "1e999",
        "3 kg",
        "1,23,4",
        "(-3)",
        "1$2",
        "$",
        "0x10",
        "2024-01-05",
    ],
)
@pytest.mark.parametrize("first", ["1.5", "1"])
def test_what_is_no_number_is_refused_with_its_line(read, tmp_path, first, cell):
    with pytest.raises(rw.InputError, match=r"log.csv, line 3: .* 'paid' is not a number"):
        read(saved(tmp_path, [first, cell, "2"]))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "2,5"], r"line 3: '2,5' .* decimal comma, but '1.5' \(.*line 2\) is not"),
        (["€1", "$2"], "mixes currencies"),
        (["1.234", "5"], "line 2: '1.234' .* decimal=','"),
        (["1,234", "5"], "line 2: '1,234' .* decimal=','"),
    ],
)
def test_what_could_be_misread_is_refused(read, tmp_path, cells, message):
    with pytest.raises(rw.InputError, match=message):
        read(saved(tmp_path, cells))


def test_the_decimal_mark_settles_it(read, tmp_path):
    path = saved(tmp_path, ["1.234", "1,234"])
    assert amounts(read(path, decimal=",")) == [1234, 1.234]
    assert amounts(read(path, decimal=".")) == [1.234, 1234]
    with pytest.raises(rw.InputError, match="decimal point, but decimal=',' is given"):
        read(saved(tmp_path, ["1.5"]), decimal=",")


def test_a_mark_that_shows_late_confirms_or_refuses(read, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenize, "BLOCK_BYTES", 512)
    early = ["1.234"] * 900
    assert amounts(read(saved(tmp_path, [*early, "2.5"]))) == [1.234] * 900 + [2.5]
    with pytest.raises(rw.InputError, match="line 2: '1.234' .* decimal=','"):
        read(saved(tmp_path, [*early, "2,5"]))
    assert amounts(read(saved(tmp_path, [*early, "2,5"]), decimal=",")) == [1234] * 900 + [2.5]


def test_a_word_for_missing_is_zero_with_a_warning(read, tmp_path):
    with pytest.warns(rw.RulewoodWarning, match="'NA' .*line 3.* counts as 0"):
        assert amounts(read(saved(tmp_path, ["1.5", "NA", "nan", "n/a"]))) == [1.5, 0, 0, 0]


@pytest.mark.parametrize(
    ("paid", "expected"),
    [
        (pa.array([Decimal("0.1"), None]), [0.1, 0]),
        (np.array([1.5, np.nan], np.float32), [1.5, 0]),
        (np.array([2**63, 1], np.uint64), [2.0**63, 1]),
        (pa.array(["1,5", None]).dictionary_encode(), [1.5, 0]),
        ([None, None], [0, 0]),
    ],
)
def test_typed_columns(read, paid, expected):
    assert amounts(read({"order": [1, 2], "item": ["tea", "tea"], "paid": paid})) == expected


@pytest.mark.parametrize(
    ("paid", "message"), [([True, False], "holds bool"), ([1, np.inf], "position 1: 'inf'")]
)
def test_typed_columns_that_are_refused(read, paid, message):
    with pytest.raises(rw.InputError, match=message):
        read({"order": [1, 2], "item": ["tea", "tea"], "paid": paid})


def test_a_negative_value_alone_stays_with_a_message(read, tmp_path):
    with pytest.warns(rw.RulewoodWarning, match="1 row has a negative 'paid' .*line 3.* counted"):
        assert amounts(read(saved(tmp_path, ["2", "-3"]))) == [2, -3]


def test_rows_without_an_id_and_an_empty_log(read):
    with pytest.warns(rw.RulewoodWarning, match="no transaction id"):
        db = read({"order": [1, None, 2], "item": ["tea"] * 3, "paid": [1, 2, 3]})
    assert amounts(db) == [1, 3]
    assert read({"order": [], "item": [], "paid": []})._has_values


@pytest.mark.parametrize("n_amounts", [1, 2, 4])
def test_a_log_with_decimal_commas_is_not_taken_for_baskets(tmp_path, n_amounts):
    header = ["receipt", "sku", *(f"amount_{at}" for at in range(n_amounts)), "week"]
    rows = [
        [1000 + row // 3, 70 + row * row % 11, *[f"{row % 5},{row % 3}9"] * n_amounts, 1] for row in range(90)
    ]
    (tmp_path / "log.csv").write_text("".join(";".join(map(str, row)) + "\n" for row in [header, *rows]))
    with pytest.raises((rw.InputError, rw.RulewoodWarning), match="from_log"):
        rw.from_baskets(tmp_path / "log.csv")
