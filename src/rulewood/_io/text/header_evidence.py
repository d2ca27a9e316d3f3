"""Whether a row reads as column names or as data, judged by the rows below it."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise

from rulewood._io.inference.spellings import NO_VALUE

Row = list[str]

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_DATE = re.compile(r"\d{1,4}[-./]\d\d?[-./]\d{1,4}(?:[T ].*)?|\d\d?:\d\d.*")
_NO_VALUE = re.compile(rf"{NO_VALUE}|\?|nan|NaN|")
# A wide table is judged by this many columns at each end.
_COLUMNS_AT_EACH_END = 30


@dataclass(frozen=True)
class Evidence:
    """`alike` counts the cells that are like those below them, and `unlike` those that stand out.

    `chance` estimates how likely a row of data is to stand out so much.
    """

    alike: int
    unlike: int
    chance: float

    @property
    def of_names(self) -> bool:
        return self.chance < 0.01

    @property
    def of_data(self) -> bool:
        return self.alike > self.unlike and self.chance > 0


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_number_or_date(cell: str) -> bool:
    return is_number(cell) or _DATE.fullmatch(cell) is not None


def chance_of_new_value(values: Sequence[str]) -> float:
    """The Good-Turing estimate that one more value is none of these."""
    once = sum(count == 1 for count in Counter(values).values())
    return (once + 1) / (len(values) + 1)


def ascend(cells: Sequence[str]) -> bool:
    """Whether these are two or more rising numbers, as those that name columns are."""
    return len(cells) > 1 and all(a < b for a, b in pairwise(map(_value, cells)))


def weigh(row: Row, body: Sequence[Row]) -> Evidence:
    if _numbers_its_columns(list(dropwhile(lambda cell: not is_number(cell), filter(None, row)))):
        return Evidence(0, len(row), 0)
    # Files joined end to end repeat their header, perhaps after a byte-order mark.
    body = [below for below in body if [below[0].lstrip("\ufeff"), *below[1:]] != row]
    positions = range(len(row))
    alike, unlike, chance = 0, 0, 1.0
    for position in {*positions[:_COLUMNS_AT_EACH_END], *positions[-_COLUMNS_AT_EACH_END:]}:
        cell = row[position]
        column = [below[position] for below in body if position < len(below)]
        column = [value for value in column if not _NO_VALUE.fullmatch(value)]
        if not column or _NO_VALUE.fullmatch(cell):
            continue
        if _is_alike(cell, column):
            alike += 1
        elif not is_number_or_date(cell) and sum(map(is_number_or_date, column)) > 0.8 * len(column):
            unlike, chance = unlike + 1, 0
        elif (new := chance_of_new_value(column)) < 0.3:
            unlike, chance = unlike + 1, chance * new
    return Evidence(alike, unlike, chance)


def _numbers_its_columns(numbers: list[str]) -> bool:
    """As in pandas' "0,1", or "1,2,3", or years, to the end of the row."""
    first = 0 if numbers[:1] == ["0"] else 1
    counting = len(numbers) > first + 1 and numbers == list(map(str, range(first, first + len(numbers))))
    return counting or (ascend(numbers) and all(re.fullmatch(r"(?:19|20)\d\d", year) for year in numbers))


def _is_alike(cell: str, column: list[str]) -> bool:
    if cell in column:
        return True
    if not is_number(cell):
        own = shape(cell)
        return own != cell and 2 * sum(shape(value) == own for value in column) > len(column)
    values = [value for value in map(_value, filter(is_number, column)) if math.isfinite(value)]
    if not values:
        return False
    reach = 3 * (max(values) - min(values))
    fractions = "." in cell and any("." in value for value in column)
    return fractions or min(values) - reach <= _value(cell) <= max(values) + reach or _as_long(cell, column)


def _as_long(cell: str, column: list[str]) -> bool:
    """The first of ids in order may lie outside the range of the few below it."""
    return len(set(column)) == 1 and len(cell) == len(column[0]) > 2


def shape(cell: str) -> str:
    """The cell with # for each run of digits."""
    return re.sub(r"\d+", "#", cell)


def _value(number: str) -> float:
    try:
        return float(number.replace(",", "."))
    except ValueError:
        return math.nan
