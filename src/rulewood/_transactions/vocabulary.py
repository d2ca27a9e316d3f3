"""Items and their codes, with what is known of them: attributes, labels, and what transforms made them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import find_column
from rulewood._io.numbering import clean_text
from rulewood._kernels.index import blocks as kernel
from rulewood._kernels.text import labels as lookup
from rulewood._runtime.arrays import (
    Array,
    Bools,
    Codes,
    arrow_integers,
    contiguous,
    numpy_codes,
    numpy_flags,
    places_in,
    raw_values,
    text_buffers,
)
from rulewood._runtime.errors import InputError, near_matches, option, warn
from rulewood._transactions.sets import Sets

# The fields that have a flag for each item.
FLAGS = ("absent", "later", "targets")

Item = str | int

# The one way to write an integer; 18 digits always fit in int64.
_DECIMAL = r"^(0|-?[1-9][0-9]{0,17})$"
_NAMED_UNKNOWNS = 10


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Every array and table has a row for each item of a vocabulary. What is unknown or unused is None."""

    attributes: pa.Table | None = None
    label: str | None = None  # the attribute that results show
    ancestors: Sets | None = None  # the items that `roll_up(keep_items=True)` added above each item
    absent: Bools | None = None  # added by `with_absent`
    later: Bools | None = None  # added by `with_next`
    transforms: tuple[str, ...] = ()  # each call that changed the items, with its arguments
    targets: Bools | None = None  # only for the records of `from_table`: the items of its target

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def is_empty(self) -> bool:
        return self.attributes is None and not self.transforms and self.targets is None

    @property
    def flags(self) -> dict[str, Any]:
        """Those of `FLAGS` that are in use."""
        return {name: flags for name in FLAGS if (flags := getattr(self, name)) is not None}

    @cached_property
    def labels(self) -> pa.Array | None:
        """As text, with a null for an item that has none."""
        if self.attributes is None or self.label is None:
            return None
        return contiguous(self.attributes[self.label].cast(pa.string()))

    def codes(self, attribute: str) -> Codes:
        """A number for each item's value of that attribute; a null is -1."""
        if self.attributes is None:
            mend = option("with_items")
            raise InputError(f"there is no item attribute {attribute!r}. Give a product table with {mend}.")
        cells = contiguous(self.attributes[find_column(self.attributes.column_names, attribute)])
        if pa.types.is_nested(cells.type):
            raise InputError(f"the item attribute {attribute!r} holds {cells.type}, not one value per item.")
        return numpy_codes(cells.dictionary_encode().indices)

    def counted_in_size(self, n_items: int) -> Bools:
        """The items that count towards a basket's size."""
        if self.ancestors is not None or self.absent is not None:
            cause = f"{option('keep_items', True)} or {option('with_absent')}"
            unadjusted = option("adjust", None)
            raise InputError(
                f"cannot adjust for basket_size after {cause}, because the added items were not bought. "
                f"Adjust for kept columns only, or use {unadjusted}."
            )
        return np.ones(n_items, bool) if self.later is None else self.later

    def counted_in_value(self) -> Bools | None:
        """The items whose values make up a basket's value, or None for all. An ancestor's is a repeat."""
        if self.ancestors is None:
            return None
        counted = np.ones(len(self.ancestors), bool)
        counted[self.ancestors.codes] = False
        return counted

    def take(self, codes: Codes) -> "Catalogue":
        """For another vocabulary, whose item i is item `codes[i]` here, or unknown if that is -1."""
        if self.is_empty:
            return self
        ancestors = self.ancestors
        if ancestors is not None:
            new_codes = np.full(len(ancestors) + 1, -1, np.int32)
            new_codes[codes] = np.arange(len(codes))
            padded = Sets(np.append(ancestors.offsets, len(ancestors.codes)), ancestors.codes)
            ancestors = padded.take(codes % len(padded)).recoded(new_codes).tidied()
        rows = pa.array(codes, mask=codes < 0)
        flags: dict[str, Any] = {name: np.append(own, False)[codes] for name, own in self.flags.items()}
        return replace(
            self,
            attributes=None if self.attributes is None else self.attributes.take(rows),
            ancestors=ancestors,
            **flags,
        )


