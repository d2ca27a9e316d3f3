"""Dictionary encoding across the batches of a column."""

import unicodedata
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._kernels.text import labels
from rulewood._runtime.arrays import Codes, arrow_integers, contiguous, decoded_type, raw_values
from rulewood._runtime.errors import InputError, LimitError, option
from rulewood._runtime.job import Job


def clean_text(text: pa.Array) -> pa.Array:
    """Trimmed and NFC-normalised, and null where that leaves nothing."""
    text = pc.utf8_trim_whitespace(text)
    foreign = pc.invert(pc.string_is_ascii(text))
    if foreign.true_count:
        # Arrow's own NFC leaves accents apart in some releases.
        composed = [unicodedata.normalize("NFC", value) for value in text.filter(foreign).to_pylist()]
        text = pc.replace_with_mask(text, foreign, pa.array(composed, text.type))
    filled = pc.binary_length(text).cast(pa.bool_())
    return pc.if_else(filled, text, pa.nulls(len(text), text.type)) if filled.false_count else text


def widen_half_floats(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Older releases of Arrow compute nothing on half floats, and float32 holds each of them exactly."""
    return column.cast(pa.float32()) if column.type == pa.float16() else column


def in_one_type(chunks: Sequence[pa.Array]) -> pa.ChunkedArray:
    """Files may store a column in different types. Numbers and times widen; other mixtures become text."""
    kind = widest_type([chunk.type for chunk in chunks if chunk.null_count < len(chunk)] or [chunks[-1].type])
    return pa.chunked_array([as_type(chunk, kind) for chunk in chunks], kind)


def widest_type(kinds: Sequence[pa.DataType]) -> pa.DataType:
    if len(kinds := list(dict.fromkeys(kinds))) == 1:
        return kinds[0]
    kinds = list(map(decoded_type, kinds))
    if zones := [kind.tz for kind in kinds if pa.types.is_timestamp(kind)]:
        if any(zones) and (not all(zones) or any(map(pa.types.is_date, kinds))):
            raise InputError(
                "the files store a column of times with a time zone and without one, which cannot be "
                "compared. Give all of them a zone, or none."
            )
        # A zone only says how an instant is shown, so all take the first.
        kinds = [
            pa.timestamp(getattr(kind, "unit", "s"), zones[0])
            if pa.types.is_timestamp(kind) or pa.types.is_date(kind)
            else kind
            for kind in kinds
        ]
    schemas = [pa.schema([("", kind)]) for kind in kinds]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.string()


def as_type(
    cells: pa.Array | pa.ChunkedArray, kind: pa.DataType, name: str = ""
) -> pa.Array | pa.ChunkedArray:
    """Cells that are all empty take any type."""
    if cells.type == kind:
        return cells
    try:
        return pa.nulls(len(cells), kind) if cells.null_count == len(cells) else cells.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"the sources store {repr(name) if name else 'a column'} in types that do not go together "
            f"({error}). Store it alike."
        ) from None


def recoded(batches: list[Codes], new: Codes | None, job: Job | None = None) -> Codes:
    """The batches end to end, through `new` if given; -1 stays. Empties `batches`, to free their memory."""
    ends = list(accumulate(map(len, batches), initial=0))
    codes = np.empty(ends[-1], np.int32)

    def fill(at: int) -> None:
        if new is None:
            codes[ends[at] : ends[at + 1]] = batches[at]
        else:
            labels.recode(batches[at], new, codes[ends[at] : ends[at + 1]])

    (job or Job("reading", 1)).map(fill, range(len(batches)), cost=2 * len(codes) if job else 0)
    batches.clear()
    return codes


class Numbering:
    """Numbers the values of the column called `name` from 0, batch after batch. Null is -1.

    Values are taken as they are. Cleaning them is left to `settle`, which sees each only once.
    """

    def __init__(self, name: str = "") -> None:
        self._name = name
        self._distinct: list[pa.Array] = []
        self._numbers = labels.Numbers()
        self._type: pa.DataType | None = None
        # Where a file stores the column in another type, a fresh table takes over from this code on.
        self._base = 0

    def add(self, column: pa.Array | pa.ChunkedArray) -> Codes:
        if isinstance(column, pa.ChunkedArray):
            parts = [self.add(chunk) for chunk in column.chunks or [pa.nulls(0, column.type)]]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)
        if isinstance(column, pa.ExtensionArray):
            return self.add(column.storage)
        if column.null_count:
            codes = np.full(len(column), -1, np.int32)
            present = column.is_valid()
            if present.true_count:
                codes[present.to_numpy(zero_copy_only=False)] = self.add(column.filter(present))
            else:
                self.add(pa.nulls(0, column.type))
            return codes
        return self._add_encoded(column) if pa.types.is_dictionary(column.type) else self._add_plain(column)

    def values(self) -> pa.Array:
        """The value of each code."""
        values = contiguous(in_one_type(self._distinct))
        try:
            values.validate(full=True)  # Parquet's reader does not check that text is UTF-8
        except pa.ArrowInvalid as error:
            raise InputError(f"column {self._name!r} is damaged ({error}).") from None
        return values

    def settle(self) -> tuple[pa.Array, Codes | None]:
        """The distinct values once text is clean and NaN is null, and each code's new one if any changed."""
        values = clean = self.values()
        if values.type == pa.string():
            clean = clean_text(values)
        elif pa.types.is_floating(values.type):
            clean = widen_half_floats(values)
            clean = pc.if_else(pc.is_nan(clean), None, clean)
        if not self._base and (clean is values or clean.equals(values)):
            return values, None
        return distinct(clean)

    def _add_encoded(self, column: pa.DictionaryArray) -> Codes:
        """A dictionary may hold values that no row has; they get no number."""
        indices = raw_values(column.indices.cast(pa.int32()), np.int32)
        used = np.zeros(len(column.dictionary), np.uint8)
        if not labels.mark_used(indices, used):
            raise InputError(f"column {self._name!r} is damaged: it has codes that its dictionary lacks.")
        positions = np.flatnonzero(used).astype(np.int32)
        new = np.empty(len(used), np.int32)
        new[positions] = self.add(_take(column.dictionary, positions))
        return recoded([indices], new)

    def _add_plain(self, column: pa.Array) -> Codes:
        if column.type in (pa.large_string(), pa.string_view()):
            column = column.cast(pa.string())
        if len(column) and column.type != self._type:
            self._type, self._numbers = column.type, labels.Numbers()
            self._base = sum(map(len, self._distinct))
        codes, firsts = np.empty(len(column), np.int32), np.empty(len(column), np.int32)
        try:
            new = self._number(column, codes, firsts) if len(column) else 0
        except OverflowError:
            raise LimitError(f"column {self._name!r} has more than 2 billion distinct values.") from None
        self._distinct.append(_take(column, firsts[:new]))
        return codes + self._base if self._base else codes

    def _number(self, column: pa.Array, codes: Codes, firsts: Codes) -> int:
        kind = column.type
        if pa.types.is_nested(kind):
            raise InputError(
                f"column {self._name!r} holds {kind}, where single values are needed. "
                f"A column of lists of items is for from_baskets, with {option('column', self._name)}."
            )
        if kind == pa.bool_():
            return self._number(column.cast(pa.int8()), codes, firsts)
        if pa.types.is_primitive(kind) and kind.bit_width <= 64:
            keys = raw_values(column, np.dtype(f"i{kind.byte_width}")).astype(np.int64, copy=False)
            return self._numbers.integers(keys, codes, firsts)
        if kind != pa.string():
            column = column.cast(pa.string() if pa.types.is_decimal(kind) else pa.binary())
        _, offsets, text = column.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
        return self._numbers.texts(np.frombuffer(text or b"", np.uint8), bounds, codes, firsts)


def distinct(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, Codes]:
    """The distinct values in order of first appearance, and each row's position among them, or -1."""
    numbers = Numbering()
    codes = numbers.add(column)
    return numbers.values(), codes


def values_of(values: pa.Array, codes: Codes) -> pa.Array:
    """The value of each code; null for -1."""
    validity = pa.py_buffer(np.packbits(codes >= 0, bitorder="little"))
    return values.take(pa.Array.from_buffers(pa.int32(), len(codes), [validity, pa.py_buffer(codes)]))


def _take(values: pa.Array, positions: Codes) -> pa.Array:
    return values.take(arrow_integers(positions))
