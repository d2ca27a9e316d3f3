"""What a few rows show of their cells.

Items come back in other baskets, in other positions and in other company. Ids, counts, dates, headings and
cells that hold several items do not. `Stock.chance_of` measures that.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, chain, count, groupby, islice, pairwise, permutations, zip_longest
from operator import eq
from typing import NamedTuple

from rulewood._io.printed_lists import are_printed_lists
from rulewood._io.sniff import LINE, SEPARATORS, Row, chance_of_new_value, is_number_or_date, reach, shape

# A check fails on what a clean file would show less often than this.
UNLIKELY = 0.001
# The position of each row's last cell, where rows differ in length.
LAST = -1
# What may join a basket's items, with those last that may also be parts of names.
_JOINTS = (LINE, *"\t|;", " / ", " + ", ",", " ")
_WHOLE = re.compile(r"[0-9]{1,18}")
_MOST_COLUMNS = 40


@lru_cache(4096)
def kind(cell: str) -> str:
    """Its shape if it has digits, as "T#" or "#-#-#". All words are of the kind ""."""
    return "#" if cell.isdecimal() else "" if (own := shape(cell)) == cell else own


@lru_cache(4096)
def _form(cell: str) -> str:
    """As "A a 000a" for "Rye bread 500g"."""
    if cell.isdecimal():
        return "0" * len(cell)
    return re.sub(r"\d", "0", re.sub(r"[^\W\d]+", lambda word: "aA"[word[0][0].isupper()], cell))


def are_numbers(cells: Iterable[str]) -> bool:
    return all(map(is_number_or_date, set(cells) - {""}))


def pieces_of(cells: Iterable[str]) -> list[str]:
    """The items, even if cells hold several."""
    return list(filter(None, [piece.strip(" '\"[]{}()") for piece in re.split("[,;|\n]", "\n".join(cells))]))


class Stock:
    """Some cells that are taken for items."""

    def __init__(self, cells: Iterable[str]) -> None:
        self.cells = list(filter(None, cells))
        self.values = set(self.cells)

    def lacks(self, cells: Collection[str], view: Callable[[str], str] = str) -> bool:
        """Whether hardly any of these cells, so viewed, is like one of the stock."""
        known = self.values if view is str else set(map(view, self.values))
        return 10 * sum(view(cell) in known for cell in cells) < len(cells)

    def chance_of(self, cells: Collection[str]) -> float:
        """That one more item would be as new as each of these: in value, and in kind or form."""
        if not self.lacks(cells):
            return 1
        views = [view for view in (kind, _form) if self.lacks(cells, view)]
        chances = [chance_of_new_value(list(map(view, self.values))) for view in views]
        return chance_of_new_value(self.cells) * min(chances, default=1)

    def unlike(self, cells: Sequence[str]) -> str | None:
        """What these cells of one position do that items do not. A few words, such as colours, may pass."""
        if (chance := self.chance_of(cells)) == 1:
            return None
        n, values, own_kind = len(cells), set(cells), self.lacks(cells, kind)
        if own_kind and are_numbers(values):
            return "holds only numbers or dates" if n > 2 and chance**n < 50 * UNLIKELY else None
        if own_kind and all(map(kind, values)) and 4 * len(values) > min(n, 40):
            return "holds codes unlike the other cells" if chance ** len(values) < UNLIKELY else None
        return "never repeats" if len(values - self.values) == n and chance**n < UNLIKELY**2 else None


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
    def trimmed(self) -> list[Row]:
        """Without the empty cells at their ends."""
        return [row[:length] for row, length in zip(self.rows, self.reaches, strict=True) if length]

    def without(self, positions: Collection[int]) -> "Sample":
        rows = [row[:-1] for row in self.trimmed] if LAST in positions else list(map(list, self.rows))
        for position in sorted({*positions} - {LAST}, reverse=True):
            for row in rows:
                del row[position : position + 1]
        return Sample(rows)

    @cached_property
    def pieces(self) -> Stock:
        return Stock(self.cells if self.all_digits else pieces_of(self.cells))

    def new_words(self, row: Row) -> Row:
        """Those of its cells that do not come back here, whole or in pieces."""
        seen = {*self.cells, *self.pieces.values}
        return [cell for cell in row if cell and seen.isdisjoint([cell, *pieces_of([cell])])]

    def never_repeats(self, position: int) -> bool:
        column = self.columns[position]
        return all(column) and len(set(column)) == len(column)

    def runs(self, position: int) -> int:
        """The number of runs of equal cells, if the column is grouped so, as the ids of a log are; else 0."""
        column = self.columns[position]
        runs = sum(1 for _ in groupby(column))
        return runs if 1 < runs < len(column) and runs <= 1.05 * len(set(column)) and all(column) else 0

    @cached_property
    def ascends(self) -> bool:
        """Whether each row is in order, as programs write baskets, so that a position has its own items."""
        pairs = list(islice((pair for row in self.rows for pair in pairwise(filter(None, row))), 500))
        return all((len(a), a) < (len(b), b) for a, b in pairs) or all(a < b for a, b in pairs)

    @cached_property
    def share_items(self) -> bool:
        """Whether the columns draw on the same values."""
        counts = Counter(cell for column in self.columns for cell in set(column) if cell)
        return 4 * sum(times > 1 for times in counts.values()) >= len(counts)

    def are_like_baskets(self) -> bool:
        """Ragged rows are, unless values recur and yet keep to their columns."""
        if self.width < 2 or self.share_items or not self.is_ragged:
            return self.width > 1 and self.share_items
        apart = sum(len({*column} - {""}) for column in self.columns) == len(set(self.cells))
        seldom_recur = chance_of_new_value(self.cells) > 0.3 and len(self.cells) - len(set(self.cells)) < 8
        return not apart or seldom_recur

    def most_rows_repeat_a_value(self) -> bool:
        filled = [list(filter(None, row)) for row in self.rows]
        return 2 * sum(len(set(row)) < len(row) for row in filled) > len(filled) > 1

    def joints(self, position: int) -> list[str]:
        """Any may join the items beside an id. Elsewhere, blanks and the like are parts of names."""
        beside_ids = self.width == 2 and position == 1 and self.never_repeats(0)
        return [sep for sep in _JOINTS if beside_ids or sep in SEPARATORS]

    @cached_property
    def packed_column(self) -> Packed | None:
        """A column whose cells are printed lists, or hold a separator and pieces that recur."""
        for position, column in enumerate(self.columns if not self.all_digits else ()):
            if not (self.is_rectangle or all(column)):
                break
            cells = list(dict.fromkeys(filter(None, column)))
            lists = cells[cells[:1] == ["0"] :]  # which is what pandas calls a Series
            if lists and lists[0][-1] in "]})" and are_printed_lists(lists, None):
                return Packed(position, None)
            for sep in self.joints(position):
                if _pieces_recur(cells, sep) and (self.width == 1 or not self.share_items):
                    return Packed(position, sep)
        return None

    @cached_property
    def foreign(self) -> dict[int, str]:
        """The positions that nearly every row fills with something other than items, and what shows it."""
        n = len(self.rows)
        if self.width < 2 or n < 2:
            return {}
        full = {at: column for at, column in enumerate(self.columns) if 10 * column.count("") <= n}
        found = {at: does for at in full if (does := self.follows_the_row(at))}
        if len(found) == self.width or (self.all_digits and self.ascends):
            return found if len(found) < self.width else {}  # not so a chain: "1 2", "2 3" and "3 4"
        full |= {LAST: tuple(row[-1] for row in self.trimmed)} if self.is_ragged else {}
        numbers = {at for at, cells in full.items() if are_numbers(cells) and not self.all_digits}
        for at in (at for at in full if at not in found):
            cells = list(filter(None, full[at]))
            does = Stock(self.without([at, *found]).cells).unlike(cells)
            # Several columns of numbers would vouch for each other.
            does = does or (Stock(self.without(numbers).cells).unlike(cells) if at in numbers else None)
            # In sorted rows the rarest items may come last.
            if does and (at, does) != (LAST, "never repeats"):
                found[at] = does
        return {at: found[at] for at in full if at in found}

    def follows_the_row(self, position: int) -> str | None:
        """Whether a column is a function of its row's length or number."""
        column = self.columns[position]
        if len(column) < (8 if self.all_digits else 3) or not _WHOLE.fullmatch(column[0]):
            return None
        rests = (sum(map(bool, row[position + 1 :])) for row in self.rows)
        if all(map(eq, column, map(str, rests))) and len(set(column)) > 1:
            return "only counts the rest of its row"
        numbers = (str(number).zfill(len(column[0])) for number in count(int(column[0])))
        return "numbers the rows" if all(map(eq, column, numbers)) else None

    def columns_differ(self) -> bool:
        """Whether full columns cannot be drawn from one stock, even if each row were sorted."""
        if self.is_ragged or self.width < 2 or len(self.rows) < 5 or self.ascends:
            return False
        numeric = list(map(are_numbers, self.columns))
        if not all(numeric):
            return sum(a != b for a, b in pairwise(numeric)) > 2
        # Many columns of codes are a table whose values are items already.
        is_judged = len(self.rows) >= 20 and not (self.all_digits and self.width > 6)
        return is_judged and any(_differ(*pair) for pair in pairwise(self.columns))

    def grows_in_steps(self) -> bool:
        """Whether rows grow by several cells at a time, of which one is a number unlike the others."""
        step, n = math.gcd(*(length - self.width for length in self.reaches)), len(self.rows)
        if step < 2 or not self.is_ragged or n < 3 or (self.all_digits and self.ascends):
            return False
        cells = [cell for row in self.trimmed for cell in row[len(row) % step :]]
        strides = [Stock(cells[start::step]) for start in range(step)] if all(cells) and step < 9 else []
        for numbers, others in permutations(strides, 2):
            few = 2 * len(numbers.values) <= len(others.values) or others.lacks(numbers.values, kind)
            recur = 2 * len(numbers.values) <= len(numbers.cells) and others.lacks(numbers.values)
            chance = others.chance_of(numbers.values) ** len(numbers.cells) / 2 ** (n - 1)
            if (few or recur) and are_numbers(numbers.values) and chance < UNLIKELY:
                return True
        return False

    def kinds_of_row(self) -> list[str]:
        """A few first cells that each have their own form of row, as an order's line and its items' do."""
        tags = list(dict.fromkeys(self.columns[0]))
        if self.width < 2 or self.all_digits or not 1 < len(tags) <= 8 or self.follows_the_row(0):
            return []
        fix_the_length = len({(row[0], len(row)) for row in self.rows if row}) == len(tags)
        if not fix_the_length or len(set(map(tuple, self.rows))) <= max(9, 3 * len(tags)):
            return []
        others = set(self.without([0]).cells)
        marked = all(map(str.isupper, tags)) or any(map(is_number_or_date, others))
        differ = not self.is_rectangle or any(map(self._opens_groups, tags))
        return tags if marked and differ and others.isdisjoint(tags) else []

    def _opens_groups(self, tag: str) -> bool:
        """Whether its rows stand alone between others, and each has an id that no other row has."""
        marks, seconds = self.columns[:2]
        ids = [cell for mark, cell in zip(marks, seconds, strict=True) if mark == tag]
        rest = Stock(cell for mark, cell in zip(marks, seconds, strict=True) if mark != tag)
        apart = (tag, tag) not in pairwise(marks) and len(set(ids)) == len(ids) > 3 and rest.lacks(ids)
        return apart and len(rest.values) < len(rest.cells)

    def filler(self) -> str | None:
        """An item that fills rows up to one width, and never stands before another."""
        if self.is_ragged or self.width < 3 or len(self.rows) < 3:
            return None
        ends = (row[self.width - 2 : self.width] for row in self.rows)
        for item, times in Counter(end[0] for end in ends if end[1:] == end[:1] != []).most_common(1):
            last = all(b in (item, "") for row in self.rows for a, b in pairwise(row) if a == item)
            return item if item and times > 1 and last else None
        return None


