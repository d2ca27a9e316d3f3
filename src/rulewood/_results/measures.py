"""The measures of rules and itemsets: for each a name, a definition and a formula over counts."""

from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Literal

import numpy as np

from rulewood._kernels.stats.hypergeometric import quantile_99, tails
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import unknown_name
from rulewood._runtime.job import Job
from rulewood._transactions.sets import Sets

_PRODUCTS_FIT_INT64 = 3_000_000_000

# For type checkers and the command line; a test holds them to the formulas below.
RuleMeasure = Literal[
    "support", "confidence", "lift", "leverage", "jaccard", "conviction", "odds_ratio", "coverage",
    "added_value", "certainty", "chi_squared", "cosine", "confidence_difference", "p_value", "gini",
    "hyper_confidence", "hyper_lift", "imbalance", "implication_index", "j_measure", "kappa", "kulczynski",
    "laplace", "lerman", "max_confidence", "normalized_mutual_information", "phi", "relative_risk",
    "rule_power_factor", "sebag", "yule_q", "yule_y", "counterexample", "confirmed_confidence",
    "goodman_kruskal_lambda", "zhang",
]  # fmt: skip
ItemsetMeasure = Literal["support", "lift", "all_confidence", "cross_support_ratio"]
AdjustedMeasure = Literal["expected_count", "adjusted_lift", "adjusted_leverage"]

_ROWS_IN_CACHE = 1 << 14
_COSTLY = ("p_value", "hyper_confidence", "hyper_lift")


class Contingency:
    """For rules X => Y: `a`, `b`, `c`, `d` count XY, X¬Y, ¬XY and ¬X¬Y; `x`, `y` and `n` are the totals.

    They are floats, which hold counts exactly and whose products cannot overflow.
    """

    def __init__(self, count: Counts, antecedent_count: Counts, consequent_count: Counts, n: Counts) -> None:
        self.counts = (count, antecedent_count, consequent_count, n)
        self.a, self.x, self.y, self.n = (values.astype(np.float64) for values in self.counts)

    @property
    def b(self) -> Floats:
        return self.x - self.a

    @property
    def c(self) -> Floats:
        return self.y - self.a

    @property
    def d(self) -> Floats:
        return self.n - self.x - self.c

    @property
    def not_x(self) -> Floats:
        return self.n - self.x

    @property
    def not_y(self) -> Floats:
        return self.n - self.y

    @property
    def margins(self) -> Floats:
        return self.x * self.not_x * self.y * self.not_y

    @cached_property
    def det(self) -> Floats:
        """ad - bc, which is also an - xy, rounded only once: near independence it is all cancellation."""
        a, x, y, n = self.counts
        wrapped = a * n - x * y  # exact, modulo 2**64
        if n.max(initial=0) <= _PRODUCTS_FIT_INT64:
            return wrapped.astype(np.float64)
        wraps = np.rint((self.a * self.n - self.x * self.y - wrapped) / 2.0**64)
        return np.asarray((wraps * 2.0**64 + (wrapped >> 32) * 2.0**32) + (wrapped & 0xFFFFFFFF))

    def information(self, *, with_x: bool) -> Floats:
        """What the transactions with X, or those without, add to the mutual information of X and Y."""
        total, det = (self.x, self.det) if with_x else (self.not_x, -self.det)
        return (_divergence(total * self.y, det) + _divergence(total * self.not_y, -det)) / self.n**2

    def entropy(self, count: Floats) -> Floats:
        """The entropy of an event that holds in `count` transactions."""
        p = np.minimum(count, self.n - count) / self.n
        return np.where(p == 0, 0, -p * np.log(p) - (1 - p) * np.log1p(-p))


def _divergence(expected: Floats, excess: Floats) -> Floats:
    """o log(o / e) - (o - e), for o = e + excess. Unlike o log(o / e), such terms add without cancelling."""
    t = excess / expected
    series = t * t * (1 / 2 - t * (1 / 6 - t * (1 / 12 - t * (1 / 20 - t / 30))))
    direct = np.where(t <= -1, 1, (1 + t) * np.log1p(t) - t)
    return np.where(expected == 0, 0, expected * np.where(np.abs(t) < 2e-3, series, direct))