NO_CATALOGUE = Catalogue()


class Vocabulary:
    """Distinct labels, all integers or all text; an item's code is its position.

    Integers and their decimal texts come first, by value, then other text by code point. As this order
    depends on the labels alone, a set that ascends in one vocabulary ascends in any other.
    """

    def __init__(self, labels: pa.Array, catalogue: Catalogue = NO_CATALOGUE) -> None:
        """`labels` (int64 or string) must be clean and in order already; `encode_items` sees to that."""
        self.labels, self.catalogue = labels, catalogue

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[type, tuple[pa.Array, Catalogue]]:
        return Vocabulary, (self.labels, self.catalogue)

    @property
    def is_integer(self) -> bool:
        return bool(pa.types.is_integer(self.labels.type))

    @cached_property
    def texts(self) -> pa.Array:
        return self.labels.cast(pa.string())

    @cached_property
    def items(self) -> list[Item]:
        return list(self.labels.to_pylist())

    def codes_of(self, other: "Vocabulary") -> Codes:
        """The code here of each item of `other`, or -1.

        pandas writes the codes of a column with gaps as 12.0. Those match 12, where nothing matches as it is.
        """
        codes = self._exact_codes(other)
        if (codes < 0).all() and self._are_floats != other._are_floats:
            texts = other.texts
            respelt = (
                pc.utf8_replace_slice(texts, 1 << 30, 1 << 30, ".0")
                if self._are_floats
                else pc.utf8_slice_codeunits(texts, 0, -2)
            )
            return self._exact_codes(Vocabulary(respelt))
        return codes

    @cached_property
    def _are_floats(self) -> bool:
        if self.is_integer or not len(self) or not self.labels[0].as_py().endswith(".0"):
            return False
        return not pc.match_substring_regex(self.labels, r"^-?\d+\.0$").false_count

    def _exact_codes(self, other: "Vocabulary") -> Codes:
        if other is self:
            return np.arange(len(self), dtype=np.int32)
        if not (len(self) and len(other)):
            return np.full(len(other), -1, np.int32)
        if self.is_integer:
            wanted = other.labels if other.is_integer else _as_integers(other.labels)
            at = places_in(raw_values(self.labels, np.int64), raw_values(wanted, np.int64)).astype(np.int32)
            if wanted.null_count:
                at[numpy_flags(wanted.is_null())] = -1
            return at
        return lookup.positions(*text_buffers(self.labels), *text_buffers(other.texts))

    def is_in_order(self) -> bool:
        if self.is_integer:
            numbers = raw_values(self.labels, np.int64)
            return bool((numbers[1:] > numbers[:-1]).all())
        return lookup.ascend(*text_buffers(self.labels))

    def find(self, items: Item | Iterable[Item], *, warn_unknown: bool = True) -> Codes:
        """The codes, ascending, of a caller's items (or one bare item); -1 for each unknown one."""
        wanted, _ = encode_items(item_array(items))
        codes = self.codes_of(wanted)
        if warn_unknown:
            self.warn_unknown(wanted.labels.filter(codes < 0).to_pylist())
        return codes

    def warn_unknown(self, unknown: Sequence[Item]) -> None:
        """One warning that names these items and what they may be misspellings of."""
        if not unknown:
            return
        named = [f"{item!r}{self._hint(str(item))}" for item in unknown[:_NAMED_UNKNOWNS]]
        more = f" and {len(unknown) - len(named):,} more" if len(unknown) > len(named) else ""
        warn(f"no transaction holds {', '.join(named)}{more}: an unknown item has count 0.")

    def _hint(self, text: str) -> str:
        labels = self.catalogue.labels
        if labels is not None and (at := pc.index(pc.utf8_lower(labels), text.lower()).as_py()) >= 0:
            return f" (the label of {self.labels[at].as_py()!r}; name an item by its id)"
        near = near_matches(text, self._resembling(text))
        return f" (did you mean {near[0]!r}?)" if near else ""

    def _resembling(self, text: str) -> list[str]:
        """A bounded shortlist, because comparing a name with a million labels takes many seconds."""
        texts, most = self.texts, 5_000
        for length in (1, 3, 6, len(text)):
            if len(texts) > most:
                starts = pc.starts_with(texts, text[:length], ignore_case=True)
                texts = texts.filter(pc.or_(starts, pc.ends_with(texts, text[-length:], ignore_case=True)))
        return list(texts[:most].to_pylist())

    def typed_like(self, other: "Vocabulary") -> "Vocabulary":
        """The same items under the same codes, as integers where `other` has integers and they can be."""
        if self.is_integer == other.is_integer:
            return self
        if self.is_integer:
            return Vocabulary(self.texts, self.catalogue)
        if pc.all(pc.match_substring_regex(self.labels, _DECIMAL), min_count=0).as_py():
            return Vocabulary(self.labels.cast(pa.int64()), self.catalogue)
        return self

    def described_by(self, other: "Vocabulary") -> "Vocabulary":
        """As `typed_like`, and with what the catalogue of `other` says of these items."""
        typed = self.typed_like(other)
        if typed is other or (typed.catalogue.is_empty and other.catalogue.is_empty):
            return typed
        return Vocabulary(typed.labels, other.catalogue.take(other.codes_of(typed)))

    def take(self, codes: Codes) -> "Vocabulary":
        """These items alone; the codes must ascend."""
        return Vocabulary(self.labels.take(arrow_integers(codes)), self.catalogue.take(codes))

    def names(self, codes: Codes) -> pa.Array:
        """What people call these items: the label where the catalogue has one, else the id as text."""
        positions = arrow_integers(codes)
        ids = self.labels.take(positions).cast(pa.large_string())
        labels = self.catalogue.labels
        return ids if labels is None else pc.coalesce(labels.take(positions).cast(pa.large_string()), ids)

    def distinct_names(self, codes: Codes) -> pa.Array:
        """As `names`, for distinct codes; where some share a label, each has its id in brackets."""
        names, ids = self.names(codes).to_pylist(), self.labels.take(codes).to_pylist()
        uses = Counter(names)
        named = zip(names, ids, strict=True)
        return pa.array(
            [name if uses[name] == 1 else f"{name} ({item})" for name, item in named], pa.string()
        )

    def to_arrow(self, sets: Sets, *, named: bool = False) -> pa.Array:
        """The sets as a column of lists of items, or of their `names`."""
        if named:
            members = self.names(sets.codes)
            if members.nbytes < 2**31:
                return pa.ListArray.from_arrays(sets.offsets.astype(np.int32), members.cast(pa.string()))
            return pa.LargeListArray.from_arrays(sets.offsets, members)
        if len(sets.codes) * self._longest < 2**31:
            return pa.ListArray.from_arrays(sets.offsets.astype(np.int32), self.labels.take(sets.codes))
        labels = self.labels if self.is_integer else self.labels.cast(pa.large_string())
        return pa.LargeListArray.from_arrays(sets.offsets, labels.take(sets.codes))

    def to_lists(self, sets: Sets) -> Array:
        """The sets as an object array of Python lists."""
        if len(sets.codes) < len(self):
            codes = np.arange(len(sets.codes), dtype=np.int32)
            items = self.labels.take(sets.codes).to_pylist()
        else:
            codes, items = sets.codes, self.items
        return np.fromiter(kernel.to_lists(sets.offsets, codes, items), object, len(sets))

    @cached_property
    def _longest(self) -> int:
        return 8 if self.is_integer else int(pc.max(pc.binary_length(self.labels)).as_py() or 1)


