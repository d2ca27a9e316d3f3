"""Text files as UTF-8, whole or in blocks of whole records, and those records as rows of cells."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Numbered, ReadOptions
from rulewood._io.files import OpenFile, list_files, open_file, suffix_of
from rulewood._kernels.text import tokenize
from rulewood._runtime.arrays import Codes
from rulewood._runtime.errors import InputError, LimitError, option

LINE_END = re.compile(rb"\r\n?|\n")

MAX_LINE_BYTES = 32 << 20
# A block and its cells stay in the cache, and it takes a few milliseconds to split.
BLOCK_BYTES = 1 << 20
_FEW_CHUNKS = 8
_HEAD_LINES = 8
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# Text that was copied from Markdown.
_OPENING_FENCE = re.compile(rb"```\w* *[\r\n]")
_CLOSING_FENCE = re.compile(rb"(?<=[\r\n])```\s*\Z")
# A cell that opens with a quote, between these separators. The group has it if it is whole, in single quotes.
_QUOTED_CELL = rb"""(?:^|[%b\r\n]) *+(?:('(?:[^'\r\n]|'')*+')(?= *(?:[%b\r\n]|$))|['"])"""
_OTHER_FORMATS = re.compile(r"\.(?:json|xml|html|feather|arrow|avro|orc|xz|lz4|7z|pdf|rds)")


def undecodable(place: str, encoding: str) -> InputError:
    return InputError(
        f"{place}: this is not {encoding} text. Name the file's encoding, as in "
        f"{option('encoding', 'cp1252')} for Western Windows or {option('encoding', 'utf-16')}, or save it "
        "as UTF-8."
    )


@dataclass(frozen=True)
class TextRows:
    """Record i holds `cells[offsets[i]:offsets[i + 1]]`. No cell is null."""

    cells: pa.StringArray
    offsets: Codes
    place: Numbered

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def after(self, count: int) -> "TextRows":
        """Without the first `count`."""
        count = min(count, len(self))
        label, first, steps = self.place.label, self.place.first, self.place.steps
        place = Numbered(label, first + count) if steps is None else Numbered(label, first, steps[count:])
        return TextRows(self.cells, self.offsets[count:], place)

    def below(self, line: int) -> "TextRows":
        """Those that start below this line."""
        return self.after(bisect_right(range(len(self)), line, key=self.place.number))

    def rows(self, count: int) -> list[list[str]]:
        """The first `count`, as Python lists."""
        bounds = self.offsets[: count + 1].tolist()
        cells, first = self.cells[bounds[0] : bounds[-1]].to_pylist(), bounds[0]
        return [cells[start - first : stop - first] for start, stop in pairwise(bounds)]

    def text_offsets(self) -> Codes:
        """Where each cell's text starts, and the last one's ends."""
        return np.frombuffer(self.cells.buffers()[1], np.int32, len(self.cells) + 1)


@dataclass(frozen=True)
class TextBlock:
    """Whole lines of the file called `name`, from line `first`; if `last`, to its end."""

    name: str
    data: bytes | memoryview
    first: int = 1
    last: bool = True
    quote: str = '"'

    def decode(self) -> str:
        try:
            return str(self.data, "utf-8")
        except UnicodeDecodeError as error:
            line = self.first + len(LINE_END.findall(self.data[: error.start]))
            raise undecodable(f"{self.name}, line {line}", "UTF-8") from None

    def below(self, line: int) -> "TextBlock":
        if (count := line + 1 - self.first) <= 0:
            return self
        return replace(
            self, data=b"".join(bytes(self.data).splitlines(True)[count:]) or b"\n", first=line + 1
        )

    def check_encoding(self) -> None:
        if np.frombuffer(self.data, np.uint8).max(initial=0) > 127:
            self.decode()

    def try_split(self, sep: str, *, keep_blank: bool = False) -> tuple[TextRows, int | None]:
        """The records, and the line of the first quote that is out of place."""
        size = len(self.data) + 1
        self.check_encoding()
        text = np.empty(size, np.uint8)
        cell_offsets, offsets, steps = (np.empty(size, np.int32) for _ in range(3))
        count, bad_line = tokenize.split(
            self.data, ord(sep), ord(self.quote), text, cell_offsets, offsets, steps, keep_blank
        )
        cells = pa.StringArray.from_buffers(offsets[count], pa.py_buffer(cell_offsets), pa.py_buffer(text))
        one_a_line = count == 0 or steps[count - 1] == count - 1
        place = Numbered(f"{self.name}, line", self.first, None if one_a_line else steps[:count].copy())
        return TextRows(cells, offsets[: count + 1], place), None if bad_line < 0 else self.first + bad_line

    def split(self, sep: str, *, keep_blank: bool = False) -> TextRows:
        records, bad_line = self.try_split(sep, keep_blank=keep_blank)
        if bad_line is not None:
            raise InputError(
                f"{self.name}, line {bad_line}: a quote opens a cell and is not closed at the cell's end. "
                f"Close it, and write a quote inside quotes twice ({self.quote * 2}). If {sep!r} is not the "
                f"separator, give {option('sep')}."
            )
        return records


