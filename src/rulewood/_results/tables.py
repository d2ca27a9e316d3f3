"""The tables of rules, itemsets and segments."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa

from rulewood._results.base import ITEM_COUNTS, PatternTable
from rulewood._results.display import as_html, as_text
from rulewood._results.header import pickled, unpickled
from rulewood._results.measures import ITEMSET_MEASURES, RULE_MEASURES, itemset_measure, rule_measure
from rulewood._results.patterns import Origin, Patterns
from rulewood._results.writing import write_table
from rulewood._runtime.arrays import Bools, Codes, Counts, Floats
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._runtime.pickling import unstamped
from rulewood._transactions.vocabulary import Item, Vocabulary

Items = Item | Iterable[Item]

RULE_COUNTS = ("count", "antecedent_count", "consequent_count", "n")


class ResultTable(PatternTable):
    """A table that prints, writes and pickles. The modules that do so import its base class."""

    def write(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write the table to a file. A failure leaves the old file; one that was read as data is refused.

        Parameters
        ----------
        path : str or path
            Its extension gives the format: .csv, .tsv, .parquet, .json, .xlsx, or .html for a report.
        title : str, optional
            The heading of a report. Other formats have none.

        Examples
        --------
        >>> import rulewood as rw
        >>> db = rw.from_baskets([["tea", "jam"], ["tea", "jam"], ["tea"], ["oat"]])
        >>> rules = rw.assess(db, ["tea => jam", "jam => tea"])
        >>> rules.write("rules.csv")
        >>> len(rw.read_rules("rules.csv"))
        2
        """
        write_table(self, path, title=title)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)

    def __getstate__(self) -> bytes:
        return pickled(self)

    def __setstate__(self, state: bytes | dict[str, Any]) -> None:
        # Releases 0.1 and 0.2 pickled the attributes.
        vars(self).update(unstamped(state) if isinstance(state, dict) else vars(unpickled(type(self), state)))


class Rules(ResultTable):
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
    def _from_counts(cls, patterns: Patterns, both: Counts, x: Counts, y: Counts, n: Counts | int) -> Self:
        """Of the transactions with both sides, with the antecedent, with the consequent, and of all."""
        return cls._of(patterns, dict(zip(RULE_COUNTS, (both, x, y, n), strict=True)))

    def _four_counts(self) -> tuple[Counts, Counts, Counts, Counts]:
        both, x, y, n = (np.asarray(self._counts[name], np.int64) for name in RULE_COUNTS)
        return both, x, y, n

    def _measure(self, name: str) -> Floats:
        return rule_measure(name, *(self._counts[each] for each in RULE_COUNTS))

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


class Itemsets(ResultTable):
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

    @classmethod
    def _from_counts(cls, patterns: Patterns, count: Counts, n: Counts | int, item_counts: Counts) -> Self:
        self = cls._of(patterns, {"count": count, "n": n})
        self._item_counts = item_counts
        return self

    def _take_item_counts(self, codes: Codes, counts: Counts) -> bool:
        """From a count for each mention of an item; unless these disagree, as rows of different data may."""
        item_counts = np.zeros(len(self._patterns.vocabulary), np.int64)
        item_counts[codes] = counts
        self._item_counts = item_counts if np.array_equal(item_counts[codes], counts) else None
        return self._item_counts is not None

    def _measure(self, name: str) -> Floats:
        if self._item_counts is None:
            return super()._measure(name)
        return itemset_measure(
            name, self._counts["count"], self._counts["n"], self._side("items"), self._item_counts
        )

    @classmethod
    def _joined(cls, tables: Sequence[Self]) -> Self:
        table = super()._joined(tables)
        lacking = [part._given_measures for part in tables if part._item_counts is None]
        counts = [
            part._item_counts[part._side("items").codes] for part in tables if part._item_counts is not None
        ]
        if not lacking and table._take_item_counts(table._side("items").codes, np.concatenate(counts)):
            return table
        names = [name for name in cls._MEASURES if all(name in given for given in lacking)]
        table._given_measures = {name: np.concatenate([part[name] for part in tables]) for name in names}
        return table._with_fields(measures=tuple(name for name in table._patterns.measures if name in names))

    def _stored_columns(self, *, for_sheet: bool) -> pa.Table:
        if self._item_counts is None:
            return self.to_arrow()
        items = self._side("items")
        counts = pa.ListArray.from_arrays(items.offsets, self._item_counts[items.codes])
        return self.to_arrow().append_column(ITEM_COUNTS, counts)

    def containing(self, items: Items) -> "Itemsets":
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


class SegmentTable(ResultTable, ABC):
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
        disputed = tables[0]._patterns.origin.settings.keys() - table._patterns.origin.settings
        if disputed & {"target", "positive"}:
            raise InputError("these segments have different targets, so their means cannot share a table.")
        return table

    @abstractmethod
    def assess(self, table: Any, target: Any = None) -> Any: ...

    @abstractmethod
    def _matches(self, table: Any, job: Job) -> Bools: ...

    def _stored_columns(self, *, for_sheet: bool) -> pa.Table:
        """Segments are read back only from JSON, so a spreadsheet is spared their definitions."""
        rows = self.to_arrow()
        return rows if for_sheet else rows.append_column("definition", self._patterns.added["definition"])
