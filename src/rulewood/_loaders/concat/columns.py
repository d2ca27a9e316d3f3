"""The parts of a `concat`, with their ids and columns in common types and in pieces."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from rulewood._io import find_column
from rulewood._io.cells import folded
from rulewood._loaders.log.ids import key_hashes
from rulewood._runtime.arrays import Array, contiguous
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.job import Job
from rulewood._transactions.index_file import is_index, open_index, stream_ids, stream_kept
from rulewood._transactions.transactions import Transactions, check_local

Trait = TypeVar("Trait")


class Part(NamedTuple):
    db: Transactions
    name: str  # for messages


def open_parts(parts: object) -> list[Part]:
    if isinstance(parts, str | bytes) or not isinstance(parts, Iterable):
        raise InputError(f"concat takes a list of transactions or saved indexes, not {type(parts).__name__}.")
    opened = [_opened(part, position) for position, part in enumerate(parts)]
    if not opened:
        raise InputError("concat needs at least one part.")
    return opened


def _opened(part: object, position: int) -> Part:
    if not isinstance(part, str | os.PathLike):
        return Part(check_local(part, "concat"), f"parts[{position}]")
    if not is_index(part):
        fault = "it is not a saved index" if os.path.exists(part) else "there is no such file"
        raise InputError(
            f"cannot join {os.fspath(part)}: {fault}. Read data with from_log or from_baskets first."
        )
    return Part(open_index(part), os.fspath(part))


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


_ROWS_AT_ONCE = 1 << 20

# Gives one part's rows, in at least one table, each time it is called.
Pieces = Callable[[], Iterator[pa.Table]]


class JoinedKept:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.names = parts[0].db._kept_names
        refuse_differences(
            parts,
            lambda db: sorted(map(folded, db._kept_names)),
            lambda names: f"keeps {', '.join(map(repr, names)) or 'no columns'}",
            f"Read all of them with the same {option('keep')}.",
        )
        pieces = [partial(stream_kept, part.db) for part in parts]
        self._pieces = _in_common_types("the kept column {!r}", parts, pieces) if self.names else []

    def tables(self) -> Iterator[pa.Table]:
        return (table for pieces in self._pieces for table in pieces())


class JoinedIds:
    """Where only some parts have ids, the others' transactions get their positions in the whole."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = [part for part in parts if len(part.db)] or parts[:1]
        self._pieces: list[Pieces] = []
        if all(next(stream_ids(part.db), None) is None for part in self._parts):
            return
        refuse_differences(
            self._parts,
            lambda db: sorted(map(folded, _id_columns(next(stream_ids(db), None)))),
            lambda names: f"has ids of {', '.join(map(repr, names)) if len(names) > 1 else 'one column'}",
            f"Read all of them with the same {option('transaction')}.",
        )
        starts = accumulate((len(part.db) for part in self._parts), initial=0)
        pieces = [partial(_flat_ids, part, start) for part, start in zip(self._parts, starts, strict=False)]
        self._pieces = _in_common_types("the id column {!r}", self._parts, pieces)

    def refuse_repeats(self, job: Job) -> None:
        if len(self._pieces) > 1:
            refuse_repeated_ids(self._parts, self._pieces, job)

    def tables(self) -> Iterator[pa.Table]:
        for pieces in self._pieces:
            for table in pieces():
                several = table.num_columns > 1
                yield (
                    pa.table(
                        {
                            "id": pa.StructArray.from_arrays(
                                [*map(contiguous, table.columns)], table.column_names
                            )
                        }
                    )
                    if several
                    else table
                )


def _id_columns(ids: pa.Table | None) -> list[str]:
    return (
        [field.name for field in ids[0].type]
        if ids is not None and pa.types.is_struct(ids[0].type)
        else ["id"]
    )


def _flat_ids(part: Part, start: int) -> Iterator[pa.Table]:
    """With a column for each part of an id."""
    table, stop = None, start + len(part.db)
    for table in stream_ids(part.db):
        for first in range(0, max(len(table), 1), _ROWS_AT_ONCE):
            yield table.slice(first, _ROWS_AT_ONCE).flatten().rename_columns(_id_columns(table))
    for first in range(start, stop, _ROWS_AT_ONCE) if table is None else ():
        yield pa.table({"id": np.arange(first, min(first + _ROWS_AT_ONCE, stop))})


def _in_common_types(what: str, parts: Sequence[Part], pieces: Sequence[Pieces]) -> list[Pieces]:
    """The same rows under the first part's column names."""
    schemas = [next(each()).schema for each in pieces]
    fields = []
    for name in schemas[0].names:
        own = [schema.field(find_column(schema.names, name)) for schema in schemas]
        kinds = {part.name: field.type for part, field in zip(parts, own, strict=True)}
        if len(set(kinds.values())) > 1:
            # An empty column of a text file is text, and says nothing of the type.
            filled = [
                part.name
                for part, field, each in zip(parts, own, pieces, strict=True)
                if _has_cells(each, field.name)
            ]
            kinds = {owner: kinds[owner] for owner in filled or [parts[0].name]}
        fields.append((name, common_type(what.format(name), kinds)))

    def converted(own: Pieces) -> Iterator[pa.Table]:
        for table in own():
            yield pa.table(
                {
                    name: as_type(table[find_column(table.column_names, name)], kind, name)
                    for name, kind in fields
                }
            )

    return [partial(converted, each) for each in pieces]


def _has_cells(pieces: Pieces, name: str) -> bool:
    return any(table[name].null_count < len(table) for table in pieces())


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


def as_type(cells: pa.ChunkedArray, kind: pa.DataType, name: str) -> pa.ChunkedArray:
    if cells.type == kind:
        return cells
    try:
        return (
            pa.chunked_array([pa.nulls(len(cells), kind)])
            if cells.null_count == len(cells)
            else cells.cast(kind)
        )
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"the parts store {name!r} in types that do not go together ({error}). Store it alike."
        ) from None


_HASHES_AT_ONCE = 1 << 24
# Different ids share a hash so rarely that this many shared hashes include a shared id.
_ENOUGH_SUSPECTS = 100


def refuse_repeated_ids(parts: Sequence[Part], pieces: Sequence[Pieces], job: Job) -> None:
    """Holds the hashes of all parts but the largest, a range of them at a time, and streams that one past."""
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
