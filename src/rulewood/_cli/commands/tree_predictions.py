"""The table that `rulewood predict` reads, and the columns that it adds."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulewood._io import Cells, ReadOptions, type_columns
from rulewood._io.numbering import distinct, values_of
from rulewood._io.typer import Spellings
from rulewood._runtime.job import Job


def typed_for(model: Any, cells: Cells, decimal: str | None, job: Job) -> pa.Table:
    """The typed table. What was text in training stays so, though here it may be all numbers or dates."""
    table, fitted = cells.table, model._model
    known = {feature.name: feature.labels for feature in fitted.features if feature.kind == "text"}
    if fitted.classes is not None and isinstance(fitted.classes[0], str):
        known[fitted.target] = tuple(fitted.class_labels)
    for at, field in enumerate(table.schema):
        if cells.untyped and field.name in known and field.type == pa.string():
            values, codes = distinct(table.column(at))
            clean = Spellings.of(values, np.ones(len(values), np.int64)).values
            if not set(known[field.name]).isdisjoint(clean.to_pylist()):
                # type_columns passes over large strings.
                table = table.set_column(at, field.name, values_of(clean, codes).cast(pa.large_string()))
    return type_columns(replace(cells, table=table), ReadOptions(decimal=decimal), job=job)


def probability_columns(model: Any, table: pa.Table) -> dict[str, Any]:
    names = [f"probability_{label}" for label in model._model.class_labels]
    return dict(zip(names, model.predict_proba(table).T, strict=True))


def explanation_columns(model: Any, table: pa.Table) -> dict[str, Any]:
    """A row with several parts reads `60% yes: a and b; 40% no: c`."""
    parts = model.explain(table)
    listed = parts["conditions"].combine_chunks()
    bracketed = pc.replace_substring_regex(listed.values, r"(?s)^(.* or missing)$", r"(\1)")
    texts = pa.chunked_array([pc.binary_join(type(listed).from_arrays(listed.offsets, bracketed), " and ")])
    if len(parts) > len(table):
        percents = pa.array(np.rint(100 * parts["weight"].to_numpy()).astype(np.int64)).cast(pa.string())
        labels = pa.array(model._model.class_labels).take(model._class_positions(parts["prediction"]))
        starts = np.searchsorted(parts["row"].to_numpy(), np.arange(len(table) + 1))
        alone = np.repeat(np.diff(starts) == 1, np.diff(starts))
        texts = pc.if_else(alone, texts, pc.binary_join_element_wise(percents, "% ", labels, ": ", texts, ""))
        lists = pa.LargeListArray.from_arrays(starts, texts.cast(pa.large_string()).combine_chunks())
        texts = pc.binary_join(lists, pa.scalar("; ", pa.large_string()))
    return {
        "conditions": texts,
        **({"equation": parts["equation"]} if "equation" in parts.column_names else {}),
    }


def with_columns(table: pa.Table, added: dict[str, Any]) -> pa.Table:
    """The table with the new columns last. One whose name is taken gets a number."""
    for name, values in added.items():
        numbered = (name if number == 1 else f"{name}_{number}" for number in range(1, table.num_columns + 2))
        free = next(each for each in numbered if each not in table.column_names)
        table = table.append_column(free, pa.array(values) if isinstance(values, np.ndarray) else values)
    return table
