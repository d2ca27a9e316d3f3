"""mlxtend's metrics. They come from rounded supports, as its own do, so thresholds keep the same rules."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rulewood._runtime.arrays import Floats


class Supports(NamedTuple):
    """Of rules X => Y over `n` rows. The rest count rows with missing cells, and are 0 without any."""

    both: Floats
    x: Floats
    y: Floats
    n: float
    both_unknown: Any = 0
    x_unknown: Any = 0
    y_unknown: Any = 0
    x_held_y_unknown: Any = 0
    y_held_x_unknown: Any = 0

    @property
    def confidence(self) -> Floats:
        return self._given(self.x, self.x_unknown, self.x_held_y_unknown)

    @property
    def reverse_confidence(self) -> Floats:
        return self._given(self.y, self.y_unknown, self.y_held_x_unknown)

    @property
    def leverage(self) -> Floats:
        return self.both - self.x * self.y

    def _given(self, side: Floats, unknown: Any, other_unknown: Any) -> Floats:
        return np.asarray(
            self.both * (self.n - self.both_unknown) / (side * (self.n - unknown) - other_unknown)
        )


def _ratio_or_zero(above: Floats, below: Floats) -> Floats:
    return np.where(below == 0, 0, above / below)


_FORMULAS: dict[str, Callable[[Supports], Any]] = {
    "antecedent support": lambda s: s.x,
    "consequent support": lambda s: s.y,
    "support": lambda s: s.both,
    "confidence": lambda s: s.confidence,
    "lift": lambda s: s.confidence / s.y,
    "representativity": lambda s: np.full(len(s.both), (s.n - s.both_unknown) / s.n),
    "leverage": lambda s: s.leverage,
    "conviction": lambda s: np.where(s.confidence < 1, (1 - s.y) / (1 - s.confidence), np.inf),
    "zhangs_metric": lambda s: _ratio_or_zero(
        s.leverage, np.maximum(s.both * (1 - s.x), s.x * (s.y - s.both))
    ),
    "jaccard": lambda s: s.both / (s.x + s.y - s.both),
    "certainty": lambda s: _ratio_or_zero(s.confidence - s.y, 1 - s.y),
    "kulczynski": lambda s: (s.confidence + s.reverse_confidence) / 2,
}
METRICS = tuple(_FORMULAS)


def metric_of(name: str, supports: Supports) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(_FORMULAS[name](supports))
