"""A `pyarrow.compute` expression on a table, and how a condition compares times."""

import re
from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from rulewood._runtime.arrays import contiguous
from rulewood._transactions.context import days_of, wall_clock

DAY = r"\d{4}-\d\d-\d\d"
ARROW_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)
# Ends the name of a column that has another's times as the file wrote them, without their offsets.
CLOCK = "\0clock"


def evaluate(expression: pc.Expression, table: pa.Table) -> pa.ChunkedArray:
    from pyarrow.dataset import dataset

    try:
        return dataset(table).to_table(columns={"": expression}, use_threads=False).column(0)
    except pa.ArrowInvalid:
        if not any(map(pa.types.is_decimal, table.schema.types)):
            raise
    # Arrow fails to compare a narrow decimal with an integer, as in `amount > 0`.
    columns = [
        cells.cast(pa.string()).cast(pa.float64()) if pa.types.is_decimal(cells.type) else cells
        for cells in table.columns
    ]
    return evaluate(expression, pa.table(columns, table.column_names))


def on_own_clock(name: str, columns: Mapping[str, pa.Array]) -> pa.Array:
    cells = contiguous(columns.get(name + CLOCK, columns[name]))
    return wall_clock(cells) if pa.types.is_timestamp(cells.type) else cells


def evaluate_condition(test: pc.Expression, columns: Mapping[str, pa.Array], n_rows: int) -> pa.ChunkedArray:
    """A time without a zone is on the column's own clock, and a bare date is a whole day of it."""
    times = [
        name
        for name, cells in columns.items()
        if pa.types.is_timestamp(cells.type) and re.search(rf"[( ]{re.escape(name)}[ ,)]", f"({test})")
    ]
    literals = re.findall(rf'(?<!"){DAY}( [\d:.]+)?(Z)?', str(test))
    forms: list[dict[str, pa.Array]] = []
    if times and literals and not any(zone for _, zone in literals):
        forms.append({name: on_own_clock(name, columns) for name in times})
        if len(times) == 1 and not any(time for time, _ in literals):
            forms.insert(0, {times[0]: days_of(forms[0][times[0]])})
    # A table with no column has no rows, for a constant to fill.
    table = {**columns} or {"": pa.nulls(n_rows)}
    # Older releases of Arrow compare times of two units only if their zones agree.
    zoned = [name for name in times if columns[name].type.tz]
    in_utc = {name: columns[name].cast(pa.timestamp(columns[name].type.unit, "UTC")) for name in zoned}
    for form in [*forms, {}] if zoned else forms:
        with suppress(*ARROW_ERRORS):  # as where the expression also asks for the hour
            return evaluate(test, pa.table(table | form))
    return evaluate(test, pa.table(table | in_utc))