def _pieces_recur(cells: Sequence[str], sep: str) -> bool:
    """In "milk, whole" and "milk, skim" the pieces recur too, but each keeps its position."""
    if (n_joined := sum(sep in cell for cell in cells)) < 2 or 3 * n_joined < len(cells):
        return False
    split = [[piece.strip() for piece in cell.split(sep)] for cell in cells]
    joined, pieces = [own for own in split if len(own) > 1], list(chain.from_iterable(split))
    movers = {own[0] for own in split} & {piece for own in joined for piece in own[1:]}
    if are_numbers(cells) and max(map(len, joined)) == 2:  # decimal commas
        return False
    if "".join(pieces).isdigit():
        return True
    if sep == " ":
        return len(pieces) >= 2 * len(set(pieces)) and 3 * len(movers) >= len(set(pieces))
    long = sum(len(own) > 3 for own in joined) > len(joined) / 4
    tight = all(f"{sep} " not in cell for cell in cells) and 2 * len(joined) > len(cells)
    return long or tight or (20 * len(movers) >= len(set(pieces)) and len(pieces) >= 1.2 * len(set(pieces)))


def _differ(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two equally long columns of numbers clearly differ in their ranges or common values."""
    left, right = Counter(first), Counter(second)
    in_order = sorted(left | right, key=lambda cell: (len(cell), cell))
    lead = max(map(abs, accumulate(left[value] - right[value] for value in in_order)))
    within = sum(times * (times - 1) for times in (*left.values(), *right.values())) / 2
    across = sum(times * right[value] for value, times in left.items())
    # The first is Kolmogorov and Smirnov's test, at 1 in 10,000.
    return lead > 2.2 * math.sqrt(2 * len(first)) or (within > 30 and 3 * across < within)
