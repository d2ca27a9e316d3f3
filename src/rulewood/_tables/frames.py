import pyarrow as pa


def is_frame(source: object) -> bool:
    return isinstance(source, dict) or hasattr(source, "__arrow_c_stream__")


def frame_to_arrow(frame) -> pa.Table:
    if type(frame).__module__.startswith("pandas"):
        table = pa.Table.from_pandas(frame, preserve_index=False)
    else:
        table = pa.table(frame)
    columns = [c.cast(pa.string()) if c.type in (pa.string_view(), pa.large_string()) else c for c in table.columns]
    return pa.table(columns, names=table.column_names)
