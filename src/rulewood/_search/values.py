"""Sums over a rule's transactions that bound its score: money, and what each can add to an excess."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from rulewood._assessment.strata import MAX_ANTECEDENT, Adjustment, group_keys
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._search.ranking import Cutoffs, numbered
from rulewood._transactions.aggregate import Partition
from rulewood._transactions.countable import Countable
from rulewood._transactions.index import Baskets, Block, BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions

VALUE_COLUMNS = ("basket_value", "items_value", "consequent_value")  # in the order of `_sum_values`

# Covers the difference between two orders of adding, per number added.
_ROUNDING = 4 * np.finfo(float).eps
# A float's bits from this one up number its bin in a histogram: eight bins to each doubling.
_BIN_SHIFT = 49
_N_BINS = int(np.array(np.inf).view(np.int64) >> _BIN_SHIFT) + 1


@dataclass(frozen=True, eq=False)
class ValueTerms:
    """What is summed. `weights` has a number for each transaction, in place of its basket's value."""

    column: str
    counted: Bools | None = None  # the items in a basket's value
    weights: Floats | None = None

    def totals(self, block: Block, start: int) -> Floats | None:
        """A term for each transaction of the block; None if the terms are the items' own values."""
        if self.weights is not None:
            return self.weights[start : start + block.size]
        return block.basket_values(self.counted) if self.column == "basket_value" else None


class _CopiedValues(NamedTuple):
    baskets: Baskets
    totals: Floats | None
    block_starts: Counts


class _ValueSummary(NamedTuple):
    """A basket's value here counts its items' ancestors too, as a rule's items may."""

    histogram: Counts  # of the baskets' values
    by_item: Floats  # the value of the baskets that hold it
    dearest: Floats  # each item's highest value
    lowest: float
    whole_total: float  # of all values, if they are whole numbers; else infinite

    @classmethod
    def of(cls, baskets: Baskets, totals: Floats | None, terms: ValueTerms, n_items: int) -> "_ValueSummary":
        owners, codes, dearest = baskets.sets.owners(), baskets.sets.codes, np.zeros(n_items)
        values = baskets.values if terms.weights is None else totals
        assert values is not None
        most = np.bincount(owners, values, len(baskets)).astype(float) if terms.weights is None else values
        if terms.column == "consequent_value":
            np.maximum.at(dearest, codes, values)
        return cls(
            np.bincount(np.abs(most).view(np.int64) >> _BIN_SHIFT, minlength=_N_BINS),
            np.bincount(codes, most[owners], n_items),
            dearest,
            values.min(initial=0),
            values.sum() if np.array_equal(values, np.rint(values)) else np.inf,
        )

    def plus(self, other: "_ValueSummary") -> "_ValueSummary":
        return _ValueSummary(
            self.histogram + other.histogram,
            self.by_item + other.by_item,
            np.maximum(self.dearest, other.dearest),
            min(self.lowest, other.lowest),
            self.whole_total + other.whole_total,
        )


class RuleValues:
    """Since no value is negative, a sum over a rule's transactions bounds that over any part of them."""

    def __init__(self, db: Countable, terms: ValueTerms, one_consequent: bool, job: Job) -> None:
        self.terms, self._one_consequent = terms, one_consequent
        self.copied = _copied(db._index, terms, job) if isinstance(db, Transactions) else None
        if self.copied is None:
            self._summary = db._reduce(partial(_summary, terms), _total, job)
        else:
            self._summary = _ValueSummary.of(*self.copied[:2], terms, len(db._vocabulary))
        self.lowest = self._summary.lowest
        self.margin = (
            1 if self._summary.whole_total < 2**53 else 1 + _ROUNDING * (len(db) + len(db._vocabulary))
        )

    @classmethod
    def checked(cls, db: Countable, column: str, one_consequent: bool, job: Job) -> "RuleValues":
        asked = option("rank_by", column)
        if not db._has_values:
            raise InputError(
                f"{asked} needs a value for each row of the log. Read it with {option('value', 'COLUMN')}."
            )
        values = cls(db, ValueTerms(column, db._vocabulary.catalogue.counted_in_value()), one_consequent, job)
        if values.lowest < 0:
            raise InputError(
                f"{asked} cannot rank with negative values, such as those of returns, and the lowest here is "
                f"{values.lowest:g}. Leave those rows out of the log with a {option('where')} condition."
            )
        return values

    def least_counts(self, cutoffs: Cutoffs) -> Counts:
        """For each item, the least count of a rule that has it in its consequent and reaches its cutoff."""
        rows = cutoffs.by_consequent if self._one_consequent else [cutoffs.overall]
        values = np.maximum(cutoffs.scores[rows], 0) / (self.margin + 1e-9)
        bins = np.flatnonzero(self._summary.histogram)[::-1]
        sizes, tops = self._summary.histogram[bins], ((bins + 1) << _BIN_SHIFT).view(np.float64)
        counts = np.interp(values, np.cumsum([0, *(sizes * tops)]), np.cumsum([0, *sizes]))
        if self.terms.column == "consequent_value" and self._one_consequent:
            with np.errstate(all="ignore"):
                counts = np.fmax(counts, values / self._summary.dearest).clip(max=2**31)
        return np.ceil(counts).astype(np.int64)

    def items_reaching(self, value: float) -> Bools:
        """Those that may be in a rule that reaches this value."""
        return self._summary.by_item * self.margin**2 >= value