def _utf8_chunks(file: OpenFile, encoding: str) -> Iterator[bytes]:
    """UTF-8 passes through unchecked, to be checked on threads."""
    chunks = iter(lambda: file.read(BLOCK_BYTES), b"")
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        yield from chunks
        return
    try:
        yield from map(str.encode, codecs.iterdecode(chunks, encoding))
    except UnicodeError:
        raise undecodable(file.name, encoding) from None


def text_chunks(file: OpenFile, options: ReadOptions) -> Iterator[bytes]:
    """The file as UTF-8, without its first `skip_rows` lines."""
    left, after_return = options.skip_rows, False
    for chunk in _utf8_chunks(file, options.encoding):
        start = int(after_return and chunk.startswith(b"\n"))  # a CRLF may straddle two chunks
        while left and (end := LINE_END.search(chunk, start)):
            start, left = end.end(), left - 1
        after_return = start == len(chunk) and chunk.endswith(b"\r")
        if not left:
            yield chunk[start:]


def read_text(path: object, options: ReadOptions) -> str:
    """The whole text of a file, without a byte-order mark and its first `skip_rows` lines."""
    texts = []
    for each in list_files(path):
        with open_file(each) as file:
            data = b"".join(text_chunks(file, options)).removeprefix(codecs.BOM_UTF8)
        texts.append(TextBlock(file.name, data, 1 + options.skip_rows).decode())
    return "\n".join(texts)


