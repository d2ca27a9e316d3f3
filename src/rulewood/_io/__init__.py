"""Files and frames to Arrow. Every file that rulewood reads comes through here.

A `source` is a path, a list of paths, a folder, "-" for standard input, or a frame.

| To get | Call |
|---|---|
| a typed table | `read_table(path, ...)`, or `load_table(source, options)` for frames too |
| every column, text left as typed | `read_cells(source, options, hints=header_names)`, a `Cells` |
| a `Cells` as numbers, dates and clean text | `type_columns(cells, options)`; in batches, a `Survey` |
| chosen columns in batches, in bounded memory | `read_batches(source, Request(options, columns), job)` |
| a file's text | `read_text(path, options)` |
| a look at a file before reading it | `path = rereadable(path)`, `format_of(path)` |
| a frame as Arrow | `is_frame(source)`, `frame_to_arrow(frame)` |
| a frame's columns one by one | `frame_columns(frame)`, then `as_column` (NumPy stays) or `column_to_arrow` |
| the files of a source | `is_paths(source)`, `list_files(source)` |
| a column's name as the table spells it | `find_column(names, wanted)` |
"""

from rulewood._io.cells import Cells, ReadOptions, Request, cells_as_typed, find_column
from rulewood._io.column_types import type_columns
from rulewood._io.files import format_of, is_paths, list_files, rereadable
from rulewood._io.frames import as_arrow, as_column, column_to_arrow, frame_columns, frame_to_arrow, is_frame
from rulewood._io.numbering import widen_half_floats
from rulewood._io.reading import load_table, read_batches, read_cells, read_table
from rulewood._io.tokenize import read_text

__all__ = [
    "Cells",
    "ReadOptions",
    "Request",
    "as_arrow",
    "as_column",
    "cells_as_typed",
    "column_to_arrow",
    "find_column",
    "format_of",
    "frame_columns",
    "frame_to_arrow",
    "is_frame",
    "is_paths",
    "list_files",
    "load_table",
    "read_batches",
    "read_cells",
    "read_table",
    "read_text",
    "rereadable",
    "type_columns",
    "widen_half_floats",
]