def _copied(index: BlockIndex, terms: ValueTerms, job: Job) -> _CopiedValues | None:
    """None if a copy would be too large."""
    if 32 * (index.n_entries + len(index)) > 2 * tuning.MOST_ROOT_BYTES:
        return None
    parts = [part for part in index.each_block(terms.totals, job) if part is not None]
    totals = np.concatenate([np.empty(0), *parts]) if terms.column == "basket_value" else None
    return _CopiedValues(index.baskets_with_values(job), totals, index.block_starts)


def _summary(terms: ValueTerms, part: Partition, job: Job) -> _ValueSummary:
    n_items = part.index.n_items
    codes = np.arange(n_items, dtype=np.int32)

    def of_block(block: Block, start: int) -> _ValueSummary:
        return _ValueSummary.of(block.baskets_with_values(codes), terms.totals(block, start), terms, n_items)

    nothing = _ValueSummary(np.zeros(_N_BINS, np.int64), np.zeros(n_items), np.zeros(n_items), 0, 0)
    return reduce(_ValueSummary.plus, part.index.each_block(of_block, job), nothing)


def _total(summaries: Iterable[_ValueSummary]) -> _ValueSummary:
    return reduce(_ValueSummary.plus, summaries)


def excess_terms(db: Countable, adjustment: Adjustment, max_size: int, job: Job) -> ValueTerms | None:
    """The most that each transaction adds to an adjusted leverage; None where a rule's count says as much.

    A transaction adds 1, less the consequent's share among the others of its stratum. So repeats of a long
    order, which fill a stratum by themselves, add next to nothing, though all their subsets are frequent.
    """
    counted, columns = adjustment.counted, adjustment.columns
    if counted is None or not isinstance(db, Transactions):
        return None
    grouping, groups = db._reduce(
        lambda part, _: part.row_groups(columns, counted, job), itemgetter(0), job, needs_kept=bool(columns)
    )
    assert grouping.basket_sizes is not None
    # The others of a transaction's stratum are of its size, or smaller by up to the antecedent's.
    keys, ends = group_keys(grouping), np.cumsum(grouping.n)
    n_near = ends - (ends - grouping.n)[np.searchsorted(keys, keys - min(max_size - 1, MAX_ANTECEDENT))]
    may_repeat = (grouping.basket_sizes >= tuning.LONG_BASKET) & (grouping.n > np.maximum(n_near // 2, 2))
    if not may_repeat.any():
        return None
    rows, codes = np.flatnonzero(may_repeat[groups]), np.arange(len(counted), dtype=np.int32)

    def long_baskets(block: Block, start: int) -> Sets:
        here = rows[slice(*np.searchsorted(rows, [start, start + block.size]))] - start
        return block.baskets(codes).take(here) if len(here) else Sets.joined([])

    kinds = numbered(Sets.joined(list(db._index.each_block(long_baskets, job))))
    _, kinds, repeats = np.unique(
        groups[rows].astype(np.int64) << 32 | kinds, return_inverse=True, return_counts=True
    )
    if repeats.max() < 3:
        return None
    weights = np.ones(len(db))
    weights[rows] -= (repeats[kinds] - 1) / (n_near[groups[rows]] - 1)
    return ValueTerms("basket_value", weights=(weights + 1e-9) / len(db))
