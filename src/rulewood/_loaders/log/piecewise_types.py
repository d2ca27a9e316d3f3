"""The types of text columns that come in pieces, found in bounded memory."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from rulewood._io.numbering import distinct, values_of
from rulewood._io.typer import Spellings, typed_spellings, warn_doubt
from rulewood._kernels.log import rows as kernel
from rulewood._runtime.arrays import Array, Counts, contiguous, text_buffers
from rulewood._runtime.errors import InputError

_KEPT_AS_THEY_ARE = 2_000
# Numbers and dates have far fewer shapes, so a column with more is text whatever follows.
_MOST_SPELLINGS = 30_000


@dataclass(frozen=True)
class Sample:
    """Spellings that decide a column's type, and the rows that each stands for.

    They are its first distinct cells, and one cell of each shape among the others.
    """

    spellings: pa.Array
    rows: Counts
    is_whole: bool

    @classmethod
    def of(cls, cells: pa.Array, rows: Array | None = None, is_whole: bool = True) -> "Sample":
        spellings, codes = distinct(cells)
        counts = np.bincount(codes + 1, rows, len(spellings) + 1)[1:].astype(np.int64)
        if len(spellings) <= _KEPT_AS_THEY_ARE:
            return cls(spellings, counts, is_whole)
        shapes = np.empty(len(spellings), np.uint64)
        kernel.shapes(*text_buffers(spellings), shapes)
        shapes[:_KEPT_AS_THEY_ARE] = np.arange(_KEPT_AS_THEY_ARE)
        codes = distinct(pa.array(shapes))[1]
        # Codes are given in order of first appearance.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[:_MOST_SPELLINGS]
        return cls(spellings.take(firsts), np.bincount(codes, counts)[: len(firsts)].astype(np.int64), False)

    def joined(self, other: "Sample") -> "Sample":
        cells = pa.concat_arrays([self.spellings, other.spellings])
        return Sample.of(cells, np.concatenate([self.rows, other.rows]), self.is_whole and other.is_whole)


Samples = dict[str, Sample]


def sample_columns(table: pa.Table) -> Samples:
    texts = (field.name for field in table.schema if field.type == pa.string())
    return {name: Sample.of(contiguous(table[name])) for name in texts}


def join_samples(earlier: Samples, later: Samples) -> Samples:
    return earlier | {
        name: earlier[name].joined(new) if name in earlier else new for name, new in later.items()
    }


class ColumnTypes:
    """Gives each piece of a table the types that `type_columns` would give the whole, on any thread.

    `samples` must be those of all the pieces, joined. What is in doubt gets its warning here.
    """

    def __init__(self, samples: Mapping[str, Sample], sep: str | None, decimal: str | None) -> None:
        self._samples, self._sep, self._decimal = dict(samples), sep, decimal
        columns = {name: Spellings.of(each.spellings, each.rows) for name, each in samples.items()}
        self._typed = dict(zip(columns, typed_spellings(list(columns.values()), sep, decimal), strict=True))
        for name, spellings in columns.items():
            warn_doubt(spellings, f"column {name!r}")
        self._castable = {
            name
            for name, typed in self._typed.items()
            if typed.type != pa.string()
            and typed.equals(_cast(samples[name].spellings, typed.type) or typed[:0])
        }

    def convert(self, table: pa.Table) -> pa.Table:
        for position, field in enumerate(table.schema):
            if field.name in self._typed and field.type == pa.string():
                column = self._converted(field.name, contiguous(table.column(position)))
                table = table.set_column(position, field.name, column)
        return table

    def _converted(self, name: str, cells: pa.Array) -> pa.Array:
        sample, typed = self._samples[name], self._typed[name]
        if name in self._castable and (cast := _cast(cells, typed.type)) is not None:
            return cast
        # The sample comes first, so that its spellings keep their positions.
        spellings, codes = distinct(pa.chunked_array([sample.spellings, cells]))
        codes = codes[len(sample.spellings) :]
        if len(spellings) == len(sample.spellings):
            return values_of(typed, codes)
        own = Spellings.of(spellings, np.pad(sample.rows, (0, len(spellings) - len(sample.rows))))
        if typed.type == pa.string():
            return values_of(own.values, codes)
        others = [
            Spellings.of(each.spellings, each.rows) for each in self._samples.values() if each is not sample
        ]
        values = typed_spellings([own, *others], self._sep, self._decimal)[0]
        if values.type != typed.type:
            odd = "a cell" if own.doubt is None else repr(own.values[own.doubt[0]].as_py())
            raise InputError(
                f"column {name!r} holds {typed.type}, but {odd} is not of that type. Correct or empty it."
            )
        return values_of(values, codes)


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        cells[:64].cast(kind)  # failing is slow, so fail on few
        return cells.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
