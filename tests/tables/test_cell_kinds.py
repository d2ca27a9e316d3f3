"""The kernel's kinds of cell are held to regular expressions and to Python, and batches to the whole."""

import pickle
import random
import warnings
from collections import Counter
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._io import Cells, ReadOptions, spellings, type_columns
from rulewood._io.cells import Numbered
from rulewood._io.column_types import Survey, read_numbers
from rulewood._io.numbering import clean_text
from rulewood._kernels.text.tokenize import tally
from tests.tables.saved import lines, save

KINDS = [
    ["1", "-20", "0", "-0", "345"],
    ["1.5", "-0.250", "1234.567", "2.5e-3"],
    ["1.234", "12.500", ".5"],
    ["1,5", "-0,250", "1234,567"],
    ["1,234", ",5", "$3"],
    ["1e3", "inf", "-inf", "1e999"],
    ["2024-01-31", "2023-12-01"],
    ["2024-01-31 10:00", "2024-01-31T10:00:07", "2024-01-31 10:00:07.25"],
    ["1/2/2024", "1/13/2024 9:00"],
    ["tea", "g12", "thé", "0/1", "10-20"],
    ["NA", "null", "-"],
    ["?", None],
]
ODD = [
    "nan",
    "007",
    "1.",
    "+1",
    "9" * 19,
    "2024-02-30",
    "2024-01-31 25:00",
    "$5",
    "1.2.24",
    "1 234",
    " 2",
    "1e",
]


def test_plain_numbers_are_judged_as_spelled_ones():
    rng = random.Random(0)
    cells = pa.array(
        "".join(rng.choices("00112233456789...,,--e/:é", k=rng.randint(1, 8))) for _ in range(20_000)
    )
    kinds = spellings.plain_kinds(cells)
    plain = kinds & spellings.NUMBER > 0
    assert 3_000 < plain.sum() < 15_000
    expected = spellings._number_kinds(cells.filter(plain))
    # With an exponent, 1.234e5 is no number in the thousands.
    sure = (expected & spellings.FLOAT == 0) | (expected & spellings.NUMBER != spellings.NUMBER)
    assert kinds[plain][sure].tolist() == expected[sure].tolist()


def test_words_are_nothing_else():
    rng = random.Random(0)
    parts = [*"nNaAi1 -$/.é", "inf", "ull", "one", "Jan ", "USD", "kr", "2024", "3, ", "t"]
    cells = pa.array("".join(rng.choices(parts, k=rng.randint(1, 4))) for _ in range(20_000))
    words = cells.filter(spellings.plain_kinds(cells) == spellings.WORD)
    assert len(words) > 2_000
    assert words == clean_text(words)
    assert not spellings.fit(words, f"{spellings.NO_VALUE}|(?i:nan)").any()
    words = words.filter(spellings.fit(words, spellings._MAY_BE_VALUE))
    assert not (spellings._number_kinds(words) | spellings._date_kinds(words, spellings.DATE_FORMATS)).any()


@pytest.mark.parametrize("mark", ["", ".", ","])
def test_short_numbers_are_those_of_python(mark):
    rng = random.Random(0)

    def digits():
        return "".join(rng.choices("0123456789", k=rng.randint(1, 7)))

    cells = [rng.choice(["", "-"]) + digits() + mark + digits() for _ in range(5_000)]
    kind, parse = (pa.float64(), float) if mark else (pa.int64(), int)
    found = spellings.short_numbers(pa.array(["x", None, *cells])[1:], kind)
    assert found.to_pylist() == [None, *(parse(cell.replace(",", ".")) for cell in cells)]
    for other in ("1e3", "nan", "1" * 16):
        assert spellings.short_numbers(pa.array(["1", other]), kind) is None


