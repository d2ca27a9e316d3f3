"""Rows of text cells, from the lines of a text file or from a sheet."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from rulewood._io.core.cells import Numbered
from rulewood._kernels.text import tokenize
from rulewood._runtime.arrays import Codes
from rulewood._runtime.errors import InputError, option

LINE_END = re.compile(rb"\r\n?|\n")


def undecodable(place: str, encoding: str) -> InputError:
    return InputError(
        f"{place}: this is not {encoding} text. Name the file's encoding, as in "
        f"{option('encoding', 'cp1252')} for Western Windows or {option('encoding', 'utf-16')}, or save it "
        "as UTF-8."
    )


@dataclass(frozen=True)
class TextRows:
    """Record i holds `cells[offsets[i]:offsets[i + 1]]`. No cell is null."""

    cells: pa.StringArray
    offsets: Codes
    place: Numbered

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def after(self, count: int) -> "TextRows":
        """Without the first `count`."""
        count = min(count, len(self))
        label, first, steps = self.place.label, self.place.first, self.place.steps
        place = Numbered(label, first + count) if steps is None else Numbered(label, first, steps[count:])
        return TextRows(self.cells, self.offsets[count:], place)

    def rows(self, count: int) -> list[list[str]]:
        """The first `count`, as Python lists."""
        bounds = self.offsets[: count + 1].tolist()
        cells, first = self.cells[bounds[0] : bounds[-1]].to_pylist(), bounds[0]
        return [cells[start - first : stop - first] for start, stop in pairwise(bounds)]

    def text_offsets(self) -> Codes:
        """Where each cell's text starts, and the last one's ends."""
        return np.frombuffer(self.cells.buffers()[1], np.int32, len(self.cells) + 1)


@dataclass(frozen=True)
class TextBlock:
    """Whole lines of the file called `name`, from line `first`; if `last`, to its end."""

    name: str
    data: bytes | memoryview
    first: int = 1
    last: bool = True

    def decode(self) -> str:
        try:
            return str(self.data, "utf-8")
        except UnicodeDecodeError as error:
            line = self.first + len(LINE_END.findall(self.data[: error.start]))
            raise undecodable(f"{self.name}, line {line}", "UTF-8") from None

    def check_encoding(self) -> None:
        if np.frombuffer(self.data, np.uint8).max() > 127:
            self.decode()

    def try_split(self, sep: str, *, keep_blank: bool = False) -> tuple[TextRows, int | None]:
        """The records, and the line of the first quote that is out of place."""
        size = len(self.data) + 1
        self.check_encoding()
        text = np.empty(size, np.uint8)
        cell_offsets, offsets, steps = (np.empty(size, np.int32) for _ in range(3))
        count, bad_line = tokenize.split(self.data, ord(sep), text, cell_offsets, offsets, steps, keep_blank)
        cells = pa.StringArray.from_buffers(offsets[count], pa.py_buffer(cell_offsets), pa.py_buffer(text))
        one_a_line = count == 0 or steps[count - 1] == count - 1
        place = Numbered(f"{self.name}, line", self.first, None if one_a_line else steps[:count].copy())
        return TextRows(cells, offsets[: count + 1], place), None if bad_line < 0 else self.first + bad_line

    def split(self, sep: str, *, keep_blank: bool = False) -> TextRows:
        records, bad_line = self.try_split(sep, keep_blank=keep_blank)
        if bad_line is not None:
            raise InputError(
                f"{self.name}, line {bad_line}: a quote opens a cell and is not closed at the cell's end. "
                f'Close it, and write a quote inside quotes twice (""). If {sep!r} is not the separator, '
                f"give {option('sep')}."
            )
        return records
