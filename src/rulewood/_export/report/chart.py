"""The geometry of the report's scatter plot."""

import math
from dataclasses import dataclass

import numpy as np

from rulewood._export.chart_choices import finite_range, needs_log_scale, shares
from rulewood._export.protocol import ResultTable, holds_rules
from rulewood._runtime.arrays import Counts, Floats

WIDTH, HEIGHT = 660, 300
_GRAIN = 4  # of the grey cloud that stands for the rows not listed
_COLOURS = np.array([(245, 200, 90), (235, 130, 60), (195, 60, 85), (115, 30, 110), (35, 15, 80)])


@dataclass(frozen=True)
class Scale:
    name: str
    low: float
    high: float
    log: bool

    @classmethod
    def of(cls, name: str, values: Floats) -> "Scale":
        low, high = finite_range(values)
        return cls(name, low, high, needs_log_scale(low, high))

    def share(self, values: Floats) -> Floats:
        return shares(values, self.low, self.high, log=self.log)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, each as its share of the scale and its label."""
        if self.log:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            leading = (1, 2, 5) if len(powers) < 6 else (1,)
            values = [digit * 10.0**power for power in powers[:: 1 + len(powers) // 10] for digit in leading]
        elif self.high > self.low:
            unit = 10.0 ** math.floor(math.log10((self.high - self.low) / 7))
            step = next(
                unit * digit for digit in (1, 2, 5, 10, 20) if (self.high - self.low) / (unit * digit) <= 7
            )
            values = [step * at for at in range(math.floor(self.low / step), math.ceil(self.high / step) + 1)]
        else:
            return [(0.5, f"{self.low:.4g}")]
        slack = 1e-9 * abs(self.low), 1e-9 * abs(self.high)
        values = [value for value in values if self.low - slack[0] <= value <= self.high + slack[1]]
        labels = (np.format_float_positional(value, 10, fractional=False, trim="-") for value in values)
        return list(zip(self.share(np.array(values)).tolist(), labels, strict=True))


@dataclass(frozen=True)
class Chart:
    x: Scale
    y: Scale
    colour: Scale
    dots: list[tuple[int, float, float, str]]  # the row among those listed, x, y and fill
    cloud: str  # an SVG path
    gradient: list[str]
    width: int = WIDTH
    height: int = HEIGHT


def scatter_chart(table: ResultTable, listed: Counts) -> Chart:
    """A dot for each listed row that has a place, over a cloud of all the rows."""
    names = ("support", "confidence", "lift") if holds_rules(table) else ("support", "lift", "size")
    xs, ys = table[names[0]], table[names[1]]
    colours = table["lift"][listed] if holds_rules(table) else table._side("items").sizes[listed]
    colours = colours.astype(np.float64)
    x, y, colour = map(Scale.of, names, (xs, ys, colours))
    xs, ys = x.share(xs) * WIDTH, (1 - y.share(ys)) * HEIGHT
    placed = ~np.isnan(xs + ys)
    tones = colour.share(colours)
    # The darkest dots come last, and so lie on top.
    rows = np.flatnonzero(placed[listed])
    rows = rows[np.argsort(np.nan_to_num(tones[rows]), kind="stable")]
    places = (values[listed[rows]].round(1).tolist() for values in (xs, ys))
    dots = list(zip(rows.tolist(), *places, _fills(tones[rows]), strict=True))
    cloud = _cloud(xs[placed], ys[placed]) if len(listed) < len(table) else ""
    return Chart(x, y, colour, dots, cloud, _fills(np.linspace(0, 1, len(_COLOURS))))  # type: ignore[arg-type]


def _fills(tones: Floats) -> list[str]:
    stops = np.linspace(0, 1, len(_COLOURS))
    channels = (np.interp(np.nan_to_num(tones), stops, channel).astype(int) for channel in _COLOURS.T)
    return [f"#{red:02x}{green:02x}{blue:02x}" for red, green, blue in zip(*channels, strict=True)]


def _cloud(xs: Floats, ys: Floats) -> str:
    taken = np.zeros((WIDTH // _GRAIN + 1, HEIGHT // _GRAIN + 1), bool)
    taken[(xs / _GRAIN).round().astype(np.intp), (ys / _GRAIN).round().astype(np.intp)] = True
    return "".join(f"M{x} {y}h0" for x, y in (np.argwhere(taken) * _GRAIN).tolist())