# Where it can be, a formula is one division of whole numbers, so a fraction comes out as the nearest double.
_RULE_FORMULAS: dict[str, tuple[str, Callable[[Contingency], Floats]]] = {
    "support": ("P(XY)", lambda t: t.a / t.n),
    "confidence": ("P(Y|X)", lambda t: t.a / t.x),
    "lift": ("P(XY) / (P(X) P(Y))", lambda t: t.a * t.n / (t.x * t.y)),
    "leverage": ("P(XY) - P(X) P(Y)", lambda t: t.det / (t.n * t.n)),
    "jaccard": ("P(XY) / P(X or Y)", lambda t: t.a / (t.x + t.c)),
    "conviction": ("P(X) P(¬Y) / P(X¬Y)", lambda t: t.x * t.not_y / (t.n * t.b)),
    "odds_ratio": ("P(XY) P(¬X¬Y) / (P(X¬Y) P(¬XY))", lambda t: t.a * t.d / (t.b * t.c)),
    "coverage": ("P(X)", lambda t: t.x / t.n),
    "added_value": ("P(Y|X) - P(Y)", lambda t: t.det / (t.n * t.x)),
    "certainty": ("(P(Y|X) - P(Y)) / P(¬Y)", lambda t: t.det / (t.x * t.not_y)),
    "chi_squared": (
        "Pearson's statistic, with no continuity correction",
        lambda t: t.n * t.det**2 / t.margins,
    ),
    "cosine": ("P(XY) / sqrt(P(X) P(Y))", lambda t: t.a / np.sqrt(t.x * t.y)),
    "confidence_difference": ("P(Y|X) - P(Y|¬X)", lambda t: t.det / (t.x * t.not_x)),
    "p_value": ("Fisher's one-sided test: the chance of this count or more", lambda t: tails(*t.counts)[0]),
    "gini": (
        "the fall in Y's Gini impurity from knowing X",
        lambda t: 2 * t.det**2 / (t.n**2 * t.x * t.not_x),
    ),
    "hyper_confidence": ("the chance of a smaller count: 1 - p_value", lambda t: tails(*t.counts)[1]),
    "hyper_lift": (
        "count over the 0.99 quantile of the count by chance",
        lambda t: t.a / quantile_99(*t.counts),
    ),
    "imbalance": ("abs(P(X) - P(Y)) / P(X or Y)", lambda t: np.abs(t.x - t.y) / (t.x + t.c)),
    "implication_index": (
        "sqrt(n) (P(X¬Y) - P(X) P(¬Y)) / sqrt(P(X) P(¬Y))",
        lambda t: (0 - t.det) / np.sqrt(t.n * t.x * t.not_y),
    ),
    "j_measure": (
        "P(XY) ln(P(Y|X) / P(Y)) + P(X¬Y) ln(P(¬Y|X) / P(¬Y))",
        lambda t: t.information(with_x=True),
    ),
    "kappa": (
        "Cohen's: 2 leverage / (P(X) P(¬Y) + P(¬X) P(Y))",
        lambda t: 2 * t.det / (t.x * t.not_y + t.not_x * t.y),
    ),
    "kulczynski": ("(P(Y|X) + P(X|Y)) / 2", lambda t: t.a * (t.x + t.y) / (2 * t.x * t.y)),
    "laplace": ("(count + 1) / (antecedent_count + 2)", lambda t: (t.a + 1) / (t.x + 2)),
    "lerman": ("sqrt(n) leverage / sqrt(P(X) P(Y))", lambda t: t.det / np.sqrt(t.n * t.x * t.y)),
    "max_confidence": ("max(P(Y|X), P(X|Y))", lambda t: t.a / np.minimum(t.x, t.y)),
    "normalized_mutual_information": (
        "the mutual information of X and Y over the smaller of their entropies",
        lambda t: (
            (t.information(with_x=True) + t.information(with_x=False))
            / np.minimum(t.entropy(t.x), t.entropy(t.y))
        ),
    ),
    "phi": ("leverage / sqrt(P(X) P(¬X) P(Y) P(¬Y))", lambda t: t.det / np.sqrt(t.margins)),
    "relative_risk": ("P(Y|X) / P(Y|¬X)", lambda t: t.a * t.not_x / (t.x * t.c)),
    "rule_power_factor": ("P(XY) P(Y|X)", lambda t: t.a * t.a / (t.n * t.x)),
    "sebag": ("P(XY) / P(X¬Y)", lambda t: t.a / t.b),
    "yule_q": ("(odds_ratio - 1) / (odds_ratio + 1)", lambda t: t.det / (t.a * t.d + t.b * t.c)),
    "yule_y": (
        "(sqrt(odds_ratio) - 1) / (sqrt(odds_ratio) + 1)",
        lambda t: t.det / (t.a * t.d + t.b * t.c + 2 * np.sqrt(t.a * t.d * t.b * t.c)),
    ),
    "counterexample": ("(P(XY) - P(X¬Y)) / P(XY)", lambda t: (t.a - t.b) / t.a),
    "confirmed_confidence": ("P(Y|X) - P(¬Y|X)", lambda t: (t.a - t.b) / t.x),
    "goodman_kruskal_lambda": (
        "the share of wrong guesses at Y that knowing X avoids",
        lambda t: (
            (np.maximum(t.a, t.b) + np.maximum(t.c, t.d) - np.maximum(t.y, t.not_y))
            / np.minimum(t.y, t.not_y)
        ),
    ),
    "zhang": (
        "leverage / max(P(XY) P(¬X), P(X) P(¬XY))",
        lambda t: t.det / np.maximum(t.a * t.not_x, t.x * t.c),
    ),
}


