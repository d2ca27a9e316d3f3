"""What reading some of a log has shown, and the warnings that follow from it."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from rulewood._io.cells import folded, sep_of_both
from rulewood._io.numbering import as_type, distinct, values_of, widest_type
from rulewood._loaders.column_names import OUTLET_NAME
from rulewood._loaders.log.context import MOST_DIRTY, Candidate
from rulewood._loaders.log.rows import Lookup, Tallies, agreed, by_key, decoded
from rulewood._loaders.log.source import LogSource
from rulewood._runtime.errors import option, warn

# Shorter runs of one id, on average, show nothing of what belongs to a transaction.
_LEAST_RUN_LENGTH = 1.5


@dataclass
class LogFindings:
    """What reading some of a log has shown. Those of batches, or of a cluster's files, add up."""

    n_rows: int = 0
    text: tuple[bool, str | None, str | None] = (False, None, None)  # as `Cells` has them after its place
    faults: Tallies = field(default_factory=Tallies)  # as "kind:column"
    # Each type in which an id or kept column came, and whether it then had a value. In the order of the log.
    kinds: dict[tuple[str, pa.DataType, bool], None] = field(default_factory=dict)
    candidates: dict[str, Candidate] = field(default_factory=dict)  # by folded name
    spares: dict[str, list[pa.Table]] = field(default_factory=dict)  # see `LogReader._note_spares`
    n_runs: int = 0  # of adjacent rows with one id; counted only in a log of receipts
    mixed_runs: Counter[str] = field(default_factory=Counter)  # those in which a candidate has several values

    def __add__(self, later: "LogFindings") -> "LogFindings":
        untyped, _, decimal = self.text if self.text[0] else later.text
        return LogFindings(
            self.n_rows + later.n_rows,
            (untyped, sep_of_both(self.text[1], later.text[1]), decimal),
            self.faults + later.faults,
            self.kinds | later.kinds,
            _added(self.candidates, later.candidates),
            _added(self.spares, later.spares),
            self.n_runs + later.n_runs,
            self.mixed_runs + later.mixed_runs,
        )

    def may_restart_ids(self, log: LogSource, key: str) -> bool:
        """Whether this candidate is a date or a store, which adjacent rows of a receipt agree in."""
        candidate = self.candidates[key]
        return (
            log.is_of_receipts
            and bool(candidate.dates or OUTLET_NAME.fullmatch(candidate.name))
            and self.n_rows >= _LEAST_RUN_LENGTH * self.n_runs
            and self.mixed_runs[key] <= MOST_DIRTY * self.n_runs
        )

    def note_kind(self, name: str, cells: pa.ChunkedArray) -> None:
        self.kinds[name, decoded(cells[:0]).type, cells.null_count < len(cells)] = None

    def note_candidate(self, candidate: Candidate) -> str:
        """Returns the name of its hashes in a table of rows."""
        self.candidates = _added(self.candidates, {folded(candidate.name): candidate})
        return f"context:{folded(candidate.name)}"

    @cached_property
    def types(self) -> dict[str, pa.DataType]:
        """The type that holds each id and kept column of every file."""
        return {
            name: widest_type([kind for own, kind, filled in self.kinds if own == name and filled] or [last])
            for name, last, _ in self.kinds
        }

    def in_common_types(self, rows: pa.Table) -> pa.Table:
        return pa.table(
            {name: as_type(rows[name], self.types.get(name, rows[name].type)) for name in rows.column_names}
        )

    @cached_property
    def spare_values(self) -> dict[str, Lookup]:
        """By column and by the hash of the id, the value that a transaction has in the rows left out."""
        lookups = {}
        for name, tables in self.spares.items():
            hashes, owners, table = by_key(tables)
            values, codes = distinct(table[0])
            lookups[name] = Lookup(hashes, values_of(values, agreed(owners, codes, len(hashes))))
        return lookups

    def warn(self, log: LogSource) -> None:
        keep, where = option("returns", "keep"), option("where")
        outcomes = {
            "no id": "left out.",
            "note": "left out.",
            "return": f"left out, since a return is no purchase; {keep} counts it as one.",
            "loss": f"counted, since a sale can be a loss. If those are returns, drop them with {where}.",
        }
        if log.options.missing is None and self.text[0]:
            outcomes["no id"] += f" If a word such as NA is an id, give {option('missing', ['?'])}."
        whats = {"no id": "no transaction id", "note": "no item, and a total or a note for an id"}
        for fault, count in self.faults.counts.items():
            (kind, _, column), first = fault.partition(":"), self.faults.firsts[fault]
            what = whats.get(kind, f"a negative {column!r}")
            if kind == "rounded":
                warn(
                    f"{first}: the id looks like a long code that a spreadsheet has rounded, so different "
                    f"transactions may be counted as one. Export the data again, with {column!r} as text."
                )
            elif count == 1:
                warn(f"1 row has {what} ({first}). It is {outcomes[kind]}")
            else:
                warn(f"{count:,} rows have {what} (the first: {first}). They are {outcomes[kind]}")
        if log.where and not self.n_rows:
            log.where.warn_none_passes()


def _added(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    return earlier | {key: earlier[key] + each if key in earlier else each for key, each in later.items()}
