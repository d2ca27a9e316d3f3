import pytest

import rulewood as rw
from tests.loaders.advice import follow_in_python
from tests.tables.saved import baskets_of, in_order, lines, save, save_workbook

BODIES = {
    "numbers": [[str(20 + n), str(1000 - 37 * n), str(n % 3)] for n in range(12)],
    "fractions and a class": [[f"{n}.5", "y", "yn"[n % 2], "ab"[n % 2]] for n in range(12)],
    "categories": [
        ["sun", "hot", "no"],
        ["rain", "mild", "yes"],
        ["sun", "mild", "no"],
        ["rain", "hot", "no"],
    ]
    * 2,
    "names and numbers": [["ann", "31", "5"], ["bob", "45", "7"], ["cy", "28", "6"]],
    "rising numbers": [["ann", "3", "50"], ["bob", "4", "70"], ["cy", "2", "60"]],
    "codes and dates": [[f"C{n:03}", f"2024-01-{n + 1:02}", f"name{'x' * n}"] for n in range(9)],
    "a gap in the first row": [["7", "?", "oak"], ["8", "1.5", "elm"], ["6", "2.5", "oak"]],
}


@pytest.mark.parametrize("body", BODIES)
def test_a_table_without_a_header_loses_no_row(tmp_path, body):
    rows = BODIES[body]
    for path in (save(tmp_path, lines(rows)), save_workbook(tmp_path, {"s": rows})):
        table, messages = follow_in_python(path, "read_table")
        assert (len(table), table.column_names[:2], len(messages)) == (len(rows), ["column_1", "column_2"], 1)


@pytest.mark.parametrize("body", BODIES)
def test_a_header_that_names_one_column_loses_no_row(tmp_path, body):
    rows = [["name"] + [""] * (len(BODIES[body][0]) - 1), *BODIES[body]]
    path = save(tmp_path, lines(rows))
    table = rw.read_table(path, header=True)
    assert (len(table), table.column_names[:2]) == (len(rows) - 1, ["name", "column_2"])
    if body in ("rising numbers", "codes and dates"):
        with pytest.warns(rw.RulewoodWarning, match="if that line is the header, give header=True"):
            rw.read_table(path)
    else:
        assert rw.read_table(path) == table


def test_words_below_a_padded_title_may_be_either(tmp_path):
    path = save(tmp_path, "\nname,,\nann,red,cat\nbob,blue,dog\n")
    assert follow_in_python(path, "read_table")[0].column_names == ["ann", "red", "cat"]
    assert len(rw.read_table(path, header=True)) == 2


@pytest.mark.parametrize(
    "content",
    [
        "0,1\n0,1\n1,1\n1,0\n",
        "shop,2023,2024\na,1900,2100\nb,2500,1800\n",
        "101,205,307\n0,1,1\n1,0,1\n",
        "x,y,z\nx,x,x\n" + "x,x,x\n" * 5,
    ],
)
def test_names_that_resemble_their_columns_get_no_warning(tmp_path, content):
    assert rw.read_table(save(tmp_path, content)).column_names == content.split()[0].split(",")


def test_every_loader_takes_header_and_skip_rows(tmp_path):
    rows, options = [['"an open quote'], [], ["1", "1"], ["1", "0"]], {"header": False, "skip_rows": 2}
    for path in (save(tmp_path, lines(rows, cell=str)), save_workbook(tmp_path, {"s": rows})):
        assert rw.read_table(path, **options).to_pydict() == {"column_1": [1, 1], "column_2": [1, 0]}
        assert rw.from_table(path, target="column_2", **options).items == ["column_2=0", "column_2=1"]
        assert in_order(rw.from_onehot(path, **options)) == [{"column_1", "column_2"}, {"column_1"}]
        db = rw.from_log(path, transaction="column_1", item="column_2", **options)
        assert baskets_of(db) == {"1": {"0", "1"}}


def test_a_missing_column_names_the_way_to_read_no_header(tmp_path):
    path = save(tmp_path, "1,jam\n1,tea\n2,tea\n")
    db, _ = follow_in_python(path, "from_log", transaction="column_1", item="column_2")
    assert baskets_of(db) == {"1": {"jam", "tea"}, "2": {"tea"}}


def test_lines_keep_their_numbers_below_skipped_ones(tmp_path):
    with pytest.raises(rw.InputError, match="line 4: the first row has 2 cells"):
        rw.read_table(save(tmp_path, "x\ny\n1,2\n3\n"), skip_rows=2, header=False, sep=",")
    with pytest.raises(rw.InputError, match="empty below the lines that skip_rows"):
        rw.read_table(save(tmp_path, "x\ny\n"), skip_rows=5)


POTS = [[["gloss", "matt"][n % 2], f"{1 + n % 7}.5", str(n % 3), ["no", "yes"][n % 5 < 2]] for n in range(30)]


@pytest.mark.parametrize(
    "below",
    [
        [["", "kg", "-", ""]],
        [["text", "kg", "count", "yes/no"]],
        [["d", "c", "c", "d"], ["", "", "", "class"]],
        [["Which glaze?", "How heavy?", "How often?", "Cracked?"], ["{QID1}", "{QID2}", "{QID3}", "{QID4}"]],
    ],
)
@pytest.mark.parametrize("header", [None, True])
def test_rows_between_the_header_and_the_data(tmp_path, below, header):
    names = ["glaze", "weight", "firings", "cracked"]
    expected = rw.read_table(save(tmp_path, lines([names, *POTS])))
    for path in (
        save(tmp_path, lines([names, *below, *POTS])),
        save_workbook(tmp_path, {"s": [names, *below, *POTS]}),
    ):
        with pytest.warns(rw.RulewoodWarning, match="not data, and is left out"):
            assert rw.read_table(path, header=header) == expected


@pytest.mark.filterwarnings("ignore:.*is not a number|.*read as missing")
@pytest.mark.parametrize("first", ["ann,unknown,7", "ann,-,-", "ann,,", "ann,NA,NA", ",,5"])
def test_an_odd_first_row_is_still_data(tmp_path, first):
    rows = [
        [f"{a}{b}", str(20 + n), str(n % 9)]
        for n, (a, b) in enumerate(zip("bcdfghjklm", "aeiouaeiou", strict=True))
    ]
    assert len(rw.read_table(save(tmp_path, f"name,age,n\n{first}\n{lines(rows)}"))) == 11


def test_a_first_row_of_rare_values_can_be_kept(tmp_path):
    path = save(tmp_path, lines([list("abc"), ["u", "v", "w"], *[["x", "y", "z"], ["p", "q", "r"]] * 20]))
    with pytest.warns(rw.RulewoodWarning, match="If it is data, give header=True"):
        assert len(rw.read_table(path)) == 40
    with pytest.warns(rw.RulewoodWarning, match="is read as data"):
        assert len(rw.read_table(path, header=True)) == 41


def test_a_logs_row_with_an_id_and_an_item_is_never_left_out(tmp_path):
    rows = [["order", "item"], ["C7", "caviar"], *([str(n // 2), ["tea", "jam"][n % 2]] for n in range(40))]
    with pytest.warns(rw.RulewoodWarning, match="line 2 is read as data"):
        assert len(rw.from_log(save(tmp_path, lines(rows)), transaction="order", item="item")) == 21
