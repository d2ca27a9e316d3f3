"""The files that a source stands for, and opening each: its compression and format."""

import gzip
import io
import os
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NoReturn

import pyarrow as pa

from rulewood._io.partitions import with_folder_values
from rulewood._runtime.errors import InputError, warn

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat", ".basket")
DATA_SUFFIXES = (*_TEXT_SUFFIXES, ".xlsx", ".xlsm", ".xls", ".arff", *_JSON_LINES_SUFFIXES, *PARQUET_SUFFIXES)
_PEEKED_BYTES = 1 << 16

_GZIP = b"\x1f\x8b"
_CODECS = {
    "bz2": re.compile(rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}
_SAVED_INDEX = b"\x89RWI"
_ARFF = re.compile(rb"(?i)(?:\xef\xbb\xbf)?(?:\s++|%[^\r\n]*+)*+@relation\s")
_JSON_OBJECT_LINES = re.compile(rb'(?:\xef\xbb\xbf)?\s*+\{ *"[^"\r\n]*" *:[^\r\n]*\}\s*\n\s*\{')

Format = Literal["parquet", "workbook", "arff", "jsonl", "text"]

# Spark, Excel and macOS leave markers and locks beside the data.
_MARKER = re.compile(r"\.|~\$|_[^=]*$")
_NO_DATA = re.compile(
    r"(?i)(?:readme|licen[cs]e|notice)(?:\.txt)?|thumbs\.db|(?:metadata|manifest|schema)(?:\.json)?"
    r"|.*(?:\.(?:md|rst|pdf|html|png|jpe?g|svg|py|ipynb|r|sql|sh|ya?ml|toml|ini|crc|md5|sha256|rwi)|\$folder\$)"
)
# How Hadoop, Hive, Spark and Dask name the parts of their output.
_PART = re.compile(r"part-[\w.-]+|\d{6}_\d+|\d+\.part")
_IS_INPUT: dict[tuple[int, ...] | None, bool] = {}
_CURRENT_ROWS = {
    "Delta Lake": "deltalake.DeltaTable(path).to_pyarrow_table()",
    "Iceberg": "pyiceberg's table.scan().to_arrow()",
    "Hudi": "pyarrow.Table.from_batches(table.read_snapshot()) of a HudiTable",
}


def without_compression(path: str) -> str:
    return re.sub(r"(?i)\.(?:gz|bz2|zstd?)$", "", path)


def suffix_of(path: str) -> str:
    """In lower case, and without a last ".gz", ".bz2" or ".zst"."""
    return os.path.splitext(without_compression(path).lower())[1]


def is_paths(source: object) -> bool:
    """Whether `source` is a path, or a list of them."""
    if isinstance(source, list | tuple):
        return bool(source) and all(isinstance(each, str | os.PathLike) for each in source)
    return isinstance(source, str | os.PathLike)


class PipeContent(str):
    """The path of a pipe, with what the pipe gave."""

    name: str
    content: bytes


@dataclass
class OpenFile:
    """A file to be read once from its start, so that pipes work too. `name` is for messages."""

    name: str
    stream: Any
    on_disk: bool
    compressed: bool = False
    unread: bytes = b""
    closed: bool = False  # Arrow asks

    def read(self, size: int = -1) -> bytes:
        """The next `size` bytes, or all that are left."""
        data = self.unread if size < 0 else self.unread[:size]
        self.unread = self.unread[len(data) :]
        try:
            return bytes(data + (self.stream.read() if size < 0 else self.stream.read(size - len(data))))
        except (EOFError, OSError, zlib.error) as error:
            if self.compressed:
                raise InputError(
                    f"{self.name}: the archive is cut off or damaged ({error}). Copy or export it again."
                ) from None
            raise InputError(f"{self.name}: cannot read it ({getattr(error, 'strerror', error)}).") from None

    def close(self) -> None:
        self.closed = True

    def peek(self) -> bytes:
        self.unread = self.read(_PEEKED_BYTES)
        return self.unread

    def format(self) -> Format:
        start, suffix = self.peek(), suffix_of(self.name)
        if start.startswith(_SAVED_INDEX):
            raise InputError(
                f"{self.name} is a saved index, which holds transactions and no rows. "
                "Give it to a command with no options on its shape, or open it with rulewood.load."
            )
        if start.startswith(b"PAR1\x15") or suffix in PARQUET_SUFFIXES:
            return "parquet"
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or suffix == ".xlsx":
            return "workbook"
        if suffix == ".arff" or _ARFF.match(start):
            return "arff"
        spark_part = suffix == ".json" and os.path.basename(self.name).startswith("part-")
        return (
            "jsonl"
            if suffix in _JSON_LINES_SUFFIXES or spark_part or _JSON_OBJECT_LINES.match(start)
            else "text"
        )


@contextmanager
def open_file(path: str) -> Iterator[OpenFile]:
    """The file's bytes, unpacked if they are compressed with gzip, bzip2 or Zstandard."""
    with ExitStack() as stack:
        if isinstance(path, PipeContent):
            file = OpenFile(path.name, io.BytesIO(path.content), on_disk=False)
        elif path == "-":
            file = OpenFile("standard input", sys.stdin.buffer, on_disk=False)
        else:
            try:
                file = OpenFile(path, stack.enter_context(open(path, "rb")), os.path.isfile(path))
            except OSError as error:
                raise InputError(f"{path}: cannot open it ({error.strerror}).") from None
        start, unpacked = file.peek(), None
        if start.startswith(_GZIP):
            unpacked = gzip.GzipFile(fileobj=file)  # type: ignore[call-overload]
        for codec in (codec for codec, signature in _CODECS.items() if signature.match(start)):
            unpacked = pa.CompressedInputStream(pa.PythonFile(file, "r"), codec)
        if unpacked is not None:
            file = OpenFile(file.name, stack.enter_context(unpacked), on_disk=False, compressed=True)
        yield file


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
    _refuse_repeats(files)
    for identity in filter(None, map(_identity, files)):
        _IS_INPUT.setdefault(identity, True)
    return files


def files_read(paths: Iterable[str]) -> list[str]:
    """As `list_files`, but it says nothing, and leaves any fault for the reader to find."""
    return [
        file for path in paths for file in (_data_among(_candidates(path)) if os.path.isdir(path) else [path])
    ]


def would_be_read(path: str, folder: str) -> bool:
    """Whether a file written to `path` would be among the data of `folder`, with the folders it links to."""
    found, target = _candidates(folder), Path(os.path.realpath(path))
    homes = [os.stat(home) for home in {folder, *map(os.path.dirname, found)}]
    for level in (target, *target.parents[:-1]):
        if _MARKER.match(level.name):
            return False
        if any(map(partial(os.path.samestat, level.parent.stat()), homes)):
            return not _NO_DATA.fullmatch(target.name) and str(target) in _data_among([*found, str(target)])
    return False


def _refuse_repeats(files: list[str]) -> None:
    """However their paths are spelt."""
    seen: dict[object, int] = {}
    for position, path in enumerate(files if files[1:] else ()):
        status = os.stat(path) if path != "-" and os.path.exists(path) else None
        identity = (status.st_dev, status.st_ino) if status and status.st_ino else os.path.realpath(path)
        if (first := seen.setdefault(identity, position)) != position:
            also = "" if files[first] == path else f", also as {files[first]}"
            raise InputError(f"{path} is given twice{also}, so its rows would count twice. Give it once.")


def is_input(path: str | os.PathLike[str]) -> bool:
    """Whether this process read the file as it now is, under any name, and not as a result."""
    return _IS_INPUT.get(_identity(path), False)


def note_result(path: str | os.PathLike[str]) -> None:
    """A result that is read back may still be written again."""
    _IS_INPUT[_identity(path)] = False


def _identity(path: str | os.PathLike[str]) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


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
    files = _data_among(found := _candidates(folder))
    if not files:
        others = f" To read {_some(found, folder)}, give a list of their paths." if found else ""
        raise InputError(f"{folder}: this folder holds no Parquet, CSV, text or xlsx file.{others}")
    if skipped := sorted(set(found).difference(files)):
        warn(
            f"{folder}: {len(files):,} of {len(found):,} files are read, but not {_some(skipped, folder)}. "
            f"To choose the files yourself, give a list of their paths."
        )
    stems = Counter(map(without_compression, files))
    if twins := [path for path in files if stems[without_compression(path)] > 1]:
        raise InputError(
            f"{folder}: of {_some(twins, folder)}, one may be a compressed copy of another, and count twice. "
            f"To choose the files yourself, give a list of their paths."
        )
    return with_folder_values(files, folder)


def _candidates(folder: str) -> list[str]:
    named = (path for path in _walk(folder) if not _NO_DATA.fullmatch(os.path.basename(path)))
    found = (path for path in named if _magic(path) != _SAVED_INDEX)
    return sorted(found, key=lambda path: path.replace(os.sep, "/"))  # in one order on every system


def _data_among(paths: list[str]) -> list[str]:
    return list(filter(_is_parquet, paths)) or list(filter(_is_data, paths))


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
    raise InputError(
        f"{folder} holds a table in the {name} format, whose files include rows that were deleted or "
        "rewritten. Export it to plain Parquet files or, in Python, pass its current rows as a frame, such "
        f"as {_CURRENT_ROWS[name]}."
    )


def _is_parquet(path: str) -> bool:
    return suffix_of(path) in PARQUET_SUFFIXES or (
        suffix_of(path) not in DATA_SUFFIXES and _magic(path) == b"PAR1"
    )


def _magic(path: str) -> bytes:
    """The first bytes of a plain file. Any fault is left for the reader to find."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(4)
    return b""


def _is_data(path: str) -> bool:
    part = _PART.fullmatch(os.path.basename(path)) is not None and suffix_of(path) in ("", ".json", ".part")
    return part or suffix_of(path) in DATA_SUFFIXES


def _some(paths: list[str], folder: str) -> str:
    more = f" and {len(paths) - 5:,} more" if len(paths) > 5 else ""
    return ", ".join(os.path.relpath(path, folder) for path in paths[:5]) + more
