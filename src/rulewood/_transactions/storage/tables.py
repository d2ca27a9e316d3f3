"""Arrow tables, and a vocabulary with its catalogue, as sections of an index file."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from rulewood._runtime.arrays import Bools, contiguous
from rulewood._transactions.catalogue import NO_CATALOGUE, Catalogue
from rulewood._transactions.sets import Sets
from rulewood._transactions.storage.sections import Bytes, SectionFile, SectionWriter
from rulewood._transactions.vocabulary import Vocabulary, merge_vocabularies

_ROWS_PER_BATCH = 1 << 20
# A batch costs some hundred bytes and a chunk in every later call, so smaller tables are joined.
_FEW_ROWS = 1 << 15


def write_tables(writer: SectionWriter, name: str, tables: Iterable[pa.Table]) -> None:
    """One Arrow IPC stream of them all, or no section if there are none."""
    rest = iter(tables)
    first = next(rest, None)
    if first is None:
        return
    with writer.section(name) as sink, pa.ipc.new_stream(sink, first.schema) as stream:
        for table in _small_ones_joined(chain([first], rest)):
            stream.write_table(table, _ROWS_PER_BATCH)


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


def read_table_section(file: SectionFile, name: str, n_rows: int, columns: Sequence[str]) -> pa.Table:
    return pa.concat_tables(_batches(file, name, file.read(name), n_rows, columns))


def stream_table_section(
    file: SectionFile, name: str, n_rows: int, columns: Sequence[str]
) -> Iterator[pa.Table]:
    """As views of the file, of which little stays resident."""
    yield from _batches(file, name, file.checked_view(name), n_rows, columns)
    file.release()


def _batches(
    file: SectionFile, name: str, data: Bytes, n_rows: int, columns: Sequence[str]
) -> Iterator[pa.Table]:
    """The section's batches, checked, or one empty table."""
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
_ROLE_TYPES = {"ancestors": pa.large_list(pa.int32()), "absent": pa.bool_(), "later": pa.bool_()}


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
    if attributes is not None and attributes.num_columns:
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
    labels = contiguous(read_table_section(file, "items", n_items, ["item"]).column(0))
    sound = labels.type in (pa.int64(), pa.string()) and not labels.null_count
    if not (sound and merge_vocabularies([Vocabulary(labels)]).labels.equals(labels)):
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
                attributes = read_table_section(file, "item_attributes", n_items, names)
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
    for name, column in zip(
        names, read_table_section(file, "item_roles", n_items, names).columns, strict=True
    ):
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
