import os
import re
import sys

import pyarrow as pa

from rulewood._runtime.errors import InputError
from rulewood._tables.options import ReadOptions


def is_paths(source: object) -> bool:
    if isinstance(source, list | tuple):
        return bool(source) and all(isinstance(each, str | os.PathLike) for each in source)
    return isinstance(source, str | os.PathLike)


def list_files(source) -> list[str]:
    files = []
    for path in map(os.fspath, source if isinstance(source, list | tuple) else [source]):
        if os.path.isdir(path):
            files += sorted(os.path.join(path, name) for name in os.listdir(path))
        elif path == "-" or os.path.exists(path):
            files.append(path)
        else:
            raise InputError(f"{path}: there is no such file.")
    return files


def read_text(path, options: ReadOptions) -> str:
    (path,) = list_files(path)
    data = sys.stdin.buffer.read() if path == "-" else pa.input_stream(path).read()
    return data.decode(options.encoding).removeprefix("\ufeff")


def read_lines(path, options: ReadOptions) -> list[str]:
    """Every line, blank ones too, without its line end."""
    return re.split("\r\n|\r|\n", read_text(path, options))
