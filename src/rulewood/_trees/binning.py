"""Chooses each numeric column's bins, and bins the table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from rulewood._columns.cuts import cuts_at, midpoints
from rulewood._io import as_arrow
from rulewood._kernels.trees.binning import Binner, Columns, best_cut
from rulewood._runtime.arrays import Array, Counts, Floats
from rulewood._runtime.job import Job
from rulewood._runtime.tuning import BINNING_TASK_CELLS

MOST_BINS = 65_535
_AUTO_BINS = 255
_SAMPLE_ROWS_PER_BIN = 64
_LEAST_BINS_FOR_TAILS = 128
_OUTLIER = np.dtype([("value", np.float64), ("row", np.int32), ("column", np.int32)])
# Rare events live in a column's tails, where equal bins would hide them.
TAIL_BINS = 14  # at each end
TAIL_SHARE = 0.005  # of the rows, at each end
_TARGET_CUTS = 3


@dataclass(frozen=True)
class Targets:
    """Class positions or, if `n_classes` is 0, numbers."""

    values: Array
    n_classes: int
    weights: Floats | None


class Gaps(NamedTuple):
    """Pairs of neighbouring values, with a cut to go between each."""

    lower: Array
    upper: Array


@dataclass(frozen=True)
class Scale:
    """A numeric column's bins. If `exact`, `marks` are its distinct values; if not, the cuts between bins."""

    marks: Array
    exact: bool

    @property
    def n_bins(self) -> int:
        return max(len(self.marks), 1) if self.exact else len(self.marks) + 1

    @property
    def edges(self) -> Floats:
        return (self.marks[:-1] if self.exact else self.marks).astype(np.float64)

    def last_bins(self, low: Array, high: Array) -> Array:
        """The last bin at or below the middle of the gap between the bins `low` and `high`."""
        if self.exact:
            middle = (
                np.searchsorted(self.marks, midpoints(self.marks[low], self.marks[high]), side="right") - 1
            )
        else:
            middle = (low.astype(np.int64) + high - 1) // 2
        return np.maximum(low, middle)

    def thresholds(self, low: Array, high: Array, at_values: bool) -> Floats:
        """Cuts between `low` and `high`, or just above `low` where they are one bin."""
        if not self.exact:
            return np.append(self.marks, np.inf)[self.last_bins(low, high)]
        if at_values:
            return cuts_at(self.marks[self.last_bins(low, high)])
        cuts = midpoints(self.marks[low], self.marks[high])
        if (alone := low == high).any():
            cuts[alone] = cuts_at(self.marks[low[alone]])
        return cuts


@dataclass(frozen=True)
class OpenScale:
    """A scale whose tails, the values below `first` and above `last`, are cut once they have been found."""

    first: Array  # these two have one value each, of the column's type
    middle: Gaps
    last: Array
    at_values: bool

    @property
    def n_bins(self) -> int:
        return len(self.middle.lower) + 2 * TAIL_BINS + 1

    def edges(self, cuts: Floats) -> Floats:
        """Those that part the tails from the middle, around the `cuts` of the middle."""
        return np.concatenate([np.nextafter(self.first.astype(np.float64), -np.inf), cuts, self.last])

    def tails(self, values: Floats, rows: Array, targets: Targets) -> tuple[Gaps, Gaps, Array]:
        """The gaps of the low and the high tail, and each value's bin. The values are sorted."""
        n_low, size = int(np.searchsorted(values, self.first[0])), len(values)
        low = tail_gaps(values[:n_low], rows[:n_low], targets)
        high = size - tail_gaps(values[n_low:][::-1].copy(), rows[n_low:][::-1], targets)[::-1]
        low = np.append(low, np.full(int(n_low > 0), n_low))
        high = np.append(np.full(int(n_low < size), n_low), high)
        # Unused bins lie at the far ends.
        last_inner = self.n_bins - 1 - TAIL_BINS
        used = np.r_[TAIL_BINS - len(low) : TAIL_BINS, last_inner + 1 : last_inner + 1 + len(high)]
        sizes = np.diff(np.concatenate([[0], low, high[1:], [size] * (n_low < size)])).astype(np.intp)
        ordered = np.concatenate([values[:n_low], self.first, self.last, values[n_low:]]).astype(
            self.first.dtype
        )
        return (
            Gaps(ordered[low - 1], ordered[low]),
            Gaps(ordered[high + 1], ordered[high + 2]),
            np.repeat(used, sizes),
        )


