"""With no option a file gives the right baskets, or a message whose advice gives them."""

import itertools
import json
import random
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rulewood as rw
from rulewood._io import ReadOptions
from rulewood._loaders.column_names import find_log_columns
from tests.loaders.advice import follow_in_python, follow_in_shell
from tests.tables.saved import in_order, lines, save, save_workbook

WORDS = ["tea", "jam", "whole milk", "rye", "egg", "fig"]
CATALOGUES = {
    "words": (WORDS, 12),
    "many words": (
        [f"{a} {b}" for a in WORDS for b in ["pot", "bar", "bun", "mix", "pie", "tin", "oil", "nut"]],
        300,
    ),
}


def draw(items, n, seed=0):
    rng = random.Random(seed)
    return [rng.sample(items, rng.choice([1, 2, 2, 3, 4])) for _ in range(n)]


def padded(baskets, filler=""):
    return [basket + [filler] * (4 - len(basket)) for basket in baskets]


def numbered(rows, key=str):
    return [[key(number), *row] for number, row in enumerate(rows, 1)]


def cells(baskets, write):
    return [[write(basket)] for basket in baskets]


def long(baskets):
    return [[str(number), item] for number, basket in enumerate(baskets, 1) for item in basket]


FORMS = {
    "quoted": lambda b: lines(cells(b, ",".join)),
    "quoted, header": lambda b: lines([["items"], *cells(b, ",".join)]),
    "quoted, other header": lambda b: lines([["Einkauf"], *cells(b, ", ".join)]),
    "id, quoted": lambda b: lines([["order", "items"], *numbered(cells(b, ",".join))]),
    "id, quoted, no header": lambda b: lines(numbered(cells(b, ",".join))),
    "id, bars": lambda b: lines([["trans", "items"], *numbered(cells(b, "|".join))]),
    "id, bars, no header": lambda b: lines(numbered(cells(b, "|".join))),
    **{
        f"id, items joined by {joint!r}": lambda b, joint=joint: (
            "id,items\n" + "".join(f'{n},"{joint.join(each)}"\n' for n, each in enumerate(b))
        )
        for joint in (" / ", " + ", "\n")
    },
    "id; commas": lambda b: lines([["Bon", "Waren"], *numbered(cells(b, ", ".join))], ";"),
    "id, tab, commas": lambda b: lines(numbered(cells(b, ",".join), "T{}00".format), "\t"),
    "title, id, day, semicolons": lambda b: (
        "Sales\n\n"
        + lines([["id", "day", "bought"], *numbered([["2024-01-05", ";".join(each)] for each in b])])
    ),
    "R": lambda b: lines([["", "basket"], *numbered(cells(b, ",".join))], cell='"{}"'.format),
    "arules": lambda b: lines([["", "items"], *numbered(cells(b, lambda each: "{" + ",".join(each) + "}"))]),
    "Python lists": lambda b: lines([["items"], *cells(b, str)]),
    "Python lists, no header": lambda b: lines(cells(b, str)),
    "Python lists, no quotes": lambda b: lines(cells(b, str), "\n").replace("\n\n", "\n"),
    "Python sets, index": lambda b: pd.DataFrame({"b": list(map(frozenset, b))}).to_csv(),
    "Python tuples, no quotes": lambda b: (
        "id,items\n" + "".join(f"{n},{tuple(x)}\n" for n, x in enumerate(b))
    ),
    "NumPy arrays": lambda b: pd.DataFrame({"k": range(len(b)), "b": list(map(np.array, b))}).to_csv(
        index=False
    ),
    "JSON arrays": lambda b: "".join(json.dumps(each) + "\n" for each in b),
    "DuckDB lists": lambda b: lines([["id", "l"], *numbered(cells(b, lambda each: f"[{', '.join(each)}]"))]),
    "id first": lambda b: lines(numbered(b)),
    "coded id first": lambda b: lines(numbered(b, "T{}00".format)),
    "id first, header": lambda b: lines([["TID", "items"], *numbered(b)]),
    "id first, padded": lambda b: lines(numbered(padded(b))),
    "id first, headings": lambda b: lines(
        [["Order No", "Item1", "Item2", "Item3", "Item4"], *numbered(padded(b))]
    ),
    "date first": lambda b: lines(numbered(b, lambda n: f"2024-01-{1 + n // 11:02}")),
    "id and date first": lambda b: lines(numbered(numbered(b, lambda n: f"{1 + n // 11:02}.03.2024")), ";"),
    "id, colon": lambda b: "".join(f"T{n}: {', '.join(each)}\n" for n, each in enumerate(b)),
    "pandas Series": lambda b: pd.Series(b).to_csv(index=False),
    "Markdown fence": lambda b: f"```csv\n{lines(b)}```\n",
    "names as marks": lambda b: lines(
        [names := sorted(set().union(*b)), *([n * (n in x) for n in names] for x in b)]
    ),
    "count first": lambda b: lines([[str(len(each)), *each] for each in b]),
    "count first, headings": lambda b: lines(
        [
            ["Item(s)", "Item 1", "Item 2", "Item 3", "Item 4"],
            *([str(len(x)), *y] for x, y in zip(b, padded(b), strict=True)),
        ]
    ),
    "pandas": lambda b: pd.DataFrame(padded(b, None)).to_csv(),
    "pandas, no index": lambda b: pd.DataFrame(padded(b, None)).to_csv(index=False),
    "pandas, no header": lambda b: pd.DataFrame(padded(b, None)).to_csv(header=False),
    "header": lambda b: lines([["first", "second", "third", "fourth"], *padded(b)]),
    "header of one cell": lambda b: lines([["Products"], *b]),
    "title": lambda b: "Sales in March\n\n" + lines(b),
    **{
        f"padded with {word}": lambda b, word=word: lines(padded(b, word))
        for word in ("nan", "NA", "None", "none", "0", "-")
    },
    "log": lambda b: lines([["order", "item"], *long(b)]),
    "log with a column of lists": lambda b: lines(
        [
            ["order_id", "item_name", "extras"],
            *([*row, f"[{', '.join(WORDS[: n % 4])}]"] for n, row in enumerate(long(b))),
        ],
        "\t",
    ),
    "log with notes, no header": lambda b: lines(
        [[*row, "gift" * (n % 3 == 0)] for n, row in enumerate(long(b))]
    ),
    "log with lists, other names": lambda b: lines(
        [
            ["Bon", "Ware", "Extras"],
            *([*row, f"[{', '.join(WORDS[n % 3 : 5])}]"] for n, row in enumerate(long(b))),
        ],
        "\t",
    ),
    "log with options, coded ids": lambda b: lines(
        [
            ["Bon", "Ware", "Extras"],
            *([f"B-{n}", item, "|".join("abcd"[at % 3 :])] for at, (n, item) in enumerate(long(b))),
        ]
    ),
    "single quotes": lambda b: lines(b, cell="'{}'".format),
    "log, other names": lambda b: lines([["Ware", "Bon"], *(row[::-1] for row in long(b))], ";"),
    "log, no header": lambda b: lines(long(b)),
    "log, no header, times": lambda b: lines(
        [["2031-03-01", f"10:{int(n) % 60:02}:07", n, item] for n, item in long(b)]
    ),
    "one-hot": lambda b: lines(
        [names := sorted(set().union(*b)), *([str(+(n in x)) for n in names] for x in b)]
    ),
}


