import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from rulewood._columns import kinds


@pytest.mark.parametrize(
    ("column", "codes", "labels"),
    [
        (pa.array(["b", None, "a"], pa.string_view()), [1, -1, 0], ["a", "b"]),
        (pa.array([True, None, False]), [1, -1, 0], ["False", "True"]),
        (pa.array([1, np.nan, -0.0, 0, 0.1], pa.float32()), [2, -1, 0, 0, 1], ["0", "0.1", "1"]),
        (pa.array([10, 9]), [1, 0], ["9", "10"]),
        (pa.array([None, None]), [-1, -1], []),
        (pa.array([datetime.datetime(2020, 1, 2)]), [0], ["2020-01-02"]),
        (pa.DictionaryArray.from_arrays([3, 0, 2], ["b", "unused", "b", "a"]), [0, 1, 1], ["a", "b"]),
        (pa.chunked_array([pa.array([text]).dictionary_encode() for text in "ba"]), [1, 0], ["a", "b"]),
    ],
)
def test_categories_are_the_values_that_occur_in_order(column, codes, labels):
    found = kinds.categories(column, "x")
    assert (found.codes.tolist(), found.labels) == (codes, labels)


def test_a_decimal_is_the_float_that_it_prints_as():
    assert kinds.numbers(pa.array([Decimal("0.3"), Decimal("4.35")])).tolist() == [0.3, 4.35]