class Scaler:
    """Makes the scales of one table. If `at_values`, a cut is a training value, not a midpoint.

    Unless `max_bins` is given, every distinct value has a bin in up to `exact_rows` rows.
    """

    def __init__(
        self,
        n_rows: int,
        max_bins: int | None,
        weights: Floats | None,
        at_values: bool,
        exact_rows: int = MOST_BINS,
    ) -> None:
        self._max_bins = max_bins or (MOST_BINS if n_rows <= exact_rows else _AUTO_BINS)
        self._at_values = at_values
        self._sample: Array | slice = slice(None)
        size = max(self._max_bins, _AUTO_BINS) * _SAMPLE_ROWS_PER_BIN
        if n_rows > max(size, MOST_BINS):
            # One row from each of `size` stretches: in order, and not in step with any period in the data.
            jitter = np.random.default_rng(0).random(size)
            self._sample = np.minimum((np.arange(size) + jitter) * (n_rows / size), n_rows - 1).astype(
                np.intp
            )
        self._weights = None if weights is None else weights[self._sample]

    def scale(self, column: Array) -> Scale | OpenScale:
        values, counts = _distinct(column[self._sample], self._weights)
        if len(values) <= self._max_bins and not isinstance(self._sample, slice):
            # The sample may have missed rare values, and those are often the telling ones.
            every, _ = _distinct(pc.unique(as_arrow(column)).to_numpy(), None)
            spread = np.full(len(every), counts.min(initial=1), np.float64)
            spread[np.searchsorted(every, values)] = counts
            values, counts = every, spread
        if len(values) <= self._max_bins:
            return Scale(values, exact=True)
        if self._max_bins < _LEAST_BINS_FOR_TAILS:
            return Scale(
                _cuts([_quantile_gaps(values, counts, self._max_bins)], self._at_values)[0], exact=False
            )
        running = np.cumsum(counts)
        first, last = np.searchsorted(running, running[-1] * np.array([TAIL_SHARE, 1 - TAIL_SHARE]))
        # An infinity is a tail's, since nothing lies beyond it.
        first, last = np.clip([first, last], int(np.isinf(values[0])), len(values) - 1 - np.isinf(values[-1]))
        middle = slice(first, last + 1)
        gaps = _quantile_gaps(values[middle], counts[middle], self._max_bins - 2 * TAIL_BINS)
        return OpenScale(values[[first]], gaps, values[[last]], self._at_values)


