"""The order in which a report opens: the table's own if it was sorted, else best first."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._results.notation import plain
from rulewood._results.protocol import ResultTable
from rulewood._results.report.headings import first_columns, plain_heading
from rulewood._results.report.subject import CHANGED, Subject
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import InputError

# Fewer rows than this are too often in the order of some measure by accident.
_ROWS_THAT_PROVE_AN_ORDER = 10
_ROWS_TRIED_FIRST = 64


@dataclass(frozen=True)
class Order:
    rows: Counts
    words: str
    column: str | None = None
    descending: bool = True
    is_own: bool = False


def opening_order(subject: Subject) -> Order:
    table = subject.table
    if own := _own_order(subject):
        name, descending = own
        words = (
            f"The table's own order: {_named(subject, name)}, {'highest' if descending else 'lowest'} first"
        )
        return Order(np.arange(len(table)), words, name, descending, is_own=True)
    if subject.is_comparison:
        change = np.nan_to_num(np.abs(subject.confidence_change), nan=-1)
        rows = np.lexsort([-change, ~np.isin(table["verdict"], CHANGED)])
        return Order(rows, "Changed rules first, the largest change at the top")
    name = subject.lift if subject.is_rules else "count"
    descending = subject.origin.settings.get("direction") != "negative"
    words = f"{'Best' if descending else 'Most avoided'} first, by {_named(subject, name)}"
    return Order(ranked(table[name] if descending else -table[name]), words, name, descending)


def ranked(values: Floats) -> Counts:
    """Positions from the highest value to the lowest. NaN is last, and ties keep their order."""
    return np.argsort(-values, kind="stable")


def gathered(subject: Subject, rows: Counts) -> Counts:
    """`rows` with each rule's groups together, at the place of the first of them."""
    patterns = pa.array(subject.pattern_of_row[rows]).dictionary_encode().indices
    return rows[np.argsort(patterns.to_numpy(), kind="stable")]


def _named(subject: Subject, name: str) -> str:
    label = plain_heading(subject, name)
    return name if label.lower() == name.lower().replace("_", " ") else f"“{label}” ({name})"


def _own_order(subject: Subject) -> tuple[str, bool] | None:
    """The column by which the rows already run, and whether it descends."""
    table = subject.table
    if len(table) < 2:
        return None
    head = table[:_ROWS_TRIED_FIRST]
    for name in dict.fromkeys(_candidates(subject)):
        try:
            possible = _directions(_keys(subject, head, name))
        except (InputError, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            continue  # a column that cannot be sorted by, or a measure that the table cannot give
        # Equal values run both ways, and show no order.
        if possible and len(directions := _directions(_keys(subject, table, name))) == 1:
            return subject.side_of_labels.get(name, name), directions[0]
    return None


def _candidates(subject: Subject) -> Iterator[str]:
    """What the table says that it is sorted by; then any column whose order would be no accident."""
    table, rank_by = subject.table, subject.origin.settings.get("rank_by")
    if subject.origin.sorted_by is not None:
        yield subject.origin.sorted_by
    if rank_by and not subject.is_comparison:
        yield {"lift": subject.lift, "leverage": subject.leverage}.get(rank_by, str(rank_by))
    if len(table) >= _ROWS_THAT_PROVE_AN_ORDER:
        # Mining puts the items in order, grouping the groups, and a file of rules often its own numbers.
        unasked = {*table._SIDES, *subject.groups, *(subject.user_columns if subject.is_comparison else ())}
        known = [name for name in (*table.columns, *table._MEASURES) if name not in subject.side_of_labels]
        shown = [name for name in first_columns(subject) if name in known]
        yield from (name for name in (*shown, *known) if name not in unasked)


def _keys(subject: Subject, rows: ResultTable, name: str) -> pa.Array:
    if name in rows._SIDES:
        return rows._side(name).as_bytes()
    cells = plain(rows._arrow_column(name))
    return pc.binary_join(cells, "\0") if name in subject.side_of_labels else cells


def _directions(keys: pa.Array) -> list[bool]:
    """The values of `descending` for which a stable sort would move no row."""
    unmoved = np.arange(len(keys))
    return [
        descending
        for descending in (True, False)
        if np.array_equal(pc.array_sort_indices(keys, "descending" if descending else "ascending"), unmoved)
    ]
