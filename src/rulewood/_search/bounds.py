"""Sums over a rule's transactions that bound its score: money, and what each can add to an excess."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from rulewood._assessment.strata import MAX_ANTECEDENT, Adjustment, group_keys
from rulewood._runtime import tuning
from rulewood._runtime.arrays import Bools, Counts, Floats
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._search.candidates import Cutoffs
from rulewood._transactions.countable import Countable
from rulewood._transactions.groups import Grouping
from rulewood._transactions.index import Baskets, Block
from rulewood._transactions.partition import Partition
from rulewood._transactions.transactions import Transactions

# Covers the difference between two orders of adding, per number added.
_ROUNDING = 4 * np.finfo(float).eps
# A float's bits from this one up number its bin in a histogram: eight bins to each doubling.
_BIN_SHIFT = 49
_N_BINS = int(np.array(np.inf).view(np.int64) >> _BIN_SHIFT) + 1
# Bounds the memory of looking for repeated baskets.
_MOST_LONG_ENTRIES = 1 << 24

_Basket = tuple[int, bytes]  # its group and its items


@dataclass(frozen=True, eq=False)
class ValueTerms:
    """What is summed."""

    column: str
    counted: Bools | None = None  # the items in a basket's value
    excess: "_Excess | None" = None  # in place of a basket's value

    def totals_in(self, part: Partition, job: Job) -> Callable[[Block, int], Floats | None]:
        """Gives a term for each transaction of a block; None if the terms are the items' own values."""
        if self.excess is not None:
            return self.excess.totals_in(part, job)
        return lambda block, _: block.basket_values(self.counted) if self.column == "basket_value" else None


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
        values = baskets.values if terms.excess is None else totals
        assert values is not None
        most = np.bincount(owners, values, len(baskets)).astype(float) if terms.excess is None else values
        if terms.column == "consequent_value":
            np.maximum.at(dearest, codes, values)
        return cls(
            np.bincount(np.abs(most).view(np.int64) >> _BIN_SHIFT, minlength=_N_BINS),
            np.bincount(codes, most[owners], n_items).astype(float),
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
        over_parts = partial(db._reduce, job=job)
        fits = isinstance(db, Transactions) and 16 * (db._index.n_entries + len(db)) <= tuning.MOST_ROOT_BYTES
        self.copied = over_parts(partial(_copied, terms), lambda parts: parts[0]) if fits else None
        if self.copied is None:
            self._summary = over_parts(partial(_summary, terms), partial(reduce, _ValueSummary.plus))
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


def _copied(terms: ValueTerms, part: Partition, job: Job) -> _CopiedValues:
    index = part.index
    parts = [each for each in index.each_block(terms.totals_in(part, job), job) if each is not None]
    totals = np.concatenate([np.empty(0), *parts]) if terms.column == "basket_value" else None
    return _CopiedValues(index.baskets_with_values(job), totals, index.block_starts)


def _summary(terms: ValueTerms, part: Partition, job: Job) -> _ValueSummary:
    n_items, totals = part.index.n_items, terms.totals_in(part, job)
    codes = np.arange(n_items, dtype=np.int32)

    def of_block(block: Block, start: int) -> _ValueSummary:
        return _ValueSummary.of(block.baskets_with_values(codes), totals(block, start), terms, n_items)

    nothing = _ValueSummary(np.zeros(_N_BINS, np.int64), np.zeros(n_items), np.zeros(n_items), 0, 0)
    return reduce(_ValueSummary.plus, part.index.each_block(of_block, job), nothing)


@dataclass(frozen=True, eq=False)
class _Excess:
    """The most that each transaction adds to an adjusted leverage.

    That is 1, less the consequent's share among the others of its stratum. So repeats of a long order, which
    fill a stratum by themselves, add next to nothing, though all their subsets are frequent.
    """

    adjustment: Adjustment
    grouping: Grouping
    is_long: Bools  # by group: whether repeats are looked for
    shares: Mapping[_Basket, float]  # the least, for any consequent

    def long_baskets(self, part: Partition, job: Job) -> Callable[[Block, int], dict[int, _Basket]]:
        """Gives those of a block, by row."""
        grouping, groups = part.row_groups(self.adjustment.columns, self.adjustment.counted, job)
        numbers, codes = grouping.numbers_in(self.grouping), np.arange(part.index.n_items, dtype=np.int32)

        def in_block(block: Block, start: int) -> dict[int, _Basket]:
            here = numbers[groups[start : start + block.size]]
            rows = np.flatnonzero(self.is_long[here])
            baskets = block.baskets(codes).take(rows).as_bytes().to_pylist() if len(rows) else []
            return dict(zip(rows.tolist(), zip(here[rows].tolist(), baskets, strict=True), strict=True))

        return in_block

    def repeats(self, part: Partition, job: Job) -> Counter[_Basket]:
        blocks = part.index.each_block(self.long_baskets(part, job), job)
        return Counter(basket for baskets in blocks for basket in baskets.values())

    def totals_in(self, part: Partition, job: Job) -> Callable[[Block, int], Floats]:
        long_baskets, n = self.long_baskets(part, job), self.grouping.n.sum()

        def totals(block: Block, start: int) -> Floats:
            shares, baskets = np.zeros(block.size), long_baskets(block, start)
            shares[list(baskets)] = [self.shares.get(basket, 0) for basket in baskets.values()]
            return (1 + 1e-9 - shares) / n

        return totals


def excess_terms(db: Countable, adjustment: Adjustment, max_size: int, job: Job) -> ValueTerms | None:
    """None where a rule's count says as much."""
    if adjustment.counted is None:
        return None
    grouping = adjustment.grouping(db, job)
    sizes, n = grouping.basket_sizes, grouping.n
    assert sizes is not None
    # The others of a transaction's stratum are of its size, or smaller by up to the antecedent's.
    keys, ends = group_keys(grouping), np.cumsum(n)
    n_near = ends - (ends - n)[np.searchsorted(keys, keys - min(max_size - 1, MAX_ANTECEDENT))]
    is_long = (sizes >= tuning.LONG_BASKET) & (n > np.maximum(n_near // 2, 2))
    longest_first = np.argsort(-sizes.astype(np.int64), kind="stable")
    is_long[longest_first] &= np.cumsum((is_long * n * sizes)[longest_first]) <= _MOST_LONG_ENTRIES
    if not is_long.any():
        return None
    excess = _Excess(adjustment, grouping, is_long, {})
    repeats = db._reduce(excess.repeats, partial(reduce, add), job)
    shares = {basket: (times - 1) / (n_near[basket[0]] - 1) for basket, times in repeats.items() if times > 2}
    return ValueTerms("basket_value", excess=replace(excess, shares=shares)) if shares else None
