"""General checks of the first baskets as they were read: do these cells behave as items do?

Items come back in other baskets, in other positions and in other company. Ids, counts, dates and cells
that hold several items do not.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, groupby, islice, pairwise, zip_longest
from typing import NamedTuple

from rulewood._io.printed_lists import are_printed_lists
from rulewood._io.sniff import Row, chance_of_new_value, is_number_or_date, reach, shape

_MOST_COLUMNS = 40
_ID_AND_ITEM = re.compile(r"([A-Za-z]{0,12}\d+)(?::.*(?=:))? ?([,;|\t: ])\s*(.+)")


class Packed(NamedTuple):
    """The column at `position` joins a basket's items by `sep`, in brackets if `printed`."""

    position: int
    sep: str
    printed: bool = False


class Sample:
    """Some rows of a file, without its header."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows
        self.reaches = list(map(reach, rows))
        self.width = max(self.reaches, default=0)
        self.is_rectangle = all(len(row) >= self.width for row in rows)
        self.is_ragged = self.reaches.count(self.width) < 0.9 * len(rows)
        self.columns = list(islice(zip_longest(*rows, fillvalue=""), min(self.width, _MOST_COLUMNS)))

    @cached_property
    def cells(self) -> list[str]:
        return list(filter(None, chain.from_iterable(self.rows)))

    @cached_property
    def all_digits(self) -> bool:
        return "".join(self.cells).isdecimal()

    @cached_property
    def pieces(self) -> list[str]:
        """The items, even if cells hold several."""
        return self.cells if self.all_digits else _pieces("\n".join(self.cells))

    def is_new(self, row: Row) -> bool:
        return len(self.new_words(row)) == sum(map(bool, row))

    def new_words(self, row: Row) -> Row:
        """Those of its cells that do not come back here, whole or in pieces."""
        seen = {*self.cells, *self.pieces}
        return [cell for cell in row if cell and seen.isdisjoint([cell, *_pieces(cell)])]

    def chance_of(self, row: Row) -> float:
        """How likely a basket is to hold nothing but new items, as many as `row` has."""
        return chance_of_new_value(self.pieces) ** len(set(row) - {""})

    @cached_property
    def packed_column(self) -> Packed | None:
        """A column whose cells are printed lists, or hold a separator and pieces that recur."""
        for position, column in enumerate(self.columns if self.is_rectangle and not self.all_digits else ()):
            cells = list(dict.fromkeys(filter(None, column)))
            if cells and cells[0][-1] in "]})" and are_printed_lists(cells, None):
                return Packed(position, ",", printed=True)
            # Spaces are part of most names, so they count only beside ids.
            for sep in ",;|\t" + " " * (self.width == 2 and position == 1 and self.never_repeats(0)):
                if _pieces_recur(cells, sep) and (self.width == 1 or not self.share_items(range(self.width))):
                    return Packed(position, sep)
        return None

    def bracketed_from(self) -> int | None:
        """The position from which rows are printed lists that were split at their commas."""
        first = self.rows[0] if self.rows and not self.all_digits else []
        start = next((at for at, cell in enumerate(first) if re.match(r"(?:c|\w*set\()?[\[{(]", cell)), None)
        if start is None or not are_printed_lists(
            [",".join(row[start:]).rstrip(",") for row in self.rows], ","
        ):
            return None
        return start

    def after_joined_id(self) -> str | None:
        """What stands between an id and the first item, if the two share a cell, as in "T1: tea"."""
        parts = [_ID_AND_ITEM.match(row[0]) for row in self.rows[1:50] if not self.all_digits]
        found = [part for part in parts if part]
        if len(found) < max(2, len(parts)) or len({part[1] for part in found}) < len(found):
            return None
        return None if set(self.others(0)).isdisjoint(part[3] for part in found) else found[0][2]

    def never_repeats(self, position: int) -> bool:
        column = self.columns[position]
        return all(column) and len(set(column)) == len(column)

    def non_item_columns(self) -> dict[int, str]:
        """What each such column does, as in "column 1 never repeats"."""
        positions = range(len(self.columns)) if self.is_rectangle and not self.all_digits else range(3)
        found = {at: self._what_it_does(at) for at in positions if at < self.width > 1}
        return {position: what for position, what in found.items() if what}

    def _what_it_does(self, position: int) -> str | None:
        column, n = self.columns[position], len(self.rows)
        filled = set(column) - {""}
        if n < 2 or column.count("") > n // 10:
            return None
        counts = (
            cell == str(sum(map(bool, row[position + 1 :])))
            for cell, row in zip(column, self.rows, strict=True)
        )
        if n > 3 and len(filled) > 1 and (n > 7 or not self.all_digits) and all(counts):
            return "only counts the rest of its row"
        if self.all_digits:
            # Rows such as "1 2", "2 3" and "3 4" are a chain of items, not numbered baskets.
            chained = all(above[1:2] == below[:1] for above, below in pairwise(self.rows))
            numbered = n > 7 and not chained and (_counts_up(column) or self._longer_than_items(position))
            return "never repeats" if numbered or self._holds_ids(position, least_rows=20) else None
        others = self.others(position)
        if all(map(is_number_or_date, filled)):
            among_words = 2 * sum(map(is_number_or_date, others)) < len(others)
            # Codes such as 250.1 are items where ragged rows are made of them.
            like_others = self.is_ragged and not set(map(shape, filled)).isdisjoint(map(shape, others))
            measured = not all(map(str.isdigit, filled)) and (among_words or not like_others)
            if measured or (n > 2 and (among_words or _counts_up(column))):
                return "never repeats" if self.never_repeats(position) else "holds only numbers or dates"
        shapes = set(map(shape, filled))
        coded = len(shapes) == 1 and "#" in min(shapes) and shapes.isdisjoint(map(shape, others))
        if coded and n > 2 and 2 * len(set(others)) <= len(others) + 2 and 4 * len(filled) > min(n, 40):
            return "never repeats" if self.never_repeats(position) else "holds codes unlike the other cells"
        return "never repeats" if self._holds_ids(position, least_rows=12) else None

    def _longer_than_items(self, position: int) -> bool:
        shortest = min(map(len, self.columns[position]))
        return self.never_repeats(position) and all(len(cell) < shortest for cell in self.others(position))

    def others(self, position: int) -> list[str]:
        return [cell for row in self.rows for at, cell in enumerate(row) if cell and at != position]

    def _holds_ids(self, position: int, *, least_rows: int) -> bool:
        if len(self.rows) < least_rows or not self.never_repeats(position):
            return False
        others = self.others(position)
        # If it held items, this many new ones in a row would be a great coincidence.
        return chance_of_new_value(others) ** len(self.rows) < 1e-9 and set(others).isdisjoint(
            self.columns[position]
        )

    def share_items(self, positions: Sequence[int]) -> bool:
        """Whether these columns draw on the same values, as the cells of baskets do."""
        counts = Counter(
            cell for at in positions if at < len(self.columns) for cell in set(self.columns[at]) if cell
        )
        return 4 * sum(count > 1 for count in counts.values()) >= len(counts)

    def runs(self, position: int) -> int:
        """The number of runs of equal cells, if the column is grouped so, as the ids of a log are; else 0."""
        column = self.columns[position]
        runs = sum(1 for _ in groupby(column))
        return runs if 1 < runs < len(column) and runs <= 1.05 * len(set(column)) else 0

    def padding(self) -> str | None:
        """An item that fills rows up to one width, and never stands before another."""
        if self.is_ragged or self.width < 3 or len(self.rows) < 3:
            return None
        doubled = Counter(
            row[self.width - 1] for row in self.rows if len(set(row[self.width - 2 : self.width])) == 1
        )
        for item, times in doubled.most_common(1):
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
    split = [[piece.strip() for piece in cell.split(sep)] for cell in cells]
    joined = [pieces for pieces in split if len(pieces) > 1]
    if len(joined) < 2 or 3 * len(joined) < len(cells):
        return False
    pieces = [piece for own in split for piece in own]
    movers = {own[0] for own in split} & {piece for own in joined for piece in own[1:]}
    if sep == " ":
        numbers = "".join(pieces).isdigit()
        return numbers or (len(pieces) >= 2 * len(set(pieces)) and 3 * len(movers) >= len(set(pieces)))
    if all(map(is_number_or_date, cells)) and max(map(len, joined)) == 2:  # decimal commas
        return False
    long = sum(len(own) > 3 for own in joined) > len(joined) / 4
    tight = all(f"{sep} " not in cell for cell in cells) and len(joined) > 0.8 * len(cells)
    return long or tight or (20 * len(movers) >= len(set(pieces)) and len(pieces) >= 1.2 * len(set(pieces)))
