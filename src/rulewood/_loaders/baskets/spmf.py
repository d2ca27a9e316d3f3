"""SPMF's variants of the FIMI format: items with names, and items with utilities."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from rulewood._io.tokenize import TextBlock, TextFile
from rulewood._loaders.baskets.options import as_typed
from rulewood._runtime.errors import InputError

_NAMES_ITEMS = re.compile(rb"(?:^|[\r\n])@(?:ITEM=\d+=|CONVERTED_FROM_)")
_ITEM = re.compile(r"(?:^|(?<=[\r\n]))@ITEM=(\d+)=([^\r\n]*)")
_COMMENT = re.compile(rb"(?:^|(?<=[\r\n]))[@#%][^\r\n]*(?:\r\n?|\n)")
# Items, their total utility, the utility of each, and perhaps a period.
_WITH_UTILITIES = re.compile(rb"([\d ]+):-?[\d.]+:([-\d. ]+)(?::\d+)?")
_SEQUENCE = re.compile(rb"(?:[\d <>]+ -1 )+-2")
_SAMPLE_LINES = 20


def is_spmf(file: TextFile) -> bool:
    """Whether this is more than plain FIMI. Sequences are refused."""
    start = file.head[: 1 << 16]
    lines = [line.strip() for line in start.splitlines()[:-1][:_SAMPLE_LINES] or [start]]
    lines = [line for line in lines if line and line[:1] not in b"@#%"]
    if lines and all(map(_SEQUENCE.fullmatch, lines)) and file.sep is None:
        raise InputError(
            f"{file.name} holds SPMF's sequences, in which -1 ends an itemset. To read each as one basket, "
            f"give {as_typed(sep=' ', drop_items=['-1', '-2'])}."
        )
    utilities = [_WITH_UTILITIES.fullmatch(line) for line in lines]
    paired = all(parts and len(parts[1].split()) == len(parts[2].split()) for parts in utilities)
    several = any(parts and len(parts[1].split()) > 1 for parts in utilities)  # 10:15:30 is a time
    names = b"@" in start and _NAMES_ITEMS.search(start) is not None
    return file.sep in (None, " ") and (names or (paired and several))


def spmf_blocks(file: TextFile) -> Iterator[tuple[TextBlock, dict[str, str]]]:
    """Blocks of item numbers alone, each with the items' names, which may stand anywhere in the file."""
    blocks = list(file.line_blocks())
    names = {number: name for block in blocks for number, name in _ITEM.findall(block.decode())}
    for block in blocks:
        data = re.sub(rb":[^\r\n]*", b"", _COMMENT.sub(b"", block.data))
        if data:
            yield replace(block, data=data), names


def named(labels: pa.Array, names: dict[str, str]) -> pa.Array:
    """An item that has no name keeps its number."""
    return pa.array([names.get(label, label) for label in labels.to_pylist()], pa.string())
