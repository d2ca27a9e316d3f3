"""What is known about items besides their ids: attributes, labels, and what transforms made them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._io import find_column
from rulewood._runtime.arrays import Bools, Codes, contiguous, numpy_codes
from rulewood._runtime.errors import InputError, option
from rulewood._transactions.sets import Sets

# The fields that have a flag for each item.
FLAGS = ("absent", "later", "targets")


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
