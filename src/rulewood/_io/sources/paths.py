"""Opening one file: a local path taken literally, or "-" for standard input. Its compression and format."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa

from rulewood._runtime.errors import InputError, by_interface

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
                + by_interface(
                    "Open it with rulewood.load.", "Give its path as DATA, with no options on its shape."
                )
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
