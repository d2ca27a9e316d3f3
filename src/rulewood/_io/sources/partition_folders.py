"""The columns that folder names stand for, as in "store=north/day=2024-01-31/part-0.parquet"."""

import os
from collections import defaultdict
from urllib.parse import unquote

import pyarrow as pa

from rulewood._io.inference.numbers import DecimalMarks
from rulewood._io.inference.plain_columns import PlainColumns

_NULL = "__HIVE_DEFAULT_PARTITION__"


class FileInFolder(str):
    """A path that remembers the values of its folders, so that it reads the same alone, as on a worker."""

    folder_values: dict[str, pa.Scalar]


def partition_values(path: str) -> dict[str, pa.Scalar]:
    return path.folder_values if isinstance(path, FileInFolder) else {}


def with_partition_values(paths: list[str], folder: str) -> list[str]:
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
    pairs = (level.partition("=") for level in os.path.dirname(path).split(os.sep))
    return {_unquoted(name): _unquoted(value) for name, _, value in pairs if value}


def _unquoted(text: str) -> str:
    return unquote(os.fsencode(text))


def _typed(texts: list[str]) -> dict[str, pa.Scalar]:
    # Arrow writes nine decimals for the seconds.
    plain = [text.removesuffix("000") if len(text) == 29 and text[19] == "." else text for text in texts]
    column, trimmed = (
        pa.array([None if text == _NULL else text for text in form], pa.string()) for form in (texts, plain)
    )
    _, typed = next(PlainColumns([trimmed]).typed(DecimalMarks(".", None, None)), (0, column))
    # Versions 1.1 and 1.10 are not one number, and "?" is not missing.
    if len(typed.unique()) < len(column) or typed.null_count > column.null_count:
        typed = column
    return dict(zip(texts, typed, strict=True))
