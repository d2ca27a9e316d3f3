"""How a condition on a column reads, and where a cut between two numbers lies.

A cut is printed with every digit that it has, so what is printed is what is used: a row meets `x<=2.45`
if its value, as a float64, is at most the float64 2.45.
"""

import datetime
import math
from collections.abc import Callable, Sequence

import numpy as np

from rulewood._runtime.arrays import Array, Bools, Floats

_CUT_DIGITS = 12
_EXACT_POWERS = np.array([float(10**power) for power in range(23)])


def number_text(number: float) -> str:
    """The shortest text that reads back as `number`: 75, 2.45, 1e-07."""
    return repr(float(number) + 0.0).removesuffix(".0")


def value_label(value: object) -> str:
    """A category as text. A whole float reads as the integer does, and midnight as its date."""
    if isinstance(value, float):
        return number_text(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def equals(column: str, label: str) -> str:
    return f"{column}={label}"


def one_of(column: str, labels: Sequence[str]) -> str:
    """`colour in (red, blue)`, or `colour=red` for one label."""
    if len(labels) == 1:
        return equals(column, labels[0])
    return f"{column} in ({', '.join(map(_quoted, labels))})"


def interval(
    column: str, above: float | None, up_to: float | None, text: Callable[[float], str] = number_text
) -> str:
    """`x<=2.45`, `2.45<x<=4.75` or `x>4.75`. None is an open end."""
    if up_to is None:
        return f"{column} is known" if above is None else f"{column}>{text(above)}"
    start = "" if above is None else f"{text(above)}<"
    return f"{start}{column}<={text(up_to)}"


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


def _quoted(label: str) -> str:
    if label and label == label.strip() and not any(mark in label for mark in ',()"'):
        return label
    return '"' + label.replace('"', '""') + '"'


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