def item_array(items: Item | Iterable[Item]) -> pa.Array:
    """A caller's few items as a column; a mix of text and integers becomes text."""
    if isinstance(items, pa.Array | pa.ChunkedArray):
        return contiguous(items)
    if isinstance(items, np.ndarray):
        items = items.tolist()
    listed = list(items) if isinstance(items, Iterable) and not isinstance(items, str | bytes) else [items]
    for item in listed:
        if isinstance(item, bool) or not isinstance(item, str | Integral):
            raise InputError(f"an item is text or an integer, not {item!r}.")
    if all(isinstance(item, Integral) and abs(int(item)) < 2**63 for item in listed):
        return pa.array(listed, pa.int64())
    try:
        return pa.array([str(item) for item in listed], pa.string())
    except UnicodeEncodeError as error:
        raise InputError(
            f"{error.object!r} is not valid Unicode. Decode it with the right encoding."
        ) from None
    except ValueError:
        raise InputError("an item is an integer of thousands of digits. Give it as text.") from None


def encode_items(values: pa.Array | pa.ChunkedArray) -> tuple[Vocabulary, Codes]:
    """The vocabulary of a column, and each cell's code; null, NaN and empty text get -1.

    Text is trimmed and NFC-normalised. Every value of a dictionary column is an item, used or not.
    """
    values = contiguous(values)
    if not pa.types.is_dictionary(values.type):
        values = _as_label_type(values).dictionary_encode()
    raw = _as_label_type(values.dictionary)
    cleaned = raw if pa.types.is_integer(raw.type) else clean_text(raw)
    labels = _in_order(pc.unique(cleaned).drop_null())
    # The extra last entry serves null cells, whose index is -1.
    codes = np.append(numpy_codes(pc.index_in(cleaned, value_set=labels)), np.int32(-1))
    return Vocabulary(labels), codes.take(numpy_codes(values.indices))


