"""Where to cut a numeric column into bins, and the textbook quantities behind a split."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from rulewood._columns.kinds import categories, is_numeric, numbers
from rulewood._io import frame_to_arrow
from rulewood._runtime.arrays import Array, Bools, Counts, Floats
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job

# Running sums round differently on either side of a tie, by about this share of their size.
_ROUNDING = 1e-12

_CUT_DIGITS = 12
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])


def cut_points(
    values: Any, target: Any, *, n_jobs: int | None = None, progress: bool | None = None
) -> list[float]:
    """Find the cuts of a numeric column that predict a class, by Fayyad and Irani's MDL rule.

    A cut is the midpoint of two neighbouring values, and the lower one wins a tie.

    Parameters
    ----------
    values : list, array or column
        Numbers. A row whose value or class is missing is left out.
    target : list, array or column
        Each row's class.
    n_jobs : int, optional
        Threads; by default every core.
    progress : bool, optional
        Whether to show a progress bar; by default only in a terminal.

    Returns
    -------
    list of float
        The cuts, ascending; none if no cut pays for itself.

    Examples
    --------
    >>> import rulewood as rw
    >>> rw.cut_points(list(range(20)), ["low"] * 8 + ["high"] * 12)
    [7.5]
    """
    table = frame_to_arrow({"values": values, "target": target})
    column = table["values"]
    if not (is_numeric(column.type) or pa.types.is_null(column.type)):
        raise InputError(f"values must be numbers to be cut, but these are of type {column.type}.")
    classes = categories(table["target"], "target").codes
    with Job("cutting", n_jobs, progress) as job:
        return job.run(lambda: mdl_cuts(numbers(column), classes, job), cost=300.0 * len(table))


def equal_frequency_cuts(values: Array, n_bins: int) -> list[float]:
    """Cuts in the gaps nearest to equal shares. Equal values share a bin, so there may be fewer bins."""
    ordered = np.sort(values[~np.isnan(values)])
    gaps = _gaps(ordered)
    if len(gaps) >= n_bins:
        # Scaled by n_bins, so that distances compare exactly.
        places, ideal = gaps * n_bins, np.arange(1, n_bins) * len(ordered)
        above = np.searchsorted(places, ideal).clip(max=len(gaps) - 1)
        below = (above - 1).clip(min=0)
        gaps = np.unique(gaps[np.where(ideal - places[below] < places[above] - ideal, below, above)])
    return _cuts_before(ordered, gaps)


def mdl_cuts(values: Array, classes: Array, job: Job) -> list[float]:
    """`values` has NaN, and `classes` a negative code, where missing."""
    known = ~np.isnan(values) & (classes >= 0)
    values, classes = values[known], classes[known]
    if not len(values):
        return []
    order = np.argsort(values)
    ordered = values[order]
    whole = _Stretch.of(ordered, classes[order])
    counts = np.arange(len(ordered) + 1)
    n_log_n = counts * np.log2(counts.clip(min=1))
    gaps, waiting = [], [whole]
    while waiting and not job.stop[0]:
        stretch = waiting.pop()
        if (at := _worthwhile_cut(stretch, n_log_n)) is not None:
            gaps.append(stretch.starts[at])
            waiting += [stretch.part(slice(at)), stretch.part(slice(at, None))]
    return _cuts_before(ordered, np.sort(np.array(gaps, np.int64)))


class _Stretch(NamedTuple):
    """Sorted rows, tallied by run and class; a run is the rows between two places where a best cut can lie.

    Tally i says that the run from row `starts[i]` on holds `counts[i]` rows of class `classes[i]`.
    """

    starts: Counts
    classes: Array
    counts: Counts

    @classmethod
    def of(cls, ordered: Array, classes: Array) -> "_Stretch":
        starts = np.append(0, _gaps(ordered))
        least, most = np.minimum.reduceat(classes, starts), np.maximum.reduceat(classes, starts)
        # Fayyad and Irani proved that no best cut parts two values whose rows are all of one class.
        alike = (least[:-1] == most[1:]) & (most[:-1] == least[1:])
        starts = starts[np.append(True, ~alike)]
        n_classes = int(most.max()) + 1
        keys = np.repeat(starts * n_classes, np.diff(starts, append=len(ordered))) + classes
        keys, counts = np.unique(keys, return_counts=True)
        # NumPy sorts narrow integers in linear time.
        return cls(keys // n_classes, (keys % n_classes).astype(np.min_scalar_type(n_classes)), counts)

    def part(self, span: slice) -> "_Stretch":
        return _Stretch(self.starts[span], self.classes[span], self.counts[span])

    def earlier_and_later(self) -> tuple[Counts, Counts]:
        """For each tally, the rows of its class in the tallies before it, and in those after it."""
        order = np.argsort(self.classes, kind="stable")
        counts = self.counts[order]
        running = np.append(0, np.cumsum(counts))
        edges = np.concatenate([[0], _gaps(self.classes[order]), [len(order)]])
        earlier, later = np.empty_like(counts), np.empty_like(counts)
        earlier[order] = running[:-1] - np.repeat(running[edges[:-1]], np.diff(edges))
        later[order] = np.repeat(running[edges[1:]], np.diff(edges)) - running[1:]
        return earlier, later


def _worthwhile_cut(stretch: _Stretch, n_log_n: Floats) -> int | None:
    """The first tally above the cut of least entropy, if that cut saves more bits than it takes to state."""
    places = _gaps(stretch.starts)
    if not len(places):
        return None
    earlier, later = stretch.earlier_and_later()
    n = int(stretch.counts.sum())
    # The classes of n rows take n·log n - Σ c·log c bits. A tally changes one term of that sum, so no
    # table of places by classes is needed.
    rising = np.cumsum(n_log_n[earlier + stretch.counts] - n_log_n[earlier])
    falling = np.cumsum((n_log_n[later + stretch.counts] - n_log_n[later])[::-1])[::-1]
    n_below = stretch.starts[places] - stretch.starts[0]
    below, above = n_log_n[n_below] - rising[places - 1], n_log_n[n - n_below] - falling[places]
    bits, whole = below + above, n_log_n[n] - rising[-1]
    best = np.argmax(bits <= bits.min() + _ROUNDING * n_log_n[n])
    at = int(places[best])
    k, k_below, k_above = (int(np.count_nonzero(rows == 0)) for rows in (earlier, earlier[:at], later[at:]))
    entropies = (
        k * whole / n - k_below * below[best] / n_below[best] - k_above * above[best] / (n - n_below[best])
    )
    price = math.log2(n - 1) + k * math.log2(3) + math.log2(1 - 2 * 3.0**-k) - entropies
    return at if whole - bits[best] > price else None


def _gaps(ordered: Array) -> Counts:
    """The positions of the values that differ from the one before."""
    return np.flatnonzero(ordered[1:] != ordered[:-1]) + 1


def _cuts_before(ordered: Array, gaps: Counts) -> list[float]:
    return list(midpoints(ordered[gaps - 1], ordered[gaps]).tolist())


def entropy(counts: ArrayLike) -> float:
    """Compute the entropy of a node.

    Parameters
    ----------
    counts : list of float
        Each class's count, weight or share. None may be negative, and one must be above 0.

    Returns
    -------
    float
        The entropy in bits.

    Examples
    --------
    >>> import rulewood as rw
    >>> round(rw.entropy([9, 5]), 3)
    0.94
    """
    return float(entropies(_counts(counts, 1, "counts must be a list of class counts, such as [9, 5]")))


def information_gain(branch_counts: ArrayLike) -> float:
    """Compute the information gain of a split.

    Parameters
    ----------
    branch_counts : list of lists of float
        Each branch's class counts, with the classes in one order.

    Returns
    -------
    float
        The node's entropy less the weighted mean of its branches', in bits.

    Examples
    --------
    >>> import rulewood as rw
    >>> round(rw.information_gain([[21, 5], [8, 30]]), 3)
    0.266
    """
    wanted = "branch_counts must hold equally long lists of class counts, such as [[21, 5], [8, 30]]"
    table = _counts(branch_counts, 2, wanted)
    sizes = table.sum(axis=1)
    return max(0.0, float(entropies(table.sum(axis=0)) - sizes @ entropies(table) / sizes.sum()))


def sdr(groups: Iterable[ArrayLike]) -> float:
    """Compute the standard deviation reduction of a split.

    Parameters
    ----------
    groups : list of lists of float
        The targets in each branch.

    Returns
    -------
    float
        The population standard deviation of all targets, less the branches' own, weighted by their sizes.

    Examples
    --------
    >>> import rulewood as rw
    >>> round(rw.sdr([[8, 14, 11], [11, 19, 9], [18, 6]]), 3)
    0.32
    """
    wanted = "groups must hold a list of numbers for each branch, such as [[8, 14, 11], [18, 6]]"
    if not isinstance(groups, Iterable) or getattr(groups, "ndim", 1) == 0:
        raise InputError(f"{wanted}.")
    branches = [values for group in groups if len(values := _finite(group, 1, wanted))]
    if not branches:
        raise InputError(f"{wanted}; these hold none.")
    whole = np.concatenate(branches)
    unit = safe_unit(whole)
    left = sum(len(part) * (part / unit).std() for part in branches) / len(whole)
    return max(0.0, float((whole / unit).std() - left)) * unit


def safe_unit(values: Floats) -> float:
    """A power of two to divide the values by, if their squares would overflow or underflow."""
    largest = max(values.max(), -values.min())
    return 1 if largest == 0 or 1e-50 < largest < 1e50 else 2.0 ** (math.frexp(largest)[1] - 1)


def entropies(counts: Array) -> Floats:
    """The entropy in bits along the last axis, unchecked; 0 where all counts are 0."""
    totals = counts.sum(axis=-1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    return 0.0 - (shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)


def _finite(values: ArrayLike, dimensions: int, wanted: str) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{wanted}.") from None
    if array.ndim != dimensions:
        raise InputError(f"{wanted}.")
    if not np.isfinite(array).all():
        raise InputError(f"{wanted}; these hold NaN or infinity.")
    return array


def _counts(values: ArrayLike, dimensions: int, wanted: str) -> Floats:
    counts = _finite(values, dimensions, wanted)
    if (counts < 0).any() or not counts.any():
        raise InputError(f"{wanted}; none may be negative, and one must be above 0.")
    return counts / safe_unit(counts)


# How a condition on a column reads, and where a cut between two numbers lies.
#
# A cut is printed with every digit that it has, so what is printed is what is used: a row meets `x<=2.45`
# if its value, as a float64, is at most the float64 2.45.


def shortest_cuts(lower: Floats, upper: Floats, narrow: Bools, dated: Bools | bool = False) -> Floats:
    """For each pair, the cut of fewest digits with lower <= cut < upper; of those, the nearest the middle.

    Where `narrow`, the pair are float32 values, and the cut separates them in either precision. Where
    `dated`, they are seconds, and the cut is a whole day, hour or minute if one fits.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        middle = midpoints(lower, upper)

        def separates(cut: Floats, at: Array) -> Bools:
            seen = np.where(narrow[at], np.maximum(cut.astype(np.float32), cut), cut)
            return np.asarray((lower[at] <= cut) & (seen < upper[at]))

        cuts = _fewest_digits(middle, range(1, 17), separates, lower)
        # Rounding the middle may just miss the lower end, as 3.5 does with 3 and 4.
        end = np.where(narrow, np.maximum(_as_printed(lower.astype(np.float32)), lower), lower)
        cuts = np.where(np.isfinite(end) & (_digit_counts(end) < _digit_counts(cuts)), end, cuts)
        cuts = np.where((lower <= 0) & (upper > 0), 0.0, cuts)
        for step in (60, 3_600, 86_400) if np.any(dated) else ():
            whole = np.maximum(np.floor((lower / 2 + upper / 2) / step), np.ceil(lower / step)) * step
            cuts = np.where(dated & (whole < upper), whole, cuts)
        return cuts


