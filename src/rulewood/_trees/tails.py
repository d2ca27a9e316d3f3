"""Where to cut the tails of a binned column. Rare events live there, and equal bins would hide them."""

from dataclasses import dataclass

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
