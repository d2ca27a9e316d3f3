"""Text that keeps its size in the units of its axes, which a figure's layout may resize later."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text


class ScaledText(Text):
    def __init__(self, ax: Axes, x: float, y: float, text: str, **style: Any) -> None:
        super().__init__(x, y, text, clip_on=False, in_layout=False, **style)
        ax.add_artist(self)
        self._scale = self._inches_per_unit()

    def draw(self, renderer: RendererBase) -> None:
        if (scale := self._inches_per_unit()) != self._scale:
            self.set_fontsize(float(self.get_fontsize()) * scale / self._scale)
            self._scale = scale
        super().draw(renderer)

    def _inches_per_unit(self) -> float:
        origin, corner = self.get_transform().transform([(0, 0), (1, 1)])
        assert self.figure is not None
        return float(abs(corner - origin).min() / self.figure.dpi)
