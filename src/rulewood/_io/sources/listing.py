"""The files that a source stands for: a path, a list of paths, or the data in and below a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

from rulewood._io.sources.partition_folders import with_partition_values
from rulewood._io.sources.paths import (
    DATA_SUFFIXES,
    PARQUET_SUFFIXES,
    Format,
    PipeContent,
    is_paths,
    open_file,
    suffix_of,
    without_compression,
)
from rulewood._runtime.errors import InputError, by_interface, warn

# Spark, Excel and macOS leave markers and locks beside the data.
_MARKER = re.compile(r"\.|~\$|_[^=]*$")
_NO_DATA = re.compile(
    r"(?i)(?:readme|licen[cs]e|notice)(?:\.txt)?|thumbs\.db|(?:metadata|manifest|schema)(?:\.json)?"
    r"|.*(?:\.(?:md|rst|pdf|html|png|jpe?g|svg|py|ipynb|r|sql|sh|ya?ml|toml|ini|crc|md5|sha256|rwi)|\$folder\$)"
)
# How Hadoop, Hive, Spark and Dask name the parts of their output.
_PART = re.compile(r"part-[\w.-]+|\d{6}_\d+|\d+\.part")
_CURRENT_ROWS = {
    "Delta Lake": "deltalake.DeltaTable(path).to_pyarrow_table()",
    "Iceberg": "pyiceberg's table.scan().to_arrow()",
    "Hudi": "pyarrow.Table.from_batches(table.read_snapshot()) of a HudiTable",
}


def list_files(source: Any) -> list[str]:
    """The files of a source, in order; a folder stands for the data files in and below it."""
    if not is_paths(source):
        what = "an empty list" if isinstance(source, list) and not source else type(source).__name__
        raise InputError(
            "expected a path, a list of paths or a frame (pandas, Polars, Arrow, DuckDB or a dict of "
            f"columns), not {what}."
        )
    files = []
    for path in map(os.fsdecode, source if isinstance(source, list | tuple) else [source]):
        if path != "-" and not os.path.exists(path):
            hint = " Paths are taken literally: no URLs, patterns or ~." if set(path) & set("*~:") else ""
            raise InputError(f"{path[:500]}: there is no such file.{hint}")
        files += _data_files(path) if os.path.isdir(path) and path != "-" else [path]
    return files


def rereadable(path: str) -> str:
    """A path that can be read more than once: standard input and pipes are taken into memory."""
    if path != "-" and (os.path.isfile(path) or os.path.isdir(path)):
        return path
    held = PipeContent(list_files(path)[0])
    with open_file(path) as file:
        held.name, held.content = file.name, file.read()
    return held


def format_of(path: str) -> Format:
    """By the first bytes, or else the name. This uses up a pipe that is not `rereadable`."""
    with open_file(list_files(path)[0]) as file:
        return file.format()


def _data_files(folder: str) -> list[str]:
    """Its Parquet files or, without any, its other data. What else may be data gets a warning."""
    inside = os.path.abspath(folder)
    while re.fullmatch(r"data|.*=.*|\d+", os.path.basename(inside)):  # a part of a table
        _refuse_table_format(inside := os.path.dirname(inside))
    found = sorted(path for path in _walk(folder) if not _NO_DATA.fullmatch(os.path.basename(path)))
    files = list(filter(_is_parquet, found)) or list(filter(_is_data, found))
    if not files:
        others = f" To read {_some(found, folder)}, give {_their_paths()}." if found else ""
        raise InputError(f"{folder}: this folder holds no Parquet, CSV, text or xlsx file.{others}")
    if skipped := sorted(set(found).difference(files)):
        warn(
            f"{folder}: {len(files):,} of {len(found):,} files are read, but not {_some(skipped, folder)}. "
            f"To choose the files yourself, give {_their_paths()}."
        )
    stems = Counter(map(without_compression, files))
    if twins := [path for path in files if stems[without_compression(path)] > 1]:
        warn(
            f"{folder}: {_some(twins, folder)} are all read, though one may be a compressed copy of another. "
            f"To choose the files yourself, give {_their_paths()}."
        )
    return with_partition_values(files, folder)


def _walk(folder: str) -> Iterator[str]:
    """Each file once. Links are followed last, so that a file reached both ways keeps its own path."""
    seen: set[str] = set()
    roots = [folder]
    for root in roots:
        for parent, folders, names in (
            os.walk(root, onerror=_refuse_unreadable) if os.path.isdir(root) else []
        ):
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            _refuse_table_format(parent)
            folders[:] = sorted(name for name in folders if not _MARKER.match(name))
            for name in sorted(name for name in names + folders if not _MARKER.match(name)):
                if os.path.islink(path := os.path.join(parent, name)):
                    roots.append(path)
                elif not os.path.isdir(path) and (file := os.path.join(real, name)) not in seen:
                    seen.add(file)
                    yield path
        if not os.path.isdir(root) and (real := os.path.realpath(root)) not in seen:
            seen.add(real)
            yield root


def _refuse_unreadable(error: OSError) -> NoReturn:
    raise InputError(f"{error.filename}: cannot list this folder ({error.strerror}).")


def _refuse_table_format(folder: str) -> None:
    """These formats keep files whose rows were removed or rewritten, which only their log tells apart."""
    metadata = os.path.join(folder, "metadata")
    if os.path.isdir(os.path.join(folder, "_delta_log")):
        name = "Delta Lake"
    elif os.path.isdir(os.path.join(folder, ".hoodie")):
        name = "Hudi"
    elif os.path.isdir(metadata) and any(".metadata.json" in file for file in os.listdir(metadata)):
        name = "Iceberg"
    else:
        return
    export = "export its current rows to plain Parquet files"
    raise InputError(
        f"{folder} holds a table in the {name} format, whose files include rows that were deleted or "
        "rewritten. "
        + by_interface(
            f"Pass its current rows as a frame, such as {_CURRENT_ROWS[name]}, or {export}.",
            f"First {export}.",
        )
    )


def _is_parquet(path: str) -> bool:
    if suffix_of(path) in DATA_SUFFIXES or not os.path.isfile(path):
        return suffix_of(path) in PARQUET_SUFFIXES
    try:
        with open(path, "rb") as file:
            return file.read(4) == b"PAR1"
    except OSError:
        return False


def _is_data(path: str) -> bool:
    part = _PART.fullmatch(os.path.basename(path)) is not None and suffix_of(path) in ("", ".json", ".part")
    return part or suffix_of(path) in DATA_SUFFIXES


def _some(paths: list[str], folder: str) -> str:
    more = f" and {len(paths) - 5:,} more" if len(paths) > 5 else ""
    return ", ".join(os.path.relpath(path, folder) for path in paths[:5]) + more


def _their_paths() -> str:
    return by_interface("a list of their paths", "their paths")