class _ItemsetCounts:
    def __init__(self, count: Counts, n: Counts, items: Sets, item_counts: Counts) -> None:
        self.count, self.n = count, n
        self._items, self._item_counts = items, item_counts

    def over_items(self, operation: np.ufunc, *, logs: bool = False) -> Floats:
        """The counts of each set's items, reduced. An empty set is like an item in every transaction."""
        result, values = self.n.astype(np.float64), self._item_counts.astype(np.float64)
        if logs:
            result, values = np.log(result), np.log(values)
        offsets = self._items.offsets
        filled = offsets[1:] > offsets[:-1]
        result[filled] = operation.reduceat(values[self._items.codes[: offsets[-1]]], offsets[:-1][filled])
        return result

    def lift(self) -> Floats:
        powers = np.maximum(np.diff(self._items.offsets) - 1, 0)
        observed, expected = self.count * self.n.astype(np.float64) ** powers, self.over_items(np.multiply)
        overflowed = ~(np.isfinite(observed) & np.isfinite(expected))
        if not overflowed.any():
            return observed / expected
        logs = np.log(self.count) + powers * np.log(self.n) - self.over_items(np.add, logs=True)
        return np.where(overflowed, np.exp(logs), observed / expected)


_ITEMSET_FORMULAS: dict[str, tuple[str, Callable[[_ItemsetCounts], Floats]]] = {
    "support": ("P(X)", lambda t: t.count / t.n),
    "lift": ("P(X) over the product of its items' supports", _ItemsetCounts.lift),
    "all_confidence": (
        "P(X) over the largest support of its items",
        lambda t: t.count / t.over_items(np.maximum),
    ),
    "cross_support_ratio": (
        "the smallest support of its items over the largest",
        lambda t: t.over_items(np.minimum) / t.over_items(np.maximum),
    ),
}

RULE_MEASURES: Mapping[str, str] = MappingProxyType(
    {name: entry[0] for name, entry in _RULE_FORMULAS.items()}
)
ITEMSET_MEASURES: Mapping[str, str] = MappingProxyType(
    {name: entry[0] for name, entry in _ITEMSET_FORMULAS.items()}
)


def check_measure(name: object, measures: Mapping[str, str]) -> None:
    if not isinstance(name, str) or name not in measures:
        raise unknown_name("measure", name, measures)


def rule_measure(
    name: str,
    count: Counts,
    antecedent_count: Counts,
    consequent_count: Counts,
    n: Counts | int,
    *,
    threaded: bool = True,
) -> Floats:
    """A measure for each rule of these counts. A caller that has threads of its own turns `threaded` off."""
    formula = _RULE_FORMULAS[name][1]
    given = (count, antecedent_count, consequent_count, n)
    counts = [np.broadcast_to(values, len(count)) for values in given]
    result = np.empty(len(count))

    def fill(start: int) -> None:
        rows = slice(start, start + _ROWS_IN_CACHE)
        with np.errstate(all="ignore"):
            result[rows] = formula(Contingency(*(np.asarray(values[rows], np.int64) for values in counts)))

    starts = range(0, len(count), _ROWS_IN_CACHE)
    with Job(name, progress=False) as job:
        job.map(fill, starts, cost=100 * len(count) if threaded and name in _COSTLY else 0)
    return result


def itemset_measure(name: str, count: Counts, n: Counts | int, items: Sets, item_counts: Counts) -> Floats:
    """A measure for each of `items`, whose codes index `item_counts`."""
    counts = _ItemsetCounts(count, np.broadcast_to(np.asarray(n, np.int64), len(count)), items, item_counts)
    with np.errstate(all="ignore"):
        return _ITEMSET_FORMULAS[name][1](counts)