@pytest.mark.parametrize("catalogue", CATALOGUES)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_in_python(tmp_path, form, catalogue):
    baskets = draw(*CATALOGUES[catalogue])
    db, messages = follow_in_python(save(tmp_path, FORMS[form](baskets)))
    assert in_order(db) == list(map(set, baskets)), messages


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_on_the_command_line(tmp_path, capsys, form):
    baskets = draw(WORDS, 12)
    assert in_order(follow_in_shell(save(tmp_path, FORMS[form](baskets)), capsys)) == list(map(set, baskets))


LARGE_CATALOGUES = {
    "numbers": list(map(str, range(1, 5000))),
    "codes": [f"SKU-{number * 7919 % 100_000:05}" for number in range(3000)],
    "names": [
        f"{a}{b}{c} {d}" for a, b, c, d in itertools.product("bdklmnprst", "aeiou", "bdklmnprst", WORDS)
    ],
}
MORE_FORMS = {
    "hashes first": lambda b: lines(numbered(b, lambda n: f"{random.Random(n).getrandbits(96):x}")),
    "customers first": lambda b: lines(numbered(b, lambda n: f"C{random.Random(n).randint(100, 160)}")),
    "times first": lambda b: lines(numbered(b, lambda n: f"2024-01-05 {n // 60:02}:{n % 60:02}")),
    "id last": lambda b: lines([[*each, f"T{n}"] for n, each in enumerate(padded(b))]),
    "items, id": lambda b: lines(
        [["items", "order"], *([";".join(x), str(n + 500)] for n, x in enumerate(b))]
    ),
    "log with quantities, no header": lambda b: lines(
        [[*row, str(1 + n % 3)] for n, row in enumerate(long(b))]
    ),
    "log with coded ids, no header": lambda b: lines([[f"A-{n}", item] for n, item in long(b)]),
    **{
        name: FORMS[name]
        for name in (
            "coded id first",
            "id, colon",
            "quoted, other header",
            "pandas Series",
            "log with notes, no header",
        )
    },
}


