import bz2
import json

import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._io.printed_lists import parse_list
from tests.fuzz.mutations import mutated, run_cases
from tests.tables.test_formats import ARFF

pytestmark = pytest.mark.filterwarnings("ignore::rulewood.RulewoodWarning")

CSV = b"id,items\n1,\"['a', 'b']\"\n2,['c']\n3,\"['a', 'c']\"\n"
ROWS = [{"id": 1, "items": ["a", None], "day": "2024-01-31"}, {"id": 2.5, "items": [], "x": {"y": [1]}}]
FILES = {
    "a.arff": ARFF.encode(),
    "a.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS * 2).encode(),
    "a.txt": b"@CONVERTED_FROM_TEXT\n@ITEM=1=tea\n@ITEM=2=jam\n1 2:9:4 5\n2:1:1\n",
    "a.csv": CSV,
    "a.csv.bz2": bz2.compress(CSV),
    "a.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
}
WORDS = [
    "a",
    "b",
    "tea",
    "1",
    "2",
    "0",
    "007",
    "1.5",
    "²",
    "nan",
    "id",
    "items",
    "item",
    "2024-01-31",
    "5 km",
    "é",
]
MARKS = [*",,,,\n\n\n\n;| \t\"'[]{}():#@-\r", "\\", "\\ud800", ", "]
BASKET_OPTIONS = {
    "column": ["items", "column_1", "column_2"],
    "item_sep": [",", "|", " "],
    "id_column": ["id", "column_1"],
    "keep_blank": [True],
    "drop_items": ["a"],
}
FILE_OPTIONS = {"header": [True, False], "skip_rows": [1], "sep": [",", " ", "\n"]}


def outcome(path, rng):
    read = rng.choice([rw.read_table, rw.from_onehot, rw.from_table, *[rw.from_baskets] * 3])
    choices = FILE_OPTIONS | (BASKET_OPTIONS if read is rw.from_baskets else {})
    try:
        found = read(
            path, **{name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.15}
        )
    except rw.InputError:
        return "refused"
    if read is rw.read_table:
        found.validate(full=True)
    else:
        assert len(found.ids) == len(found)
    return "read"


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_refused_or_read(tmp_path, name):
    def check(rng):
        (tmp_path / name).write_bytes(mutated(FILES[name], rng) if rng.random() < 0.9 else FILES[name])
        return outcome(tmp_path / name, rng)

    assert run_cases(check, 100) == {"refused", "read"}


def test_any_text_is_refused_or_read(tmp_path):
    def check(rng):
        words, marks = (
            rng.sample(WORDS, rng.randint(1, 6)),
            [",", "\n", *rng.sample(MARKS, rng.randint(0, 4))],
        )
        parts = (rng.choice(["", *words]) + rng.choice(marks) for _ in range(rng.randrange(30)))
        (tmp_path / "a.csv").write_bytes("".join(parts).encode())
        return outcome(tmp_path / "a.csv", rng)

    assert run_cases(check, 400) == {"refused", "read"}


def test_any_list_is_read_back_from_how_it_prints():
    def check(rng):
        items = [
            "".join(rng.choices([*WORDS, *MARKS, "\U0001f95b", "\x07"], k=3)) for _ in range(rng.randrange(4))
        ]
        for printed in (str(items), str(tuple(items)), json.dumps(items)):
            assert parse_list(printed, None) == items

    run_cases(check, 300)
