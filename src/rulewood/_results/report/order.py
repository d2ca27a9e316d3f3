"""The order in which a report opens: the table's own if it was sorted, else best first."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._results.notation import exact_text
from rulewood._results.report.headings import first_columns, headings
from rulewood._results.report.subject import Subject, natural_keys
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import InputError

# Fewer rows than this are too often in the order of some measure by accident.
_ROWS_THAT_PROVE_AN_ORDER = 10
_ROWS_TRIED_FIRST = 64
# With fewer baskets than this a rule's lift is mostly luck.
FEW_BASKETS = 5
# An order in words: with the highest first, and with the lowest first.
_ORDERS = {
    "lift": ("Most times the usual rate first", "Fewest times the usual rate first"),
    "leverage": ("Most baskets above chance first", "Most baskets short of chance first"),
    "confidence": ("The most reliable first", "The least reliable first"),
    "count": ("Most baskets first", "Fewest baskets first"),
    "p_adjusted": ("The likeliest flukes first", "The least likely flukes first"),
}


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
        return Order(np.arange(len(table)), _words(subject, *own), *own, is_own=True)
    if subject.compared:
        # A large change that is within chance rests on few baskets, and would mislead at the top.
        size = np.where(subject.changed, np.nan_to_num(np.abs(subject.change)), table["antecedent_count"])
        rows = np.lexsort([-size, ~subject.changed])
        if subject.changed.any():
            return Order(
                rows, "Changed rules first, from the largest change; then those with the most baskets"
            )
        return Order(rows, "Rules that apply to the most baskets first")
    if subject.compares_groups:
        whole = by_strength(subject.pooled)
        thin = subject.pooled.table["count"][whole.rows] < FEW_BASKETS
        places = np.argsort(whole.rows[np.argsort(thin & whole.descending, kind="stable")])
        groups = [ascending_ranks(table._arrow_column(name)) for name in reversed(subject.groups)]
        return Order(np.lexsort([*groups, places[subject.pattern_of_row]]), f"{whole.words}, over all groups")
    return by_strength(subject)


def by_strength(subject: Subject) -> Order:
    table, name = subject.table, subject.lift if subject.is_rules else "count"
    avoided = subject.settings.get("direction") == "negative" or (
        subject.is_rules and not (table[name] >= 1).any()
    )
    values = -table[name] if avoided else table[name]
    return Order(ranked(values), _words(subject, name, not avoided), name, not avoided)


def ascending_ranks(cells: pa.Array) -> Counts:
    """Equal cells share a rank, and a null has the last."""
    try:
        return np.asarray(pc.rank(natural_keys(cells), tiebreaker="dense"), np.int64) - 1
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return ascending_ranks(exact_text(cells))


def ranked(values: Floats) -> Counts:
    """Positions from the highest value to the lowest. NaN is last, and ties keep their order."""
    return np.argsort(-values, kind="stable")


def gathered(subject: Subject, rows: Counts) -> Counts:
    """`rows` with each rule's groups together, at the place of the first of them."""
    patterns = pa.array(subject.pattern_of_row[rows]).dictionary_encode().indices
    return rows[np.argsort(patterns.to_numpy(), kind="stable")]


def _words(subject: Subject, name: str, descending: bool) -> str:
    kind = name.removeprefix("adjusted_") if name not in subject.user_columns else ""
    if kind == "leverage" and not ((subject.table[name] if descending else -subject.table[name]) > 0).any():
        return "Nearest to chance first"
    if kind in _ORDERS and (name != "confidence" or not subject.compared):
        return _ORDERS[kind][not descending]
    return f"By “{headings(subject, [name])[name].label}”, {'highest' if descending else 'lowest'} first"


def _own_order(subject: Subject) -> tuple[str, bool] | None:
    """The column by which the rows already run, and whether it descends."""
    table = subject.table
    if len(table) < 2:
        return None
    head = table[:_ROWS_TRIED_FIRST]
    for name in dict.fromkeys(_candidates(subject)):
        try:
            possible = _directions(head._sort_key(name))
        except (InputError, pa.ArrowNotImplementedError, pa.ArrowTypeError):
            continue  # a column that cannot be sorted by, or a measure that the table cannot give
        # Equal values run both ways, and show no order.
        if possible and len(directions := _directions(table._sort_key(name))) == 1:
            return subject.side_of_labels.get(name, name), directions[0]
    return None


def _candidates(subject: Subject) -> Iterator[str]:
    """What the table says that it is sorted by; then any column whose order would be no accident."""
    table, rank_by = subject.table, subject.settings.get("rank_by")
    if subject.origin.sorted_by is not None:
        yield subject.origin.sorted_by
    if rank_by and not subject.compared:
        yield {"lift": subject.lift, "leverage": subject.leverage}.get(rank_by, str(rank_by))
    if len(table) >= _ROWS_THAT_PROVE_AN_ORDER:
        # Mining puts the items in order, grouping the groups, and a file of rules often its own numbers.
        unasked = {*table._SIDES, *subject.groups, *(subject.user_columns if subject.compared else ())}
        known = [name for name in (*table.columns, *table._MEASURES) if name not in subject.side_of_labels]
        shown = [name for name in first_columns(subject) if name in known]
        yield from (name for name in (*shown, *known) if name not in unasked)


def _directions(keys: pa.Array) -> list[bool]:
    """The values of `descending` for which a stable sort would move no row."""
    unmoved = np.arange(len(keys))
    return [
        descending
        for descending in (True, False)
        if np.array_equal(pc.array_sort_indices(keys, "descending" if descending else "ascending"), unmoved)
    ]
