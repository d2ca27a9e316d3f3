"""The shortcut for plain columns is held to the judgement of each column's distinct cells."""

import pickle
import random
import warnings

import pyarrow as pa
import pytest

import rulewood as rw
from rulewood._io import Cells, type_columns
from rulewood._io import typer as column_types
from rulewood._io.typer import PlainColumns
from tests.tables.saved import lines, save

KINDS = [
    ["1", "-20", "0", "-0", "345"],
    ["1.5", "-0.250", "1234.567", "2.5e-3"],
    ["1.234", "12.500", ".5"],
    ["1,5", "-0,250", "1234,567"],
    ["1,234", ",5"],
    ["1e3", "inf", "-inf", "1e999"],
    ["2024-01-31", "2023-12-01"],
    ["2024-01-31 10:00", "2024-01-31T10:00:07", "2024-01-31 10:00:07.25"],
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
    "5 km",
    "$5",
    "1.2.24",
    "1 234",
    "e",
    "1e",
]


class _NoShortcut(PlainColumns):
    def marks_shown(self):
        return set()

    def irregular(self):
        return list(range(len(self.kinds)))

    def typed(self, marks):
        return iter(())


def outcome(cells, decimal):
    with warnings.catch_warnings(record=True, action="always") as caught:
        table = type_columns(cells, decimal=decimal)
    return table.schema, repr(table.to_pydict()), [str(warning.message) for warning in caught]


@pytest.mark.parametrize("sep", [",", ";", "\t", None])
@pytest.mark.slow
def test_the_shortcut_changes_nothing(sep, monkeypatch):
    rng = random.Random(str(sep))
    for _ in range(40):
        columns = {}
        for name in "abcd"[: rng.randint(1, 4)]:
            pool = [
                *rng.choice(KINDS) * 4,
                *rng.choice([[], *KINDS]),
                *rng.sample(ODD, rng.choice([0, 0, 2])),
            ]
            columns[name] = pa.array(rng.choices(pool, k=8), pa.string())
        cells, decimal = Cells(pa.table(columns), str, True, sep), rng.choice([None, None, ".", ","])
        fast = outcome(cells, decimal)
        with monkeypatch.context() as patch:
            patch.setattr(column_types, "PlainColumns", _NoShortcut)
            assert outcome(cells, decimal) == fast, (columns, decimal)


def test_a_wide_table_warns_of_a_few_columns_and_counts_the_rest(tmp_path):
    rows = [[f"x{at}" for at in range(300)], *([cell] * 300 for cell in ["1.5", "NA", "2", "3"])]
    with pytest.warns(rw.RulewoodWarning) as caught:
        table = rw.read_table(save(tmp_path, lines(rows)))
    assert table["x299"].to_pylist() == [1.5, None, 2, 3]
    assert len(caught) == 21
    assert str(caught[-1].message).startswith("280 more columns have such cells: x20, x21")
    assert len(pickle.dumps(table["x7"])) < 500
