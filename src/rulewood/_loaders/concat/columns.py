"""The parts of a `concat`, with their ids, kept columns and context in common types and in pieces."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from rulewood._io.cells import find_column, folded
from rulewood._io.numbering import as_type
from rulewood._runtime.arrays import Array, contiguous
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._transactions.context import key_hashes
from rulewood._transactions.transactions import Transactions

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
        "the kept column {!r}", parts, [partial(part.db._pieces, "kept") for part in parts]
    )
    return (table for each in pieces for table in each())


def joined_context(parts: Sequence[Part]) -> Iterator[pa.Table]:
    """Every column of every part. A part that lacks one has it missing."""
    fields: dict[str, pa.Field] = {}
    schemas = [getattr(next(part.db._pieces("context"), None), "schema", []) for part in parts]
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
            part.db._pieces("context")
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
        lambda db: sorted(map(folded, _id_columns(next(db._pieces("ids"), None)))),
        lambda names: f"has ids of {', '.join(map(repr, names)) if len(names) > 1 else 'one column'}",
        f"Read all of them with the same {option('transaction')}.",
    )
    starts = accumulate((len(part.db) for part in parts), initial=0)
    flat = [partial(_flat_ids, part.db, start) for part, start in zip(parts, starts, strict=False)]
    pieces = _in_common_types("the id column {!r}", parts, flat)
    _refuse_repeated_ids(parts, pieces, job)
    return (_as_one_column(table) for each in pieces for table in each())


def has_ids(db: Transactions) -> bool:
    return bool(db._file.names["ids"]) if db._file else db._ids is not None


def _id_columns(ids: pa.Table | None) -> list[str]:
    return (
        [field.name for field in ids[0].type]
        if ids is not None and pa.types.is_struct(ids[0].type)
        else ["id"]
    )


def _flat_ids(db: Transactions, start: int) -> Iterator[pa.Table]:
    """With a column for each part of an id."""
    for table in db._pieces("ids") if has_ids(db) else _positions(start, start + len(db)):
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
    (first, kind), *others = ((owner, _decoded(kind)) for owner, kind in by_part.items())
    for owner, other in others:
        if (wider := _wider(kind, other) or _wider(other, kind)) is None:
            raise InputError(
                f"{what} holds {kind} in {first}, but {other} in {owner}. Store it alike in every part."
            )
        first, kind = first if wider == kind else owner, wider
    return kind


def _decoded(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _wider(narrow: pa.DataType, wide: pa.DataType) -> pa.DataType | None:
    is_text = wide in (pa.string(), pa.large_string())
    if (pa.types.is_integer(narrow) and is_text) or (
        pa.types.is_date(narrow) and pa.types.is_timestamp(wide) and not wide.tz
    ):
        return wide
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