@pytest.mark.parametrize("catalogue", LARGE_CATALOGUES)
@pytest.mark.parametrize("form", MORE_FORMS)
def test_items_that_seldom_come_back(tmp_path, form, catalogue):
    baskets = draw(LARGE_CATALOGUES[catalogue], 40)
    db, messages = follow_in_python(save(tmp_path, MORE_FORMS[form](baskets)))
    assert in_order(db) == list(map(set, baskets)), messages


@pytest.mark.parametrize("catalogue", LARGE_CATALOGUES)
def test_a_title_without_a_blank_line(tmp_path, catalogue):
    baskets = draw(LARGE_CATALOGUES[catalogue], 120)
    db, messages = follow_in_python(save(tmp_path, "Sales in March\n" + lines(baskets)))
    assert in_order(db) == list(map(set, baskets)), messages


@pytest.mark.parametrize("joint", [";", "|", " / "])
def test_joined_items_that_hold_commas(tmp_path, joint):
    baskets = draw([f"{a}, {b}" for a in ("milk", "rice", "tea") for b in ("plain", "dark")], 20)
    db, messages = follow_in_python(
        save(tmp_path, lines([["id", "items"], *numbered(cells(baskets, joint.join))]))
    )
    assert in_order(db) == list(map(set, baskets)), messages


def test_a_row_of_units_below_the_header(tmp_path):
    baskets = draw(WORDS, 12)
    rows = [["order", "items"], ["(no.)", "(list)"], *numbered(cells(baskets, ";".join))]
    for path in (save(tmp_path, lines(rows)), save_workbook(tmp_path, {"s": rows})):
        with pytest.warns(rw.RulewoodWarning, match="2 holds units"):
            assert in_order(rw.from_baskets(path, column="items", item_sep=";")) == list(map(set, baskets))


def test_an_odd_first_basket_is_no_row_of_units(tmp_path):
    path = save(tmp_path, "shop,items\nweb,1;2\n" + "north,3\nnorth,4\n" * 40)
    with pytest.warns(rw.RulewoodWarning, match="line 2 is read as data"):
        assert len(rw.from_baskets(path, column="items", item_sep=";")) == 81


