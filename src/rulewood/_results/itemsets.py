"""The table of itemsets."""

from collections.abc import Iterable, Mapping

import pyarrow as pa

from rulewood._results.base import PatternTable
from rulewood._results.export.file_metadata import ITEM_COUNTS
from rulewood._results.measures import ITEMSET_MEASURES, itemset_measure
from rulewood._results.patterns import Patterns
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import InputError
from rulewood._transactions.vocabulary import Item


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
