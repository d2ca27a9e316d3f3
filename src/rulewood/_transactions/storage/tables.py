"""Arrow tables, and a vocabulary with its catalogue, as sections of an index file."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import Bools, contiguous
from rulewood._transactions.catalogue import FLAGS, NO_CATALOGUE, Catalogue
from rulewood._transactions.sets import Sets
from rulewood._transactions.storage.sections import SectionFile, SectionWriter
from rulewood._transactions.vocabulary import Vocabulary

_ROWS_PER_BATCH = 1 << 20
# A batch costs some hundred bytes and a chunk in every later call, so smaller tables are joined.
_FEW_ROWS = 1 << 15


def write_tables(writer: SectionWriter, name: str, tables: Iterable[pa.Table]) -> list[str]:
    """One Arrow IPC stream of them all, or no section if there are none. Returns the columns' names."""
    rest = iter(tables)
    first = next(rest, None)
    if first is None or not first.num_columns:
        return []
    with writer.section(name) as sink, pa.ipc.new_stream(sink, first.schema) as stream:
        for table in _small_ones_joined(chain([first], rest)):
            columns = [*map(_without_unused_values, table.columns)]
            stream.write_table(pa.table(columns, schema=table.schema), _ROWS_PER_BATCH)
    return list(first.column_names)


def _without_unused_values(column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """After a filter, a column of categories still lists those of the rows that are gone."""
    if not pa.types.is_dictionary(column.type):
        return column
    cells = contiguous(column)
    used = cells.indices.unique().drop_null().sort()
    indices = pc.index_in(cells.indices, used).cast(cells.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, cells.dictionary.take(used), ordered=cells.type.ordered)


def _small_ones_joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for table in tables:
        if waiting and sum(map(len, waiting)) + len(table) > _FEW_ROWS:
            yield _joined(waiting)
            waiting = []
        waiting.append(table)
    yield _joined(waiting)


def _joined(tables: list[pa.Table]) -> pa.Table:
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables).combine_chunks()


def _read_table(file: SectionFile, name: str, n_rows: int, columns: Sequence[str]) -> pa.Table:
    return pa.concat_tables(stream_table(file, name, n_rows, columns))


def stream_table(file: SectionFile, name: str, n_rows: int, columns: Sequence[str]) -> Iterator[pa.Table]:
    """The section's batches, checked, or one empty table. Little of a large one stays resident."""
    data = file.read(name)
    seen = 0
    try:
        stream = pa.ipc.open_stream(pa.py_buffer(data))
        sound = stream.schema.names == list(columns)
        for batch in stream if sound else ():
            batch.validate(full=True)
            file.will_touch(batch.nbytes)
            seen += len(batch)
            if seen > n_rows:
                break
            yield pa.Table.from_batches([batch])
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError):
        sound = False
    if not sound or seen != n_rows:
        raise file.damaged(f"the section {name!r} is malformed")
    if not seen:
        yield pa.Table.from_batches([], stream.schema)


# The columns that the section `item_roles` may have; each is a field of the catalogue.
_ROLE_TYPES = {"ancestors": pa.large_list(pa.int32()), **dict.fromkeys(FLAGS, pa.bool_())}


def describe_catalogue(catalogue: Catalogue) -> dict[str, Any]:
    """The key `catalogue` of the section `about`."""
    return {
        "attributes": None if catalogue.attributes is None else catalogue.attributes.column_names,
        "label": catalogue.label,
        "roles": list(_roles(catalogue)),
        "transforms": list(catalogue.transforms),
    }


def write_items(writer: SectionWriter, vocabulary: Vocabulary) -> None:
    write_tables(writer, "items", [pa.table({"item": vocabulary.labels})])
    attributes = vocabulary.catalogue.attributes
    if attributes is not None:
        write_tables(writer, "item_attributes", [attributes])
    if roles := _roles(vocabulary.catalogue):
        write_tables(writer, "item_roles", [pa.table(roles)])


def _roles(catalogue: Catalogue) -> dict[str, pa.Array]:
    roles = {name: getattr(catalogue, name) for name in _ROLE_TYPES}
    if (sets := catalogue.ancestors) is not None:
        roles["ancestors"] = pa.LargeListArray.from_arrays(sets.offsets, sets.codes)
    return {name: pa.array(role, _ROLE_TYPES[name]) for name, role in roles.items() if role is not None}


def read_items(file: SectionFile, n_items: int, description: object) -> Vocabulary:
    """`description` is what `describe_catalogue` gave, or None."""
    labels = contiguous(_read_table(file, "items", n_items, ["item"]).column(0))
    if (
        labels.type not in (pa.int64(), pa.string())
        or labels.null_count
        or not Vocabulary(labels).is_in_order()
    ):
        raise file.damaged("its items are malformed")
    return Vocabulary(labels, NO_CATALOGUE if description is None else _catalogue(file, n_items, description))


def _catalogue(file: SectionFile, n_items: int, description: object) -> Catalogue:
    match description:
        case {
            "attributes": None | list() as names,
            "label": None | str() as label,
            "roles": list(role_names),
            "transforms": list(transforms),
        } if all(isinstance(text, str) for text in [*(names or ()), *role_names, *transforms]):
            attributes = None if names is None else pa.table({})
            if names:
                attributes = _read_table(file, "item_attributes", n_items, names)
            roles = _read_roles(file, n_items, role_names) if role_names else {}
            catalogue = Catalogue(attributes, label, transforms=tuple(transforms), **roles)
            if len(set(names or ())) == len(names or ()) and (label is None or _has_labels(catalogue)):
                return catalogue
    raise file.damaged("the description of its items is malformed")


def _has_labels(catalogue: Catalogue) -> bool:
    try:
        return catalogue.labels is not None
    except (KeyError, pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return False


def _read_roles(file: SectionFile, n_items: int, names: list[str]) -> dict[str, Any]:
    roles: dict[str, Sets | Bools | None] = {}
    for name, column in zip(names, _read_table(file, "item_roles", n_items, names).columns, strict=True):
        if name not in _ROLE_TYPES or column.type != _ROLE_TYPES[name] or column.null_count:
            roles[name] = None
        else:
            roles[name] = _ancestors(contiguous(column)) if name == "ancestors" else np.array(column, bool)
    if any(role is None for role in roles.values()):
        raise file.damaged("the section 'item_roles' is malformed")
    return roles


def _ancestors(lists: pa.Array) -> Sets | None:
    """None unless each item's ancestors are other items, in ascending order."""
    if lists.flatten().null_count:
        return None
    sets = Sets.of_sizes(np.asarray(lists.value_lengths()), np.array(lists.flatten()))
    others = (sets.codes < len(sets)) & (sets.codes != sets.owners())
    return sets if others.all() and np.array_equal(sets.tidied().codes, sets.codes) else None
