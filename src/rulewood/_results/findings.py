"""What a report leads with: the order in which it opens, and its first rules as sentences."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup, escape

from rulewood._results.headings import (
    VERDICTS,
    first_columns,
    heading_of,
    interval_of,
    listed,
    percent,
    rounded,
    times,
)
from rulewood._results.notation import counted, exact_text
from rulewood._results.subject import ItemNames, Subject, natural_keys
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import InputError

# Fewer rows than this are too often in the order of some measure by accident.
_ROWS_THAT_PROVE_AN_ORDER = 10
_ROWS_TRIED_FIRST = 64
_SENTENCES = 20
_ROWS_LOOKED_AT = 2_000
# With fewer baskets than this a rule's lift is mostly luck.
_FEW_BASKETS = 5
# An order in words: with the highest first, and with the lowest first.
_ORDERS = {
    "lift": ("Most times the usual rate first", "Fewest times the usual rate first"),
    "leverage": ("Most baskets above chance first", "Most baskets short of chance first"),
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
        whole = _by_strength(subject.pooled)
        thin = subject.pooled.table["count"][whole.rows] < _FEW_BASKETS
        places = np.argsort(whole.rows[np.argsort(thin & whole.descending, kind="stable")])
        groups = [ascending_ranks(table._arrow_column(name)) for name in reversed(subject.groups)]
        return Order(np.lexsort([*groups, places[subject.pattern_of_row]]), f"{whole.words}, over all groups")
    return _by_strength(subject)


def _by_strength(subject: Subject) -> Order:
    table, name = subject.table, subject.lift if subject.is_rules else "count"
    avoided = subject.settings.get("direction") == "negative" or (
        subject.is_rules and not (table[name] >= 1).any()
    )
    values = -table[name] if avoided else table[name]
    return Order(_ranked(values), _words(subject, name, not avoided), name, not avoided)


def ascending_ranks(cells: pa.Array) -> Counts:
    """Equal cells share a rank, and a null has the last."""
    try:
        return np.asarray(pc.rank(natural_keys(cells), tiebreaker="dense"), np.int64) - 1
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError):
        return ascending_ranks(exact_text(cells))


def _ranked(values: Floats) -> Counts:
    """Positions from the highest value to the lowest. NaN is last, and ties keep their order."""
    return np.argsort(-values, kind="stable")


def _words(subject: Subject, name: str, descending: bool) -> str:
    kind = name.removeprefix("adjusted_") if name not in subject.user_columns else ""
    if kind in ("lift", "leverage"):
        beyond = subject.table[name] - (kind == "lift")
        if not (beyond > 0 if descending else beyond < 0).any():
            return "Nearest to chance first"
    if kind in _ORDERS:
        return _ORDERS[kind][not descending]
    return f"By “{heading_of(subject, name).label}”, {'highest' if descending else 'lowest'} first"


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
        columns = {"lift": subject.lift, "leverage": subject.leverage, "value": "value_above_chance"}
        yield columns.get(rank_by, str(rank_by))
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


@dataclass(frozen=True)
class Findings:
    title: str
    basis: str
    sentences: list[Markup]


def leading_findings(subject: Subject, order: Order) -> list[Findings]:
    """Only what the data supports: a change or difference that passed its test, a rule of some baskets."""
    if subject.compared:
        changed = order.rows[subject.changed[order.rows]]
        basis = order.words if order.is_own else "By more than chance, the largest change first"
        return _listed(
            subject, [("Rules that changed", basis, _first_rows(subject, changed, skip_mirrors=False))]
        )
    if not subject.compares_groups:
        return _listed(subject, _leading(subject, order))
    differing = np.flatnonzero(subject.standings != "")
    rows = _first_rows(subject, differing[_ranked(-subject.group_p_values[differing])], skip_mirrors=True)
    title, pooled = f"Where one {subject.group_noun} stands out", subject.pooled
    overall = [
        (f"{title}, over all groups", basis, firsts)
        for title, basis, firsts in _leading(pooled, _by_strength(pooled))[: 1 if rows else 2]
    ]
    return _listed(subject, [(title, "The clearest difference first", rows[:10])]) + _listed(pooled, overall)


def _leading(subject: Subject, order: Order) -> list[tuple[str, str, list[int]]]:
    """The first rows of the opening order. Where nobody chose that order, those of a second one too."""
    table, rows, basis = subject.table, order.rows, order.words
    sound = np.ones(len(table), bool)
    if "explained_by" in subject.computed:
        sound = np.asarray(table._arrow_column("explained_by").is_null())
    if not order.is_own and order.descending:
        enough = table["count"] >= _FEW_BASKETS
        if enough.any() and not enough[rows[:_SENTENCES]].all():
            sound, basis = sound & enough, f"{basis}, of those in at least {_FEW_BASKETS} baskets"
    rows = rows[sound[rows]] if sound.any() else rows
    lists = [(f"Leading {subject.noun}s", basis, _first_rows(subject, rows, skip_mirrors=not order.is_own))]
    if not order.is_own and order.descending and len(lists[0][2]) == _SENTENCES:
        # Lift favours the rare and the other measure the common, so each list makes up for the other.
        title, basis, name = (
            ("Widest reach", "Most baskets above chance first", subject.leverage)
            if subject.is_rules
            else ("Strongest links", "Most times the usual rate first", "lift")
        )
        rows = _ranked(table[name])
        above = sound & (table[subject.lift] > 1)
        lists.append((title, basis, _first_rows(subject, rows[above[rows]], skip_mirrors=True)))
    return lists


def _listed(subject: Subject, lists: list[tuple[str, str, list[int]]]) -> list[Findings]:
    names, most = ItemNames(subject.vocabulary), _SENTENCES // len(lists)
    return [
        Findings(title, basis, [_Row(subject, row, names).sentence() for row in rows[:most]])
        for title, basis, rows in lists
        if rows
    ]


def _first_rows(subject: Subject, rows: Counts, *, skip_mirrors: bool) -> list[int]:
    """A rule speaks for one of its groups only; with `skip_mirrors`, for all rules over its items."""
    firsts: dict[object, int] = {}
    for row in rows[:_ROWS_LOOKED_AT].tolist():
        sides = [tuple(side.slice(row, row + 1).codes.tolist()) for side in subject.table._patterns.sides]
        firsts.setdefault(frozenset().union(*sides) if skip_mirrors else tuple(sides), row)
        if len(firsts) == _SENTENCES:
            break
    return list(firsts.values())


class _Row:
    """Every part is HTML, in which the user's text is escaped."""

    def __init__(self, subject: Subject, row: int, names: ItemNames) -> None:
        self._subject, self._names, self._row = subject, names, row
        self._table = subject.table[row : row + 1]

    def __getitem__(self, name: str) -> Any:
        return self._table[name][0]

    def sentence(self) -> Markup:
        subject = self._subject
        if not subject.is_rules:
            claim = self._itemset()
        elif not self["antecedent_count"]:
            first = self._items("antecedent")
            claim = f"No basket had {first}, so" if first else "There were no baskets, so"
            claim += f" nothing shows whether {self._items('consequent')} would go with that"
        elif subject.compared:
            claim = self._change()
        elif subject.compares_groups:
            hits, trials = (counts[self._row] for counts in subject.in_other_groups)
            claim = f"{self._frequency()}, against <strong>{percent(hits / trials)}</strong> in the others"
        else:
            claim = f"{self._frequency()}{self._against_usual()}"
        return Markup(f"{self._group()}{claim}.{self._remarks()}")

    def _itemset(self) -> str:
        items, size = self._items("items"), len(self._codes("items"))
        if not items:
            return f"The empty itemset is in every basket ({counted(self['count'], 'basket')})"
        if not self["count"]:
            return f"No basket had {items}"
        lift = self["lift"]
        usual = f", {times(lift)} as many as chance would give" if size > 1 and math.isfinite(lift) else ""
        share = (
            f"<strong>{self['count']:,} of {self['n']:,}</strong> {'basket' if self['n'] == 1 else 'baskets'}"
        )
        return f"{share} had {items} ({percent(self['support'])}){usual}"

    def _frequency(self) -> str:
        first, expected = self._items("antecedent"), self._codes("consequent")
        count, trials = self["count"], self["antecedent_count"]
        start = (
            f"<strong>{count:,} of {trials:,}</strong>"
            if count
            else f"<strong>None</strong> of the {trials:,}"
        )
        start += f" {'basket' if trials == 1 else 'baskets'}{f' with {first}' if first else ''}"
        names = self._names
        now = [names.name(code) for code in expected if not names.is_later(code)]
        clauses = [f"{'also had' if first else 'had'} {_marked(now)}"] if now else []
        for is_absent, words in ((False, "a purchase of"), (True, "no purchase of")):
            later = [c for c in expected if names.is_later(c) and names.is_absent(c) == is_absent]
            if later:
                clauses.append(f"were followed by {words} {_marked([names.product(c) for c in later])}")
        return f"{start} {' and '.join(clauses)}{self._evidence()}"

    def _against_usual(self) -> str:
        lift, adjusted = self[self._subject.lift], self._subject.lift != "lift"
        among = " in comparable baskets" if adjusted else ""
        if not self._codes("antecedent") or not math.isfinite(lift):
            return ""
        if self["count"]:
            ends = [self[name] for name in interval_of(self._subject, self._subject.lift)]
            shown = list(dict.fromkeys(map(rounded, ends))) if np.isfinite(ends).all() else []
            ranged = f" (probably {' to '.join(shown)})" if len(shown) == 2 else ""
            return f", {times(lift)} the usual rate{among}{ranged}"
        known = "expected_count" in self._subject.computed
        if adjusted and not known:
            return ""
        share = self["consequent_count"] / self["n"]
        expected = self["expected_count"] if known else share * self["antecedent_count"]
        return f", where the usual rate{among} would give {rounded(expected)}"

    def _change(self) -> str:
        measure, verdict = self._subject.compared, self["verdict"]
        before = self[f"{measure}_before"]
        lead = f'<span class="verdict {verdict}">{VERDICTS[verdict].capitalize()}:</span> {self._frequency()}'
        way = "up from" if verdict == "stronger" else "down from"
        if measure == "confidence":
            return f"{lead}, {way} <strong>{percent(before)}</strong>"
        among = " in comparable baskets" if measure == "adjusted_lift" else ""
        earlier = f"{before:.2f}" if before < 1.05 else rounded(before)
        return f"{lead}, {times(self[measure])} the usual rate{among}, {way} <strong>{earlier} times</strong>"

    def _evidence(self) -> str:
        if not self["count"]:
            return ""
        evidence = percent(self["confidence"])
        if "distinct_count" in self._subject.computed and self._subject.distinct_noun == "customers":
            evidence += f", from {counted(self['distinct_count'], 'customer')}"
        return f" ({evidence})"

    def _remarks(self) -> str:
        computed, remarks = self._subject.computed, ""
        if "items_value" in computed and self["count"]:
            remarks += f" In those cases the items were worth {self['items_value']:,.2f}."
        if "p_adjusted" in computed and self["p_adjusted"] > self._subject.alpha:
            remarks += " It did not pass the test against chance."
        if "explained_by" in computed and self["explained_by"] is not None:
            remarks += f" It is explained by <bdi>{escape(self['explained_by'])}</bdi>."
        return remarks and f'<span class="note">{remarks}</span>'

    def _group(self) -> str:
        values = {
            name: exact_text(self._table._arrow_column(name))[0].as_py() for name in self._subject.groups
        }
        words = ", ".join(
            _group_name(name, "unknown" if text is None else text) for name, text in values.items()
        )
        return f'<bdi class="group">{escape(words)}:</bdi> ' if values else ""

    def _codes(self, side: str) -> list[int]:
        return list(self._table._side(side).codes.tolist())

    def _items(self, side: str) -> str:
        """What was in the basket comes before what was not."""
        codes = sorted(self._codes(side), key=self._names.is_absent)
        return _marked([self._names.name(code) for code in codes])


def _group_name(column: str, value: str) -> str:
    """`store 17`, whether the value is `17` or `Store 17`."""
    word = re.split(r"[\W_]+", column.casefold())[0]
    return value if word and word in re.split(r"[\W\d_]+", value.casefold()) else f"{column} {value}"


def _marked(names: list[str]) -> str:
    return listed([f"<bdi>{escape(name)}</bdi>" for name in names])
