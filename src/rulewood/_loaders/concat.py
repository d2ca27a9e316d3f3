"""Joining transactions or saved indexes: their items, blocks, ids, kept columns and context."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple, Protocol, Self, TypeVar, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io.cells import find_column, folded
from rulewood._io.numbering import as_type, widest_type
from rulewood._loaders.items import warn_of_near_twins
from rulewood._runtime.arrays import Array, Bools, Codes, contiguous, decoded_type
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._transactions.context import key_hashes
from rulewood._transactions.index import BLOCK_SIZE, Baskets, Block
from rulewood._transactions.sections import is_index
from rulewood._transactions.sets import Sets, packed
from rulewood._transactions.storage import About, Contents, new_index, write_index
from rulewood._transactions.transactions import Transactions, check_local, open_index
from rulewood._transactions.vocabulary import FLAGS, Catalogue, Vocabulary, merge_sources

Trait = TypeVar("Trait")
# Gives one part's rows, in at least one table, each time it is called.
Pieces = Callable[[], Iterator[pa.Table]]

_ROWS_AT_ONCE = 1 << 20
_HASHES_AT_ONCE = 1 << 24
# Different ids share a hash so rarely that this many shared hashes include a shared id.
_ENOUGH_SUSPECTS = 100


class Part(NamedTuple):
    db: Transactions
    name: str  # for messages


def refuse_differences(
    parts: Sequence[Part],
    trait: Callable[[Transactions], Trait],
    describe: Callable[[Trait], str],
    advice: str,
) -> None:
    first = trait(parts[0].db)
    for part in parts[1:]:
        if (own := trait(part.db)) != first:
            raise InputError(f"{parts[0].name} {describe(first)}, but {part.name} {describe(own)}. {advice}")


def joined_kept(parts: Sequence[Part]) -> Iterator[pa.Table]:
    refuse_differences(
        parts,
        lambda db: sorted(map(folded, db._kept_names)),
        lambda names: f"keeps {', '.join(map(repr, names)) or 'no columns'}",
        f"Read all of them with the same {option('keep')}.",
    )
    if not parts[0].db._kept_names:
        return iter([])
    pieces = _in_common_types(
        "the kept column {!r}", parts, [partial(part.db._part.pieces, "kept") for part in parts]
    )
    return (table for each in pieces for table in each())


def joined_context(parts: Sequence[Part]) -> Iterator[pa.Table]:
    """Every column of every part. A part that lacks one has it missing."""
    fields: dict[str, pa.Field] = {}
    schemas = [part.db._part.schema("context") for part in parts]
    for field in (field for schema in schemas for field in schema):
        first = fields.setdefault(folded(field.name), field)
        fields[folded(field.name)] = first.with_type(field.type) if field.type == pa.date32() else first
    for part, schema in zip(parts, schemas, strict=True):
        for name in (field.name for field in schema if field.type != fields[folded(field.name)].type):
            warn(
                f"{name!r} holds dates in other parts, but none that could be read in {part.name}, so the "
                f"context has it missing there. Read that part with {option('date_format')}."
            )
        own = (
            part.db._part.pieces("context")
            if schema
            else (each.select([]) for each in _positions(0, len(part.db)))
        )
        for table in own if fields else ():
            columns = {(folded(field.name), field.type): table[field.name] for field in table.schema}
            yield pa.table(
                {
                    each.name: columns.get((key, each.type), pa.nulls(len(table), each.type))
                    for key, each in fields.items()
                }
            )


def joined_ids(parts: Sequence[Part], job: Job) -> Iterator[pa.Table]:
    """Where only some parts have ids, the others' transactions get their positions in the whole."""
    parts = [part for part in parts if len(part.db)] or parts[:1]
    if not any(has_ids(part.db) for part in parts):
        return iter([])
    refuse_differences(
        parts,
        lambda db: sorted(map(folded, _id_columns(next(db._part.pieces("ids"), None)))),
        lambda names: f"has ids of {', '.join(map(repr, names)) if len(names) > 1 else 'one column'}",
        f"Read all of them with the same {option('transaction')}.",
    )
    starts = accumulate((len(part.db) for part in parts), initial=0)
    flat = [partial(_flat_ids, part.db, start) for part, start in zip(parts, starts, strict=False)]
    pieces = _in_common_types("the id column {!r}", parts, flat)
    _refuse_repeated_ids(parts, pieces, job)
    return (_as_one_column(table) for each in pieces for table in each())


