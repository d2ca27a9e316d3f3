"""Logs and tables as tills, databases and spreadsheets export them."""

import datetime

import openpyxl
import pandas as pd
import pyarrow.compute as pc
import pytest

import rulewood as rw
from rulewood._io import tokenize
from rulewood._loaders.log.where import Where
from rulewood._runtime import tuning
from tests.loaders.advice import follow_in_python, follow_in_shell
from tests.tables.saved import baskets_of, lines, save, save_workbook

COLUMNS = {"transaction": "order", "item": "item"}
BOTH = {"tea", "jam"}


@pytest.fixture(params=["memory", "out"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(tokenize, "BLOCK_BYTES", 4096)
    out = tmp_path / "index" if request.param == "out" else None
    return lambda source, **options: rw.from_log(source, **{**COLUMNS, "out": out, **options})


def log_with(folder, cells, name="other"):
    """An order of tea and jam for each cell."""
    rows = [[str(order), item, cell] for order, cell in enumerate(cells) for item in ("tea", "jam")]
    return save(folder, lines([["order", "item", name], *rows]))


def first_row_only(folder, gap, statuses):
    rows = (f"{order},{status},tea\n{order},{gap},jam\n" for order, status in enumerate(statuses))
    return save(folder, "order,status,item\n" + "".join(rows))


@pytest.mark.parametrize("gap", ["NULL", "null", "-", "N/A", "None"])
@pytest.mark.parametrize("where", [pc.field("status") == "paid", Where.parse(["status != void"])], ids=str)
def test_a_word_for_an_empty_cell_is_filled_in(read, tmp_path, gap, where):
    path = first_row_only(tmp_path, gap, ["paid", "void"] * 300)
    with pytest.warns(rw.RulewoodWarning, match=f"takes '{gap}' in 'status' for an empty cell.* missing="):
        db = read(path, where=where)
    assert baskets_of(db) == {str(order): BOTH for order in range(0, 600, 2)}
    assert read(path, where=pc.field("status") == "paid", missing=["?"]).items == ["tea"]


def test_the_advice_on_keeping_such_a_column(tmp_path):
    path = first_row_only(tmp_path, "NULL", ["paid", "void"])
    db, _ = follow_in_python(path, "from_log", **COLUMNS, keep="status")
    assert db.attributes["status"].to_pylist() == ["paid", "void"]


def test_such_a_word_is_a_value_if_it_is_asked_for_or_cannot_be_filled(read, tmp_path):
    path = first_row_only(tmp_path, "-", ["paid", "void"])
    assert read(path, where=pc.field("status") == "-").items == ["jam"]
    path = first_row_only(tmp_path, "-", ["paid", "void", "-"])
    assert baskets_of(read(path, where=pc.field("status") != "void")) == {"0": BOTH, "1": {"jam"}, "2": BOTH}
    with pytest.warns(rw.RulewoodWarning, match="cuts 1 transaction short"):
        read(path, where=pc.field("status") == "paid")


@pytest.mark.parametrize("pattern", ["%A, %B %d, %Y", "%a, %d %b %Y %H:%M:%S", "%d%b%Y", "%Y年%m月%d日"])
def test_dates_in_any_spelling_are_not_ordered_as_text(read, tmp_path, pattern):
    days = [f"{datetime.date(2024, 1, day):{pattern}}" for day in range(1, 21)]
    path = log_with(tmp_path, days, "day")
    for where in (Where.parse(["day >= 2024-01-15"]), pc.field("day") >= days[14]):
        with pytest.raises(rw.InputError, match="looks like dates.*date_format"):
            read(path, where=where)
    assert len(read(path, where=Where.parse(["day >= 2024-01-15"]), date_format=pattern)) == 6


def test_times_of_day_are_ordered_only_with_two_digits(read, tmp_path):
    hours = [*range(10, 24), *range(10)]
    path = log_with(tmp_path, [f"{hour}:30" for hour in hours], "at")
    with pytest.raises(rw.InputError, match="'0:30'.* 09:30"):
        read(path, where=Where.parse(["at >= 12:00"]))
    path = log_with(tmp_path, [f"{hour:02}:30" for hour in hours], "at")
    assert len(read(path, where=Where.parse(["at >= 12:00"]))) == 12
    with pytest.raises(rw.InputError, match="'9:00'.* 09:30"):
        read(path, where=pc.field("at") >= "9:00")


@pytest.mark.parametrize("cells", [["2024-01", "2024-02"], ["2024-W01", "2024-W02"], ["Marta", "May"]])
def test_other_text_is_ordered(read, tmp_path, cells):
    assert read(log_with(tmp_path, cells), where=pc.field("other") >= cells[1]).ids.tolist() == ["1"]


@pytest.mark.parametrize(
    ("cells", "least"),
    [(["2024-12", "2025-01"], "2025"), (["09:30", "12:30"], "12"), (["DEC-01", "MAR-10"], "M")],
)
def test_text_is_ordered_by_its_start(read, tmp_path, cells, least):
    assert read(log_with(tmp_path, cells), where=pc.field("other") >= least).ids.tolist() == ["1"]


def test_the_command_line_compares_words_in_any_case_but_codes_exactly(read, tmp_path):
    path = log_with(tmp_path, ["True", "TRUE", "false", "aB3", "Ab3", "No"])
    where = Where.parse(["other != true", "other != aB3", "other != no"])
    assert sorted(read(path, where=where).ids) == ["2", "4"]


@pytest.mark.parametrize("word", ["NA", "NULL", "\\N", "nan"])
def test_rows_without_an_id_make_no_basket(read, tmp_path, word):
    path = save(tmp_path, f"order,item\nN1,tea\n{word},rye\nN1,jam\n{word},egg\n")
    with pytest.warns(rw.RulewoodWarning, match="2 rows have no transaction id.* missing="):
        assert baskets_of(read(path)) == {"N1": BOTH}
    assert baskets_of(read(path, missing=["?"])) == {"N1": BOTH, word: {"rye", "egg"}}


def test_a_number_for_a_missing_cell_is_still_an_id(read, tmp_path):
    assert read(save(tmp_path, "order,item\n999,tea\n"), missing=["999"]).ids.tolist() == ["999"]


def test_ids_that_a_spreadsheet_rounded(read, tmp_path):
    with pytest.warns(rw.RulewoodWarning, match="line 2: the id .* rounded"):
        read(save(tmp_path, "order,item\n5.12348E+12,tea\n5.12348E+12,jam\n"))


def receipts_from_1(folder, column, values, id_name="order"):
    rows = (f"{n},{value},{item}\n" for value in values for n in range(100) for item in ("tea", "jam"))
    return save(folder, f"{id_name},{column},item\n" + "".join(rows))


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(("column", "values"), [("Datum", ["2024-01-01", "2024-01-02"]), ("Store", "ab")])
def test_receipts_that_are_numbered_from_1_again(tmp_path, capsys, monkeypatch, is_large, column, values):
    monkeypatch.setattr(tuning, "LARGE_LOG_BYTES", 0 if is_large else 1 << 30)
    path = receipts_from_1(tmp_path, column, values)
    db, messages = follow_in_python(path, "from_log", **COLUMNS)
    assert (len(db), len(messages)) == (200, 1)
    assert len(follow_in_shell(path, capsys)) == 200
    assert len(rw.from_log(path, **COLUMNS, context=False)) == 100


def test_ids_may_come_back_for_other_reasons(read, tmp_path):
    days = ["2024-01-01", "2024-01-02"]
    assert len(read(receipts_from_1(tmp_path, "day", days, "customer"), transaction="customer")) == 100
    assert len(read(receipts_from_1(tmp_path, "department", "ab"))) == 100
    shipped = pd.DataFrame(
        [(n, day, day) for n in range(100) for day in days], columns=["order", "item", "on"]
    )
    assert len(read(shipped)) == len(read(shipped.sort_values("on"))) == 100


@pytest.mark.parametrize("key", [str, "INV-{}".format])
def test_subtotals_and_footers_are_no_transactions(read, tmp_path, key):
    rows = [["order", "item", "amount"]]
    for order in map(key, range(5)):
        rows += [[order, "tea", 2], [order, "jam", 3], [f"{order} Total", None, 5]]
    rows += [[key(5), None, 0], ["Grand Total", None, 25], [], ["Applied filters: Year is 2024"]]
    with pytest.warns(rw.RulewoodWarning, match="7 rows have no item, and a total or a note"):
        db = read(save_workbook(tmp_path, {"s": rows}))
    assert baskets_of(db) == {key(order): BOTH for order in range(5)} | {key(5): set()}


def test_a_name_without_an_item_is_a_transaction_among_names(read, tmp_path):
    assert len(read(save(tmp_path, "order,item\nAnn Lee,tea\nAll Saints,\nAnn Lee,jam\n"))) == 2
    path = save(tmp_path, "store,order,item\nLeeds,1,tea\nNew York,1,\n")
    assert len(read(path, transaction=["store", "order"])) == 2


@pytest.mark.parametrize(
    ("cell", "last"),
    [
        ("$250.50", ["Total", "$2,505.00"]),
        ("250,50 €", ["Summe", "2.505,00 €"]),
        ("250.5", ["All", "2505"]),
    ],
)
def test_a_row_of_totals_in_other_spellings(tmp_path, cell, last):
    path = save(tmp_path, lines([["store", "amount"], *[["north", cell]] * 10, last], ";"))
    with pytest.warns(rw.RulewoodWarning, match="line 12 is a row of totals"):
        assert rw.read_table(path)["amount"].to_pylist() == [250.5] * 10


@pytest.mark.parametrize(
    "rows",
    [
        "some,4,a\nsome,5,b\nAll,3,",
        "some,4,1\nsome,5,0\nAll,3,1",
        "Shell,A1,1.5\nEsso,A2,1.6\nTotal,M25,1.55",
        "Ann,4,1\nRaj,5,2\nSuma,29,",
    ],
)
def test_a_last_row_that_only_reads_like_totals(tmp_path, rows):
    assert len(rw.read_table(save(tmp_path, f"name,x,y\n{rows}\n"))) == 3


@pytest.mark.parametrize("cells", [[True, False, True], [1, 0, 1], [2, 1, 2]])
def test_a_transaction_may_be_called_all(cells):
    assert len(rw.from_onehot(pd.DataFrame({"tea": cells}, index=["Ann", "Raj", "All"]))) == 3


@pytest.mark.parametrize("form", ["frame", "csv"])
def test_the_margins_of_a_crosstab(tmp_path, form):
    baskets = [["tea", "jam", "rye", "egg"][order % 3 :][:2] for order in range(20)]
    log = pd.Series(baskets).explode()
    source = pd.crosstab(log.index.to_numpy(), log.to_numpy(), rownames=["order"], margins=True)
    if form == "csv":
        source.to_csv(source := tmp_path / "table.csv")
    with pytest.warns(rw.RulewoodWarning, match="left out"):
        db = rw.from_onehot(source)
    assert list(baskets_of(db).values()) == list(map(set, baskets))


def test_an_item_may_be_called_all():
    assert rw.from_onehot({"tea": [1, 1, 0], "All": [0, 2, 1]}).items == ["All", "tea"]


@pytest.mark.parametrize(
    ("names", "other"),
    [("Quantity,Units", "pcs"), ("Quantity Ordered,Qty Shipped", 0), ("qty_ordered,qty_diff", -1)],
)
def test_a_return_beside_another_quantity(read, tmp_path, names, other):
    path = save(tmp_path, f"order,item,{names}\n1,tea,1,{other}\n1,jam,2,{other}\n2,jam,-1,{other}\n")
    with pytest.warns(rw.RulewoodWarning, match="1 row has a negative"):
        assert baskets_of(read(path)) == {"1": BOTH}
    with pytest.warns(rw.RulewoodWarning, match="1 row has a negative"):
        assert baskets_of(read(path, where=pc.field(names.split(",")[1]).is_valid())) == {"1": BOTH}


def test_merged_cells_are_in_each_of_their_rows(read, tmp_path):
    rows = [["Sales"], [], ["store", "order", "item", "total"], ["north", 1, "tea", 5], [None, None, "jam"]]
    rows += [[None, 2, "tea", 7], [None, None, "jam"], [None, 3, "tea", 1]]
    book = openpyxl.load_workbook(path := save_workbook(tmp_path, {"s": [[None, *row] for row in rows]}))
    for cells in ("B1:E2", "B4:B7", "C4:C5", "C6:C7", "E4:E5", "E6:E7", "Z4:Z9"):
        book.active.merge_cells(cells)
    book.save(path)
    assert rw.read_table(path)["store"].to_pylist() == ["north"] * 4 + [None]
    db = read(path, value="total")
    assert baskets_of(db) == {"1": BOTH, "2": BOTH, "3": {"tea"}}
    assert rw.assess(db, [("tea", "jam")])["basket_value"].tolist() == [12]


def test_one_files_decimal_mark_settles_no_others(read, tmp_path):
    files = [
        save(tmp_path, "order,item,amount\n1,tea,2.5\n", "us.csv"),
        save(tmp_path, "order;item;amount\n2;tea;1.250\n", "de.csv"),
    ]
    with pytest.raises(rw.InputError, match="'1.250' .* may be a fraction"):
        read(files, value="amount")
    for call in (rw.read_table, lambda files: read(files, keep="amount")):
        with pytest.warns(rw.RulewoodWarning, match="'1.250' may be a fraction"):
            call(files)
    assert rw.read_table(files, decimal=".")["amount"].to_pylist() == [2.5, 1.25]


def test_parts_whose_codes_pandas_wrote_as_floats(tmp_path):
    whole, floats = ([["9", "10"], ["10"]], [["9.0", "10.0"], ["100.0"]])
    db = rw.concat([rw.from_baskets(whole), rw.from_baskets(floats)])
    assert list(baskets_of(db).values()) == [{"9", "10"}, {"10"}, {"9", "10"}, {"100"}]
    codes = rw.concat([rw.from_baskets([["9", "9.1"]]), rw.from_baskets(floats)])
    assert sorted(codes.items) == ["10.0", "100.0", "9", "9.0", "9.1"]


def test_words_that_differ_only_in_case():
    table = {"x": list(range(8)), "late": ["yes", "no", "Yes", "no"] * 2}
    for call in (
        lambda: rw.from_table(table, target="late"),
        lambda: rw.C45Classifier().fit({"x": table["x"]}, table["late"]),
        lambda: rw.concat([rw.from_baskets([["yes"]]), rw.from_baskets([["Yes"]])]),
    ):
        with pytest.warns(rw.RulewoodWarning, match="'Yes' and 'yes' differ only in case"):
            call()


def test_an_index_grows_past_a_change_of_the_clocks():
    times = ["2024-03-01T10:00+01:00", "2024-04-01T10:00+02:00"]
    logs = ({"order": [n], "item": ["tea"], "at": pd.to_datetime([time])} for n, time in enumerate(times))
    db = rw.concat([rw.from_log(pd.DataFrame(log), **COLUMNS, keep="at") for log in logs])
    assert db.attributes["at"].to_pylist() == list(map(datetime.datetime.fromisoformat, times))
