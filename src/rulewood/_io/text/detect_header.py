"""Which of the first rows names the columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from rulewood._io.core.cells import Numbered
from rulewood._io.core.names import folded, stand_in_name, tidy_name
from rulewood._io.text.header_evidence import Row, ascend, is_number, is_number_or_date, weigh
from rulewood._runtime.errors import option, warn

SAMPLE_ROWS = 100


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
        return reach(self.cells)

    def fit(self, rows: Sequence[Row]) -> float:
        """The share of the rows below that have a cell for each name, and no text beyond the header."""
        width, body = self.width, rows[self.position + 1 :]
        fitting = sum(len(row) >= width and reach(row) <= len(self.cells) for row in body)
        return fitting / len(body) if body else 1


def find_header(rows: Sequence[Row], hints: Sequence[str], stated: bool | None = None) -> Header:
    """The first row with most of the `hints`; without any, the first row that is no title.

    `stated` is the user's `header` option, which leaves nothing to find.
    """
    wanted = {folded(hint) for hint in hints}
    if stated is False:
        width = max(map(reach, rows))
        cells = [stand_in_name(position) if position < width else "" for position in range(len(rows[0]))]
        return Header(-1, cells, len(wanted.intersection(cells)))
    found = [len(wanted.intersection(map(folded, set(row)))) if wanted else 0 for row in rows]
    position = 0
    if not stated:
        best, plain = found.index(max(found)), _first_below_titles(rows)
        # One name may well be a value too, so it does not outweigh a likely header above it.
        position = best if found[best] > 1 or (found[best] and _is_better(rows, best, plain)) else plain
    longest = max([reach(rows[position]), *map(len, rows[position + 1 :])])
    return Header(position, rows[position][:longest], found[position])


def warn_if_unsure(header: Header, rows: Sequence[Row], place: Numbered) -> None:
    """A row of data that is taken for the header would be lost without a word."""
    position, shown = header.position, ", ".join(header.cells[:5])
    evidence = weigh(header.cells, rows[position + 1 :])
    if _may_head(rows, position - 1) and not (evidence.of_names or header.hints_found):
        warn(
            f"{place(position)} is taken as the header ({shown:.80}), and the line above it as a title. If "
            f"so, give {_first_row_is_header(place, position)}; if that line is the header, give "
            f"{_first_row_is_header(place, position - 1)}."
        )
    elif evidence.of_data:
        warn(
            f"{place(position)} is taken as the header, but looks like data ({shown:.80}). If it is data, "
            f"give {_no_header(place, position)}; if it is the header, "
            f"{_first_row_is_header(place, position)}."
        )


def advice_on_header(header: Header, rows: Sequence[Row], place: Numbered) -> str:
    """What to add when a column cannot be found under a header that was guessed."""
    position, advice = header.position, ""
    if not header.hints_found and not weigh(header.cells, rows[position + 1 :]).of_names:
        advice += (
            f" If the file has no header, give {_no_header(place, position)}: its columns are then column_1, "
            "column_2 and so on."
        )
    if position > 0:
        advice += f" If the first row is the header, give {option('header', True)}."
    return advice


def _no_header(place: Numbered, position: int) -> str:
    return _with_skip_rows(option("header", False), place, position)


def _first_row_is_header(place: Numbered, position: int) -> str:
    return _with_skip_rows(option("header", True), place, position)


def _with_skip_rows(options: str, place: Numbered, position: int) -> str:
    return f"{option('skip_rows', place.number(position) - 1)} and {options}" if position else options


def reach(row: Row) -> int:
    """The number of cells up to the last that is not empty."""
    length = len(row)
    while length and not row[length - 1]:
        length -= 1
    return length


def _filled(row: Row) -> int:
    return len(row) - row.count("")


def _is_better(rows: Sequence[Row], position: int, plain: int) -> bool:
    """Whether the row that holds one hint is as good a header as row `plain`."""
    if position < plain:
        return _filled(rows[position]) > 1 or (
            position == plain - 1 and _may_head(rows, position, alone=True)
        )
    return _filled(rows[position]) > _filled(rows[plain]) and _reads_as_names(rows, position)


def _may_head(rows: Sequence[Row], position: int, *, alone: bool = False) -> bool:
    """Whether a row with gaps, such as "name,,,", is as wide as the table.

    With `alone`, the row below it must not read as a header instead.
    """
    if position < 0 or len(rows[position]) < reach(rows[position + 1]) or rows[position][0].startswith("# "):
        return False
    return not (alone and weigh(rows[position + 1], rows[position + 2 :]).of_names)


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
        # Data starts here, so the header is the row above, below any titles.
        return position - 1 if _may_head(rows, position - 1, alone=True) else 0
    return 0


def _may_be_title(row: Row, fullest: int) -> bool:
    if not row[0] and all(row[1:]) and len(row) >= fullest:  # only the row names have no name
        return False
    if any(map(is_number_or_date, row[:1])) and len(row) >= fullest and _filled(row) > 1:  # data with gaps
        return False
    return 2 * _filled(row) <= fullest or len(row) < fullest or (row[0].startswith("# ") and not all(row))


def _groups_columns(rows: Sequence[Row], position: int) -> bool:
    """Whether a row with gaps stands over a fuller one that puts words above a column of numbers."""
    upper, lower, body = rows[position], rows[position + 1], rows[position + 2 :]
    if all(upper[1 : reach(lower)]) or _filled(lower) <= _filled(upper) or not body:
        return False
    numbers = any(all(map(is_number, column)) for column in zip(*body, strict=False))
    return numbers and _reads_as_names(rows, position + 1)


def _reads_as_names(rows: Sequence[Row], position: int) -> bool:
    """Names are distinct, are words or rising numbers, and do not come back in their own columns."""
    row = rows[position]
    names = [cell for cell in row if cell]
    if len(set(names)) < len(names):
        return False
    pairs = [(name, cell) for below in rows[position + 1 :] for name, cell in zip(row, below, strict=False)]
    only_titles_above = all(_filled(above) == 1 for above in rows[:position])
    numbers = list(filter(is_number, names))
    wordy = not numbers or (only_titles_above and ascend(numbers) and not is_number(names[0]))
    return wordy and not any(name and name == cell for name, cell in pairs)
