"""Columns in the names of folders, as in `store=north/day=2024-01-31/`, above files of any format."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

import pyarrow as pa

from rulewood._io.cells import Cells, Request, Task, folded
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


@dataclass(frozen=True, kw_only=True)
class RequestInFolder(Request):
    """Asks one file for what `whole` wants and the folders' `values` do not give."""

    whole: Request
    values: dict[str, pa.Scalar]
    # Each wanted column's name and, unless the file has it, its value.
    wanted: list[tuple[str, pa.Scalar | None]] = field(default_factory=list)

    @classmethod
    def of(cls, whole: Request, values: dict[str, pa.Scalar]) -> "RequestInFolder":
        given = set(map(folded, values))
        columns = whole.columns and [name for name in whole.columns if folded(name) not in given]
        return cls(
            whole.options, columns, whole.hints, whole.encoded, whole.labels, whole=whole, values=values
        )

    def pick(self, names: Sequence[str], place: str) -> list[tuple[str, int]]:
        stored = set(map(folded, names))
        added = {name: value for name, value in self.values.items() if folded(name) not in stored}
        picked = self.whole.pick([*names, *added], place)
        values = [*(None for _ in names), *added.values()]
        self.wanted[:] = [(name, values[position]) for name, position in picked]
        # If only the folders' columns are wanted, any other tells the number of rows.
        return [pair for pair in picked if pair[1] < len(names)] or [(name, 0) for name in names[:1]]

    def completed(self, task: Task) -> Cells:
        """The file's batch, with the folders' columns. Among untyped cells they are text too."""
        cells = task()
        stored, table = iter(cells.table.columns), cells.table
        columns = [
            next(stored)
            if value is None
            else pa.repeat(value.cast(pa.string()) if cells.untyped else value, len(table))
            for _, value in self.wanted
        ]
        names = [name for name, _ in self.wanted]
        return replace(cells, table=pa.Table.from_arrays(columns, names, metadata=table.schema.metadata))
