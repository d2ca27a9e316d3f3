"""The items of several parts, with what their catalogues say of them."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._loaders.concat.columns import as_type, common_type
from rulewood._loaders.concat.parts import Part, refuse_differences
from rulewood._runtime.arrays import Bools, Codes
from rulewood._runtime.errors import InputError, warn
from rulewood._transactions.catalogue import Catalogue
from rulewood._transactions.sets import Sets
from rulewood._transactions.vocabulary import Vocabulary, merge_vocabularies


def joined_vocabulary(parts: Sequence[Part]) -> Vocabulary:
    refuse_differences(
        parts,
        lambda db: db._vocabulary.catalogue.transforms,
        lambda transforms: (
            f"was transformed by {', '.join(transforms)}" if transforms else "was not transformed"
        ),
        "Join the parts first, and then transform the whole.",
    )
    vocabularies = [part.db._vocabulary for part in parts]
    merged = merge_vocabularies(vocabularies)
    if all(each.catalogue.is_empty for each in vocabularies):
        return merged
    codes = [each.codes_of(merged) for each in vocabularies]
    catalogues = [each.catalogue.take(own) for each, own in zip(vocabularies, codes, strict=True)]
    ancestors = [each.ancestors for each in catalogues if each.ancestors is not None]
    catalogue = Catalogue(
        attributes=_joined_attributes(parts, catalogues, merged),
        label=next((each.label for each in reversed(catalogues) if each.label is not None), None),
        ancestors=reduce(Sets.union, ancestors) if ancestors else None,
        absent=_joined_flags([each.absent for each in catalogues], codes, merged),
        later=_joined_flags([each.later for each in catalogues], codes, merged),
        transforms=catalogues[0].transforms,
    )
    return Vocabulary(merged.labels, catalogue)


def _joined_flags(flags: Sequence[Bools | None], codes: Sequence[Codes], merged: Vocabulary) -> Bools | None:
    if flags[0] is None:
        return None
    joined: Bools = np.logical_or.reduce(np.array(flags))
    for own, own_codes in zip(flags, codes, strict=True):
        if (clashes := (joined != own) & (own_codes >= 0)).any():
            raise InputError(
                f"{merged.items[clashes.argmax()]!r} is an item of its own in one part, and was added by a "
                "transform in another. Rename it, and transform the parts again."
            )
    return joined


def _joined_attributes(
    parts: Sequence[Part], catalogues: Sequence[Catalogue], merged: Vocabulary
) -> pa.Table | None:
    """For each item and attribute, the last value that is not null."""
    tables = [
        (part.name, each.attributes)
        for part, each in zip(parts, catalogues, strict=True)
        if each.attributes is not None
    ]
    joined, changes = {}, []
    for name in dict.fromkeys(name for _, table in tables for name in table.column_names):
        columns = {owner: table[name] for owner, table in tables if name in table.column_names}
        filled = {owner: cells.type for owner, cells in columns.items() if cells.null_count < len(cells)}
        kind = common_type(
            f"the item attribute {name!r}", filled or {owner: cells.type for owner, cells in columns.items()}
        )
        cells, *later = (as_type(each, kind, name) for each in columns.values())
        for newer in later:
            changes += _first_change(cells, newer, name, merged)
            rows = np.arange(len(cells)) + len(cells) * np.asarray(newer.is_valid())
            cells = pa.chunked_array([*cells.chunks, *newer.chunks], kind).take(rows)
        joined[name] = cells
    if changes:
        warn(f"the parts' product tables disagree, and the later value is kept: {changes[0]}.")
    return pa.table(joined) if tables else None


def _first_change(old: pa.ChunkedArray, new: pa.ChunkedArray, name: str, merged: Vocabulary) -> list[str]:
    if pa.types.is_nested(old.type) or old.null_count == len(old):
        return []
    # NaN differs even from itself.
    code = pc.index(pc.and_(pc.not_equal(old, new), pc.equal(old, old)), True).as_py()
    return (
        []
        if code < 0
        else [f"the {name!r} of {merged.items[code]!r} was '{old[code]}', and is '{new[code]}'"]
    )
