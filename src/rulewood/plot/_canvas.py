"""Axes, scales, colours and labels for every picture."""

from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from rulewood._results.base import PatternTable
from rulewood._results.notation import is_number, printable, shortened
from rulewood._results.tables import Rules
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import InputError, require

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

# Else matplotlib would set what stands between two dollar signs as a formula.
AS_TYPED: Any = MappingProxyType({"parse_math": False, "usetex": False})
FONT_SIZE = 9
GREY = "#b8bcc6"
# Okabe and Ito's colours, which readers with any common colour blindness tell apart.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#000000")


def library(module: str) -> ModuleType:
    """A part of matplotlib; if that is missing, the error says what to install."""
    return require(f"matplotlib.{module}", extra="plot")


def axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    """The caller's axes, or those of a new figure of this size in inches."""
    if ax is None:
        _, ax = library("pyplot").subplots(figsize=(width, height), layout="constrained")
    elif not isinstance(ax, library("axes").Axes):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def check_rules(rules: object) -> Rules:
    if not isinstance(rules, Rules):
        raise InputError(
            f"expected Rules, as assess, mine_rules or read_rules give, not {type(rules).__name__}."
        )
    return rules


def numbers(table: PatternTable, name: str) -> Floats:
    column = table._arrow_column(name)
    if not is_number(column.type):
        raise InputError(f"{name!r} does not hold numbers. Name a measure, such as 'lift'.")
    return np.asarray(column.to_numpy(zero_copy_only=False), np.float64)


def label(text: object, most: int = 40) -> str:
    return shortened(printable(str(text)), most)


def set_label(items: list[Any], most: int = 80) -> str:
    """The items, each shortened alike so that none is lost."""
    whole = ", ".join(label(item, most) for item in items) or "{}"
    each = max(most // max(len(items), 1) - 2, 8)
    return whole if len(whole) <= most else label(", ".join(label(item, each) for item in items), most)


def colour_scale(ax: "Axes", values: Floats, name: str) -> "ScalarMappable":
    """Adds a colour bar for the values. Clip infinite ones to its limits, or they get no colour."""
    from matplotlib import cm, colormaps, colors, ticker

    low, high = finite_range(values)
    log = needs_log_scale(low, high)
    tones = colors.ListedColormap(colormaps["inferno_r"](np.linspace(0.1, 0.92, 256))).with_extremes(bad=GREY)
    scale = cm.ScalarMappable((colors.LogNorm if log else colors.Normalize)(low, high), tones)
    bar = ax.figure.colorbar(scale, ax=ax, aspect=30, shrink=0.85, format=ticker.FormatStrFormatter("%g"))
    if log:
        bar.set_ticks(log_ticks(low, high))
    bar.minorticks_off()
    bar.set_label(label(name), **AS_TYPED)
    return scale


def log_ticks(low: float, high: float) -> Any:
    return library("ticker").LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,))


def title(ax: "Axes", text: str) -> None:
    ax.set_title(text, fontsize=FONT_SIZE + 1, **AS_TYPED)


def share_shown(shown: int, total: int, noun: str, which: str) -> str:
    if shown == total:
        return f"{total:,} {noun[:-1] if total == 1 else noun}"
    return f"{shown:,} of {total:,} {noun}, {which}"


def highest(values: Floats, most: int) -> Counts:
    """The positions of the highest values, highest first; NaN is lowest, and the earlier row wins a tie."""
    keys = np.where(np.isnan(values), np.inf, -values)
    if len(keys) <= most:
        return np.argsort(keys, kind="stable")
    candidates = np.flatnonzero(keys <= np.partition(keys, most - 1)[most - 1])
    return candidates[np.argsort(keys[candidates], kind="stable")[:most]]


def finite_range(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)


def needs_log_scale(low: float, high: float) -> bool:
    """Whether a linear scale would press most values against its lower end."""
    return low > 0 and high >= 20 * low


def shares(values: Floats, low: float, high: float, *, log: bool) -> Floats:
    """How far each value lies from `low` to `high`, from 0 to 1."""
    values = np.clip(values, low, high)
    if log:
        values, low, high = np.log(values), np.log(low), np.log(high)
    return (values - low) / (high - low) if high > low else values - low + 0.5
