"""The table of rules."""

from collections.abc import Iterable

import numpy as np

from rulewood._results.base import PatternTable
from rulewood._results.measures import RULE_MEASURES, rule_measure
from rulewood._results.patterns import Patterns
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import InputError
from rulewood._transactions.vocabulary import Item

Items = Item | Iterable[Item]

_COUNTS = ("count", "antecedent_count", "consequent_count", "n")


class Rules(PatternTable):
    """An immutable table of rules `antecedent => consequent`, each with the four counts it is judged by.

    `rules["lift"]` is a NumPy array, for any column or any name in `RULE_MEASURES`. `rules[mask]`,
    `rules[:20]` and `rules.sort("lift")` are new tables.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea"], ["oat"]])
    >>> rules = rw.assess(db, ["tea => jam", "jam => tea"])
    >>> rules[rules["confidence"] == 1]["antecedent"].tolist()
    [['jam']]
    """

    __module__ = "rulewood"

    _SIDES = ("antecedent", "consequent")
    _LABELS = ("antecedent_labels", "consequent_labels")
    _USUAL_COLUMNS = (
        *_SIDES,
        *("count", "support", "confidence", "lift", "leverage", "jaccard", "conviction", "odds_ratio"),
        *("antecedent_count", "consequent_count", "n"),
    )
    _MEASURES = RULE_MEASURES

    @classmethod
    def _from_counts(
        cls,
        patterns: Patterns,
        count: Counts,
        antecedent_count: Counts,
        consequent_count: Counts,
        n: Counts | int,
    ) -> "Rules":
        counts = {"count": count, "antecedent_count": antecedent_count, "consequent_count": consequent_count}
        return cls._of(patterns, {**counts, "n": n})

    def _four_counts(self) -> tuple[Counts, Counts, Counts, Counts]:
        both, x, y, n = (self._counts[name] for name in _COUNTS)
        return (
            np.asarray(both, np.int64),
            np.asarray(x, np.int64),
            np.asarray(y, np.int64),
            np.asarray(n, np.int64),
        )

    def _measure(self, name: str) -> Floats:
        return rule_measure(name, *(self._counts[each] for each in _COUNTS))

    def containing(
        self, items: Items | None = None, *, antecedent: Items | None = None, consequent: Items | None = None
    ) -> "Rules":
        """Select the rules that hold some items. A rule must satisfy every argument given.

        Parameters
        ----------
        items : item or list of items, optional
            Any of these, on either side.
        antecedent : item or list of items, optional
            Any of these, in the antecedent.
        consequent : item or list of items, optional
            Any of these, in the consequent.

        Returns
        -------
        Rules
            Those rows, in their order.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea"], ["oat"]])
        >>> rules = rw.assess(db, ["tea => jam", "jam => tea"])
        >>> len(rules.containing(consequent="jam"))
        1
        """
        asked = ((items, self._SIDES), (antecedent, ["antecedent"]), (consequent, ["consequent"]))
        masks = [self._holding(wanted, sides) for wanted, sides in asked if wanted is not None]
        if not masks:
            raise InputError("containing needs items, antecedent= or consequent=.")
        return self._take(np.flatnonzero(np.logical_and.reduce(masks)))

    def contingency(self) -> Counts:
        """Give the 2 × 2 table of each rule.

        Returns
        -------
        numpy.ndarray
            For each rule X => Y the counts `[[XY, X¬Y], [¬XY, ¬X¬Y]]`, as int64 of shape (rows, 2, 2).

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea"], ["oat"]])
        >>> rules = rw.assess(db, ["tea => jam", "jam => tea"])
        >>> rules.contingency()[0].tolist()
        [[2, 1], [0, 1]]
        """
        both, x, y, n = self._four_counts()
        return np.stack([both, x - both, y - both, n - x - y + both], axis=1).reshape(-1, 2, 2)