def test_a_row_of_totals_below_baskets(tmp_path):
    baskets = draw(WORDS, 12)
    for path in (
        save(tmp_path, lines([*baskets, ["Total", "12"]])),
        save_workbook(tmp_path, {"s": [*baskets, ["Total", 12]]}),
    ):
        with pytest.warns(rw.RulewoodWarning, match="13 is a row of totals"):
            assert in_order(rw.from_baskets(path)) == list(map(set, baskets))
    assert len(rw.from_baskets(save(tmp_path, lines([*baskets, ["Total", "tea"], ["Total"]])))) == 14


NUMBER_FORMS = {
    "log": lambda b: lines(long(b)),
    "log with blanks": lambda b: lines(long(b), " "),
    "log with tabs and quantities": lambda b: lines([[*row, "1"] for row in long(b)], "\t"),
    "numbered": lambda b: lines(numbered(b), " "),
    "long ids": lambda b: lines(numbered(b, lambda n: str(10_000 + n * 7919 % 1000)), " "),
    "counted": lambda b: lines([[str(len(each)), *each] for each in b], " "),
    "IBM Quest": lambda b: lines(numbered(numbered([[str(len(each)), *each] for each in b])), " "),
    "one-hot": lambda b: lines(
        [names := sorted(set().union(*b)), *([str(n in x) for n in names] for x in b)]
    ),
    "pandas floats": lambda b: lines([[each[0], *(f"{item}.0" for item in each[1:])] for each in b]),
    "id, blanks": lambda b: lines([["id", "items"], *numbered(cells(b, " ".join))]),
    "lists": lambda b: "".join(f"{list(map(int, each))}\n" for each in b),
    "quoted": lambda b: lines(cells(b, ",".join)),
    "utilities": lambda b: "".join(
        f"{' '.join(each)}:{len(each)}:{' '.join('1' * len(each))}\n" for each in b
    ),
    "comments": lambda b: (
        "% made by hand, in 2024\n#1\n"
        + lines(b[:25], " ", cell=str)
        + "@ more\n"
        + lines(b[25:], " ", cell=str)
    ),
    "named sequences": lambda b: "@CONVERTED_FROM_TEXT\n" + "".join(f"<1> {' '.join(x)} -1  -2\n" for x in b),
    "sequences without an end": lambda b: "".join(f"{' -1 '.join(each)} -1\n" for each in b),
    "sequences": lambda b: "".join(f"{' -1 '.join(each)} -1 -2\n" for each in b),
}


@pytest.mark.parametrize("form", NUMBER_FORMS)
def test_items_that_are_numbers(tmp_path, form):
    baskets = draw(list(map(str, range(1, 40))), 30)
    db, messages = follow_in_python(save(tmp_path, NUMBER_FORMS[form](baskets), "data.txt"))
    assert in_order(db) == list(map(set, baskets)), messages


def test_a_shuffled_log_of_numbers(tmp_path):
    baskets = draw(list(map(str, range(1, 10))), 60)
    rows = random.Random(0).sample(long(baskets), len(long(baskets)))
    db, _ = follow_in_python(save(tmp_path, lines(rows)))
    assert sorted(map(sorted, in_order(db))) == sorted(map(sorted, baskets))


def test_a_few_long_ids(tmp_path):
    baskets = draw(WORDS, 9)
    content = lines(numbered(baskets, lambda n: f"{random.Random(n).getrandbits(64):x}"))
    assert in_order(follow_in_python(save(tmp_path, content))[0]) == list(map(set, baskets))


def test_a_sheet(tmp_path):
    baskets = draw(WORDS, 12)
    rows = [
        ["Sales"],
        [],
        ["order", "items"],
        *([number, ", ".join(each)] for number, each in enumerate(baskets)),
    ]
    db, _ = follow_in_python(save_workbook(tmp_path, {"s": rows}))
    assert (in_order(db), db.ids[-1]) == (list(map(set, baskets)), "11")


def test_what_no_option_mends_is_said_too(tmp_path):
    content = "".join(f"T{n} {','.join(each)}\n" for n, each in enumerate(draw(WORDS, 30)))
    with pytest.warns(rw.RulewoodWarning, match="put a ',' between"):
        rw.from_baskets(save(tmp_path, content))


