"""What the transforms share: a vocabulary with more items, and an index with other entries."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import Bools, Codes, numpy_codes
from rulewood._runtime.errors import InputError
from rulewood._runtime.job import Job
from rulewood._transactions.baskets import Baskets
from rulewood._transactions.block import Block
from rulewood._transactions.catalogue import Catalogue
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Vocabulary, encode_items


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
    absent, later = (
        None if marks is None else np.concatenate([marks, copied])
        for marks, copied in ((old.absent, copies.absent), (old.later, copies.later))
    )
    return replace(old, attributes=attributes, ancestors=ancestors, absent=absent, later=later)


def marking_added(marks: Bools | None, n_old: int, n_added: int) -> Bools:
    return np.concatenate([np.zeros(n_old, bool) if marks is None else marks[:n_old], np.ones(n_added, bool)])


def rebuilt(index: BlockIndex, n_items: int, change: Callable[[Block, int], Baskets], job: Job) -> BlockIndex:
    """With `change(block, its first row)` as the baskets of each block."""

    def build(block: Block, start: int) -> Block:
        baskets = change(block, start)
        return Block.from_baskets(baskets.sets, n_items, baskets.values)

    return BlockIndex.from_blocks(list(index.each_block(build, job)), n_items, index.has_values)