def test_plain_dates_are_those_that_exist():
    rng = random.Random(0)
    for _ in range(3_000):
        text = (
            f"{rng.choice([0, 999, 1900, 2000, 2023, 2024]):04}-{rng.randrange(14):02}-{rng.randint(27, 32)}"
        )
        text += rng.choice(["", f" {rng.randint(22, 24)}:{rng.randint(58, 60)}", "T10:00:60", "T10:00:07.25"])
        text += rng.choice(["", "Z", "+01", "-0130", "+01:30", "+25:00"]) * (len(text) > 10)
        kind = spellings.plain_kinds(pa.array([text]))[0]
        try:
            time = datetime.fromisoformat(text.replace("24:", "25:"))
        except ValueError:
            assert kind == spellings.OTHER, text
        else:
            assert kind & (spellings.DATE | spellings.ZONE) == spellings.DATE | spellings.ZONE * bool(
                time.tzinfo
            )
            assert pa.array([text]).cast(pa.timestamp("us", time.tzinfo and "UTC"))[0].as_py() == time


def test_the_tally_counts_each_column():
    codes = np.random.default_rng(0).integers(6, size=(40, 7), dtype=np.int32)
    expected = [
        (7 * at + row.index(code), n)
        for at, row in enumerate(codes.tolist())
        for code, n in Counter(row).items()
    ]
    assert list(zip(*tally(codes.ravel(), 7, 6), strict=True)) == expected


def outcome(read):
    with warnings.catch_warnings(record=True, action="always") as caught:
        table = read()
    return table.schema, repr(table.to_pydict()), [str(warning.message) for warning in caught]


@pytest.mark.parametrize("sep", [",", ";", None])
def test_batches_get_the_types_of_the_whole(sep):
    rng, options = random.Random(str(sep)), ReadOptions()
    pools = [
        [*rng.choice(KINDS) * 4, *rng.choice([[], *KINDS]), *rng.sample(ODD, at % 3)] for at in range(60)
    ]
    table = pa.table(
        {str(at): pa.array(rng.choices(pool, k=9), pa.string()) for at, pool in enumerate(pools)}
    )
    parts = [Cells(table[top : top + 3], Numbered("line", top), True, sep) for top in (0, 3, 6)]

    def in_batches():
        types = sum((Survey.of(part, options) for part in parts), Survey()).types()
        return pa.concat_tables(types.convert(part.table) for part in parts)

    whole = outcome(lambda: type_columns(Cells(table, Numbered("line", 0), True, sep), options))
    assert outcome(in_batches) == whole
    assert len(set(whole[0].types)) > 3


def test_numbers_in_one_pass_hold_to_one_mark():
    def read(*batches):
        parts = [
            read_numbers(Cells(pa.table({"x": each}), str, True, ";"), ReadOptions()) for each in batches
        ]
        sum((survey for _, survey in parts), Survey()).check_numbers()
        return np.concatenate([values for values, _ in parts]).tolist()

    assert read(["1.234", "007"], ["$2.5"]) == [1.234, 7, 2.5]
    for batches, message in [
        ((["1.234"], ["2,5"]), "'1.234' .* may be a fraction"),
        ((["1,234"], ["2"]), "'1,234' .* may be a fraction"),
        ((["1.5"], ["2,5"]), "'2,5' .* decimal comma, but '1.5'"),
        ((["$1"], ["2 €"]), "mixes currencies"),
        ((["1", "3 kg"],), "'3 kg' .* is not a number"),
    ]:
        with pytest.raises(rw.InputError, match=message):
            read(*batches)


def test_a_wide_table_warns_of_a_few_columns_and_counts_the_rest(tmp_path):
    rows = [[f"x{at}" for at in range(300)], *([cell] * 300 for cell in ["1.5", "NA", "2", "3"])]
    with pytest.warns(rw.RulewoodWarning) as caught:
        table = rw.read_table(save(tmp_path, lines(rows)))
    assert table["x299"].to_pylist() == [1.5, None, 2, 3]
    assert len(caught) == 21
    assert str(caught[-1].message).startswith("280 more columns have such cells: x20, x21")
    assert len(pickle.dumps(table["x7"])) < 500