def has_ids(db: Transactions) -> bool:
    return bool(db._part.columns["ids"])


def _id_columns(ids: pa.Table | None) -> list[str]:
    return (
        [field.name for field in ids[0].type]
        if ids is not None and pa.types.is_struct(ids[0].type)
        else ["id"]
    )


def _flat_ids(db: Transactions, start: int) -> Iterator[pa.Table]:
    """With a column for each part of an id."""
    for table in db._part.pieces("ids") if has_ids(db) else _positions(start, start + len(db)):
        for first in range(0, max(len(table), 1), _ROWS_AT_ONCE):
            yield table.slice(first, _ROWS_AT_ONCE).flatten().rename_columns(_id_columns(table))


def _positions(start: int, stop: int) -> Iterator[pa.Table]:
    for first in range(start, stop, _ROWS_AT_ONCE):
        yield pa.table({"id": np.arange(first, min(first + _ROWS_AT_ONCE, stop))})


def _as_one_column(ids: pa.Table) -> pa.Table:
    if ids.num_columns == 1:
        return ids
    return pa.table({"id": pa.StructArray.from_arrays([*map(contiguous, ids.columns)], ids.column_names)})


def _in_common_types(what: str, parts: Sequence[Part], pieces: Sequence[Pieces]) -> list[Pieces]:
    """The same rows under the first part's column names."""
    schemas = [next(each()).schema for each in pieces]
    types = {}
    for name in schemas[0].names:
        own = [schema.field(find_column(schema.names, name)) for schema in schemas]
        kinds = {part.name: field.type for part, field in zip(parts, own, strict=True)}
        if len(set(kinds.values())) > 1:
            # An empty column of a text file is text, and says nothing of the type.
            filled = {
                part.name: field.type
                for part, field, each in zip(parts, own, pieces, strict=True)
                if any(table[field.name].null_count < len(table) for table in each())
            }
            kinds = filled or {parts[0].name: own[0].type}
        types[name] = common_type(what.format(name), kinds)

    def converted(own: Pieces) -> Iterator[pa.Table]:
        for table in own():
            columns = {name: table[find_column(table.column_names, name)] for name in types}
            yield pa.table({name: as_type(cells, types[name], name) for name, cells in columns.items()})

    return [partial(converted, each) for each in pieces]


def common_type(what: str, by_part: Mapping[str, pa.DataType]) -> pa.DataType:
    """A type for every part's cells: numbers widen, dates become times, and integers become text."""
    (first, kind), *others = ((owner, decoded_type(kind)) for owner, kind in by_part.items())
    for owner, other in others:
        if (wider := _wider(kind, other) or _wider(other, kind)) is None:
            raise InputError(
                f"{what} holds {kind} in {first}, but {other} in {owner}. Store it alike in every part."
            )
        first, kind = first if wider == kind else owner, wider
    return kind


def _wider(narrow: pa.DataType, wide: pa.DataType) -> pa.DataType | None:
    is_text = wide in (pa.string(), pa.large_string())
    if (pa.types.is_integer(narrow) and is_text) or (
        pa.types.is_date(narrow) and pa.types.is_timestamp(wide) and not wide.tz
    ):
        return wide
    if getattr(narrow, "tz", None) and getattr(wide, "tz", None):  # as the clocks change between two exports
        return widest_type([narrow, wide])
    try:
        return pa.unify_schemas(
            [pa.schema([("", narrow)]), pa.schema([("", wide)])], promote_options="permissive"
        )[0].type
    except pa.ArrowException:
        return None