@pytest.mark.parametrize(
    "content",
    [
        "TID,Items\n1,tea jam\n2,tea\n3,rye fig\n",
        "T1\ttea,jam\nT2\ttea\nT3\trye,fig\n".replace("T2\ttea", "T2\ttea,tea"),
        '"","V1","V2"\n"1","tea","jam"\n"2","tea",NA\n"3","rye","fig"\n'.replace("NA", "nan"),
        "Artikel 1;Artikel 2;Artikel 3\ntea;jam;\ntea;;\nrye;fig;\n",
        "_c0,_c1,_c2\ntea,jam,\ntea,,\nrye,fig,\n",
    ],
)
def test_three_rows(tmp_path, content):
    db, messages = follow_in_python(save(tmp_path, content, "data.txt"))
    assert in_order(db) == [{"tea", "jam"}, {"tea"}, {"rye", "fig"}], messages


def test_utf_16_is_named(tmp_path):
    (path := tmp_path / "a.txt").write_text("tea\tjam\r\ntea\r\n", encoding="utf-16")
    assert in_order(follow_in_python(path)[0]) == [{"tea", "jam"}, {"tea"}]
    with pytest.raises(rw.InputError, match="Give encoding='utf-16'"):
        rw.from_baskets(path, encoding="cp1252")


def test_a_shuffled_log_of_ratings(tmp_path):
    rng = random.Random(0)
    rows = [[str(rng.randint(1, top)) for top in (900, 200, 5, 10**9)] for _ in range(300)]
    with pytest.warns(rw.RulewoodWarning, match="looks like a table"):
        rw.from_baskets(save(tmp_path, lines(rows, "\t"), "u.data"))


@pytest.mark.parametrize("n_items", [12, 300, 50_000])
@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("order", [list, sorted])
def test_baskets_of_one_size_are_no_log(tmp_path, n_items, size, order):
    rng = random.Random(size)
    baskets = [list(map(str, order(rng.sample(range(n_items), size)))) for _ in range(250)]
    assert len(rw.from_baskets(save(tmp_path, lines(baskets, " "), "a.dat"))) == 250


@pytest.mark.parametrize(
    ("content", "n_items"),
    [
        ("tea;milk 1,5%;jam\nrye;milk 1,5%;egg;fig\ncola 0,5l;nut;oil\n", 9),
        ("caviar,truffle,saffron\n" + "tea,jam,rye,egg,fig\ntea\n" * 50, 8),
        ("tea,none,jam\nnone\njam,none\n", 3),
        ("250,250.0,401.9\n250.0\n", 3),
        ("a,A,aB3x\nAb3x,a\n", 4),
    ],
)
def test_odd_items_are_read_as_typed(tmp_path, content, n_items):
    assert len(rw.from_baskets(save(tmp_path, content)).items) == n_items


def test_items_that_differ_only_in_case(tmp_path):
    rare = "".join(f"sku {number}\n" for number in range(4000))
    with pytest.warns(rw.RulewoodWarning, match="'Whole Milk' and 'whole milk' differ only in case"):
        db = rw.from_baskets(save(tmp_path, "whole milk,tea\nWhole Milk,tea\n" * 2 + rare))
    assert len(db.items) == 4003


def test_several_id_columns_in_memory():
    frame = {"order": [7, 8], "day": ["mon", "mon"], "a": ["tea", "jam"], "b": ["jam", None]}
    db = rw.from_baskets(frame, id_column=["order", "day"])
    assert (in_order(db), db.ids.tolist()) == ([{"tea", "jam"}, {"jam"}], [7, 8])


