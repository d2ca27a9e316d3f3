"""Rules, itemsets and plain Arrow tables as files."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from rulewood._results.export.csv_json import write_csv, write_json
from rulewood._results.export.file_metadata import HEADER_KEY, Table, header_text, parts_of, stored_columns
from rulewood._results.export.xlsx import write_workbook
from rulewood._runtime.atomic_write import replacing
from rulewood._runtime.errors import InputError, option

__all__ = ["SUFFIXES", "write_csv", "write_table"]


def write_table(table: Table, path: str | os.PathLike[str], *, title: str | None = None) -> None:
    """Write the format that the extension names. Only a report shows `title`."""
    if not isinstance(title, str | None):
        raise InputError(f"{option('title')} must be text, not {title!r}.")
    with replacing(path) as draft:
        writer = _WRITERS.get(Path(path).suffix.lower())
        if writer is None:
            raise InputError(
                f"cannot tell what to write to {path}. End the name in one of {', '.join(SUFFIXES)}."
            )
        with draft.open("wb") as stream:
            (partial(_write_report, title=title) if writer is _write_report else writer)(table, stream)


def _write_parquet(table: Table, stream: BinaryIO) -> None:
    import pyarrow.parquet as pq

    schema = stored_columns(table[:0]).schema
    if not isinstance(table, pa.Table):
        schema = schema.with_metadata({HEADER_KEY: header_text(table)})
    with pq.ParquetWriter(stream, schema) as writer:
        for part in parts_of(table):
            writer.write_table(stored_columns(part).cast(schema))


def _write_report(table: Table, stream: BinaryIO, title: str | None = None) -> None:
    from rulewood._results.export.report.page import report_page

    if isinstance(table, pa.Table):
        raise InputError("only rules and itemsets make an .html report. Write this table as .csv or .xlsx.")
    stream.write(report_page(table, title).encode())


_WRITERS: dict[str, Callable[[Table, BinaryIO], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, sep="\t"),
    ".parquet": _write_parquet,
    ".json": write_json,
    ".xlsx": write_workbook,
    ".html": _write_report,
}
SUFFIXES = tuple(_WRITERS)