class TextFile:
    """Delimited text. Look at its `head`, then take its `blocks` once.

    `sep` is the separator that the caller or Excel's first line "sep=;" declares, if either does.
    """

    def __init__(self, file: OpenFile, options: ReadOptions) -> None:
        if _OTHER_FORMATS.fullmatch(suffix_of(file.name)) and file.format() == "text":
            raise InputError(
                f"{file.name}: {suffix_of(file.name)} files are not read as data. Give delimited "
                "text, JSON Lines or ARFF (plain, .gz, .bz2 or .zst), Parquet or xlsx."
            )
        self.name = file.name
        if file.peek().startswith(_UTF16_MARKS) and not re.match(
            "utf-(16|32)", codecs.lookup(options.encoding).name
        ):
            wide = "utf-32" if file.peek().startswith(codecs.BOM_UTF32_LE) else "utf-16"
            raise InputError(
                f"{file.name}, line 1: this is not {options.encoding.upper()} text, but {wide.upper()}. "
                f"Give {option('encoding', wide)}."
            )
        self._chunks = text_chunks(file, options)
        self._line = 1 + options.skip_rows
        self.head = b""
        for chunk in self._chunks:
            self.head += chunk
            if len(self.head) > MAX_LINE_BYTES or _has_lines(self.head):
                break
        self.head = self.head.removeprefix(codecs.BOM_UTF8)
        if 0 in self.head[:2]:  # UTF-16 without its mark is valid UTF-8, with a zero in each pair of bytes
            raise undecodable(self.name, options.encoding)
        if _OPENING_FENCE.match(self.head):
            self.skip_lines(1)
            self.head = _CLOSING_FENCE.sub(b"", self.head)
            self._chunks = (_CLOSING_FENCE.sub(b"", chunk) for chunk in self._chunks)
        self.sep, self.quote = options.sep, _quote_of(self.head)
        if declared := re.match(rb'"?sep=([!-~\t])"?[,;\t]*(?=[\r\n])', self.head):
            self.sep = self.sep or declared[1].decode()
            self.skip_lines(1)
        if self.sep and (len(self.sep) > 1 or not self.sep.isascii() or self.sep in '"\0'):
            raise InputError(
                f"{option('sep')} must be one ASCII character other than a quote, not {self.sep!r}."
            )

    def skip_to(self, line: int) -> None:
        """Drop what stands above a line of the `sample`."""
        self.skip_lines(line - self._line)

    def skip_lines(self, count: int) -> None:
        start = 0
        for _ in range(count):
            end = LINE_END.search(self.head, start)
            start = end.end() if end else len(self.head)
        self.head, self._line = self.head[start:], self._line + count

    def sample(self, lines: int) -> TextBlock:
        """The first `lines` lines that are not blank; fewer if they are long."""
        end = 0
        for count, line in enumerate(re.finditer(rb"[^\r\n]+", self.head)):
            if count and line.end() == len(self.head) > BLOCK_BYTES // 2:  # it may go on in the next chunk
                break
            end = line.end()
            self._check_length(end - line.start())
            if count + 1 >= lines or (count >= _HEAD_LINES and end > BLOCK_BYTES // 8):
                break
        return TextBlock(self.name, self.head[:end] + b"\n", self._line, quote=self.quote)

    def blocks(self, sep: str, size: int = 0) -> Iterator[TextBlock]:
        """Blocks of whole records, of at least `size` bytes but for the last."""
        return self._blocks(lambda data: tokenize.whole_records(data, ord(sep), ord(self.quote)), size)

    def line_blocks(self) -> Iterator[TextBlock]:
        """Blocks of whole lines, for a format in which no quote spans lines."""
        no_quote = 0xFF  # UTF-8 never has this byte
        return self._blocks(lambda data: tokenize.whole_records(data, ord("\n"), no_quote), 0)

    def _blocks(self, find_end: Callable[[bytes], tuple[int, int]], size: int) -> Iterator[TextBlock]:
        chunks: list[bytes] = []
        for number, chunk in enumerate(chain([self.head], self._chunks)):
            # Threads share a short file in small blocks. In a long one, larger blocks save work in Python.
            if sum(map(len, chunks)) >= max(size, BLOCK_BYTES // 2 * (1 if number < _FEW_CHUNKS else 5)):
                pending = b"".join(chunks)
                end, lines = find_end(pending)
                if end:
                    yield TextBlock(self.name, memoryview(pending)[:end], self._line, False, self.quote)
                    pending, self._line = pending[end:], self._line + lines
                self._check_length(len(pending))
                chunks = [pending]
            chunks.append(chunk)
        pending = b"".join(chunks)
        yield TextBlock(
            self.name,
            pending if pending.endswith((b"\n", b"\r")) else pending + b"\n",
            self._line,
            True,
            self.quote,
        )

    def _check_length(self, size: int) -> None:
        if size > MAX_LINE_BYTES:
            raise LimitError(
                f"{self.name}, line {self._line}: the record is longer than the limit of "
                f"{MAX_LINE_BYTES >> 20} MiB. Look for an unclosed quote, or for missing line ends."
            )


def _quote_of(head: bytes) -> str:
    """A single quote if the first lines put cells in those, and close nearly all that they open."""
    start = head[: 1 << 14]
    if b"'" not in start:
        return '"'
    separators = b",;|\t" if re.search(rb"[,;|\t]", start) else b" "
    cells = re.findall(_QUOTED_CELL % (separators, separators), start)
    return "'" if len(cells) > 1 and all(cells[:2]) and 10 * cells.count(b"") < len(cells) else '"'


def _has_lines(data: bytes) -> bool:
    return re.match(rb"[\r\n]*+(?:[^\r\n]++[\r\n]++){%d}" % _HEAD_LINES, data) is not None