def merge_sources(parts: Sequence[Vocabulary]) -> Vocabulary:
    """The items of sources that were read apart. One's 12.0 is 12, if the others have only such codes."""
    floats = [part.labels for part in parts if part._are_floats]
    others = [part for part in parts if len(part) and not part._are_floats]
    if floats and others and not any(pc.utf8_is_decimal(part.texts).false_count for part in others):
        parts = [*others, *(Vocabulary(pc.utf8_slice_codeunits(labels, 0, -2)) for labels in floats)]
    return merge_vocabularies(parts)


def merge_vocabularies(parts: Sequence[Vocabulary]) -> Vocabulary:
    """Every item of every part; integers only if all parts are."""
    filled = [part for part in parts if len(part)] or parts[:1]
    integer = all(part.is_integer for part in filled)
    labels = pa.concat_arrays([part.labels if integer else part.texts for part in filled])
    return Vocabulary(_in_order(pc.unique(labels)))


def _as_integers(texts: pa.Array) -> pa.Array:
    """Null for a text that is not how an int64 is written."""
    numbers = pc.if_else(
        pc.match_substring_regex(texts, r"^(0|-?[1-9][0-9]{0,18})$"), texts, pa.nulls(len(texts), texts.type)
    )
    wide = numbers.cast(pa.decimal128(19, 0))
    narrow = wide.cast(pa.int64(), safe=False)
    return pc.if_else(pc.equal(narrow.cast(pa.string()), texts), narrow, pa.nulls(len(texts), pa.int64()))


def _as_label_type(values: pa.Array) -> pa.Array:
    kind = values.type
    if pa.types.is_large_string(kind):
        return values if values.nbytes >= 2**31 else values.cast(pa.string())
    if pa.types.is_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return values.cast(pa.string())
    if pa.types.is_uint64(kind) and (pc.max(values).as_py() or 0) >= 2**63:
        return values.cast(pa.string())
    if pa.types.is_floating(kind):
        # pandas stores integers as floats once one is missing.
        values = pc.if_else(pc.is_nan(values), None, values)
    elif not (pa.types.is_integer(kind) or pa.types.is_decimal(kind)):
        raise InputError(f"items are text or integers, but these are of type {kind}. Convert them to text.")
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid as error:
        raise InputError(f"items are text or integers ({error}). Convert them to text.") from None


def _in_order(labels: pa.Array) -> pa.Array:
    if pa.types.is_integer(labels.type):
        return labels.sort()
    decimal = pc.match_substring_regex(labels, _DECIMAL)
    if not decimal.true_count:
        return labels.sort().cast(pa.string())
    numbers = labels.filter(decimal).cast(pa.int64()).sort().cast(pa.string())
    return pa.concat_arrays([numbers, labels.filter(pc.invert(decimal)).sort().cast(pa.string())])
