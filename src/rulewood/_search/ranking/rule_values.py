"""The values of transactions, laid out for a search that ranks rules by one of their three sums."""

import numpy as np

from rulewood._runtime.arrays import Bools, Counts
from rulewood._runtime.errors import InputError, by_interface, option
from rulewood._runtime.job import Job
from rulewood._search.limits import check_memory
from rulewood._search.ranking.top_k_ranking import Cutoffs
from rulewood._transactions.countable import Countable
from rulewood._transactions.transactions import check_local

VALUE_COLUMNS = ("basket_value", "items_value", "consequent_value")  # in the order of `_sum_values`

# Covers the difference between two orders of adding, per number added.
_ROUNDING = 4 * np.finfo(float).eps


class RuleValues:
    """Since no value is negative, a sum over a rule's transactions bounds that over any part of them."""

    def __init__(self, db: Countable, column: str, one_consequent: bool, job: Job) -> None:
        asked = option("rank_by", column)
        if not db._has_values:
            mend = by_interface("from_log(value=...)", "--value COL")
            raise InputError(f"{asked} needs a value for each row of the log. Name its column in {mend}.")
        index = check_local(db, asked)._index
        check_memory(32 * (index.n_entries + len(index)), job)
        self.column, self.baskets = column, index.baskets_with_values(job)
        sets, values = self.baskets.sets, self.baskets.values
        assert values is not None
        if values.min(initial=0) < 0:
            mend = by_interface("from_log(where=pc.field(COLUMN) >= 0)", "--where 'COLUMN>=0'")
            raise InputError(
                f"{asked} cannot rank with negative values, such as those of returns, and the lowest here is "
                f"{values.min():g}. Leave those rows out with {mend}."
            )
        counted = db._vocabulary.catalogue.counted_in_value()
        parts = index.each_block(lambda block, _: block.basket_values(counted), job)
        self.totals = np.concatenate([np.empty(0), *parts])
        self.block_starts = index.block_starts
        is_whole = values.sum() < 2**53 and np.array_equal(values, np.rint(values))
        self.margin = 1 if is_whole else 1 + _ROUNDING * (len(index) + index.n_items)

        # Unlike `totals`, these count an item's ancestors too, as a rule's items may.
        owners = sets.owners()
        most = np.bincount(owners, values, len(index)) * self.margin
        self._most_by_count = np.cumsum(np.sort(most)[::-1])
        self._most_by_item = np.bincount(sets.codes, most[owners], index.n_items)
        self._one_consequent, self._dearest = one_consequent, None
        if column == "consequent_value" and one_consequent:
            self._dearest = np.zeros(index.n_items)
            np.maximum.at(self._dearest, sets.codes, values * self.margin)

    def least_counts(self, cutoffs: Cutoffs) -> Counts:
        """For each item, the least count of a rule that has it in its consequent and reaches its cutoff."""
        rows = cutoffs.by_consequent
        values = cutoffs.scores[rows if self._one_consequent else np.full_like(rows, cutoffs.overall)]
        counts = np.searchsorted(self._most_by_count, values) + 1
        if self._dearest is None:
            return counts
        with np.errstate(all="ignore"):
            by_price = np.where(values > 0, values / self._dearest * (1 - 1e-9), 0).clip(max=2**31)
        return np.maximum(counts, np.ceil(by_price).astype(np.int64))

    def items_reaching(self, value: float) -> Bools:
        """Those that may be in a rule that reaches this value."""
        return self._most_by_item >= value
