import datetime
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from rulewood._io.numbering import Numbering, distinct, recoded, values_of

KINDS = {
    "sorted": lambda numbers: np.sort(numbers - 500).tolist(),
    "sorted at first": lambda numbers: [*sorted(numbers[:3000].tolist()), *numbers[3000:].tolist()],
    "spaced": lambda numbers: (numbers << 50).tolist(),
    "floats": lambda numbers: (numbers / 8).tolist(),
    "texts": lambda numbers: ["x" * (n % 19) + str(n % 97) * (n % 3) + "\0" * (n % 2) for n in numbers],
    "with nulls": lambda numbers: [None if n % 5 == 0 else f"order {n}" for n in numbers],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_values", [1, 40, 5000])
def test_numbers_values_in_order_of_first_appearance(kind, n_values):
    rng = np.random.default_rng(n_values)
    values = KINDS[kind](rng.integers(1, n_values + 1, 9000))
    known = {}
    expected = [-1 if value is None else known.setdefault(value, len(known)) for value in values]
    column, numbering = pa.array(values), Numbering()
    edges = [0, 0, *sorted(rng.integers(9000, size=6)), 9000]
    batches = [numbering.add(column[start:stop]) for start, stop in pairwise(edges)]
    assert recoded(batches, None).tolist() == expected
    assert numbering.values().to_pylist() == list(known)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([True, False, None, True]),
        pa.array([255, 1, None, 255], pa.uint8()),
        pa.array([2**64 - 1, 1, None, 2**64 - 1], pa.uint64()),
        pa.array([datetime.date(2024, 1, day) for day in (2, 1, 2)]),
        pa.array([Decimal("1.5"), Decimal("2.0"), Decimal("1.5")]),
        pa.array([b"\xff\0", b"ab", b"\xff\0"], pa.binary(2)),
        pa.array(["", "", "a"]).slice(1),
        pa.array(["b", "a", None, "b"]).dictionary_encode(),
    ],
    ids=lambda column: str(column.type),
)
def test_any_plain_type(column):
    values, codes = distinct(column)
    assert len(values) == 2
    assert values_of(values, codes).to_pylist() == column.to_pylist()


def test_long_numbers_that_differ_in_one_character_stay_apart():
    others = "0123456789-./:,;=*ú"
    texts = [
        "0" * at + other + "0" * (n - at) for n in range(6, 17) for at in range(n + 1) for other in others
    ]
    values, codes = distinct(pa.array(texts * 2))
    assert values.to_pylist() == list(dict.fromkeys(texts))
    assert values_of(values, codes).to_pylist() == texts * 2


def test_unused_dictionary_values_get_no_number():
    values, codes = distinct(pa.DictionaryArray.from_arrays([2, 0, 2], ["a", "unused", "c"]))
    assert (values.to_pylist(), codes.tolist()) == (["a", "c"], [1, 0, 1])


def test_settling_merges_what_cleaning_makes_equal():
    numbering = Numbering()
    batches = [numbering.add(pa.array(batch)) for batch in ([7, 8], [" 7", "007", " ", "the\u0301", "thé"])]
    values, new = numbering.settle()
    assert values.to_pylist() == ["7", "8", "007", "thé"]
    assert recoded(batches, new).tolist() == [0, 1, 0, 2, -1, 3, 3]
