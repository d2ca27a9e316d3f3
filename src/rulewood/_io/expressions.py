"""A `pyarrow.compute` expression on a table."""

import pyarrow as pa
import pyarrow.compute as pc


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
