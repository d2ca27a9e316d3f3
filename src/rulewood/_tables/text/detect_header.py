"""Which of the first rows names the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rulewood._runtime.errors import warn
from rulewood._tables.core.names import folded, stand_in_name, tidy_name

SAMPLE_ROWS = 100
Row = list[str]

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*")
_FRACTION = re.compile(r"[-+]?\d*\.\d+")


@dataclass(frozen=True)
class Header:
    """Row `position` of the sample. `cells` is empty where a column has no name.

    A table without a header has the position -1, and the cells "column_1", "column_2" and so on.
    """

    position: int
    cells: Row
    hints_found: int = 0

    @property
    def names(self) -> list[str]:
        return [tidy_name(cell) or stand_in_name(column) for column, cell in enumerate(self.cells)]

    @property
    def width(self) -> int:
        """Up to the last column that has a name."""
        return _reach(self.cells)

    def fit(self, rows: Sequence[Row]) -> float:
        """The share of the rows below that have a cell for each name, and no text beyond the header."""
        width, body = self.width, rows[self.position + 1 :]
        return (
            sum(len(row) >= width and _reach(row) <= len(self.cells) for row in body) / len(body)
            if body
            else 1
        )


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_header(rows: Sequence[Row], hints: Sequence[str], stated: bool | None = None) -> Header:
    """The first row with most of the `hints`; without any, the first row that is no title.

    `stated` is the user's `header` option, which leaves nothing to find.
    """
    if stated is False:
        width = max(map(_reach, rows))
        return Header(-1, [stand_in_name(at) if at < width else "" for at in range(len(rows[0]))])
    wanted = {folded(hint) for hint in hints}
    found = [len(wanted.intersection(map(folded, set(row)))) for row in rows] if wanted else [0]
    best, plain = found.index(max(found)), _first_below_titles(rows)
    # One name may well be a value too, so it does not outweigh a likely header above it.
    position = best if found[best] > 1 or (found[best] and _is_alone(rows, best, plain)) else plain
    position = 0 if stated else position
    longest = max([_reach(rows[position]), *map(len, rows[position + 1 :])])
    return Header(position, rows[position][:longest], found[position] if wanted else 0)


def warn_if_data(header: Header, place: str) -> None:
    if (
        not header.hints_found
        and 2 * sum(bool(_FRACTION.fullmatch(cell)) for cell in header.cells) >= header.width
    ):
        warn(
            f"{place} is taken as the header, but looks like data ({', '.join(header.cells[:5])}). "
            "If it is, put a line of column names above it."
        )


def _is_alone(rows: Sequence[Row], position: int, plain: int) -> bool:
    """Whether the row that holds one hint is as good a header as row `plain`."""
    if position < plain:
        return _filled(rows[position]) > 1
    return _filled(rows[position]) > _filled(rows[plain]) and _reads_as_names(rows, position)


def _reach(row: Row) -> int:
    return next((length for length in range(len(row), 0, -1) if row[length - 1]), 0)


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _first_below_titles(rows: Sequence[Row]) -> int:
    """A title is narrower or emptier than the table. It is skipped only if what follows reads as a header,
    because a header above ragged rows looks much the same."""
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    if not lengths:
        return next((position for position, row in enumerate(rows) if not row[0].startswith("# ")), 0)
    usual = max(lengths, key=lambda length: (lengths[length], length))
    fullest = max(_filled(row) for row in rows if len(row) <= usual)
    for position, row in enumerate(rows[:-1]):
        if _may_be_title(row, fullest) or _groups_columns(rows, position):
            continue
        if position == 0 or (_reads_as_names(rows, position) and Header(position, row).fit(rows) > 0.5):
            return position
        break
    return 0


def _may_be_title(row: Row, fullest: int) -> bool:
    if not row[0] and all(row[1:]) and len(row) >= fullest:  # only the row names have no name
        return False
    return 2 * _filled(row) <= fullest or len(row) < fullest or (row[0].startswith("# ") and not all(row))


def _groups_columns(rows: Sequence[Row], position: int) -> bool:
    """Whether a row with gaps stands over a fuller one that puts words above a column of numbers."""
    upper, lower, body = rows[position], rows[position + 1], rows[position + 2 :]
    if all(upper[1 : _reach(lower)]) or _filled(lower) <= _filled(upper) or not body:
        return False
    numbers = any(all(map(is_number, column)) for column in zip(*body, strict=False))
    return numbers and _reads_as_names(rows, position + 1)


def _reads_as_names(rows: Sequence[Row], position: int) -> bool:
    """Names are distinct, are mostly words, and do not come back in their own columns."""
    row = rows[position]
    names = [cell for cell in row if cell]
    if len(set(names)) < len(names):
        return False
    pairs = [(name, cell) for below in rows[position + 1 :] for name, cell in zip(row, below, strict=False)]
    only_titles_above = all(_filled(above) == 1 for above in rows[:position])
    numbers = sum(map(is_number, names))
    wordy = numbers == 0 or (only_titles_above and len(names) > 2 and not is_number(names[0]))
    return wordy and not any(name and name == cell for name, cell in pairs)