def bin_table(
    arrays: list[Array], scales: list[Scale | OpenScale | int], targets: Targets, job: Job
) -> tuple[Array, Array, list[Scale | int], bool]:
    """The bins row by row and column by column, the finished scales, and whether any value is missing.

    A categorical column's scale is its number of values.
    """
    opened = {at: scale for at, scale in enumerate(scales) if isinstance(scale, OpenScale)}
    at_values = any(scale.at_values for scale in opened.values())
    middles = dict(zip(opened, _cuts([scale.middle for scale in opened.values()], at_values), strict=True))
    binner = Binner()
    for at, scale in enumerate(scales):
        if isinstance(scale, int):
            binner.add_categories(scale)
        elif isinstance(scale, Scale):
            binner.add_numbers(scale.edges, 0)
        else:
            binner.add_numbers(scale.edges(middles[at]), TAIL_BINS - 1)
    n_rows = len(arrays[0])
    columns = Columns(arrays, n_rows)
    bins = np.empty((n_rows, len(arrays)), np.min_scalar_type(max(map(bin_count, scales))))
    by_column = np.empty(bins.shape[::-1], bins.dtype)
    step = max(BINNING_TASK_CELLS // len(arrays), 128)
    filled = job.map(
        lambda start: binner.fill(columns, start, min(start + step, n_rows), bins, by_column),
        range(0, n_rows, step),
        cost=5.0 * bins.size,
    )
    outliers = np.frombuffer(b"".join(records for _, records in filled), _OUTLIER)
    column_order = np.argsort(outliers["column"].astype(np.min_scalar_type(len(scales))), kind="stable")
    ends = np.append(0, np.cumsum(np.bincount(outliers["column"], minlength=len(scales))))

    def spread(at: int) -> tuple[Gaps, Gaps]:
        own = outliers.take(column_order[ends[at] : ends[at + 1]])
        order = np.argsort(own["value"])
        rows = own["row"][order].astype(np.int64)
        low, high, found = opened[at].tails(own["value"][order], rows, targets)
        bins[rows, at] = by_column[at, rows] = found
        return low, high

    tails = job.map(spread, opened, cost=50.0 * len(outliers))
    cuts, unused = _cuts([gaps for pair in tails for gaps in pair], at_values), np.full(TAIL_BINS, np.inf)
    marks = {
        at: np.concatenate([-unused[len(low) :], low, middles[at], high, unused[len(high) :]])
        for at, low, high in zip(opened, cuts[::2], cuts[1::2], strict=True)
    }
    closed = [
        Scale(marks[at], exact=False) if isinstance(scale, OpenScale) else scale
        for at, scale in enumerate(scales)
    ]
    return bins, by_column, closed, any(missing for missing, _ in filled)


def bin_count(scale: Scale | OpenScale | int) -> int:
    """The bins for known values. A missing value's is the next."""
    return scale if isinstance(scale, int) else scale.n_bins


def _cuts(gaps: list[Gaps], at_values: bool) -> list[Floats]:
    """The cuts of many columns at once, since finding short ones takes many small steps."""
    found: dict[int, Floats] = {}
    for kind in {each.lower.dtype for each in gaps}:
        alike = {at: each for at, each in enumerate(gaps) if each.lower.dtype == kind}
        lower, upper = map(np.concatenate, zip(*alike.values(), strict=True))
        cuts = cuts_at(lower) if at_values else midpoints(lower, upper)
        ends = np.cumsum([len(each.lower) for each in alike.values()])
        found.update(zip(alike, np.split(cuts, ends[:-1]), strict=True))
    return [found[at] for at in range(len(gaps))]


def _quantile_gaps(values: Array, counts: Array, n_bins: int) -> Gaps:
    last = _quantile_ends(counts, n_bins) if len(values) > n_bins else np.arange(len(values) - 1)
    return Gaps(values[last], values[last + 1])


def _distinct(values: Array, weights: Floats | None) -> tuple[Array, Array]:
    """The known values in order, as the kernels will see them, and the weight of each."""
    if values.dtype != np.float32:
        values = values.astype(np.float64)
    known = ~np.isnan(values)
    if weights is None:
        return np.unique(values[known], return_counts=True)
    distinct, positions = np.unique(values[known], return_inverse=True)
    return distinct, np.bincount(positions, weights[known])


def _quantile_ends(counts: Array, n_bins: int) -> Array:
    """The last value of each bin but the last. A very common value takes one bin, not the share of many."""
    for _ in range(8):
        share = counts.sum() / n_bins
        if counts.max() <= 1.1 * share:
            break
        heavy = counts > share
        counts = np.minimum(counts, counts[~heavy].sum() / (n_bins - heavy.sum()))
    running = np.cumsum(counts)
    ends = np.searchsorted(running, running[-1] * np.arange(1, n_bins) / n_bins)
    return np.unique(np.minimum(ends, len(counts) - 2))


def tail_gaps(values: Floats, rows: Counts, targets: Targets) -> Counts:
    """Up to TAIL_BINS - 1 places to cut a tail, as the number of its rows that lie further out.

    `values` and their `rows` run from the column's end inwards. Bins grow by a constant factor from there,
    and a few more cuts go where the target changes.
    """
    gaps = np.flatnonzero(values[1:] != values[:-1]) + 1
    if len(gaps) < TAIL_BINS:
        return gaps
    count = TAIL_BINS - 1 - _TARGET_CUTS
    spaced = gaps[(float(len(gaps)) ** (np.arange(count) / count)).astype(np.intp) - 1]
    weights = np.ones(len(rows)) if targets.weights is None else targets.weights[rows]
    own = targets.values[rows]
    if targets.n_classes:
        labels, amounts = own.astype(np.int64), weights
    else:
        deviations = own / 2 - own[-1] / 2
        labels, amounts = np.zeros(len(rows), np.int64), weights * (deviations / (abs(deviations).max() or 1))

    def cut(start: int, stop: int) -> int:
        part = slice(start, stop)
        return start + best_cut(
            values[part], labels[part], amounts[part], weights[part], targets.n_classes or 1
        )

    first = cut(0, len(rows))
    found = {first, cut(0, first), cut(first, len(rows)), *spaced.tolist()} - {0}
    return np.array(sorted(found))
