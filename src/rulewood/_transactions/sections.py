"""The frame of an index file: a header, named sections, and a directory of them at the end.

docs/index-format.md describes the format.
"""

import io
import mmap
import os
import struct
import sys
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple, Self

import pyarrow as pa

from rulewood._runtime.errors import InputError

# The high byte and the line ends show up a transfer in text mode, as in PNG.
MAGIC = b"\x89RWI\r\n\x1a\n"
VERSION = 3
ALIGNMENT = 64

_HEADER = struct.Struct("<8sIIQ")  # magic, version, number of sections, offset of the directory
_CHECKSUM = struct.Struct("<I")
_ENTRY = struct.Struct("<24sQQI4x")
_RESIDENT_BYTES = 64 << 20


def is_index(path: str | os.PathLike[str]) -> bool:
    """Whether the file is, or was before some damage, a saved index. A pipe is left unread."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(4) == MAGIC[:4]


def _open_movably(path: str, flags: int) -> int:
    """Windows lets an open file be renamed only if each reader has allowed it."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        share_all = 7  # FILE_SHARE_READ, FILE_SHARE_WRITE and FILE_SHARE_DELETE
        handle = _winapi.CreateFile(path, _winapi.GENERIC_READ, share_all, 0, _winapi.OPEN_EXISTING, 0, 0)
        return msvcrt.open_osfhandle(handle, flags)
    return os.open(path, flags)


class Section(NamedTuple):
    offset: int
    length: int
    checksum: int


