"""Paths to open files. A path is a local file or folder, taken literally, or "-" for standard input."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from rulewood._runtime.errors import InputError

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
DATA_SUFFIXES = (
    ".csv",
    ".tsv",
    ".tab",
    ".txt",
    ".dat",
    ".basket",
    ".xlsx",
    ".xlsm",
    ".xls",
    *_PARQUET_SUFFIXES,
)
_SIGNATURE_BYTES = 8

Format = Literal["parquet", "workbook", "text"]


def suffix_of(path: str) -> str:
    """In lower case, and without a last ".gz"."""
    return os.path.splitext(path.lower().removesuffix(".gz"))[1]


def is_paths(source: object) -> bool:
    """Whether `source` is a path, or a list of them."""
    if isinstance(source, list | tuple):
        return bool(source) and all(isinstance(each, str | os.PathLike) for each in source)
    return isinstance(source, str | os.PathLike)


def _given_paths(source: Any) -> list[str]:
    if not is_paths(source):
        what = "an empty list" if isinstance(source, list) and not source else type(source).__name__
        raise InputError(
            "expected a path, a list of paths or a frame (pandas, Polars, Arrow, DuckDB or a dict of "
            f"columns), not {what}."
        )
    return [os.fsdecode(path) for path in (source if isinstance(source, list | tuple) else [source])]


def list_files(source: object) -> list[str]:
    """The files of a source, in order; a folder stands for the data files in and below it."""
    files = []
    for path in _given_paths(source):
        if path != "-" and not os.path.exists(path):
            hint = " Paths are taken literally: no URLs, patterns or ~." if set(path) & set("*~:") else ""
            raise InputError(f"{path[:500]}: there is no such file.{hint}")
        files += _data_files(path) if os.path.isdir(path) and path != "-" else [path]
    return files


class FileInFolder(str):
    """A path that remembers its part `below` the folder it was found in, so that alone it reads the same."""

    below: str

    @classmethod
    def of(cls, path: str, folder: str) -> "FileInFolder":
        self = cls(path)
        self.below = path[len(folder) :]
        return self


def _data_files(folder: str) -> list[str]:
    # Spark, Excel and macOS leave markers and locks beside the data.
    markers = (".", "_", "~$")
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(markers)]
        found += [os.path.join(parent, name) for name in names if not name.startswith(markers)]
    for suffixes in (_PARQUET_SUFFIXES, DATA_SUFFIXES):
        if files := sorted(path for path in found if suffix_of(path) in suffixes):
            return [FileInFolder.of(path, folder) for path in files]
    raise InputError(f"{folder}: this folder holds no Parquet, CSV, text or xlsx file.")


@dataclass
class OpenFile:
    """A file to be read once from its start, so that pipes work too. `name` is for messages."""

    name: str
    stream: Any
    on_disk: bool
    unread: bytes = b""

    def read(self, size: int = -1) -> bytes:
        """The next `size` bytes, or all that are left."""
        data = self.unread if size < 0 else self.unread[:size]
        self.unread = self.unread[len(data) :]
        try:
            return data + self.stream.read(size if size < 0 else size - len(data))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(
                f"{self.name}: the archive is cut off or damaged ({error}). Copy or export it again."
            ) from None
        except OSError as error:
            raise InputError(f"{self.name}: cannot read it ({error.strerror or error}).") from None

    def peek(self) -> bytes:
        self.unread = self.read(_SIGNATURE_BYTES)
        return self.unread

    def format(self) -> Format:
        start = self.peek()
        if start.startswith(b"PAR1\x15") or suffix_of(self.name) in _PARQUET_SUFFIXES:
            return "parquet"
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or suffix_of(self.name) == ".xlsx":
            return "workbook"
        return "text"


@contextmanager
def open_file(path: str) -> Iterator[OpenFile]:
    """The file's bytes, unpacked if gzipped."""
    with ExitStack() as stack:
        if isinstance(path, _Held):
            file = OpenFile(path.name, io.BytesIO(path.content), on_disk=False)
        elif path == "-":
            file = OpenFile("standard input", sys.stdin.buffer, on_disk=False)
        else:
            try:
                file = OpenFile(path, stack.enter_context(open(path, "rb")), os.path.isfile(path))
            except OSError as error:
                raise InputError(f"{path}: cannot open it ({error.strerror}).") from None
        if file.peek().startswith(b"\x1f\x8b"):
            unpacked = stack.enter_context(gzip.GzipFile(fileobj=file))  # type: ignore[call-overload]
            file = OpenFile(file.name, unpacked, on_disk=False)
        yield file


class _Held(str):
    """The path of a pipe, with what the pipe gave."""

    name: str
    content: bytes


def rereadable(path: str) -> str:
    """A path that can be read more than once: standard input and pipes are taken into memory."""
    if path != "-" and (os.path.isfile(path) or os.path.isdir(path)):
        return path
    held = _Held(list_files(path)[0])
    with open_file(path) as file:
        held.name, held.content = file.name, file.read()
    return held


def format_of(path: str) -> Format:
    """By the first bytes, or else the name. This uses up a pipe that is not `rereadable`."""
    with open_file(list_files(path)[0]) as file:
        return file.format()
