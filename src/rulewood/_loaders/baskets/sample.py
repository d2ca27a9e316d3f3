"""Statistics of a few baskets as they were read.

Items come back in other baskets, in other positions and in other company. Ids, counts, dates and cells that
hold several items do not.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, groupby, islice, pairwise, permutations, takewhile, zip_longest
from typing import NamedTuple

import numpy as np

from rulewood._io.printed_lists import are_printed_lists
from rulewood._io.sniff import (
    LINE,
    SEPARATORS,
    Row,
    chance_of_new_value,
    is_number,
    is_number_or_date,
    reach,
    shape,
)

# What may join a basket's items beside its id. Elsewhere the last few are parts of names.
JOINTS = (*SEPARATORS, LINE, " / ", " + ", " ")
_MOST_COLUMNS = 40
# As in tea:2, tea*2, tea x2, tea (2), tea[2] and 2x tea.
_COUNTED_ITEM = re.compile(r"(.+?)(?:[:*]| [x×] ?| ?[(\[])[-\d.,]+[)\]]?|\d+ ?[x×*] (.+)")


class Packed(NamedTuple):
    """The column at `position` joins a basket's items by `sep`, which is None for printed lists."""

    position: int
    sep: str | None


class Sample:
    """Rows of cells, of which an empty one is no item."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.reaches = list(map(reach, rows))
        self.width = max(self.reaches, default=0)
        self.is_rectangle = all(len(row) >= self.width for row in rows)
        self.is_ragged = self.reaches.count(self.width) < 0.9 * len(rows)
        self.columns = list(islice(zip_longest(*rows, fillvalue=""), min(self.width, _MOST_COLUMNS)))
        self.cells = list(filter(None, chain.from_iterable(rows)))
        self.all_digits = "".join(self.cells).isdecimal()

    @cached_property
    def pieces(self) -> list[str]:
        """The items, even if cells hold several."""
        return self.cells if self.all_digits else _pieces("\n".join(self.cells))

    def new_words(self, row: Row) -> Row:
        """Those of its cells that do not come back here, whole or in pieces."""
        seen = {*self.cells, *self.pieces}
        return [cell for cell in row if cell and seen.isdisjoint([cell, *_pieces(cell)])]

    def others(self, position: int) -> list[str]:
        return [cell for row in self.rows for cell in row[:position] + row[position + 1 :] if cell]

    def never_repeats(self, position: int) -> bool:
        column = self.columns[position]
        return all(column) and len(set(column)) == len(column)

    def runs(self, position: int) -> int:
        """The number of runs of equal cells, if the column is grouped so, as the ids of a log are; else 0."""
        column = self.columns[position]
        runs = sum(1 for _ in groupby(column))
        return runs if 1 < runs < len(column) and runs <= 1.05 * len(set(column)) else 0

    def has_grouped_ids(self) -> bool:
        """Whether a column that holds no dates or amounts puts the rows in short runs."""
        return any(
            10 * self.runs(at) > len(self.rows) and (cells[0].isdigit() or not is_number_or_date(cells[0]))
            for at, cells in enumerate(self.columns)
        )

    @cached_property
    def share_items(self) -> bool:
        """Whether the columns draw on the same values."""
        counts = Counter(cell for column in self.columns for cell in set(column) if cell)
        return 4 * sum(count > 1 for count in counts.values()) >= len(counts)

    @cached_property
    def ascends(self) -> bool:
        """Whether each row is whole numbers in order, as programs write baskets."""
        return self.all_digits and all(
            (len(a), a) < (len(b), b) for row in self.rows for a, b in pairwise(filter(None, row))
        )

    def are_like_baskets(self) -> bool:
        """Ragged rows are, unless values recur and yet keep to their columns."""
        if self.width < 2 or self.share_items or not self.is_ragged:
            return self.width > 1 and self.share_items
        apart = sum(len({*column} - {""}) for column in self.columns) == len(set(self.cells))
        return not apart or chance_of_new_value(self.cells) > 0.3

    def most_rows_repeat_a_value(self) -> bool:
        filled = [list(filter(None, row)) for row in self.rows]
        return 2 * sum(len(set(row)) < len(row) for row in filled) > len(filled) > 1

    @cached_property
    def packed_column(self) -> Packed | None:
        """A column whose cells are printed lists, or hold a separator and pieces that recur."""
        for position, column in enumerate(self.columns if not self.all_digits else ()):
            if not (self.is_rectangle or all(column)):
                break
            cells = list(dict.fromkeys(filter(None, column)))
            if cells and cells[0][-1] in "]})" and are_printed_lists(cells, None):
                return Packed(position, None)
            beside_ids = self.width == 2 and position == 1 and self.never_repeats(0)
            for sep in JOINTS if beside_ids else SEPARATORS:
                if _pieces_recur(cells, sep) and (self.width == 1 or not self.share_items):
                    return Packed(position, sep)
        return None

    def unlike_items(self, position: int) -> str | None:
        """What the column does that items do not, as in "never repeats"."""
        column, n = self.columns[position], len(self.rows)
        if n < 2 or column.count("") > n // 10:
            return None
        if self.counts_the_rest(position):
            return "only counts the rest of its row"
        other_kind = None if self.all_digits else self._other_kind(position)
        if self.never_repeats(position) and (other_kind or self._are_ids(position)):
            return "never repeats"
        return other_kind

    def counts_the_rest(self, position: int) -> bool:
        column = self.columns[position]
        rests = (str(sum(map(bool, row[position + 1 :]))) for row in self.rows)
        enough = len(column) > (7 if self.all_digits else 3) and len({*column} - {""}) > 1
        return enough and all(cell == rest for cell, rest in zip(column, rests, strict=True))

    def _other_kind(self, position: int) -> str | None:
        column, n = self.columns[position], len(self.rows)
        values = set(column) - {""}
        numbers, shapes = all(map(is_number_or_date, values)), set(map(shape, values))
        if not numbers and not (len(shapes) == 1 and "#" in min(shapes)):
            return None
        others = self.others(position)
        own_shape = shapes.isdisjoint(map(shape, set(others)))
        if numbers:
            among_words = 2 * sum(map(is_number_or_date, others)) < len(others)
            # Codes such as 250.1 are items where ragged rows are made of them.
            measured = not all(map(str.isdigit, values)) and (among_words or own_shape or not self.is_ragged)
            if measured or (n > 2 and (among_words or _counts_up(column))):
                return "holds only numbers or dates"
        recurring = 2 * len(set(others)) <= len(others) + 2
        if len(shapes) == 1 and own_shape and recurring and n > 2 and 4 * len(values) > min(n, 40):
            return "holds codes unlike the other cells"
        return None

    def _are_ids(self, position: int) -> bool:
        """For a column that never repeats."""
        column, others, n = self.columns[position], self.others(position), len(self.rows)
        # Rows such as "1 2", "2 3" and "3 4" are a chain of items, not numbered baskets.
        if n > 7 and not all(a[1:2] == b[:1] for a, b in pairwise(self.rows)):
            longer = max(map(len, others), default=0) < min(map(len, column))
            if longer or _counts_up(column):
                return True
        # If it held items, this many new ones in a row would be a great coincidence.
        unlikely = n >= (20 if self.all_digits else 12) and chance_of_new_value(others) ** n < 1e-9
        return unlikely and set(others).isdisjoint(column)

    def kinds_of_row(self) -> list[str]:
        """A few first cells that each have their own form of row, as an order's line and its items' do."""
        if self.width < 2 or self.all_digits or self.counts_the_rest(0):
            return []
        tags = list(dict.fromkeys(self.columns[0]))
        fixed = len({(row[0], len(row)) for row in self.rows if row}) == len(tags) <= 8
        if not fixed or len(set(map(tuple, self.rows))) <= max(9, 3 * len(tags)):
            return []
        if self.is_rectangle and not any(map(self._opens_groups, tags)):
            return []
        others = set(self.others(0))
        marked = all(map(str.isupper, tags)) or any(map(is_number_or_date, others))
        return tags if marked and others.isdisjoint(tags) else []

    def _opens_groups(self, tag: str) -> bool:
        """Whether its rows stand alone between others, and each has an id that no other row has."""
        marks, seconds = self.columns[:2]
        ids = [cell for mark, cell in zip(marks, seconds, strict=True) if mark == tag]
        rest = [cell for mark, cell in zip(marks, seconds, strict=True) if mark != tag]
        apart = (tag, tag) not in pairwise(marks) and len(set(ids) - set(rest)) == len(ids) > 3
        return apart and len(set(rest)) < len(rest)

    def has_quantities(self) -> bool:
        """Whether rows grow by two or three cells at a time, of which one is a number unlike the others."""
        for step in (2, 3) if self.is_ragged and len(self.rows) > (4 if self.all_digits else 2) else ():
            if len({length % step for length in self.reaches}) > 1 or self.ascends:
                continue
            rows = (row[length % step : length] for row, length in zip(self.rows, self.reaches, strict=True))
            cells = list(chain.from_iterable(rows))
            for numbers, others in permutations((set(cells[start::step]) for start in range(step)), 2):
                few = 2 * len(numbers) <= len(cells) / step or not any(map(is_number, others))
                fewer = len(self.rows) >= 20 and 2 * len(numbers) <= len(others)
                if all(cells) and all(map(is_number, numbers)) and (fewer or (few and not numbers & others)):
                    return True
        return False

    def odd_endings(self) -> str | None:
        """What ragged rows, or their items, end in that is no part of an item."""
        counted = list(filter(None, takewhile(bool, map(_COUNTED_ITEM.fullmatch, self.cells))))
        names = {item[1] or item[2] for item in counted}
        if len(counted) == len(self.cells) and len(names) < len(set(self.cells)):
            where = "ends in" if counted[0][1] else "starts with"
            return f"an item such as {self.cells[0]!r:.60} {where} a quantity."
        rows = [row[:length] for row, length in zip(self.rows, self.reaches, strict=True) if length]
        last = {row[-1] for row in rows}
        if self.all_digits or len(last) < 3 or not all(map(is_number_or_date, last)):
            return None
        among_words = not any(is_number_or_date(cell) for row in rows for cell in row[:-1])
        return "each row ends in a number or a date, which is read as an item." if among_words else None

    def may_be_log(self, transaction: int, item: int, *, named: bool) -> bool:
        """In a log an id comes back, but seldom with the same item."""
        ids, items = self.columns[transaction], self.columns[item]
        n_ids, n = len(set(ids)), len(ids)
        recur = self.runs(transaction) or 3 < n_ids < n or n_ids == n >= 100 or n_ids < n < 8
        fits = recur and len(set(zip(ids, items, strict=True))) > 0.6 * n
        return bool(named or fits) and not Sample([[cell] for cell in items]).packed_column

    def is_integer_log(self) -> bool:
        """A few full columns of integers, of which one is grouped, or two that have little in common."""
        if not (
            self.all_digits and 1 < self.width < 7 and len(self.rows) > 3 and all(map(all, self.columns))
        ):
            return False
        if self.ascends and self.share_items:
            return False
        if any(self.runs(position) > (1 if self.width == 2 else 3) for position in range(self.width)):
            return True
        if len(self.rows) < 20 or max(map(len, self.cells)) > 18:
            return False
        first, second = (list(map(int, column)) for column in self.columns[:2])
        # Sorted rows differ by column anyway, but their columns overlap.
        return self.width == 2 and max(first) < min(second) if self.ascends else _differ(first, second)

    def is_coded_table(self) -> bool:
        """Columns of few values each, which reuse the same codes: as items, those would be merged."""
        if self.is_ragged or len(self.rows) < 10 or self.width < 4 or not self.most_rows_repeat_a_value():
            return False
        return 2 * sum(len(set(column)) for column in self.columns) < len(set(self.cells)) * len(self.columns)

    def filler(self) -> str | None:
        """An item that fills rows up to one width, and never stands before another."""
        if self.is_ragged or self.width < 3 or len(self.rows) < 3:
            return None
        ends = (row[self.width - 2 : self.width] for row in self.rows)
        for item, times in Counter(end[0] for end in ends if end[1:] == end[:1] != []).most_common(1):
            last = all(b in (item, "") for row in self.rows for a, b in pairwise(row) if a == item)
            return item if item and times > 1 and last else None
        return None


def _pieces(text: str) -> list[str]:
    lines = text.replace(",", "\n").replace(";", "\n").replace("|", "\n").split("\n")
    return list(filter(None, [piece.strip(" '\"[]{}()") for piece in lines]))


def _counts_up(column: Sequence[str]) -> bool:
    return all(
        above.isdecimal() and below.isdecimal() and len(above + below) < 38 and int(above) + 1 == int(below)
        for above, below in pairwise(column)
    )


def _pieces_recur(cells: Sequence[str], sep: str) -> bool:
    """In "milk, whole" and "milk, skim" the pieces recur too, but each keeps its position."""
    if (n_joined := sum(sep in cell for cell in cells)) < 2 or 3 * n_joined < len(cells):
        return False
    split = [[piece.strip() for piece in cell.split(sep)] for cell in cells]
    joined, pieces = [own for own in split if len(own) > 1], list(chain.from_iterable(split))
    movers = {own[0] for own in split} & {piece for own in joined for piece in own[1:]}
    if sep == " ":
        numbers = "".join(pieces).isdigit()
        return numbers or (len(pieces) >= 2 * len(set(pieces)) and 3 * len(movers) >= len(set(pieces)))
    if all(map(is_number_or_date, cells)) and max(map(len, joined)) == 2:  # decimal commas
        return False
    long = sum(len(own) > 3 for own in joined) > len(joined) / 4
    tight = all(f"{sep} " not in cell for cell in cells) and len(joined) > 0.8 * len(cells)
    return long or tight or (20 * len(movers) >= len(set(pieces)) and len(pieces) >= 1.2 * len(set(pieces)))


def _differ(first: list[int], second: list[int]) -> bool:
    """Whether two equally long columns clearly differ in their ranges or in their common values."""
    ranks = np.searchsorted(np.sort(first), first + second), np.searchsorted(np.sort(second), first + second)
    if np.abs(ranks[0] - ranks[1]).max() > 2.2 * math.sqrt(
        2 * len(first)
    ):  # Kolmogorov-Smirnov, at 1 in 10,000
        return True
    left, right = Counter(first), Counter(second)
    within = sum(count * (count - 1) for count in (*left.values(), *right.values())) / 2
    across = sum(count * right[value] for value, count in left.items())
    return within > 30 and 3 * across < within
