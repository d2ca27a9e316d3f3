"""The leading rules or itemsets, each as a sentence."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup, escape

from rulewood._results.notation import exact_text
from rulewood._results.report.headings import VERDICTS, counted, interval_of, listed, percent, rounded, times
from rulewood._results.report.order import FEW_BASKETS, Order, by_strength, ranked
from rulewood._results.report.subject import ItemNames, Subject
from rulewood._runtime.arrays import Counts

_SENTENCES = 20
_ROWS_LOOKED_AT = 2_000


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
    rows = _first_rows(subject, differing[ranked(-subject.group_p_values[differing])], skip_mirrors=True)
    title, pooled = f"Where one {subject.group_noun} stands out", subject.pooled
    overall = [
        (f"{title}, over all groups", basis, firsts)
        for title, basis, firsts in _leading(pooled, by_strength(pooled))[: 1 if rows else 2]
    ]
    return _listed(subject, [(title, "The clearest difference first", rows[:10])]) + _listed(pooled, overall)


def _leading(subject: Subject, order: Order) -> list[tuple[str, str, list[int]]]:
    """The first rows of the opening order. Where nobody chose that order, those of a second one too."""
    table, rows, basis = subject.table, order.rows, order.words
    sound = np.ones(len(table), bool)
    if "explained_by" in subject.computed:
        sound = np.asarray(table._arrow_column("explained_by").is_null())
    if not order.is_own and order.descending:
        enough = table["count"] >= FEW_BASKETS
        if enough.any() and not enough[rows[:_SENTENCES]].all():
            sound, basis = sound & enough, f"{basis}, of those in at least {FEW_BASKETS} baskets"
    rows = rows[sound[rows]] if sound.any() else rows
    lists = [(f"Leading {subject.noun}s", basis, _first_rows(subject, rows, skip_mirrors=not order.is_own))]
    if not order.is_own and order.descending and len(lists[0][2]) == _SENTENCES:
        # Lift favours the rare and the other measure the common, so each list makes up for the other.
        title, basis, name = (
            ("Widest reach", "Most baskets above chance first", subject.leverage)
            if subject.is_rules
            else ("Strongest links", "Most times the usual rate first", "lift")
        )
        rows = ranked(table[name])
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
            ranged = (
                f" (probably {' to '.join(map(rounded, ends))})" if ends and np.isfinite(ends).all() else ""
            )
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
        return (
            f"{lead}, {times(self[measure])} the usual rate{among}, {way} <strong>{rounded(before)}</strong>"
        )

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