CLEAN_ITEMS = {
    "words": WORDS,
    "letters": list("abcdefgh"),
    "numbers": list(map(str, range(12))),
    "many numbers": list(map(str, range(5000))),
    "codes": [f"I{number}" for number in range(9)],
    "decimal codes": [f"{250 + number // 4}.{number % 4}" for number in range(90)],
    "called items": [f"item_{number}" for number in range(2000)],
    "stock codes": [f"{85000 + number}{'A' * (number % 4 == 0)}" for number in range(400)],
    "with commas": [f"{a}, {b}" for a in ("milk", "rice", "tea") for b in ("plain", "dark")],
    "with brackets": [f"{word} (1 kg)" for word in WORDS],
    "pages": ["home", "cart", "product", "order", "search"],
}


@pytest.mark.parametrize("items", CLEAN_ITEMS)
def test_clean_files_get_no_warning(tmp_path, items):
    complaints = []
    for seed in range(36):
        baskets = draw(CLEAN_ITEMS[items], [5, 12, 150][seed % 3], seed)
        baskets = [baskets, padded(baskets), sorted(map(sorted, baskets))][seed // 3 % 3]
        try:
            rw.from_baskets(save(tmp_path, lines(baskets)), sep=",")
        except (rw.InputError, rw.RulewoodWarning) as complaint:
            complaints.append((seed, str(complaint)))
    assert complaints == []


@pytest.mark.slow
def test_public_and_example_files_get_no_warning(shared):
    examples = Path(__file__).parents[2] / "examples"
    with warnings.catch_warnings(action="error"):
        for path in [*(shared / "data/baskets").iterdir(), examples / "baskets.csv"]:
            assert len(rw.from_baskets(path))
        for path in [*(shared / "data/tables").glob("*.csv*"), *examples.glob("[dop]*.csv")]:
            assert len(rw.read_table(path))


@pytest.mark.parametrize(
    ("name", "loader", "shape"),
    [
        *(
            (f"{name}.csv", "from_baskets", (24, 5))
            for name in [
                "quoted_with_header",
                "python_lists",
                "r_quoted",
                "id_and_quoted",
                "id_then_items",
                "row_numbers",
                "nan_text",
                "log_no_header",
            ]
        ),
        ("quoted_all.csv", "from_baskets", (22, 5)),
        ("id_and_bars.csv", "from_baskets", (8, 5)),
        ("arules_single.csv", "from_baskets", (2, 2)),
        ("arules_comma_baskets.csv", "from_baskets", (5, 5)),
        ("placeholder.csv", "from_baskets", (3, 1)),
        ("spmf_names.txt", "from_baskets", (6, 5)),
        ("spmf_utility.txt", "from_baskets", (3, 3)),
        ("tools.arff", "from_onehot", (2, 2)),
        ("table_no_header.data", "read_table", (30, 5)),
        ("table_no_header_twins.data", "read_table", (12, 4)),
    ],
)
def test_reference_files(shared, name, loader, shape):
    found, _ = follow_in_python(shared / "reference/inputs" / name, loader)
    assert (found.shape if loader == "read_table" else (len(found), len(found.items))) == shape


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("id, bars", {"sep": "|"}),
        ("id, bars", {"id_column": "trans"}),
        ("quoted", {"sep": ","}),
        ("quoted, header", {"header": True}),
        ("id first", {"header": False}),
        ("id first, headings", {"id_column": "column_1"}),
        ("id first, headings", {"header": True}),
    ],
)
def test_an_option_that_mends_too_little_silences_nothing(tmp_path, form, options):
    baskets = draw(WORDS, 12)
    db, messages = follow_in_python(save(tmp_path, FORMS[form](baskets)), **options)
    assert in_order(db) == list(map(set, baskets)), messages


def test_items_that_differ_only_in_spacing(tmp_path):
    with pytest.warns(rw.RulewoodWarning, match="differ only in case or spacing"):
        rw.from_baskets(save(tmp_path, "whole milk,tea\nwhole\u00a0milk\n"))


