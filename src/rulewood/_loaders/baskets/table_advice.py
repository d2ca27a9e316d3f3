"""Whether a file that was given as baskets is a log, a one-hot table or records, and how to read it."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from rulewood._io.cells import stand_in_name
from rulewood._io.sniff import Row, is_number_or_date, reach
from rulewood._loaders.baskets.options import as_typed
from rulewood._loaders.baskets.sample_checks import Sample
from rulewood._loaders.column_names import ID_NAME, ITEM_NAME
from rulewood._loaders.onehot import is_flag
from rulewood._runtime.errors import by_interface

Shape = Literal["log", "table", "onehot"]


def is_integer_log(body: Sample) -> bool:
    """A few full columns of integers, of which one is grouped, or two that have little in common."""
    if not (
        body.all_digits and 1 < body.width < 7 and len(body.rows) > 3 and min(body.reaches) == body.width
    ):
        return False
    ascending = all(
        len(a) < len(b) or (len(a) == len(b) and a < b)
        for row in body.rows
        for a, b in pairwise(filter(None, row))
    )
    if ascending and body.share_items(range(body.width)):
        return False
    if any(body.runs(position) > (1 if body.width == 2 else 3) for position in range(body.width)):
        return True
    if len(body.rows) < 20 or max(map(len, body.cells)) > 18:
        return False
    first, second = (list(map(int, column)) for column in body.columns[:2])
    # Sorted rows differ by column anyway, but their columns overlap.
    return body.width == 2 and max(first) < min(second) if ascending else _differ(first, second)


def is_onehot(body: Sample, positions: Sequence[int], *, has_header: bool) -> bool:
    """Whether these columns hold nothing but yes and no."""
    if not body.is_rectangle or len(positions) < 2:
        return False
    cells = {row[position] for row in body.rows for position in positions}
    return all(map(is_flag, cells)) and (has_header or _most_rows_repeat_a_value(body))


def is_coded_table(body: Sample) -> bool:
    """Columns of few values each, which reuse the same codes: as items, those would be merged."""
    if body.is_ragged or len(body.rows) < 10 or body.width < 4 or not _most_rows_repeat_a_value(body):
        return False
    return 2 * sum(len(set(column)) for column in body.columns) < len(set(body.cells)) * len(body.columns)


def _most_rows_repeat_a_value(body: Sample) -> bool:
    filled = [list(filter(None, row)) for row in body.rows]
    return 2 * sum(len(set(row)) < len(row) for row in filled) > len(filled) > 1


def repeats_or_omits(body: Sample, names: Row) -> bool:
    """Whether each cell is its column's name or empty, with gaps between them, as in a one-hot table."""
    own = all(
        len(row) == len(names) and all(cell in ("", name) for cell, name in zip(row, names, strict=True))
        for row in body.rows
    )
    return own and len(names) > 2 and all(names) and sum(not all(row[: reach(row)]) for row in body.rows) > 1


def _differ(first: list[int], second: list[int]) -> bool:
    """Whether two equally long columns clearly differ in their ranges or in their common values."""
    n = len(first)
    ranks = np.searchsorted(np.sort(first), first + second), np.searchsorted(np.sort(second), first + second)
    if np.abs(ranks[0] - ranks[1]).max() > 2.2 * math.sqrt(2 * n):  # Kolmogorov-Smirnov, at 1 in 10,000
        return True
    left, right = Counter(first), Counter(second)
    within = sum(count * (count - 1) for count in (*left.values(), *right.values())) / 2
    across = sum(count * right[value] for value, count in left.items())
    return within > 30 and 3 * across < within


def how_to_read(body: Sample, names: list[str] | None, sep: str | None, likeliest: Shape) -> str:
    """A call for each shape, the `likeliest` first. `names` is None if the file has no header."""
    # Blanks between two columns are never found by themselves.
    file = {"sep": " " if sep == " " else None, "header": None if names else False}
    known = [*(names or ()), *map(stand_in_name, range(len(names or ()), max(body.width, 2)))]
    transaction, item = (known[position] for position in _likely_log_columns(body, known))
    calls = {
        "log": ("a row per transaction and item", "", as_typed(transaction=transaction, item=item, **file)),
        "table": ("records", "--table", as_typed(**file)),
        "onehot": ("a column per item", "--onehot", as_typed(**file)),
    }
    ways = []
    for shape in sorted(calls, key=lambda shape: shape != likeliest):
        what, flag, options = calls[shape]
        python = f"from_{shape}(source{', ' * bool(options)}{options})"
        ways.append(f"{what} with {by_interface(python, f'{flag} {options}'.strip())}")
    return f"Read {ways[0]}; {ways[1]}; or {ways[2]}."


def _likely_log_columns(body: Sample, names: list[str]) -> tuple[int, int]:
    """The positions of the transaction and of the item."""
    if len(body.columns) < 2:
        return 0, 1
    positions = range(len(body.columns))
    numeric = [all(map(is_number_or_date, filter(None, column))) for column in body.columns]
    whole = ["".join(column).isdigit() for column in body.columns]

    def as_id(at: int) -> tuple[int, ...]:
        return bool(ID_NAME.fullmatch(names[at])), whole[at] or not numeric[at], body.runs(at), whole[at], -at

    def as_item(at: int) -> tuple[int, ...]:
        variety = min(len(set(body.columns[at])), 12)  # a quantity has less
        return (
            bool(ITEM_NAME.fullmatch(names[at])),
            not body.runs(at),
            not numeric[at],
            whole[at],
            variety,
            -at,
        )

    transaction = max(positions, key=as_id)
    return transaction, max((at for at in positions if at != transaction), key=as_item)
