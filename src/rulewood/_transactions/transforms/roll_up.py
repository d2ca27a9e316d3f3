"""Items replaced by, or joined by, the values of their attributes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._io import find_column
from rulewood._runtime.arrays import Codes, contiguous
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._transactions.baskets import Baskets
from rulewood._transactions.block import Block
from rulewood._transactions.catalogue import Catalogue
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.transforms.added_items import (
    extended,
    prefixed,
    rebuilt,
    refuse_added_items,
    value_codes,
)
from rulewood._transactions.vocabulary import Vocabulary, encode_items


class _Level(NamedTuple):
    """The values of one attribute as items."""

    name: str
    vocabulary: Vocabulary
    parents: Codes  # of each old item, or -1

    @classmethod
    def of(cls, attributes: pa.Table, name: str) -> "_Level":
        cells = contiguous(attributes[name])
        try:
            return cls(name, *encode_items(cells))
        except InputError:  # dates, booleans and fractions
            with suppress(pa.ArrowException):
                return cls(name, *encode_items(cells.cast(pa.string())))
        raise InputError(f"the item attribute {name!r} holds {cells.type} that cannot be written as text.")

    def agreed(self, codes: Codes) -> Codes:
        """For each new item, a member that has the code which all its members have; or -1."""
        members = np.flatnonzero(self.parents >= 0).astype(np.int32)
        some_member = np.empty(len(self.vocabulary), np.int32)
        some_member[self.parents[members]] = members
        differing = members[codes[members] != codes[some_member[self.parents[members]]]]
        some_member[self.parents[differing]] = -1
        return some_member

    def attributes(self, of_members: pa.Table) -> pa.Table:
        columns = {}
        for name, cells in zip(of_members.column_names, map(contiguous, of_members.columns), strict=True):
            rows = self.agreed(value_codes(cells))
            columns[name] = cells.take(pa.array(rows, mask=rows < 0))
        return pa.table(columns)


def rolled_up(
    vocabulary: Vocabulary, index: BlockIndex, columns: str | Sequence[str], keep_items: bool, job: Job
) -> tuple[Vocabulary, BlockIndex]:
    wanted: list[Any] = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not wanted or (len(wanted) > 1 and not keep_items):
        raise InputError(
            f"{option('roll_up')} takes one attribute, or several with {option('keep_items', True)}."
        )
    refuse_added_items(vocabulary, "roll_up")
    catalogue = vocabulary.catalogue
    for name in wanted:
        catalogue.codes(name)
    attributes: pa.Table = catalogue.attributes
    names = list(dict.fromkeys(find_column(attributes.column_names, name) for name in wanted))
    levels = [_Level.of(attributes, name) for name in names]
    call = f"roll_up({names!r}, keep_items=True)" if keep_items else f"roll_up({names[0]!r})"
    catalogue = replace(catalogue, transforms=(*catalogue.transforms, call))
    if keep_items:
        return _with_levels(Vocabulary(vocabulary.labels, catalogue), index, levels, job)
    (level,) = levels
    index = rebuilt(
        index, len(level.vocabulary), lambda block, _: block.baskets_with_values(level.parents), job
    )
    return Vocabulary(level.vocabulary.labels, _catalogue_of(level, catalogue)), index


def _catalogue_of(level: _Level, of_members: Catalogue) -> Catalogue:
    attributes = level.attributes(of_members.attributes)
    label = of_members.label
    # The name of a category's only product is no name for the category.
    if label == level.name or (label is not None and (level.agreed(of_members.codes(label)) < 0).any()):
        label = None
    shared = [
        name
        for name in attributes.column_names
        if attributes[name].null_count < len(attributes) or name == label or not len(attributes)
    ]
    return Catalogue(attributes.select(shared), label, transforms=of_members.transforms)


def _with_levels(
    vocabulary: Vocabulary, index: BlockIndex, levels: Sequence[_Level], job: Job
) -> tuple[Vocabulary, BlockIndex]:
    catalogue, n_old = vocabulary.catalogue, len(vocabulary)
    attributes: pa.Table = catalogue.attributes
    firsts = np.cumsum([n_old, *(len(level.vocabulary) for level in levels)])
    parents = np.stack(
        [
            np.where(level.parents < 0, -1, level.parents + first)
            for level, first in zip(levels, firsts, strict=False)
        ],
        axis=1,
    )
    tables, above = [attributes], [parents]
    for level in levels:
        table = level.attributes(attributes)
        if catalogue.label is not None:
            at = table.column_names.index(catalogue.label)
            table = table.set_column(at, catalogue.label, pa.nulls(len(table), table[at].type))
        tables.append(table)
        # A value's ancestors are the values of other levels that all its members share.
        shared = np.full((len(table), len(levels)), -1)
        for at, other in enumerate(levels):
            if other is not level:
                shared[:, at] = np.append(parents[:, at], -1)[level.agreed(other.parents)]
        above.append(shared)
    ancestors = Sets.of_sizes(np.full(firsts[-1], len(levels)), np.concatenate(above).ravel()).tidied()
    names = pa.concat_arrays([prefixed(f"{level.name}=", level.vocabulary.texts) for level in levels])
    catalogue = replace(catalogue, attributes=pa.concat_tables(tables), ancestors=ancestors)
    vocabulary, codes = extended(vocabulary, names, catalogue)
    old_codes = np.arange(n_old, dtype=np.int32)
    replacements = Sets.singletons(old_codes).union(ancestors.slice(0, n_old)).recoded(codes)

    def with_ancestors(block: Block, _: int) -> Baskets:
        baskets = block.baskets_with_values(old_codes)
        entries = replacements.take(baskets.sets.codes)
        values = None if baskets.values is None else np.repeat(baskets.values, entries.sizes)
        return Baskets(Sets(entries.offsets[baskets.sets.offsets], entries.codes), values)

    return vocabulary, rebuilt(index, len(vocabulary), with_ancestors, job)