class _ChecksummingSink(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.checksum = file, 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return self._file.write(data)


class SectionWriter:
    """Writes sections one after another to an empty file; `finish` makes the file valid."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._entries: list[bytes] = []
        file.write(bytes(ALIGNMENT))

    @contextmanager
    def section(self, name: str, *, checksummed: bool = True) -> Iterator[Any]:
        """A file to write the section's bytes to."""
        start, sink = self._align(), _ChecksummingSink(self._file)
        yield sink if checksummed else self._file
        self._entries.append(_ENTRY.pack(name.encode(), start, self._file.tell() - start, sink.checksum))

    def add(self, name: str, data: bytes) -> None:
        with self.section(name) as sink:
            sink.write(data)

    def finish(self) -> None:
        header = _HEADER.pack(MAGIC, VERSION, len(self._entries), self._align())
        directory = b"".join(self._entries)
        self._file.write(directory)
        self._file.seek(0)
        self._file.write(header + _CHECKSUM.pack(zlib.crc32(header + directory)))

    def _align(self) -> int:
        self._file.write(bytes(-self._file.tell() % ALIGNMENT))
        return self._file.tell()


class SectionFile:
    """A mapped file, or its bytes, whose directory is checked; sections are checked as they are read."""

    def __init__(self, source: str | bytes, *, hold: bool = True) -> None:
        """Without `hold`, the file is mapped only while a view of it lives, and else takes no descriptor."""
        self._touched, self._checked = 0, set[str]()
        self._mapping: Callable[[], mmap.mmap | None] = lambda: None
        if isinstance(source, bytes):
            self.name, self.path, self._size = "the pickle", "", len(source)
        else:
            self.name, self.path, self._opened = source, os.path.realpath(source), os.stat(source)
            self._size = self._opened.st_size
        if self._size < ALIGNMENT:
            raise self.damaged("it is cut short")
        data: Any = source if isinstance(source, bytes) else self._mapped()
        if isinstance(source, bytes) or (hold and self._size < _RESIDENT_BYTES // 64):
            # A small file takes no descriptor either. Its copy is aligned, as a mapping is.
            data, original = memoryview(pa.allocate_buffer(self._size)).cast("B"), data
            data[:] = original
        self._held = data if hold else None
        self._sections = self._read_directory(data)
        # The directory holds every section's checksum, and so stands for the whole file.
        self.identity: int = _CHECKSUM.unpack_from(data, _HEADER.size)[0]

    @classmethod
    def reopened(cls, path: str, identity: int) -> Self:
        if not is_index(path) or (file := cls(path)).identity != identity:
            raise InputError(
                f"{path}: this index is missing or has changed. A large saved index is pickled as its path, "
                "so the file must stay in place."
            )
        return file

    def __contains__(self, name: str) -> bool:
        return name in self._sections

    @property
    def is_large(self) -> bool:
        return bool(self.path) and self._size > _RESIDENT_BYTES

    def damaged(self, fault: str) -> InputError:
        return InputError(f"{self.name}: this index is damaged ({fault}). Copy it again, or build it anew.")

    def is_in_place(self) -> bool:
        """Whether the path still leads to this file. A save puts another file there, and leaves this one."""
        return self._status() is not None

    def section(self, name: str) -> Section:
        if name not in self._sections:
            raise self.damaged(f"it has no section {name!r}")
        return self._sections[name]

    def read(self, name: str) -> bytes | memoryview:
        """A whole section, checked. A small one is copied, so that what is made of it outlives the file."""
        offset, length, expected = self.section(name)
        whole = self.view(offset, length)
        if name not in self._checked:
            checksum, step = 0, _RESIDENT_BYTES // 4
            for start in range(0, length, step):
                self.will_touch(step)
                checksum = zlib.crc32(whole[start : start + step], checksum)
            if checksum != expected:
                raise self.damaged(f"the section {name!r} fails its checksum")
            self._checked.add(name)
        return whole if len(whole) > _RESIDENT_BYTES else bytes(whole)

    def view(self, offset: int, length: int) -> memoryview:
        """Bytes that the caller is about to read, and must check."""
        self.will_touch(length)
        return memoryview(self._held or self._mapped())[offset : offset + length]

    def will_touch(self, length: int) -> None:
        """Count bytes that are about to be read, so that only so many of them stay resident."""
        # Reading a mapped file that was overwritten in place could crash the process.
        now, data = self._status(), self._mapping()
        rewritten = now is not None and now.st_mtime_ns != self._opened.st_mtime_ns
        if rewritten or (data is not None and data.size() != self._size):
            raise self._changed()
        self._touched += length
        if self._touched > _RESIDENT_BYTES and self.is_large:
            self._touched = length
            # The pages stay in the system's cache, and a thread that still needs one gets it back from there.
            if data is not None and hasattr(mmap, "MADV_DONTNEED"):
                data.madvise(mmap.MADV_DONTNEED)

    def _mapped(self) -> mmap.mmap:
        if (data := self._mapping()) is None:
            with open(self.path, "rb", opener=_open_movably) as file:
                if not os.path.samestat(os.fstat(file.fileno()), self._opened):
                    raise self._changed()
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._mapping = weakref.ref(data)
        return data

    def _changed(self) -> InputError:
        return InputError(f"{self.name}: the file has changed since it was opened. Load it again.")

    def _status(self) -> os.stat_result | None:
        try:
            now = os.stat(self.path)
        except OSError:
            return None
        return now if os.path.samestat(now, self._opened) else None

    def _read_directory(self, data: Any) -> dict[str, Section]:
        magic, version, n_sections, start = _HEADER.unpack_from(data)
        if magic != MAGIC:
            raise self.damaged("its first bytes are wrong, as after a transfer in text mode")
        if version > VERSION:
            raise InputError(
                f"{self.name}: this index has format version {version}, which is newer than this rulewood "
                f"reads ({VERSION}). Upgrade rulewood, or build the index anew."
            )
        expected = start + n_sections * _ENTRY.size
        if expected != self._size:
            kind = "is cut short" if expected > self._size else "runs on past its end"
            raise self.damaged(f"it {kind}: {self._size:,} bytes instead of {expected:,}")
        directory = memoryview(data)[start:]
        checksum = zlib.crc32(directory, zlib.crc32(data[: _HEADER.size]))
        if version < 1 or (checksum,) != _CHECKSUM.unpack_from(data, _HEADER.size):
            raise self.damaged("its directory fails its checksum")
        entries = _ENTRY.iter_unpack(directory)
        sections = {name.rstrip(b"\0").decode("latin-1"): Section(*rest) for name, *rest in entries}
        if any(each.offset % ALIGNMENT or each.offset + each.length > start for each in sections.values()):
            raise self.damaged("a section is out of place")
        return sections
