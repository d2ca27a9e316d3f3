import datetime
import gzip
import io
import pickle
import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import rulewood as rw
from rulewood._io import ReadOptions, format_of, list_files, read_cells, read_text, rereadable
from rulewood._io import delimited as sheets
from tests.tables.saved import TABLE_SPELLINGS, lines, save, save_workbook

ROWS = [
    ["drink", "price", "sold", "day"],
    ["thé", "2.5", "1200", "2024-01-05"],
    ["milk, hot", "-0.25", "?", "2024-02-17"],
    ["Na", "", "7", "2024-03-01"],
]
DAYS = [datetime.date(2024, 1, 5), datetime.date(2024, 2, 17), datetime.date(2024, 3, 1)]
TABLE = pa.table(
    {"drink": ["thé", "milk, hot", "Na"], "price": [2.5, -0.25, None], "sold": [1200, None, 7], "day": DAYS}
)
SHEET = [TABLE.column_names, *(list(row.values()) for row in TABLE.to_pylist())]


def pipe(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize("spelling", TABLE_SPELLINGS)
def test_every_spelling_gives_the_same_table(tmp_path, spelling):
    assert rw.read_table(save(tmp_path, TABLE_SPELLINGS[spelling](ROWS), "a [1] é/DATA.CSV")) == TABLE


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;b\n1,5;2,5\n3,5;4\n", {"a": [1.5, 3.5], "b": [2.5, 4]}),
        ("x\n1,5\n2,5\n", {"x": [1.5, 2.5]}),
        ("tags,n\na;b;c,1\nd;e;f,2\ng;h;i,3\n", {"tags": ["a;b;c", "d;e;f", "g;h;i"], "n": [1, 2, 3]}),
        ("full name\nJo Ann\nAl Bo\n", {"full name": ["Jo Ann", "Al Bo"]}),
        ("a  b   c\n1  2   x\n", {"a": [1], "b": [2], "c": ["x"]}),
        (",x\n0,a\n1,b\n", {"column_1": [0, 1], "x": ["a", "b"]}),
        ('"rules","n"\n"1","{a,b}",4\n', {"column_1": [1], "rules": ["{a,b}"], "n": [4]}),
        (
            '"rules" "n"\n"1" "{a,b}" 4\n"2" "{b,c}" 5\n',
            {"column_1": [1, 2], "rules": ["{a,b}", "{b,c}"], "n": [4, 5]},
        ),
        ("Size,,Kind\nw,h,name\n1,2,a\n3,4,b\n", {"w": [1, 3], "h": [2, 4], "name": ["a", "b"]}),
        ("a,,c\nx,y,z\nu,v,w\n", {"a": ["x", "u"], "column_2": ["y", "v"], "c": ["z", "w"]}),
        ("Sales\nshop,2023,2024\nnorth,1,2\n", {"shop": ["north"], "2023": [1], "2024": [2]}),
        ('item,n\n12" pizza,1\n#1,2\n', {"item": ['12" pizza', "#1"], "n": [1, 2]}),
        ("# of rooms,n\n1,2\n", {"# of rooms": [1], "n": [2]}),
        ("one,two\n", {"one": [], "two": []}),
    ],
)
def test_finds_the_separator_and_the_header(tmp_path, content, expected):
    assert rw.read_table(save(tmp_path, content)).to_pydict() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("one,two\n1,2\n3\n", "line 3: the header has 2 cells, but this row has 1"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 2: the header has 2 cells, but this row has 4"),
        ("id,price\n1,2,5\n2,3,5\n", "line 2: the header has 2 cells"),
        ("one,two,\n1,nuts, salted,\n", "line 2"),
        ('one,two\n1,a\n2,"b\n3,c\n', "line 3: a quote opens a cell"),
        ('one,two\n1,"a\n2,"b"\n3,c\n', "line 2: a quote opens a cell"),
        ('"one,two\n1,2\n', "line 1: a quote opens a cell"),
        ("a,b|c\n1,2|3\n", "both ',' and '|'.*sep="),
        ("a,b,a\n1,2,3\n", "columns 1 and 3 are both called 'a'"),
        (" \n\n", "the file is empty"),
        ("one,two\n1,thé\n".encode("cp1252"), "line 2: .*encoding="),
        ("one,two\n1,2\n".encode("utf-16"), "encoding="),
        ("one,two\n1,2\n".encode("utf-16-le"), "encoding="),
        (gzip.compress(b"one,two\n" + b"1,2\n" * 999, mtime=0)[:-9], "the archive is cut off"),
        (b"PAR1\x15 and no more", "not a Parquet file"),
        (b"PK\x03\x04 and no more", "no workbook"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, content, message):
    with pytest.raises(rw.InputError, match=f"data.csv.*{message}"):
        rw.read_table(save(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,mass\n-,(kg)\na,1\nb,2\n", "line 2 holds units"),
        ("name,mass\n,-\na,1\nb,2\n", "line 2 holds units"),
        ("name,kind\n----,----\na,x\nb,y\n", "line 2 holds units or dashes"),
        ("name,kind,mass\na,x,1\nb,y,2\nTotal,,3\n", "line 4 is a row of totals"),
        ("5.1,3.5,setosa\n4.9,3.1,setosa\n4.7,3.2,setosa\n", "line 1 is taken as the header"),
    ],
)
def test_rows_that_are_no_data_get_a_warning(tmp_path, content, message):
    with pytest.warns(rw.RulewoodWarning, match=message):
        assert len(rw.read_table(save(tmp_path, content))) == 2


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_other_encodings(tmp_path, encoding):
    assert rw.read_table(save(tmp_path, lines(ROWS).encode(encoding)), encoding=encoding) == TABLE


@pytest.mark.parametrize(
    "options",
    [{"sep": "::"}, {"sep": '"'}, {"sep": 1}, {"encoding": "zip"}, {"sheet": 1.5}, {"decimal": ";"}],
)
def test_bad_options(tmp_path, options):
    with pytest.raises(rw.InputError, match=f"{next(iter(options))}.* must"):
        rw.read_table(save(tmp_path, lines(ROWS)), **options)


def test_paths_are_local_and_literal(tmp_path):
    pq.write_table(TABLE, tmp_path / "plain.parquet")
    odd = (tmp_path / "plain.parquet").rename(tmp_path / "a%20b [1].PARQUET")
    assert rw.read_table(odd) == TABLE
    for path in (f"file://{odd}", tmp_path / "*.PARQUET"):
        with pytest.raises(rw.InputError, match="no such file. Paths are taken literally"):
            rw.read_table(path)
    with pytest.raises(rw.InputError, match=".json files are not read"):
        rw.read_table(save(tmp_path, "[]", "data.json"))


def test_standard_input_in_each_format(tmp_path, monkeypatch):
    pq.write_table(TABLE, tmp_path / "t.parquet")
    files = [tmp_path / "t.parquet", save_workbook(tmp_path, {"s": SHEET})]
    for content in [gzip.compress(lines(ROWS).encode()), *(file.read_bytes() for file in files)]:
        pipe(monkeypatch, content)
        assert rw.read_table("-") == TABLE


def test_a_pipe_can_be_looked_at_first(monkeypatch):
    pipe(monkeypatch, lines(ROWS).encode())
    path = rereadable("-")
    assert (format_of(path), read_text(path, ReadOptions())) == ("text", lines(ROWS))
    assert read_cells(path, ReadOptions()).place(1) == "standard input, line 3"


def test_several_files_may_differ_in_form(tmp_path):
    first = save(tmp_path, lines(ROWS[:2]), "1.csv")
    second = save(tmp_path, lines([[name.upper() for name in ROWS[0][::-1]], ROWS[2][::-1]], ";"), "2.csv")
    third = save_workbook(tmp_path, {"s": [SHEET[0], SHEET[3]]}, "3.xlsx")
    save(tmp_path, "notes", "README.md")
    assert rw.read_table([first, second, third]) == rw.read_table(tmp_path) == TABLE
    with pytest.raises(rw.InputError, match="4.csv, line 2: .*same columns.*'day', 'sold'"):
        rw.read_table([first, save(tmp_path, "drink,price\na,1\n", "4.csv")])


def test_a_partitioned_folder_of_parquet(tmp_path):
    table = pa.table({"n": [1, 2], "year": [2023, 2024], "shop": ["a/b", "c"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "shop"])
    save(tmp_path, "", "_SUCCESS")
    assert rw.read_table(tmp_path) == table
    first = pickle.loads(pickle.dumps(list_files(tmp_path)[0]))
    assert rw.read_table(first) == table[:1]
    assert rw.read_table(str(first)).column_names == ["n"]


def test_sheets(tmp_path):
    shifted = [["Sales"], [], *([None, *row] for row in SHEET)]
    path = save_workbook(tmp_path, {"Notes": [["Read me"], ["Hello"]], "Sales": shifted, "Empty": []})
    assert rw.read_table(path, sheet="sales") == rw.read_table(path, sheet=1) == TABLE
    assert read_cells(path, ReadOptions(sheet=1)).place(0).endswith("sheet 'Sales', row 4")
    with pytest.warns(rw.RulewoodWarning, match=r"Choose another sheet \(Sales, Empty\)"):
        rw.read_table(path)
    for sheet, message in [("Sale", "Did you mean 'Sales'"), (3, "no sheet 3"), (2, "the sheet is empty")]:
        with pytest.raises(rw.InputError, match=message):
            rw.read_table(path, sheet=sheet)


def test_cells_of_a_sheet(tmp_path):
    noon = datetime.datetime(2024, 1, 5, 12, 30)
    rows = [["code", "flag", "x", "at"], ["007", True, 1.234, noon], [1001, False, 2.125, DAYS[1]]]
    assert rw.read_table(save_workbook(tmp_path, {"s": rows})).to_pydict() == {
        "code": ["007", "1001"],
        "flag": ["TRUE", "FALSE"],
        "x": [1.234, 2.125],
        "at": [noon, datetime.datetime(2024, 2, 17)],
    }


def test_a_cell_in_the_far_corner_is_refused_but_a_style_is_not(tmp_path):
    path = save_workbook(tmp_path, {"s": SHEET})
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"].number_format = "0.0"
    book.save(path)
    assert rw.read_table(path) == TABLE
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(rw.LimitError, match="row 1,048,576 and column 16,384"):
        rw.read_table(path)


def test_other_limits(tmp_path, monkeypatch):
    with pytest.raises(rw.LimitError, match="200,001 columns"):
        rw.read_table(save(tmp_path, "a," * 200_000 + "a\n"))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "one,two")
    with pytest.raises(rw.InputError, match="Unpack it"):
        rw.read_table(tmp_path / "a.zip")
    monkeypatch.setattr(sheets, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(rw.LimitError, match="unpacks to more"):
        rw.read_table(save_workbook(tmp_path, {"s": SHEET}))


def test_public_tables(shared):
    students = rw.read_table(shared / "data/tables/student-por.csv")
    assert students.shape == (649, 33)
    assert students["G1"][:2].to_pylist() == [0, 9]
    assert rw.read_table(shared / "data/tables/car.csv")["doors"].type == pa.string()


@pytest.mark.parametrize("first", ["+,-", "-,-", "(direct),(none)"])
def test_a_first_row_of_signs_or_brackets_is_data(tmp_path, first):
    table = rw.read_table(save(tmp_path, f"source,medium\n{first}\nmail,paid\nweb,free\n"))
    assert table["source"].to_pylist() == [first.split(",")[0], "mail", "web"]


def test_times_in_utc(tmp_path):
    table = rw.read_table(save(tmp_path, "n,at\n1,2024-01-31 10:00:00 UTC\n"))
    assert table["at"].to_pylist() == [datetime.datetime(2024, 1, 31, 10, tzinfo=datetime.UTC)]


@pytest.mark.parametrize("day", ["31.01.24", "31-Jan-24"])
def test_short_years_get_a_warning(tmp_path, day):
    with pytest.warns(rw.RulewoodWarning, match="year of two digits"):
        assert rw.read_table(save(tmp_path, f"n,day\n1,{day}\n"))["day"].to_pylist() == [day]


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    path = save_workbook(tmp_path, {"Lists": [["a", "b"], ["x", 1]], "Sales": SHEET})
    book = openpyxl.load_workbook(path)
    book["Lists"].sheet_state, book.active = "hidden", 1
    book.save(path)
    assert rw.read_table(path) == TABLE
    assert rw.read_table(path, sheet="Lists").column_names == ["a", "b"]


def test_a_file_given_twice_is_refused(tmp_path):
    path = save(tmp_path, lines(ROWS), "sales/a.csv")
    (tmp_path / "link.csv").hardlink_to(path)
    for again in (path, path.parent, path.parent / "../sales/a.csv", tmp_path / "link.csv"):
        for read in (rw.read_table, rw.from_baskets):
            with pytest.raises(rw.InputError, match="given twice"):
                read([path, again])


def test_cells_in_single_quotes(tmp_path):
    path = save(tmp_path, "band,grade,note\n'20-29','1','Joe''s, hot'\n'10-19',2,12\" pizza\n")
    expected = {"band": ["20-29", "10-19"], "grade": [1, 2], "note": ["Joe's, hot", '12" pizza']}
    assert rw.read_table(path).to_pydict() == expected
    path = save(tmp_path, "town,n\n's-Hertogenbosch,1\n't Zandt,2\n")
    assert rw.read_table(path)["town"].to_pylist() == ["'s-Hertogenbosch", "'t Zandt"]


def test_records_that_end_in_a_full_stop_in_one_file_only(tmp_path):
    files = [save(tmp_path, "1, fell\n2, keep\n", "a.data"), save(tmp_path, "3, keep.\n", "a.test")]
    with pytest.warns(rw.RulewoodWarning, match="both 'keep' and 'keep.'"):
        rw.read_table(files, header=False)


@pytest.mark.parametrize(
    ("endings", "zone"),
    [
        (["+02:00", "+0200", "+02"], "+02:00"),
        (["-03:30"], "-03:30"),
        (["+01:00", "+02:00"], "UTC"),
        (["+00"], "UTC"),
    ],
)
def test_times_keep_their_one_offset(tmp_path, endings, zone):
    times = [f"2024-03-01T00:30:00{ending}" for ending in endings]
    as_csv = save(tmp_path, "n,at\n1,?\n" + "".join(f"1,{time}\n" for time in times))
    as_json = save(tmp_path, "".join(f'{{"at": "{time}"}}\n' for time in times), "a.jsonl")
    for path in (as_csv, as_json):
        column = rw.read_table(path)["at"].drop_null()
        assert column.type.tz == zone
        assert column.to_pylist() == list(map(datetime.datetime.fromisoformat, times))


def test_a_kept_time_has_its_own_day(tmp_path):
    path = save(tmp_path, "o,i,at\n1,a,2024-03-01T00:30+02:00\n2,b,2024-02-29T23:30+02:00\n")
    march = pc.field("at") >= datetime.date(2024, 3, 1)
    assert rw.from_log(path, transaction="o", item="i", where=march).ids.tolist() == ["1"]
    assert rw.from_log(path, transaction="o", item="i", keep=["at"]).attributes["at"][0].as_py().day == 1


def test_single_quotes_between_blanks(tmp_path):
    path = save(tmp_path, "n colour size\n1 'dark red' 'S'\n2 'sky blue' 'M'\n", "a.txt")
    assert rw.read_table(path)["colour"].to_pylist() == ["dark red", "sky blue"]


def test_an_apostrophe_among_single_quotes_is_named(tmp_path):
    with pytest.raises(rw.InputError, match=r"line 12: a quote opens.*twice \(''\)"):
        rw.read_table(save(tmp_path, "'n','name'\n" + "'1','Ann'\n" * 10 + "'2','O'Hara'\n"))


def test_a_short_row_of_roles_below_the_header(tmp_path):
    rows = "".join(f"{'yn'[n % 2]}\t{n}.5\t{'abc'[n % 3]}\n" for n in range(30))
    with pytest.warns(rw.RulewoodWarning, match="is left out"):
        assert rw.read_table(save(tmp_path, "y\tw\tk\nd\tc\td\nclass\n" + rows, "a.tab")).shape == (30, 3)


def test_a_full_row_of_totals_is_known_by_its_sums(tmp_path):
    with pytest.warns(rw.RulewoodWarning, match="line 4 is a row of totals"):
        assert len(rw.read_table(save(tmp_path, "shop,n,mean\nx,1,2\ny,3,4\nTotal,4,3\n"))) == 2
    assert len(rw.read_table(save(tmp_path, "function,calls\nmin,5\nmax,7\nsum,6\n"))) == 3
