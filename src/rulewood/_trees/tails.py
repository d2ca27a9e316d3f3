"""Where to cut the tails of a binned column. Rare events live there, and equal bins would hide them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulewood._kernels.trees.tails import best_cut
from rulewood._runtime.arrays import Array, Counts, Floats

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
