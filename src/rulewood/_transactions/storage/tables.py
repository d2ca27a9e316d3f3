"""Arrow tables as sections of an index file."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import pyarrow as pa

from rulewood._transactions.storage.sections import Bytes, SectionFile, SectionWriter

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
