"""The frame of an index file: a header, named sections, and a directory of them at the end.

docs/index-format.md describes the format.
"""

import io
import mmap
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

from rulewood._runtime.errors import InputError

# The high byte and the line ends show up a transfer in text mode, as in PNG.
MAGIC = b"\x89RWI\r\n\x1a\n"
VERSION = 2
ALIGNMENT = 64

_HEADER = struct.Struct("<8sIIQ")  # magic, version, number of sections, offset of the directory
_CHECKSUM = struct.Struct("<I")
_ENTRY = struct.Struct("<24sQQI4x")
_RESIDENT_BYTES = 64 << 20
_FEW_BYTES = 1 << 20

Bytes = bytes | memoryview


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

    def add(self, name: str, chunks: Iterable[Bytes], *, checksummed: bool = True) -> None:
        with self.section(name, checksummed=checksummed) as sink:
            sink.writelines(chunks)

    def finish(self, version: int) -> None:
        header = _HEADER.pack(MAGIC, version, len(self._entries), self._align())
        directory = b"".join(self._entries)
        self._file.write(directory)
        self._file.seek(0)
        self._file.write(header + _CHECKSUM.pack(zlib.crc32(header + directory)))

    def _align(self) -> int:
        self._file.write(bytes(-self._file.tell() % ALIGNMENT))
        return self._file.tell()


class SectionFile:
    """A mapped file whose header and directory are checked; sections are checked as they are read."""

    def __init__(self, path: str) -> None:
        self._name = path
        self.path = os.path.realpath(path)
        with open(path, "rb") as file:
            self._opened = os.fstat(file.fileno())
            if self._opened.st_size < ALIGNMENT:
                raise self.damaged("it is cut short")
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._touched = 0
        self._checked: set[str] = set()
        self._sections = self._read_directory()
        # The directory holds every section's checksum, and so stands for the whole file.
        self.identity: int = _CHECKSUM.unpack_from(self._map, _HEADER.size)[0]

    def __contains__(self, name: str) -> bool:
        return name in self._sections

    @property
    def is_large(self) -> bool:
        return len(self._map) > _RESIDENT_BYTES

    def damaged(self, fault: str) -> InputError:
        return InputError(f"{self._name}: this index is damaged ({fault}). Copy it again, or build it anew.")

    def is_in_place(self) -> bool:
        """Whether the path still leads to this file. A save puts another file there, and leaves this one."""
        return self._status() is not None

    def section(self, name: str) -> Section:
        if name not in self._sections:
            raise self.damaged(f"it has no section {name!r}")
        return self._sections[name]

    def read(self, name: str) -> Bytes:
        """A whole section, checked. A small one is copied, so that what is made of it outlives the file."""
        whole = self.checked_view(name)
        return whole if len(whole) > _RESIDENT_BYTES else bytes(whole)

    def checked_view(self, name: str) -> memoryview:
        offset, length, expected = self.section(name)
        if name not in self._checked:
            checksum = 0
            for chunk in self._chunks(offset, length):
                checksum = zlib.crc32(chunk, checksum)
            if checksum != expected:
                raise self.damaged(f"the section {name!r} fails its checksum")
            self._checked.add(name)
            if length > _FEW_BYTES:
                self.release()
        return self.view(offset, length)

    def view(self, offset: int, length: int) -> memoryview:
        """Bytes that the caller is about to read, and must check."""
        self.will_touch(length)
        return memoryview(self._map)[offset : offset + length]

    def will_touch(self, length: int) -> None:
        """Count bytes that are about to be read, so that only so many of them stay resident."""
        self.check_unchanged()
        self._touched += length
        if self._touched > _RESIDENT_BYTES and self.is_large:
            self.release()
            self._touched = length

    def release(self) -> None:
        """The pages stay in the system's cache, and a thread that still needs one gets it back from there."""
        if hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)

    def check_unchanged(self) -> None:
        """Reading a mapped file that was overwritten in place could crash the process."""
        now = self._status()
        rewritten = now is not None and now.st_mtime_ns != self._opened.st_mtime_ns
        if rewritten or self._map.size() != len(self._map):
            raise InputError(f"{self._name}: the file has changed since it was opened. Load it again.")

    def _status(self) -> os.stat_result | None:
        try:
            now = os.stat(self.path)
        except OSError:
            return None
        return now if os.path.samestat(now, self._opened) else None

    def _chunks(self, offset: int, length: int) -> Iterator[memoryview]:
        step, end = _RESIDENT_BYTES // 4, offset + length
        return (self.view(start, min(step, end - start)) for start in range(offset, end, step))

    def _read_directory(self) -> dict[str, Section]:
        magic, version, n_sections, start = _HEADER.unpack_from(self._map)
        if magic != MAGIC:
            raise self.damaged("its first bytes are wrong, as after a transfer in text mode")
        if version > VERSION:
            raise InputError(
                f"{self._name}: this index has format version {version}, which is newer than this rulewood "
                f"reads ({VERSION}). Upgrade rulewood, or build the index anew."
            )
        expected = start + n_sections * _ENTRY.size
        if expected != len(self._map):
            kind = "is cut short" if expected > len(self._map) else "runs on past its end"
            raise self.damaged(f"it {kind}: {len(self._map):,} bytes instead of {expected:,}")
        directory = memoryview(self._map)[start:]
        checksum = zlib.crc32(directory, zlib.crc32(self._map[: _HEADER.size]))
        if version < 1 or (checksum,) != _CHECKSUM.unpack_from(self._map, _HEADER.size):
            raise self.damaged("its directory fails its checksum")
        entries = _ENTRY.iter_unpack(directory)
        sections = {name.rstrip(b"\0").decode("latin-1"): Section(*rest) for name, *rest in entries}
        if any(each.offset % ALIGNMENT or each.offset + each.length > start for each in sections.values()):
            raise self.damaged("a section is out of place")
        return sections