def _refuse_repeated_ids(parts: Sequence[Part], pieces: Sequence[Pieces], job: Job) -> None:
    """Holds the hashes of all parts but the largest, a range of them at a time, and streams that one past.

    Within one part, ids differ already.
    """
    largest = max(range(len(parts)), key=lambda at: len(parts[at].db))
    n_held = sum(len(part.db) for part in parts) - len(parts[largest].db)
    n_ranges = -(-n_held // _HASHES_AT_ONCE)
    for number in range(n_ranges):

        def in_range(table: pa.Table, number: int = number) -> Array:
            hashes = key_hashes(table.columns)
            return hashes if n_ranges == 1 else hashes[hashes % np.uint64(n_ranges) == number]

        others = (table for at, each in enumerate(pieces) if at != largest for table in each())
        held = np.concatenate(list(job.stream(in_range, others, cost=20 * n_held)))
        held.sort()
        suspects = held[1:][held[1:] == held[:-1]]
        for found in job.stream(_finder(held), pieces[largest](), cost=20 * len(parts[largest].db)):
            if len(suspects) >= _ENOUGH_SUSPECTS:
                break
            suspects = np.concatenate([suspects, found])
        if len(suspects):
            _refuse_if_shared(parts, pieces, suspects[:_ENOUGH_SUSPECTS])


def _finder(held: Array) -> Callable[[pa.Table], Array]:
    """Gives those hashes of a table's ids that are in `held`, which is sorted."""
    # A table of the hashes' first bits spares most ids the binary search.
    bits = min(len(held).bit_length() + 4, 26)
    shift, may_hold = np.uint64(64 - bits), np.zeros(1 << bits, bool)
    may_hold[(held >> shift).view(np.int64)] = True

    def find(table: pa.Table) -> Array:
        hashes = key_hashes(table.columns)
        likely = np.sort(hashes[may_hold.take((hashes >> shift).view(np.int64))])
        return np.asarray(likely[held.take(held.searchsorted(likely), mode="clip") == likely])

    return find


def _refuse_if_shared(parts: Sequence[Part], pieces: Sequence[Pieces], suspects: Array) -> None:
    owners: dict[tuple[object, ...], str] = {}
    for part, each in zip(parts, pieces, strict=True):
        for table in each():
            # NumPy 2.0's other method overflows on large unsigned integers.
            for row in table.filter(np.isin(key_hashes(table.columns), suspects, kind="sort")).to_pylist():
                key = tuple(row.values())
                if key in owners:
                    raise InputError(
                        f"the id {key[0] if len(key) == 1 else key!r} is in both {owners[key]} and "
                        f"{part.name}. Give each transaction once. If ids are used again, add a column such "
                        f"as the date to the option {option('transaction')}."
                    )
                owners[key] = part.name


class _Joinable(Protocol):
    """A result table, which this layer cannot import."""

    @classmethod
    def _joined(cls, tables: Sequence[Self]) -> Self: ...


_Table = TypeVar("_Table", bound=_Joinable)


@overload
def concat(
    parts: Iterable[Transactions | str | os.PathLike[str]],
    *,
    out: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Transactions: ...
@overload
def concat(parts: Iterable[_Table]) -> _Table: ...
def concat(
    parts: Iterable[Any],
    *,
    out: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Any:
    """Join transactions or saved indexes, in order, without reading their sources again; or result tables.

    Positional ids are renumbered. Items, ids and kept columns that are integers in one part and text in
    another become text. Where product tables disagree about an item, the later part's value counts.

    Parameters
    ----------
    parts : list of Transactions or paths
        What to join. A path names a saved index. Or tables of one kind, such as `Rules`: each row keeps its
        counts, and a column that a table lacks is missing there.
    out : path, optional
        Write the result as an index, in bounded memory, and open it from there. It may be one of the parts:
        the old file stays whole until the new one is complete, and appends to one index take turns.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    Transactions
        The transactions of every part, in order; with `out`, opened from that file. Tables give a table.

    Raises
    ------
    InputError
        An id or a part occurs twice; a part had `with_next`; or the parts differ in kept columns, cuts or
        transforms, or in having values.

    Examples
    --------
    >>> import rulewood as rw
    >>> monday = rw.from_baskets([["tea", "jam"], ["tea"]])
    >>> tuesday = rw.from_baskets([["tea", "milk"]])
    >>> db = rw.concat([monday, tuesday])
    >>> len(db), db.items
    (3, ['jam', 'milk', 'tea'])
    """
    parts = list(parts) if isinstance(parts, Iterator) else parts
    if isinstance(parts, list | tuple) and parts and hasattr(parts[0], "_joined"):
        if out is not None:
            raise InputError(f"{option('out')} saves an index. Save a joined table with its write method.")
        return parts[0]._joined(parts)
    with Job("joining", n_jobs, progress) as job:
        if out is None:
            return Transactions._in_memory(_contents(_opened(parts), job, copy=True))
        # Paths are opened under the lock, so that another append to the same index comes before or after.
        with new_index(out) as file:
            opened = _opened(parts)
            _refuse_outdated(opened, out)
            write_index(file, _contents(opened, job, copy=False))
    return open_index(out)


def _opened(parts: object) -> list[Part]:
    if isinstance(parts, str | bytes) or not isinstance(parts, Iterable):
        raise InputError(f"concat takes a list of transactions or saved indexes, not {type(parts).__name__}.")
    opened = []
    for position, part in enumerate(parts):
        if not isinstance(part, str | os.PathLike):
            opened.append(Part(check_local(part, "concat"), f"part {position + 1}"))
        elif is_index(part):
            opened.append(Part(open_index(part, hold=False), os.fspath(part)))
        else:
            fault = "it is not a saved index" if os.path.exists(part) else "there is no such file"
            raise InputError(
                f"cannot join {os.fspath(part)}: {fault}. Read data with from_log or from_baskets first."
            )
    if not opened:
        raise InputError("concat needs at least one part.")
    return opened


def _refuse_outdated(parts: Sequence[Part], out: str | os.PathLike[str]) -> None:
    for db, name in parts:
        file = db._file
        if file and file.path == os.path.realpath(out) and os.path.exists(out) and not file.is_in_place():
            raise InputError(
                f"{os.fspath(out)} was written again after {name} was loaded from it, and what it gained "
                "would be lost. Give its path as the part."
            )


def _contents(parts: Sequence[Part], job: Job, *, copy: bool) -> Contents:
    """`copy` detaches the result from the parts' files."""
    refuse_differences(
        parts,
        lambda db: db._has_values,
        lambda has: f"has {'' if has else 'no '}values",
        f"Read all of them with the option {option('value')}, or none.",
    )
    vocabulary = _joined_vocabulary(parts)
    new_codes = [vocabulary.codes_of(db._vocabulary) for db, _ in parts]
    counts = np.zeros(len(vocabulary), np.int64)
    for (db, _), codes in zip(parts, new_codes, strict=True):
        counts[codes] += db._item_counts
    warn_of_near_twins(vocabulary, counts)
    log = next((db._about.log for db, _ in parts if db._about.log), {})
    about = About(_joined_cuts(parts), log, _distinct_fingerprints(parts))
    tables: dict[str, Iterator[pa.Table]] = {
        "kept": joined_kept(parts),
        "ids": joined_ids(parts, job),
        "context": joined_context(parts),
    }
    if copy:
        tables = {name: map(_copied, each) for name, each in tables.items()}
    blocks = _joined_blocks(parts, new_codes, len(vocabulary), job, copy)
    return Contents(vocabulary, blocks, parts[0].db._has_values, tables, about)


def _copied(table: pa.Table) -> pa.Table:
    return pa.concat_tables([table[:1], table[1:]]).combine_chunks()


def _distinct_fingerprints(parts: Sequence[Part]) -> list[str]:
    """Of the parts without ids, and of those that went into them. Only so can one be known again."""
    owners: dict[str, str] = {}
    for db, name in parts:
        # A single basket may well be bought on two days.
        if len(db) > 1 and not has_ids(db):
            for each in dict.fromkeys([*db._about.parts, db._fingerprint]):
                if each in owners:
                    raise InputError(
                        f"{owners[each]} and {name} hold the same baskets, which would count twice. Give "
                        "each part once."
                    )
                owners[each] = name
    return list(owners)


def _joined_cuts(parts: Sequence[Part]) -> Mapping[str, Sequence[float]]:
    cuts: dict[str, tuple[list[float], Part]] = {}
    for part in parts:
        for column, own in part.db.cuts.items():
            first, owner = cuts.setdefault(column, (own, part))
            if own != first:
                raise InputError(
                    f"{owner.name} cuts {column!r} at {first}, but {part.name} at {own}, so their items mean "
                    f"different things. Read every table with the first one's cuts as {option('bins')}."
                )
    return {column: own for column, (own, _) in cuts.items()}


def _joined_vocabulary(parts: Sequence[Part]) -> Vocabulary:
    filled = [part for part in parts if len(part.db)]
    for db, name in filled if filled[1:] else ():
        if db._vocabulary.catalogue.later is not None:
            raise InputError(
                f"{name} was transformed by with_next, and so knows nothing of the trips in other parts. "
                "Join the parts as they were read, and then transform the whole."
            )
    refuse_differences(
        parts,
        lambda db: db._vocabulary.catalogue.transforms,
        lambda transforms: (
            f"was transformed by {', '.join(transforms)}" if transforms else "was not transformed"
        ),
        "Join the parts first, and then transform the whole.",
    )
    vocabularies = [part.db._vocabulary for part in parts]
    merged = merge_sources(vocabularies)
    if all(each.catalogue.is_empty for each in vocabularies):
        return merged
    codes = [each.codes_of(merged) for each in vocabularies]
    catalogues = [each.catalogue.take(own) for each, own in zip(vocabularies, codes, strict=True)]
    ancestors = [each.ancestors for each in catalogues if each.ancestors is not None]
    catalogue = Catalogue(
        attributes=_joined_attributes(parts, catalogues, merged),
        label=next((each.label for each in reversed(catalogues) if each.label is not None), None),
        ancestors=reduce(Sets.union, ancestors) if ancestors else None,
        transforms=catalogues[0].transforms,
        **{name: _joined_flags(name, catalogues, codes, merged) for name in FLAGS},
    )
    return Vocabulary(merged.labels, catalogue)


def _joined_flags(
    name: str, catalogues: Sequence[Catalogue], codes: Sequence[Codes], merged: Vocabulary
) -> Bools | None:
    flags = [
        (each.flags[name], own) for each, own in zip(catalogues, codes, strict=True) if name in each.flags
    ]
    if not flags:
        return None
    joined: Bools = np.logical_or.reduce(np.array([each for each, _ in flags]))
    for own, own_codes in flags if name != "targets" else ():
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
        cells, *later = (contiguous(as_type(each, kind, name)) for each in columns.values())
        for newer in later:
            changes += _first_change(cells, newer, name, merged)
            rows = np.arange(len(cells)) + len(cells) * np.asarray(newer.is_valid())
            cells = pa.concat_arrays([cells, newer]).take(rows)
        joined[name] = cells
    if changes:
        warn(f"the parts' product tables disagree, and the later value is kept: {changes[0]}.")
    return pa.table(joined) if tables else None


def _first_change(old: pa.Array, new: pa.Array, name: str, merged: Vocabulary) -> list[str]:
    if pa.types.is_nested(old.type) or old.null_count == len(old):
        return []
    # NaN differs even from itself.
    code = pc.index(pc.and_(pc.not_equal(old, new), pc.equal(old, old)), True).as_py()
    return (
        []
        if code < 0
        else [f"the {name!r} of {merged.items[code]!r} was '{old[code]}', and is '{new[code]}'"]
    )


class _Source(NamedTuple):
    """One block of a part."""

    db: Transactions
    position: int
    size: int
    codes: Codes  # the joined code of each of the part's items
    keeps_order: bool  # false only where numbers are spelt anew


def _joined_blocks(
    parts: Sequence[Part], new_codes: Sequence[Codes], n_items: int, job: Job, copy: bool
) -> Iterator[Block]:
    """Neighbours that fit in one block become one, so blocks are more than half full on average."""
    sources = []
    for (db, _), codes in zip(parts, new_codes, strict=True):
        keeps_order, sizes = bool((np.diff(codes) > 0).all()), np.diff(db._index.block_starts).tolist()
        sources += [_Source(db, position, size, codes, keeps_order) for position, size in enumerate(sizes)]

    def joined(neighbours: list[_Source]) -> Block:
        # One at a time, since each block of a file holds that file open.
        first, blocks = neighbours[0], (each.db._index.blocks[each.position] for each in neighbours)
        if len(neighbours) == 1 and first.keeps_order:
            block = deepcopy(next(blocks)) if copy and first.db._file else next(blocks)
            return block.recoded(first.codes).checksummed()
        rows = [block.baskets_with_values(each.codes) for block, each in zip(blocks, neighbours, strict=True)]
        return Baskets.joined(rows).block(n_items).checksummed()

    groups = list(packed(sources, lambda source: source.size, BLOCK_SIZE))
    yield from job.stream(joined, groups, cost=3 * sum(part.db._index.n_entries for part in parts))
