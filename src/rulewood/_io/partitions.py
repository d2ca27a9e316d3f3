"""Columns in the names of folders, as in `store=north/day=2024-01-31/`, above files of any format."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

import pyarrow as pa

from rulewood._io.cells import Cells, Picked, Request, Task, folded
from rulewood._io.spellings import cast_if_plain

_NULL = "__HIVE_DEFAULT_PARTITION__"


class FileInFolder(str):
    """A path that remembers the values of its folders, so that it reads the same alone, as on a worker."""

    folder_values: dict[str, pa.Scalar]


def with_folder_values(paths: list[str], folder: str) -> list[str]:
    """Each column gets one type from all of its values: integers, floats, dates, timestamps or text."""
    levels = [_levels(path[len(folder) :]) for path in paths]
    texts: dict[str, set[str]] = defaultdict(set)
    for name, text in (pair for own in levels for pair in own.items()):
        texts[name].add(text)
    values = {name: _typed(sorted(column)) for name, column in texts.items()}
    files: list[str] = []
    for path, own in zip(paths, levels, strict=True):
        files.append(file := FileInFolder(path))
        file.folder_values = {name: values[name][text] for name, text in own.items()}
    return files


def _levels(path: str) -> dict[str, str]:
    pairs = (os.fsencode(level).partition(b"=") for level in os.path.dirname(path).split(os.sep))
    return {unquote(name): unquote(value) for name, equals, value in pairs if name and equals}


def _typed(texts: list[str]) -> dict[str, pa.Scalar]:
    # Arrow writes nine decimals for the seconds.
    plain = [text.removesuffix("000") if len(text) == 29 and text[19] == "." else text for text in texts]
    column, trimmed = (
        pa.array([None if text in ("", _NULL) else text for text in form], pa.string())
        for form in (texts, plain)
    )
    typed = cast_if_plain(trimmed)
    # Versions 1.1 and 1.10 are not one number.
    return dict(zip(texts, column if len(typed.unique()) < len(column.unique()) else typed, strict=True))


def with_folder_columns(
    tasks_of: Callable[[Request], Iterator[Task]], request: Request, values: dict[str, pa.Scalar]
) -> Iterator[Task]:
    """Asks a file for the columns that its folders' `values` do not give, and adds those to each batch."""
    wanted: list[tuple[str, pa.Scalar | None]] = []  # without a value if the file has the column

    def pick(names: Sequence[str], place: str) -> Picked:
        stored = set(map(folded, names))
        added = [name for name in values if folded(name) not in stored]
        picked, n = request.pick([*names, *added], place), len(names)
        wanted[:] = [(name, None if at < n else values[added[at - n]]) for name, at in picked]
        # If only the folders' columns are wanted, any other tells the number of rows.
        return [(name, at) for name, at in picked if at < n] or [(name, 0) for name in names[:1]]

    def completed(task: Task) -> Cells:
        cells = task()
        table, stored, columns = cells.table, iter(cells.table.columns), []
        for _, value in wanted:
            if value is None:
                columns.append(next(stored))
            else:
                columns.append(pa.repeat(value.cast(pa.string()) if cells.untyped else value, len(table)))
        names = [name for name, _ in wanted]
        return replace(cells, table=pa.Table.from_arrays(columns, names, metadata=table.schema.metadata))

    given = set(map(folded, values))
    named = request.columns and [name for name in request.columns if folded(name) not in given]
    return (partial(completed, task) for task in tasks_of(replace(request, columns=named, picker=pick)))
