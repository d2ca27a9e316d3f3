"""A shortcut for columns in plain spellings, which types many of them at once.

It gives what judging each column's distinct cells would. That costs a millisecond a column, and is left
for the columns that need it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.core.numbering import distinct, values_of
from rulewood._io.inference.dates import ANY_DATE
from rulewood._io.inference.numbers import ANY_NUMBER, DecimalMarks
from rulewood._io.inference.spellings import NO_VALUE, Spellings
from rulewood._kernels.text.cell_kinds import classify
from rulewood._runtime.arrays import Array, Bools

# The kinds of cell, as bits. An empty cell or "?" has none.
INTEGER = 1  # -12, but not 012
POINT, COMMA = 2, 8  # 1.5 and 1,5, which show the decimal mark
UNCLEAR_POINT, UNCLEAR_COMMA = 4, 16  # 1.234, 1e3 and 1,234, which do not
NAN, DATE, TIMESTAMP, OTHER = 32, 64, 128, 256
# These two are told from OTHER by regular expressions.
PLACEHOLDER, WORD = 512, 1024

ArrowColumn: TypeAlias = pa.Array | pa.ChunkedArray


def cell_kinds(cells: ArrowColumn) -> Array:
    kinds, start = np.empty(len(cells), np.uint16), 0
    for chunk in filter(len, cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]):
        _, offsets, text = chunk.buffers()
        own, start = kinds[start : start + len(chunk)], start + len(chunk)
        bounds = np.frombuffer(offsets, np.int32, len(chunk) + 1, 4 * chunk.offset)
        classify(np.frombuffer(text or b"\0", np.uint8), bounds, own)
        if chunk.null_count:  # a null may have text behind it
            own *= chunk.is_valid().to_numpy(zero_copy_only=False)
    return kinds


def with_iso_dates(text: ArrowColumn) -> ArrowColumn:
    """Dates or timestamps if all the cells are written as in 2024-01-31T10:00:00; else the text."""
    for kind in (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:100].cast(kind)  # failing is slow, so fail on few
            return text.cast(kind) if text.null_count < len(text) else text
    return text


class PlainColumns:
    """Equally long columns of text, laid end to end. `kinds` has a row for each."""

    def __init__(self, columns: Sequence[ArrowColumn]) -> None:
        self._cells = columns[0]
        if len(columns) > 1:
            self._cells = pa.concat_arrays(
                [chunk for each in columns for chunk in getattr(each, "chunks", [each])]
            )
        kinds = cell_kinds(self._cells)
        if len(columns) > 1 and (others := kinds == OTHER).any():
            kinds[others] = _other_kinds(self._cells.filter(pa.array(others)))
        self.kinds = kinds.reshape(len(columns), -1)
        self._seen = np.bitwise_or.reduce(self.kinds, axis=1)
        # Placeholders are missing values where most cells are something else.
        gaps = np.flatnonzero(self._seen & PLACEHOLDER)
        few = 2 * self._count(PLACEHOLDER, gaps) < np.count_nonzero(self.kinds[gaps], axis=1)
        self._seen[gaps[few]] ^= PLACEHOLDER
        self._is_text = self._surely_text() if len(columns) > 1 else np.zeros(1, bool)

    def marks_shown(self) -> set[str]:
        shown = {
            ".": self._only(INTEGER | UNCLEAR_POINT | NAN, POINT),
            ",": self._only(INTEGER | UNCLEAR_COMMA, COMMA),
        }
        return {mark for mark, columns in shown.items() if columns.any()}

    def irregular(self) -> list[int]:
        """The columns that may show a decimal mark which `marks_shown` does not know of."""
        plain = [INTEGER | POINT | UNCLEAR_POINT | NAN, INTEGER | COMMA | UNCLEAR_COMMA, DATE | TIMESTAMP]
        regular = np.any([self._is_text, *(self._only(0, kinds) for kinds in plain)], axis=0)
        return list(np.flatnonzero(~regular).tolist())

    def typed(self, marks: DecimalMarks) -> Iterator[tuple[int, ArrowColumn]]:
        """The columns that the shortcut serves, with their positions."""
        points = POINT | (UNCLEAR_POINT if marks.point_is_decimal else 0)
        commas = COMMA | (UNCLEAR_COMMA if marks.given else 0)
        ways: list[tuple[Bools, Callable[[ArrowColumn], ArrowColumn]]] = [
            (self._only(0, INTEGER), lambda text: text.cast(pa.int64())),
            (self._only(0, DATE), lambda text: text.cast(pa.date32())),
            (self._only(DATE, TIMESTAMP), lambda text: text.cast(pa.timestamp("us"))),
        ]
        if marks.given != ",":
            floats = self._only(INTEGER | UNCLEAR_POINT | NAN, points) | (self._seen == INTEGER | NAN)
            ways.append((floats, lambda text: text.cast(pa.float64())))
        if marks.given == "," or not (marks.given or marks.sep == ","):
            floats = self._only(INTEGER | UNCLEAR_COMMA, commas)
            ways.append((floats, lambda text: pc.replace_substring(text, ",", ".").cast(pa.float64())))
        for chosen, convert in ways:
            if chosen.any():
                try:
                    yield from self._split(chosen, convert(self._filled(chosen)))
                except pa.ArrowInvalid:  # the 30th of February
                    continue
        if self._is_text.any():
            values, codes = distinct(self._chosen(self._is_text))
            yield from self._split(self._is_text, values_of(Spellings.cleaned(values), codes))

    def _only(self, allowed: int, needed: int) -> Bools:
        """Which columns hold one of the `needed` kinds, and besides them only `allowed` ones."""
        return np.asarray((self._seen & needed > 0) & (self._seen | allowed | needed == allowed | needed))

    def _count(self, kind: int, columns: Array) -> Array:
        return np.asarray(np.count_nonzero(self.kinds[columns] == kind, axis=1))

    def _surely_text(self) -> Bools:
        """No numbers or dates at all, or too many words for them to be typing errors."""
        text = self._seen | WORD | PLACEHOLDER | NAN == WORD | PLACEHOLDER | NAN
        mixed = np.flatnonzero(~text & (self._seen & WORD > 0))
        words = self._count(WORD, mixed)
        text[mixed] = (words > 1) & (5 * words > np.count_nonzero(self.kinds[mixed], axis=1))
        return np.asarray(text)

    def _chosen(self, chosen: Bools) -> ArrowColumn:
        return (
            self._cells if chosen.all() else self._cells.filter(pa.array(chosen.repeat(self.kinds.shape[1])))
        )

    def _filled(self, chosen: Bools) -> ArrowColumn:
        """The cells of these columns, with null for "?" and placeholders."""
        cells, kinds = self._chosen(chosen), self.kinds[chosen].ravel()
        missing = (kinds == 0) | (kinds == PLACEHOLDER)
        return pc.if_else(missing, None, cells) if np.count_nonzero(missing) > cells.null_count else cells

    def _split(self, chosen: Bools, cells: ArrowColumn) -> Iterator[tuple[int, ArrowColumn]]:
        n = self.kinds.shape[1]
        for at, position in enumerate(np.flatnonzero(chosen).tolist()):
            # A copy, because a pickled slice takes its whole buffer along.
            yield position, cells if len(cells) == n else pa.concat_arrays([cells.slice(at * n, n)])


def _other_kinds(cells: pa.Array) -> Array:
    values, codes = distinct(cells)
    spellings = Spellings.of(values, np.ones(len(values), np.int64))
    kinds = np.where(spellings.match(f"{ANY_NUMBER}|{ANY_DATE}") | ~spellings.present, OTHER, WORD)
    kinds[spellings.match(NO_VALUE)] = PLACEHOLDER
    return np.asarray(kinds[codes])