def test_codes_that_a_spreadsheet_rounded(tmp_path):
    with pytest.warns(rw.RulewoodWarning, match="spreadsheet has rounded"):
        rw.from_log(save(tmp_path, "o,i\n1,4.00638E+12\n1,tea\n"), transaction="o", item="i")
    with pytest.warns(rw.RulewoodWarning, match="spreadsheet has rounded"):
        rw.from_baskets(save(tmp_path, "tea;4,00638E+12\ntea\n"), sep=";")


def test_true_and_false_in_other_languages(tmp_path):
    db = rw.from_onehot(save(tmp_path, "tea;jam\nWAHR;FALSCH\nFAUX;VRAI\n"))
    assert in_order(db) == [{"tea"}, {"jam"}]


def test_aligned_numbers_before_a_tab(tmp_path):
    path = save(tmp_path, '18.0   8   307.0\t"red van"\n15.0   4   97.00\t"old bus"\n', "cars.data")
    row = rw.read_table(path, header=False).to_pylist()[1]
    assert list(row.values()) == [15, 4, 97, "old bus"]


def with_quantities(baskets, write):
    return [
        [cell for at, item in enumerate(each) for cell in write(item, str(1 + (n + at) % 3))]
        for n, each in enumerate(baskets)
    ]


UNREADABLE = {
    "item, count": lambda b: lines(with_quantities(b, lambda item, count: (item, count))),
    "id, count, item": lambda b: lines(numbered(with_quantities(b, lambda item, count: (count, item)))),
    "item, count, price": lambda b: lines(with_quantities(b, lambda item, count: (item, count, "2.50"))),
    "kinds of row, of one length": lambda b: "".join(
        f"C,{n + 900},{n + 900}\n" + "".join(f"V,{item},1\n" for item in each) for n, each in enumerate(b)
    ),
    "kinds of row": lambda b: "".join(
        f"H,{n},2024-01-05,north\n" + "".join(f"D,{item},1\n" for item in each) for n, each in enumerate(b)
    ),
}


@pytest.mark.parametrize("form", UNREADABLE)
@pytest.mark.parametrize("items", [WORDS, list(map(str, range(100, 140)))])
@pytest.mark.parametrize("options", [{}, {"id_column": "column_1"}])
def test_what_no_option_reads_is_refused_without_advice(tmp_path, form, items, options):
    path = save(tmp_path, UNREADABLE[form](draw(items, 20)))
    with pytest.raises(rw.InputError, match="No option reads this"):
        rw.from_baskets(path, **options)
    with pytest.warns(rw.RulewoodWarning, match="No option reads this"):
        rw.from_baskets(path, sep=",")


@pytest.mark.parametrize("form", ["{0}:{1}", "{0} ({1})", "{0} x{1}", "{1}x {0}"])
def test_items_that_hold_a_quantity(tmp_path, form):
    content = lines(with_quantities(draw(WORDS, 20), lambda item, count: [form.format(item, count)]))
    with pytest.warns(rw.RulewoodWarning, match="(ends in|starts with) a quantity"):
        rw.from_baskets(save(tmp_path, content))


def test_a_total_at_the_end_of_each_basket(tmp_path):
    content = lines([[*each, f"{n}.50"] for n, each in enumerate(draw(WORDS, 20))])
    with pytest.warns(rw.RulewoodWarning, match="each row ends in a number"):
        rw.from_baskets(save(tmp_path, content))


def test_a_log_is_still_a_log_once_a_column_of_lists_is_named(tmp_path):
    path = save(tmp_path, FORMS["log with a column of lists"](draw(WORDS, 12)))
    with pytest.warns(rw.RulewoodWarning, match="transaction='order_id', item='item_name'"):
        rw.from_baskets(path, column="extras")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("order_id,product,product_category,customer_id", ("order_id", "product")),
        ("Invoice No;Description;Price", ("Invoice No", "Description")),
        ("InvoiceNo,StockCode,Description", None),
        ("order,items", None),
        ("tea,jam", None),
    ],
)
def test_a_header_may_plainly_name_a_log(tmp_path, names, expected):
    assert find_log_columns(save(tmp_path, names + "\n"), ReadOptions()) == expected
