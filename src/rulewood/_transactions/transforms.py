"""Transforms that add or replace items: roll-ups and absent items, and what all transforms share."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import find_column
from rulewood._runtime.arrays import Bools, Codes, contiguous, numpy_codes
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.free_memory import require_memory
from rulewood._runtime.job import Job
from rulewood._transactions.index import BLOCK_SIZE, Baskets, Block, BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Catalogue, Item, Vocabulary, encode_items, item_array

PREFIX = "!"


def refuse_added_items(vocabulary: Vocabulary, call: str) -> None:
    catalogue = vocabulary.catalogue
    made_by = {
        "roll_up(keep_items=True)": catalogue.ancestors,
        "with_absent": catalogue.absent,
        "with_next": catalogue.later,
    }
    for earlier in (name for name, marks in made_by.items() if marks is not None):
        raise InputError(
            f"{call} cannot follow {earlier}, whose added items are no products. Call {call} first."
        )


def value_codes(column: pa.Array) -> Codes:
    """Equal for equal cells of an attribute, and -1 for null."""
    if pa.types.is_nested(column.type):
        column = pa.array([None if cell is None else repr(cell) for cell in column.to_pylist()], pa.string())
    return numpy_codes(column.dictionary_encode().indices)


def prefixed(prefix: str, texts: pa.Array) -> pa.Array:
    return pc.utf8_replace_slice(texts, 0, 0, prefix)


def extended(vocabulary: Vocabulary, names: pa.Array, catalogue: Catalogue) -> tuple[Vocabulary, Codes]:
    """The vocabulary and new codes of the old items and then `names`, which `catalogue` describes in turn."""
    merged, codes = encode_items(pa.concat_arrays([vocabulary.texts, names]))
    if len(merged) < len(codes):
        taken = merged.items[int(np.bincount(codes).argmax())]
        raise InputError(
            f"cannot add the item {taken!r}, because the transactions have an item of that name."
        )
    return Vocabulary(merged.labels, catalogue.take(np.argsort(codes).astype(np.int32))), codes


def with_copies(vocabulary: Vocabulary, prefix: str, codes: Codes) -> Catalogue:
    """The catalogue of the old items and then of a copy of each of `codes` (-1 if unknown).

    A copy has its original's attributes, and the copies of its ancestors.
    """
    old = vocabulary.catalogue
    copies = old.take(codes)
    attributes, ancestors = old.attributes, old.ancestors
    if attributes is not None and copies.attributes is not None:
        attributes = pa.concat_tables([attributes, copies.attributes]).combine_chunks()
        if old.label is not None:
            labels = pa.concat_arrays([old.labels, prefixed(prefix, copies.labels)])
            attributes = attributes.set_column(attributes.column_names.index(old.label), old.label, labels)
    if ancestors is not None and copies.ancestors is not None:
        shifted = Sets(copies.ancestors.offsets, copies.ancestors.codes + np.int32(len(vocabulary)))
        ancestors = Sets.joined([ancestors, shifted])
    flags: dict[str, Any] = {
        name: np.concatenate([own, copies.flags[name]]) for name, own in old.flags.items()
    }
    return replace(old, attributes=attributes, ancestors=ancestors, **flags)


def marking_added(marks: Bools | None, n_old: int, n_added: int) -> Bools:
    return np.concatenate([np.zeros(n_old, bool) if marks is None else marks[:n_old], np.ones(n_added, bool)])


def rebuilt(index: BlockIndex, n_items: int, change: Callable[[Block, int], Baskets], job: Job) -> BlockIndex:
    """With `change(block, its first row)` as the baskets of each block."""
    blocks = index.each_block(lambda block, start: change(block, start).block(n_items), job)
    return BlockIndex.from_blocks(blocks, n_items, index.has_values)


def with_absent_items(
    vocabulary: Vocabulary, index: BlockIndex, items: Item | Iterable[Item], job: Job
) -> tuple[Vocabulary, BlockIndex]:
    wanted, _ = encode_items(item_array(items))
    if not len(wanted):
        raise InputError("with_absent needs at least one item.")
    n_old, n_added, originals = len(vocabulary), len(wanted), vocabulary.find(wanted.labels)
    per_value, rows_at_work = 8 * index.has_values, min(len(index), job.threads * BLOCK_SIZE)
    per_item = len(index) * (1 / 8 + per_value) + rows_at_work * (32 + 4 * per_value)
    what = f"the absence of {n_added:,} items from {len(index):,} transactions"
    require_memory(n_added * per_item, job.threads, what, "Name fewer items.")
    catalogue = with_copies(vocabulary, PREFIX, originals)
    catalogue = replace(
        catalogue,
        absent=marking_added(catalogue.absent, n_old, n_added),
        transforms=(*catalogue.transforms, f"with_absent({wanted.texts.to_pylist()!r})"),
    )
    vocabulary, codes = extended(vocabulary, prefixed(PREFIX, wanted.texts), catalogue)
    column_of_item = np.full(n_old + 1, -1, np.int32)
    column_of_item[originals] = np.arange(n_added)

    def completed(block: Block, _: int) -> Baskets:
        held, lacking = block.baskets(column_of_item[:n_old]), np.ones((block.size, n_added), bool)
        lacking[held.owners(), held.codes] = False
        absent = Sets.of_sizes(lacking.sum(axis=1), np.broadcast_to(codes[n_old:], lacking.shape)[lacking])
        values = np.zeros(len(absent.codes)) if index.has_values else None
        return _side_by_side(block.baskets_with_values(codes[:n_old]), Baskets(absent, values))

    return vocabulary, rebuilt(index, len(vocabulary), completed, job)


def _side_by_side(first: Baskets, second: Baskets) -> Baskets:
    """Row by row, the entries of both."""
    turns = Baskets.joined([first, second]).take(np.arange(2 * len(first)).reshape(2, -1).T.ravel())
    return Baskets(Sets(turns.sets.offsets[::2].copy(), turns.sets.codes), turns.values)


class _Rollup(NamedTuple):
    """The values of one attribute as items."""

    name: str
    vocabulary: Vocabulary
    parents: Codes  # of each old item, or -1

    @classmethod
    def of(cls, attributes: pa.Table, name: str) -> "_Rollup":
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
    levels = [_Rollup.of(attributes, name) for name in names]
    call = f"roll_up({names!r}, keep_items=True)" if keep_items else f"roll_up({names[0]!r})"
    catalogue = replace(catalogue, transforms=(*catalogue.transforms, call))
    if keep_items:
        return _with_levels(Vocabulary(vocabulary.labels, catalogue), index, levels, job)
    (level,) = levels
    index = rebuilt(
        index, len(level.vocabulary), lambda block, _: block.baskets_with_values(level.parents), job
    )
    return Vocabulary(level.vocabulary.labels, _catalogue_of(level, catalogue)), index


def _catalogue_of(level: _Rollup, of_members: Catalogue) -> Catalogue:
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
    targets = of_members.targets
    if targets is not None:
        targets = np.isin(np.arange(len(level.vocabulary)), level.parents[targets])
    return Catalogue(attributes.select(shared), label, transforms=of_members.transforms, targets=targets)


def _with_levels(
    vocabulary: Vocabulary, index: BlockIndex, levels: Sequence[_Rollup], job: Job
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
    flags: dict[str, Any] = {name: np.pad(own, (0, len(names))) for name, own in catalogue.flags.items()}
    catalogue = replace(catalogue, attributes=pa.concat_tables(tables), ancestors=ancestors, **flags)
    vocabulary, codes = extended(vocabulary, names, catalogue)
    old_codes = np.arange(n_old, dtype=np.int32)
    replacements = Sets.singletons(old_codes).union(ancestors.slice(0, n_old)).recoded(codes)

    def with_ancestors(block: Block, _: int) -> Baskets:
        baskets = block.baskets_with_values(old_codes)
        entries = replacements.take(baskets.sets.codes)
        values = None if baskets.values is None else np.repeat(baskets.values, entries.sizes)
        return Baskets(Sets(entries.offsets[baskets.sets.offsets], entries.codes), values)

    return vocabulary, rebuilt(index, len(vocabulary), with_ancestors, job)
