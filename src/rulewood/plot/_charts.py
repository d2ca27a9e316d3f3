"""Pictures of tables: rules as points, a matrix or a graph; items as bars; segments as intervals."""

import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.compute as pc

from rulewood._results.base import PatternTable
from rulewood._results.headings import outcome
from rulewood._results.notation import counted, exact_text, is_number
from rulewood._results.tables import Itemsets, Rules, SegmentTable
from rulewood._runtime.arrays import Counts, Floats
from rulewood._runtime.errors import InputError
from rulewood._runtime.validation import check_integer
from rulewood._transactions.countable import Countable, check_countable
from rulewood._transactions.vocabulary import Item
from rulewood.plot import _canvas as canvas
from rulewood.plot._canvas import finite_range, highest, needs_log_scale, shares

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_MOST_POINTS = 20_000
_LARGEST_POINT = 45
_CELLS = 256  # along each axis; past `_MOST_POINTS`, a cell shows only its topmost point
_MARKERS = "os^DvP<X"
_BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False, "fontsize": 9}

_CANDIDATES = 5_000
_CELL_INCHES = 0.24
_LETTER_INCHES = 0.07

_UNTANGLING_ROUNDS = 8
_ROW_INCHES = 0.26


def scatter(
    rules: Rules | Itemsets | SegmentTable,
    *,
    x: str = "support",
    y: str = "confidence",
    color: str | None = "lift",
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw each rule as a point.

    Infinite values stand at the end of their axis, marked ∞; NaN is left out and counted in the title.
    An axis that spans a factor of 20 or more is logarithmic, unless it is confidence. Of more than
    20,000 points, those that others would cover are not drawn.

    Parameters
    ----------
    rules : Rules, Itemsets or Segments
        Itemsets need a `y` that they have. For segments, support is `share` and confidence is `mean`.
    x, y : str
        Measures or numeric columns.
    color : str, optional
        A measure or numeric column, whose highest values lie on top; or `"consequent"`, or any other column
        of labels, which gets a legend.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure of the size that the labels need.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea", "oat"], ["tea"]])
    >>> rw.plot.scatter(rw.mine_rules(db, min_count=1)).figure.savefig("picture.png")
    """
    table: PatternTable = rules if isinstance(rules, PatternTable) else canvas.check_rules(rules)
    if isinstance(table, SegmentTable):
        x, y = ({"support": "share", "confidence": "mean"}.get(name, name) for name in (x, y))
    xs, ys = canvas.numbers(table, x), canvas.numbers(table, y)
    tones, legend = _colouring(table, color)
    ax = canvas.axes(ax, 7.5, 5)
    rows = np.flatnonzero(~(np.isnan(xs) | np.isnan(ys)))
    undefined = f" ({len(table) - len(rows):,} undefined, not drawn)" if len(rows) < len(table) else ""
    xs, ys, tones = _placed(ax.xaxis, xs[rows], x), _placed(ax.yaxis, ys[rows], y), tones[rows]
    style: dict[str, Any] = {
        "s": float(np.clip(400 / np.sqrt(len(rows) + 1), 7, _LARGEST_POINT)),
        "linewidths": 0,
    }
    style["rasterized"] = len(rows) > _MOST_POINTS
    drawn = _uncovered(ax, xs, ys, tones) if len(rows) > _MOST_POINTS else np.arange(len(rows))
    if legend is None:
        scale = canvas.colour_scale(ax, tones, str(color))
        drawn = drawn[highest(tones[drawn], len(drawn))[::-1]]
        style |= {"cmap": scale.cmap, "norm": scale.norm, "plotnonfinite": True}
        ax.scatter(xs[drawn], ys[drawn], c=np.clip(tones[drawn], *scale.get_clim()), **style)
    else:
        marks = _draw_kinds(ax, (xs[drawn], ys[drawn], tones[drawn]), len(legend), style)
        if legend:
            _add_legend(ax, marks, [*legend, "others"][: len(marks)], str(color))
    ax.grid(color="#e4e6ec")
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)
    canvas.title(ax, counted(len(table), table._NOUN) + undefined)
    return ax


def _colouring(table: PatternTable, name: str | None) -> tuple[Floats, list[str] | None]:
    """Numbers and no legend; or each row's place in a legend, where -1 is any rarer label."""
    if name is None:
        return np.full(len(table), -1.0), []
    if name in table._SIDES:
        texts = pc.utf8_slice_codeunits(exact_text(table._named()._arrow_column(name)), 1, -1)
    else:
        column = table._arrow_column(name)
        if is_number(column.type) and name not in table._patterns.origin.group_columns:
            return canvas.numbers(table, name), None
        texts = exact_text(column).fill_null("")
    values, counts = pc.value_counts(texts).flatten()
    common = values.take(highest(np.asarray(counts, np.float64), len(canvas.PALETTE))).sort()
    places = pc.index_in(texts, value_set=common).fill_null(-1)
    return np.asarray(places, np.float64), [canvas.label(text or "(none)") for text in common.to_pylist()]


def _placed(axis: "Axis", values: Floats, name: str) -> Floats:
    """Sets up the axis, and gives the values with infinity moved to a marked line past the finite ones."""
    from matplotlib import ticker

    low, high = finite_range(values)
    log = name != "confidence" and needs_log_scale(low, high) and -np.inf not in values
    axis.set_label_text(canvas.label(name), **canvas.AS_TYPED)
    if log:
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        axis.set_minor_locator(ticker.NullLocator())
        axis.set_major_locator(canvas.log_ticks(low, high))
        axis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    if np.isfinite(values).all():
        return values
    gap = 0.15 * ((high - low) or abs(high) or 1)
    ends = low - gap, high * (high / low) ** 0.15 if log else high + gap
    ticks = {
        tick: f"{tick:g}" for tick in axis.get_major_locator().tick_values(low, high) if low <= tick <= high
    }
    ticks |= {
        end: text
        for end, text, value in zip(ends, ("-∞", "∞"), (-np.inf, np.inf), strict=True)
        if value in values
    }
    axis.set_ticks(list(ticks), list(ticks.values()))
    return np.clip(values, *ends)


def _uncovered(ax: "Axes", xs: Floats, ys: Floats, tones: Floats) -> Counts:
    """For each cell of a fine grid, a point of the highest tone in it."""
    column, row = (
        (shares(values, *finite_range(values), log=scale == "log") * (_CELLS - 1)).astype(np.intp)
        for values, scale in ((xs, ax.get_xscale()), (ys, ax.get_yscale()))
    )
    cells, heights = column * _CELLS + row, np.where(np.isnan(tones), -np.inf, tones)
    tops = np.full(_CELLS**2, -np.inf)
    np.maximum.at(tops, cells, heights)
    on_top = np.flatnonzero(heights == tops[cells])
    return on_top[np.unique(cells[on_top], return_index=True)[1]]


def _draw_kinds(ax: "Axes", points: tuple[Floats, ...], n_kinds: int, style: dict[str, Any]) -> list[Any]:
    """The points of each kind; then, if there are any, those of no kind, which lie below them."""
    xs, ys, kinds = points
    marks = []
    for kind in [*range(n_kinds), *([-1] if (kinds < 0).any() else [])]:
        colour = canvas.GREY if kind < 0 and n_kinds else canvas.PALETTE[max(kind, 0)]
        look: dict[str, Any] = {"c": colour, "marker": _MARKERS[max(kind, 0)], "zorder": 1 + (kind >= 0)}
        marks.append(ax.scatter(xs[kinds == kind], ys[kinds == kind], alpha=0.75, **look, **style))
    return marks


def _add_legend(ax: "Axes", marks: list[Any], names: list[str], title: str) -> None:
    # The texts are set afterwards, since matplotlib drops a label that starts with an underscore.
    zoom = (_LARGEST_POINT / marks[0].get_sizes()[0]) ** 0.5
    legend = ax.legend(marks, ["-"] * len(marks), title="-", markerscale=zoom, **_BESIDE)
    for text, name in zip(
        [legend.get_title(), *legend.get_texts()], [canvas.label(title), *names], strict=True
    ):
        text.update({"text": name, **canvas.AS_TYPED})


def item_frequency(db: Countable, *, top: int = 20, ax: "Axes | None" = None) -> "Axes":
    """Draw the support of the most frequent items as bars, each with its count.

    Parameters
    ----------
    db : Transactions
        The transactions.
    top : int
        How many items to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure of the size that the labels need.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea", "oat"], ["tea"]])
    >>> rw.plot.item_frequency(db).figure.savefig("picture.png")
    """
    db = check_countable(db)
    codes = highest(db._item_counts.astype(np.float64), check_integer("top", top, least=1))
    counts = db._item_counts[codes]
    ax = canvas.axes(ax, 7.5, 1.2 + 0.24 * len(codes))
    bars = ax.barh(np.arange(len(codes)), counts / max(len(db), 1), color=canvas.PALETTE[0])
    ax.bar_label(bars, [f"{count:,}" for count in counts], padding=3, fontsize=canvas.FONT_SIZE - 1)
    names = [canvas.label(item) for item in db._vocabulary.distinct_names(codes.astype(np.int32)).to_pylist()]
    ax.set_yticks(np.arange(len(codes)), names, fontsize=canvas.FONT_SIZE, **canvas.AS_TYPED)
    ax.set(xlabel="support", ylim=(len(codes) - 0.3, -0.7), xmargin=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    canvas.title(ax, canvas.share_shown(len(codes), len(db._vocabulary), "items", "the most frequent"))
    return ax


def segments(found: SegmentTable, *, top: int = 20, ax: "Axes | None" = None) -> "Axes":
    """Draw each segment's mean with its interval, against the mean of all rows.

    Parameters
    ----------
    found : Segments
        The segments.
    top : int
        How many to draw, from the first.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure of the size that the labels need.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import rulewood as rw
    >>> trips = {"km": list(range(400)), "late": [km >= 300 or km % 10 == 0 for km in range(400)]}
    >>> rw.plot.segments(rw.segments(trips, "late")).figure.savefig("picture.png")
    """
    if not isinstance(found, SegmentTable):
        raise InputError(f"expected Segments, as segments gives, not {type(found).__name__}.")
    shown, settings = found[: check_integer("top", top, least=1)], found._patterns.origin.settings
    names = [textwrap.wrap(canvas.label(text, 150), 50) for text in shown["conditions"]]
    ax = canvas.axes(ax, 9, 1.6 + len(shown) * (0.2 + 0.16 * max(map(len, names), default=1)))
    places, means, overall = np.arange(len(shown)), shown["mean"], shown["overall_mean"]
    colours = np.where(means >= overall, canvas.PALETTE[0], canvas.PALETTE[5]).tolist()
    ax.hlines(places, shown["mean_low"], shown["mean_high"], colors=colours, linewidth=4, alpha=0.4)
    ax.scatter(means, places, c=colours, zorder=3)
    for mean in np.unique(overall):
        ax.axvline(mean, color="#545b6b", linestyle="--", linewidth=1)
    style = {"fontsize": canvas.FONT_SIZE, **canvas.AS_TYPED}
    ax.set_yticks(places, ["\n".join(lines) for lines in names], **style)
    sizes = ax.secondary_yaxis("right")
    sizes.set_yticks(places, [f"{count:,} rows" for count in shown["count"]], **style)
    sizes.tick_params(length=0)
    sizes.spines[:].set_visible(False)
    is_rate = settings.get("positive") is not None
    if is_rate:
        ax.xaxis.set_major_formatter(canvas.library("ticker").PercentFormatter(1))
    measured = f"{'rate' if is_rate else 'mean'} of {canvas.label(outcome(settings))}"
    ax.set_xlabel(f"{measured} (dashed: all rows)", **canvas.AS_TYPED)
    ax.set_ylim(max(len(shown), 1) - 0.4, -0.6)
    ax.grid(axis="x", color="#e4e6ec")
    ax.spines[["top", "right"]].set_visible(False)
    canvas.title(ax, canvas.share_shown(len(shown), len(found), "segments", "the first"))
    return ax


def matrix(rules: Rules, *, color: str = "lift", top: int = 30, ax: "Axes | None" = None) -> "Axes":
    """Draw a row per antecedent and a column per consequent. A blank cell is no rule.

    Parameters
    ----------
    rules : Rules
        The rules.
    color : str
        The measure or numeric column that colours the cells. Its highest rules choose the rows and columns.
    top : int
        The most rows, and the most columns.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure of the size that the labels need.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea", "oat"], ["tea"]])
    >>> rw.plot.matrix(rw.mine_rules(db, min_count=1)).figure.savefig("picture.png")
    """
    rules, top = canvas.check_rules(rules), check_integer("top", top, least=1)
    rules, values = rules._named(), canvas.numbers(rules, color)
    rows, columns = _chosen_sides(rules, highest(values, _CANDIDATES), top)
    row_names = [canvas.set_label(items) for items in rules[rows]["antecedent"]]
    column_names = [canvas.set_label(items, 32) for items in rules[columns]["consequent"]]
    row, column = _places(rules, "antecedent", rows), _places(rules, "consequent", columns)
    inside = np.flatnonzero((row >= 0) & (column >= 0))
    inside = inside[highest(values[inside], len(inside))]
    # A rule that is there once per group shows its highest value.
    inside = inside[np.unique(row[inside] * len(columns) + column[inside], return_index=True)[1]]
    left, below = (_LETTER_INCHES * max(map(len, names), default=0) for names in (row_names, column_names))
    width, height = (_CELL_INCHES * max(len(names), 10) for names in (columns, rows))
    ax = canvas.axes(ax, 2.2 + left + width, 1 + below + height)
    scale = canvas.colour_scale(ax, values[inside], color)
    image = np.zeros((max(len(rows), 1), max(len(columns), 1), 4))
    image[row[inside], column[inside]] = scale.to_rgba(np.clip(values[inside], *scale.get_clim()))
    ax.imshow(image, aspect="auto", interpolation="nearest")
    style = {"fontsize": canvas.FONT_SIZE, **canvas.AS_TYPED}
    ax.set_yticks(range(len(rows)), row_names, **style)
    ax.set_xticks(range(len(columns)), column_names, rotation=60, ha="right", rotation_mode="anchor", **style)
    ax.hlines(np.arange(1, len(rows)) - 0.5, *ax.get_xlim(), color="#e4e6ec", linewidth=0.8)
    ax.vlines(np.arange(1, len(columns)) - 0.5, *ax.get_ylim(), color="#e4e6ec", linewidth=0.8)
    ax.set(xlabel="consequent", ylabel="antecedent")
    canvas.title(ax, canvas.share_shown(len(inside), len(rules), "rules", f"around the highest by {color}"))
    return ax


def _chosen_sides(rules: Rules, ranked: Counts, top: int) -> tuple[list[int], list[int]]:
    """A rule for each row and one for each column: the best that bring a new antecedent or consequent."""
    best = rules[ranked]
    rows: dict[bytes, int] = {}
    columns: dict[bytes, int] = {}
    keys = (best._sort_key(side).to_pylist() for side in rules._SIDES)
    for rule, antecedent, consequent in zip(ranked.tolist(), *keys, strict=True):
        if (antecedent in rows or len(rows) < top) and (consequent in columns or len(columns) < top):
            rows.setdefault(antecedent, rule)
            columns.setdefault(consequent, rule)
    return list(rows.values()), list(columns.values())


def _places(rules: Rules, side: str, chosen: list[int]) -> Counts:
    """For each rule, which of the chosen ones has the same side, or -1."""
    places = pc.index_in(rules._sort_key(side), value_set=rules[chosen]._sort_key(side))
    return np.asarray(places.fill_null(-1), np.int64)


def graph(rules: Rules, *, color: str = "lift", top: int = 20, ax: "Axes | None" = None) -> "Axes":
    """Draw the best rules as a graph.

    Each rule is a circle whose area grows with its support. Lines lead to it from the items of its
    antecedent, on the left, and arrows on to those of its consequent, on the right.

    Parameters
    ----------
    rules : Rules
        The rules.
    color : str
        The measure or numeric column that colours and ranks them.
    top : int
        How many rules to draw.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default, a new figure of the size that the labels need.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea", "oat"], ["tea"]])
    >>> rw.plot.graph(rw.mine_rules(db, min_count=1)).figure.savefig("picture.png")
    """
    rules = canvas.check_rules(rules)
    values = canvas.numbers(rules, color)
    ranked = highest(values, check_integer("top", top, least=1))
    best, values = rules[ranked]._named(), values[ranked]
    sides = [list(best[side]) for side in rules._SIDES]
    heights, item_heights = _layout(sides)
    ax = canvas.axes(ax, 10, 1 + _ROW_INCHES * max(len(best), *map(len, item_heights), 8))
    scale = canvas.colour_scale(ax, values, color)
    colours = scale.to_rgba(np.clip(values, *scale.get_clim()))
    for rule, (antecedent, consequent) in enumerate(zip(*sides, strict=True)):
        for item in antecedent:
            _edge(ax, (-1, item_heights[0][item]), (0, heights[rule]), colours[rule])
        for item in consequent:
            _edge(ax, (0, heights[rule]), (1, item_heights[1][item]), colours[rule])
    supports = np.nan_to_num(best["support"])
    sizes = 40 + 200 * supports / (supports.max(initial=0) or 1)
    ax.scatter(np.zeros(len(best)), heights, sizes, colours, edgecolors="white", zorder=3, clip_on=False)
    for x, places in zip((-1, 1), item_heights, strict=True):
        style: dict[str, Any] = {
            "ha": "right" if x < 0 else "left",
            "va": "center",
            "fontsize": canvas.FONT_SIZE,
        }
        for item, y in places.items():
            ax.text(1.03 * x, y, canvas.label(item, 36), **style, **canvas.AS_TYPED)
    ax.set(xlim=(-1.03, 1.03), ylim=(1, 0))
    ax.set_axis_off()
    shown = canvas.share_shown(len(best), len(rules), "rules", f"the highest by {color}")
    canvas.title(ax, f"{shown}; size shows support")
    return ax


def _layout(sides: list[list[list[Item]]]) -> tuple[Floats, list[dict[Item, float]]]:
    """Heights from 0 to 1. Each node moves to the mean of its neighbours, so that few edges cross."""
    heights = _spread(np.arange(len(sides[0]), dtype=np.float64))
    for _ in range(_UNTANGLING_ROUNDS):
        left, right = (_item_heights(side, heights) for side in sides)
        pulls = [[*map(left.get, x), *map(right.get, y)] for x, y in zip(*sides, strict=True)]
        heights = _spread(np.array([np.mean(np.array(pull, np.float64)) for pull in pulls]))
    return heights, [_item_heights(side, heights) for side in sides]


def _item_heights(side: list[list[Item]], heights: Floats) -> dict[Item, float]:
    pulls = defaultdict(list)
    for items, height in zip(side, heights, strict=True):
        for item in items:
            pulls[item].append(height)
    return dict(zip(pulls, _spread(np.array([np.mean(pull) for pull in pulls.values()])), strict=True))


def _spread(wishes: Floats) -> Floats:
    """Even steps, in the order of `wishes`."""
    return (np.argsort(np.argsort(wishes, kind="stable")) + 0.5) / max(len(wishes), 1)


def _edge(ax: "Axes", start: tuple[float, float], end: tuple[float, float], colour: Floats) -> None:
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    middle = (start[0] + end[0]) / 2
    curve = Path([start, (middle, start[1]), (middle, end[1]), end], [Path.MOVETO, *[Path.CURVE4] * 3])
    ax.add_patch(PathPatch(curve, color=tuple(colour), fill=False, alpha=0.75))
    if end[0] > 0:
        ax.plot(*end, marker=">", markersize=5, color="#545b6b")