def _digit_counts(numbers: Floats) -> Array:
    return np.array(
        [len(f"{number!r}".partition("e")[0].replace(".", "").strip("-0")) for number in numbers.tolist()]
    )


def midpoints(lower: Array, upper: Array) -> Floats:
    """A cut for each pair, with lower <= cut < upper: the midpoint to 12 digits, or more if it needs them.

    Give float32 values as float32. They are taken as they print, so 1.9 and 3 give 2.45, and the cut
    separates them in either precision.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = _as_printed(np.concatenate([lower, upper])).reshape(2, -1)
        middle = low / 2 + high / 2
        middle = np.where(high == math.inf, low, middle)
        middle = np.where(low == -math.inf, np.minimum(high - 1, 0), middle)
        middle = np.where(np.isnan(middle), 0, middle)
        return _fewest_digits(
            middle,
            range(_CUT_DIGITS, 17),
            lambda cut, at: (lower[at] <= cut) & (cut.astype(upper.dtype) < upper[at]),
            lower,
        )


def cuts_at(values: Array) -> Floats:
    """For each value, a short cut that lets it through and no greater value of its type."""
    if values.dtype != np.float32:
        return values.astype(np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        printed = _as_printed(values)
        # float32's 0.6 lies above float64's, so its cut is a little higher still.
        nudged = values.astype(np.float64) + np.abs(np.spacing(values)).astype(np.float64) / 4
        return _fewest_digits(
            np.where(printed >= values, printed, nudged),
            range(7, 12),
            lambda cut, at: (values[at] <= cut) & (cut.astype(np.float32) == values[at]),
            values,
        )


def _as_printed(values: Array) -> Floats:
    wide = values.astype(np.float64)
    if values.dtype != np.float32:
        return wide
    return _fewest_digits(wide, range(6, 10), lambda near, at: near.astype(np.float32) == values[at], wide)


def _fewest_digits(
    numbers: Floats, digits: range, suits: Callable[[Floats, Array], Bools], otherwise: Array
) -> Floats:
    """Each number rounded to the first of `digits` that `suits(rounded, positions)`."""
    result = otherwise.astype(np.float64)
    waiting = np.flatnonzero(np.isfinite(numbers))
    for count in digits:
        if not len(waiting):
            break
        rounded = _rounded(numbers[waiting], count)
        good = suits(rounded, waiting)
        result[waiting[good]] = rounded[good]
        waiting = waiting[~good]
    return result + 0.0


def _rounded(numbers: Floats, digits: int) -> Floats:
    places = digits - 1 - np.floor(np.log10(np.where(numbers == 0, 1, np.abs(numbers)))).astype(np.int64)
    # A whole number times or over an exact power of ten is the float nearest to that decimal.
    power = _EXACT_POWERS.take(np.abs(places), mode="clip")
    rounded = np.where(places >= 0, np.rint(numbers * power) / power, np.rint(numbers / power) * power)
    extreme = np.abs(places) >= len(_EXACT_POWERS)
    rounded[extreme] = [float(f"{number:.{digits}g}") for number in numbers[extreme]]
    return rounded
