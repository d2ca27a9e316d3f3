import pyarrow as pa
import pyarrow.compute as pc

from rulewood._tables.cells import Cells


def type_columns(cells: Cells) -> pa.Table:
    if not cells.untyped:
        return cells.table
    return pa.table([_typed(column) for column in cells.table.columns], names=cells.table.column_names)


def _typed(column):
    column = pc.utf8_trim_whitespace(column)
    column = pc.if_else(pc.is_in(column, pa.array(["", "?"])), None, column)
    for kind in (pa.int64(), pa.float64()):
        try:
            return column.cast(kind)
        except pa.ArrowInvalid:
            pass
    return column
