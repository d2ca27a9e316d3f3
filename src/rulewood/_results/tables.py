"""The tables of rules, itemsets and segments."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from rulewood._results.base import PatternTable
from rulewood._results.header import ITEM_COUNTS
from rulewood._results.measures import ITEMSET_MEASURES, RULE_MEASURES, itemset_measure, rule_measure
from rulewood._results.patterns import Origin, Patterns
from rulewood._runtime.arrays import Array, Bools, Counts, Floats
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._transactions.vocabulary import Item, Vocabulary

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

    _NOUN = "rule"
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
        counts = (count, antecedent_count, consequent_count, n)
        return cls._of(patterns, dict(zip(_COUNTS, counts, strict=True)))

    def _four_counts(self) -> tuple[Counts, Counts, Counts, Counts]:
        both, x, y, n = (np.asarray(self._counts[name], np.int64) for name in _COUNTS)
        return both, x, y, n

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


class Itemsets(PatternTable):
    """An immutable table of itemsets with their counts.

    `itemsets["lift"]` is a NumPy array, for any column or any name in `ITEMSET_MEASURES`.
    `itemsets[mask]`, `itemsets[:20]` and `itemsets.sort("count")` are new tables.

    Examples
    --------
    >>> import rulewood as rw
    >>> itemsets = rw.mine_itemsets(rw.from_baskets([["tea", "jam"], ["tea"]]), min_count=1)
    >>> itemsets.sort("count")[:1]["items"].tolist()
    [['tea']]
    """

    __module__ = "rulewood"

    _NOUN = "itemset"
    _SIDES = ("items",)
    _LABELS = ("item_labels",)
    _USUAL_COLUMNS = ("items", "count", "support", "lift", "n")
    _MEASURES = ITEMSET_MEASURES

    # The count of each item of the vocabulary. A frame does not carry these, so one read back has only
    # the measures that were among its columns.
    _item_counts: Counts | None
    _given_measures: Mapping[str, Floats]

    @classmethod
    def _from_counts(
        cls,
        patterns: Patterns,
        count: Counts,
        n: Counts | int,
        item_counts: Counts | None,
        given_measures: Mapping[str, Floats] | None = None,
    ) -> "Itemsets":
        self = cls._of(patterns, {"count": count, "n": n})
        self._item_counts, self._given_measures = item_counts, given_measures or {}
        return self

    def _measure(self, name: str) -> Floats:
        if self._item_counts is not None:
            return itemset_measure(
                name, **self._counts, items=self._side("items"), item_counts=self._item_counts
            )
        if name not in self._given_measures:
            raise InputError(f"{name} needs the count of each item, which was not read. Use assess_itemsets.")
        return self._given_measures[name].copy()

    def _take(self, positions: Counts) -> "Itemsets":
        taken = super()._take(positions)
        taken._given_measures = {name: values[positions] for name, values in self._given_measures.items()}
        return taken

    def _compacted(self) -> "Itemsets":
        patterns, used = self._patterns.compacted()
        table = self._with(patterns)
        table._item_counts = None if self._item_counts is None else self._item_counts[used]
        return table

    @classmethod
    def _joined(cls, tables: Sequence["Itemsets"]) -> "Itemsets":
        table = super()._joined(tables)
        vocabulary = table._patterns.vocabulary
        table._item_counts, table._given_measures = np.zeros(len(vocabulary), np.int64), {}
        parts = [part._compacted() for part in tables]
        counted = [(vocabulary.codes_of(part._patterns.vocabulary), part._item_counts) for part in parts]
        for codes, counts in counted:
            table._item_counts[codes] = -1 if counts is None else counts
        if not all(np.array_equal(table._item_counts[codes], counts) for codes, counts in counted):  # type: ignore[arg-type]
            known = [
                cls._MEASURES if part._item_counts is not None else part._given_measures for part in parts
            ]
            names = [name for name in cls._MEASURES if all(name in each for each in known)]
            table._item_counts = None
            table._given_measures = {name: np.concatenate([part[name] for part in parts]) for name in names}
            measures = tuple(name for name in table._patterns.measures if name in names)
            table._patterns = replace(table._patterns, measures=measures)
        return table

    def _item_columns(self) -> dict[str, Array]:
        return {} if self._item_counts is None else {"count": self._item_counts}

    def _given(self) -> Mapping[str, Floats]:
        return self._given_measures

    def _restore(self, items: Mapping[str, pa.Array], given: Mapping[str, Floats]) -> None:
        self._item_counts, self._given_measures = np.asarray(items["count"]) if items else None, given

    def _file_only_columns(self) -> dict[str, pa.Array]:
        if self._item_counts is None:
            return {}
        items = self._side("items")
        return {ITEM_COUNTS: pa.ListArray.from_arrays(items.offsets, self._item_counts[items.codes])}

    def containing(self, items: Item | Iterable[Item]) -> "Itemsets":
        """Select the itemsets that hold some items.

        Parameters
        ----------
        items : item or list of items
            Any of these.

        Returns
        -------
        Itemsets
            Those rows, in their order.

        Examples
        --------
        >>> import rulewood as rw
        >>> itemsets = rw.mine_itemsets(rw.from_baskets([["tea", "jam"], ["tea"]]), min_count=1)
        >>> len(itemsets.containing("jam"))
        2
        """
        return self[self._holding(items, self._SIDES)]


class SegmentTable(PatternTable):
    """What `Segments` are as a table. They hold no items, and every column is stored.

    The hidden column `definition` has each row's conditions as JSON, for the subclass to apply and write as
    SQL. `origin.settings` has the `target` (a name or None), `positive` (None for a mean), and the options.
    """

    _NOUN = "segment"
    _SIDES = _LABELS = ()
    _USUAL_COLUMNS = (
        *("conditions", "count", "share", "mean", "mean_low", "mean_high", "overall_mean", "lift", "excess"),
        *("p_adjusted", "definition"),
    )
    _MEASURES: Mapping[str, str] = {}  # type: ignore[misc]

    @classmethod
    def _from_columns(cls, columns: Mapping[str, Any], origin: Origin) -> Self:
        """`columns` has the usual ones, then any others. `origin.n_transactions` counts the data's rows."""
        kinds = {"conditions": pa.string(), "definition": pa.string(), "count": pa.int64()}
        usual = {
            name: pa.array(columns[name]).cast(kinds.get(name, pa.float64())) for name in cls._USUAL_COLUMNS
        }
        others = {name: cells for name, cells in columns.items() if name not in usual}
        vocabulary = Vocabulary(pa.array([], pa.string()))
        return cls._of(Patterns(vocabulary, (), usual | others, (), origin, frozenset(usual)), {})

    @classmethod
    def _of(cls, patterns: Patterns, counts: Mapping[str, Counts | int]) -> Self:
        self = object.__new__(cls)
        self._patterns, self._counts = patterns, {}
        return self

    @classmethod
    def _joined(cls, tables: Sequence[Self]) -> Self:
        table = super()._joined(tables)
        if {"target", "positive"} & (
            tables[0]._patterns.origin.settings.keys() - table._patterns.origin.settings
        ):
            raise InputError("these segments have different targets, so their means cannot share a table.")
        return table

    def _measure(self, name: str) -> Floats:
        raise KeyError(name)

    @abstractmethod
    def assess(self, table: Any, target: Any = None) -> Any: ...

    @abstractmethod
    def _matches(self, table: Any, job: Job) -> Bools: ...

    def _file_only_columns(self) -> dict[str, pa.Array]:
        return {"definition": self._patterns.added["definition"]}
