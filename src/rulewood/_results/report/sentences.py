"""The leading rules or itemsets, each as a sentence."""

import math
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup, escape

from rulewood._results.notation import exact_text
from rulewood._results.report.headings import counted, listed, percent, rounded
from rulewood._results.report.order import Order, ranked
from rulewood._results.report.subject import ItemNames, Subject
from rulewood._runtime.arrays import Counts

_SENTENCES = 20
_ROWS_LOOKED_AT = 2_000
_VERDICTS = {"weaker": "Weaker", "stronger": "Stronger", "held": "Held", "inconclusive": "Inconclusive"}


@dataclass(frozen=True)
class Findings:
    title: str
    basis: str
    sentences: list[Markup]


def leading_findings(subject: Subject, order: Order) -> list[Findings]:
    """The first rows of the opening order. Where nobody chose that order, those of a second one too."""
    first = _first_rows(subject, order.rows, skip_mirrors=not order.is_own and not subject.is_comparison)
    lists = [(f"Leading {subject.noun}s", order.words, first)]
    if not (order.is_own or subject.is_comparison) and order.descending and len(first) == _SENTENCES:
        # Lift favours the rare and the other measure the common, so each list makes up for the other.
        title, basis, name = (
            ("Widest reach", f"The most baskets above chance ({subject.leverage})", subject.leverage)
            if subject.is_rules
            else ("Strongest links", "The most times the usual rate (lift)", "lift")
        )
        lists.append((title, basis, _first_rows(subject, ranked(subject.table[name]), skip_mirrors=True)))
    names = ItemNames(subject.vocabulary)
    return [
        Findings(
            title, basis, [_Row(subject, row, names).sentence() for row in rows[: _SENTENCES // len(lists)]]
        )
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
        self._subject, self._names = subject, names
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
        elif subject.is_comparison:
            claim = self._change()
        else:
            claim = f"{self._frequency()}{self._against_usual()}{self._evidence()}"
        return Markup(f"{self._group()}{claim}.{self._remarks()}")

    def _itemset(self) -> str:
        items, size = self._items("items"), len(self._codes("items"))
        if not items:
            return f"The empty itemset is in every basket ({counted(self['count'], 'basket')})"
        if not self["count"]:
            return f"No basket had {items}"
        lift = self["lift"]
        usual = f", {_times(lift)} as many as chance would give" if size > 1 and math.isfinite(lift) else ""
        return f"<strong>{percent(self['support'])}</strong> of baskets had {items}{usual}{self._evidence()}"

    def _frequency(self) -> str:
        first, expected = self._items("antecedent"), self._codes("consequent")
        if self["count"]:
            baskets = f"baskets with {first}" if first else "all baskets"
            start = f"<strong>{percent(self['confidence'])}</strong> of {baskets}"
        else:
            baskets = counted(self["antecedent_count"], "basket")
            start = f"<strong>None</strong> of the {baskets}{f' with {first}' if first else ''}"
        names = self._names
        now = [names.name(code) for code in expected if not names.is_later(code)]
        clauses = [f"{'also had' if first else 'had'} {_marked(now)}"] if now else []
        for is_absent, words in ((False, "a purchase of"), (True, "no purchase of")):
            later = [c for c in expected if names.is_later(c) and names.is_absent(c) == is_absent]
            if later:
                clauses.append(f"were followed by {words} {_marked([names.product(c) for c in later])}")
        return f"{start} {' and '.join(clauses)}"

    def _against_usual(self) -> str:
        lift, adjusted = self[self._subject.lift], self._subject.lift != "lift"
        among = " in comparable baskets" if adjusted else ""
        if not self._codes("antecedent") or not math.isfinite(lift):
            return ""
        if self["count"]:
            return f", {_times(lift)} the usual rate{among}"
        known = "expected_count" in self._subject.computed
        if adjusted and not known:
            return ""
        share = self["consequent_count"] / self["n"]
        expected = self["expected_count"] if known else share * self["antecedent_count"]
        return f", where the usual rate{among} would give {rounded(expected)}"

    def _change(self) -> str:
        before, after, verdict = self["confidence_before"], self["confidence"], self["verdict"]
        if math.isnan(before):
            return f"{self._frequency()}{self._evidence()}; the earlier data has no such baskets"
        way = "as before, at" if after == before else "up from" if after > before else "down from"
        lead = (
            f'<span class="verdict {verdict}">{_VERDICTS[verdict]}:</span> ' if verdict in _VERDICTS else ""
        )
        return f"{lead}{self._frequency()}{self._evidence()}, {way} <strong>{percent(before)}</strong>"

    def _evidence(self) -> str:
        if not self["count"]:
            return ""
        evidence = counted(self["count"], "basket")
        if "distinct_count" in self._subject.computed and self._subject.distinct_noun == "customers":
            evidence += f", {counted(self['distinct_count'], 'customer')}"
        return f" ({evidence})"

    def _remarks(self) -> str:
        computed, remarks = self._subject.computed, ""
        if "items_value" in computed and self["count"]:
            remarks += f" In those cases the items were worth {self['items_value']:,.2f}."
        if "p_adjusted" in computed and self["p_adjusted"] > self._subject.origin.settings.get("alpha", 0.05):
            remarks += " It did not pass the test against chance."
        return remarks and f'<span class="note">{remarks}</span>'

    def _group(self) -> str:
        values = {
            name: exact_text(self._table._arrow_column(name))[0].as_py() for name in self._subject.groups
        }
        words = ", ".join(f"{name} {'unknown' if text is None else text}" for name, text in values.items())
        return f'<bdi class="group">{escape(words)}:</bdi> ' if values else ""

    def _codes(self, side: str) -> list[int]:
        return list(self._table._side(side).codes.tolist())

    def _items(self, side: str) -> str:
        """What was in the basket comes before what was not."""
        codes = sorted(self._codes(side), key=self._names.is_absent)
        return _marked([self._names.name(code) for code in codes])


def _marked(names: list[str]) -> str:
    return listed([f"<bdi>{escape(name)}</bdi>" for name in names])


def _times(ratio: float) -> str:
    text = rounded(ratio, 3 if 0.95 <= ratio < 1.05 else 2)
    return "about" if text == "1" else f"<strong>{text} times</strong>"
