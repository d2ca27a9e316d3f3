"""The most frequent items as bars."""

from typing import TYPE_CHECKING

import numpy as np

from rulewood._runtime.validation import check_integer
from rulewood._transactions.countable import Countable, check_countable
from rulewood.plot import _canvas as canvas
from rulewood.plot._scales import highest

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
