"""From a log's rows to transactions. In memory all rows are one part; on disk or a cluster there are many.

Each part, which holds every row of its transactions, goes through a `Gathering`. What must be decided for the
whole log, such as a kept column's type, is then decided from the sum of the parts' `PartEvidence`.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Cells, Place, Places
from rulewood._io.column_types import ColumnTypes, Survey, clean_cells
from rulewood._io.numbering import Numbering, distinct, recoded, values_of
from rulewood._kernels.log import rows as kernel
from rulewood._loaders.log.context import ContextChoice
from rulewood._loaders.log.rows import (
    NONE,
    SEVERAL,
    IdNumbering,
    agreed,
    columns_of,
    entries_of,
    first_rows,
    in_types,
)
from rulewood._loaders.log.source import LogFindings, LogSource
from rulewood._runtime.arrays import Bools, Codes, Floats, arrow_integers, contiguous, raw_values
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets

# If rows went to files at random, a few of the transactions that span files recur by chance.
_SHARE_BY_CHANCE = 0.2


@dataclass(frozen=True)
class Copies:
    """Of `n` transactions that span files, so many recur whole."""

    n: int = 0
    recurring: int = 0
    example: tuple[object, int, int] | None = None  # the id of one, and two of its files

    def __add__(self, later: "Copies") -> "Copies":
        return Copies(self.n + later.n, self.recurring + later.recurring, self.example or later.example)

    @property
    def are_many(self) -> bool:
        return self.recurring > _SHARE_BY_CHANCE * self.n

    def described(self, files: Sequence[str], claim: str) -> str:
        assert self.example is not None
        transaction, first, second = self.example
        return (
            f"{files[first]} and {files[second]} {claim}: both hold the whole of transaction {transaction!r}"
        )


@dataclass(frozen=True)
class Overlap:
    every: Copies = Copies()
    several: Copies = Copies()  # those that have several rows in a file
    paired: Copies = Copies()  # those of them whose rows all have a twin; chance parts most of these unevenly

    @classmethod
    def of(
        cls,
        ids: pa.Array,
        owners: Codes,
        files: Codes,
        lengths: Codes | None,
        codes: Codes,
        values: Floats | None,
    ) -> "Overlap":
        """`owners`, `files` and `lengths` describe runs of the rows. A log in one file has no `files`."""
        if not len(files) or not (spanning := agreed(owners, files, len(ids)) == SEVERAL).any():
            return cls()
        tallies = np.zeros((len(ids), 6), np.uint64)
        bits = None if values is None else values.view(np.uint64)
        kernel.tally_rows(owners, files, lengths, codes, bits, spanning.view(np.uint8), tallies)
        _, n_first, sum_first, n_rows, sum_all, unpaired = tallies.T
        recurs = spanning & (sum_all * n_first == sum_first * n_rows) & (n_rows % np.maximum(n_first, 1) == 0)

        def among(chosen: Bools) -> Copies:
            found, example = np.flatnonzero(chosen & recurs), None
            if len(found):
                example = (ids[found[0]].as_py(), *np.unique(files[owners == found[0]])[:2].tolist())
            return Copies(int(np.count_nonzero(chosen)), len(found), example)

        several = np.where(recurs, n_first > 1, n_rows > 2)
        return cls(among(spanning), among(several), among(several & (unpaired == 0)))

    def __add__(self, later: "Overlap") -> "Overlap":
        return Overlap(self.every + later.every, self.several + later.several, self.paired + later.paired)

    def check(self, files: Sequence[str], value: str | None) -> None:
        """Refuses what chance cannot explain. Where it can, a repeated row matters only by its amount."""
        # Five standard deviations above a half.
        if self.several.are_many or self.paired.recurring > self.paired.n / 2 + 2.5 * math.sqrt(
            self.paired.n
        ):
            raise InputError(
                f"{self.several.described(files, 'overlap')}, whose rows would count twice. Export periods "
                f"that do not overlap. If ids are used again, add a column such as the date to "
                f"{option('transaction')}."
            )
        doubled = self.every if self.every.are_many else self.several
        if value is not None and doubled.recurring:
            warn(
                f"{doubled.described(files, 'may overlap')} ({doubled.recurring:,} in all), whose {value!r} "
                "is added up from both. If those are the same sales, export periods that do not overlap."
            )


@dataclass(frozen=True)
class PartEvidence:
    """What some transactions show of their log."""

    n: int = 0
    kept: Survey = field(default_factory=Survey)
    filled: Counter[str] = field(default_factory=Counter)  # by candidate for the context
    varying: Counter[str] = field(default_factory=Counter)
    overlap: Overlap = field(default_factory=Overlap)

    def __add__(self, later: "PartEvidence") -> "PartEvidence":
        return PartEvidence(**{name: each + getattr(later, name) for name, each in vars(self).items()})


class Indexed(NamedTuple):
    tidsets: BlockIndex
    ids: pa.Array
    kept: pa.Table  # not yet typed
    hashes: pa.Table  # of every candidate for the context
    evidence: PartEvidence


class Conclusions(NamedTuple):
    """What finishes the kept columns and the context of each part alike."""

    types: ColumnTypes
    choice: ContextChoice

    @classmethod
    def of(
        cls, log: LogSource, findings: LogFindings, evidence: PartEvidence, files: Sequence[str]
    ) -> "Conclusions":
        evidence.overlap.check(files, log.value)
        findings.warn(log)
        counts = evidence.n, evidence.filled, evidence.varying
        choice = ContextChoice.of(
            findings.candidates, *counts, log.options, were_named=log.context is not True
        )
        return cls(evidence.kept.types(literal_na=log.where.naming_na(log.keep) if log.where else ()), choice)

    def keywords(self, log: LogSource) -> dict[str, Any]:
        """For more of the same log, which may be too short to show whether days or months come first."""
        patterns = {each.spelling for each in self.types.columns.values()}
        patterns |= {calendar.pattern for _, calendar in self.choice.columns.values() if calendar}
        shown = [pattern for pattern in patterns if pattern.startswith(("%d", "%m"))]
        return log.keywords() | (
            {"date_format": shown[0]} if len(shown) == 1 and not log.options.date_format else {}
        )

    def context(self, hashes: pa.Table, n: int) -> pa.Table:
        columns = {name: raw_values(contiguous(hashes[name]), np.int32) for name in hashes.column_names}
        return self.choice.table(columns, n)


def index_part(
    log: LogSource, findings: LogFindings, tables: Iterable[pa.Table], codes: Codes | None, n_items: int
) -> Indexed:
    """On this thread. `codes` has the final code for each of the tables' codes."""
    gathering, types = Gathering(log), findings.types()
    for table in tables:
        gathering.add(in_types(table, types))
    with Job("", 1, progress=False) as job:
        return gathering.finish(findings, codes, n_items, job)


class Gathering:
    """Takes the tables of a part one by one, and holds a code for each cell."""

    def __init__(self, log: LogSource) -> None:
        self._log, self._ids, self._places = log, IdNumbering(log.transaction), Places()
        self._kept = {name: (Numbering(name), list[Codes]()) for name in log.keep}
        self._hashes: dict[str, list[tuple[slice, Codes]]] = {}
        self._files, self._codes, self._values = list[Codes](), list[Codes](), list[Floats]()
        self._lengths, self._n_runs = list[tuple[slice, Codes]](), 0

    def add(self, rows: pa.Table, place: Place | None = None) -> None:
        span, self._n_runs = slice(self._n_runs, self._n_runs + len(rows)), self._n_runs + len(rows)
        self._ids.add(columns_of(rows, "id").values())
        for name, cells in columns_of(rows, "kept").items():
            self._kept[name][1].append(self._kept[name][0].add(cells))
        for name, cells in columns_of(rows, "context").items():
            self._hashes.setdefault(name, []).append((span, raw_values(contiguous(cells), np.int32)))
        if "file" in rows.column_names:
            self._files.append(raw_values(contiguous(rows["file"]), np.int32))
        codes, values, lengths = entries_of(rows)
        self._codes.append(codes)
        self._values += [] if values is None else [values]
        self._lengths += [] if lengths is None else [(span, lengths)]
        if place is not None:
            self._places.add(place, len(rows))

    def finish(self, findings: LogFindings, final_codes: Codes | None, n_items: int, job: Job) -> Indexed:
        owners, ids = self._ids.finish(job)
        n, options = len(ids), self._log.options
        kept = pa.table(
            {name: self._kept_column(name, owners, ids, findings.text[0]) for name in self._log.keep}
        )
        place = (
            partial(_line_of, self._places, owners) if self._places.parts else partial(_transaction_at, ids)
        )
        survey = Survey.of(Cells(kept, place, *findings.text), options, job) if self._log.keep else Survey()

        def per_transaction(name: str) -> Codes:
            return agreed(owners, self._per_run(self._hashes[name], NONE), n)

        names = list(self._hashes)
        hashes = dict(
            zip(names, job.map(per_transaction, names, cost=5 * len(owners) * len(names)), strict=True)
        )
        self._hashes.clear()
        filled = Counter({name: int(np.count_nonzero(each >= 0)) for name, each in hashes.items()})
        varying = Counter({name: int(np.count_nonzero(each == SEVERAL)) for name, each in hashes.items()})

        codes, values = (
            recoded(self._codes, final_codes, job),
            np.concatenate(self._values) if self._values else None,
        )
        self._values.clear()
        lengths = self._per_run(self._lengths, 1) if self._lengths else None
        overlap = Overlap.of(ids, owners, recoded(self._files, None), lengths, codes, values)
        evidence = PartEvidence(n, survey, filled, varying, overlap)
        if lengths is not None and (owners[1:] >= owners[:-1]).all():
            sizes = lengths if len(owners) == n else np.bincount(owners, lengths, n)
            index = BlockIndex.from_baskets(
                Sets.of_sizes(sizes.astype(np.int64), codes), n_items, job, values
            )
        else:
            rows = owners if lengths is None else owners.repeat(lengths)
            index = BlockIndex.from_entries(rows, codes, n, n_items, job, values)
        return Indexed(
            index,
            ids,
            kept,
            pa.table({name: arrow_integers(each) for name, each in hashes.items()}),
            evidence,
        )

    def _per_run(self, pieces: list[tuple[slice, Codes]], default: int) -> Codes:
        whole = np.full(self._n_runs, default, np.int32)
        for span, piece in pieces:
            whole[span] = piece
        return whole

    def _kept_column(self, name: str, owners: Codes, ids: pa.Array, untyped: bool) -> pa.Array:
        """Exports often fill it in one row of a transaction, so a missing cell is no other value."""
        (numbering, batches), options = self._kept[name], self._log.options
        spellings, spelt = numbering.values(), recoded(batches, None)
        # The typer needs cells as they were spelt, those such as NA too.
        as_spelt = spellings.type == pa.string() and (untyped or options.missing)
        if as_spelt and SEVERAL not in (chosen := agreed(owners, spelt, len(ids))):
            return values_of(spellings, chosen)
        values, new = distinct(clean_cells(spellings, options)) if as_spelt else numbering.settle()
        codes = spelt if new is None else recoded([spelt], new)
        chosen = agreed(owners, codes, len(ids))
        if (chosen == SEVERAL).any():
            rows = np.flatnonzero((owners == (owner := int((chosen == SEVERAL).argmax()))) & (codes != NONE))
            earlier, later = rows[0], rows[(codes[rows] != codes[rows[0]]).argmax()]
            here, there = (
                (f"{self._places(later)}: ", f" ({self._places(earlier)})")
                if self._places.parts
                else ("", "")
            )
            raise InputError(
                f"{here}the kept column {name!r} varies within transaction {ids[owner].as_py()!r}: it is "
                f"'{values[codes[later]]}', but was '{values[codes[earlier]]}'{there}. Keep only columns "
                "with one value per transaction. If ids are used again, add this column to the option "
                f"{option('transaction')}. Give an amount for each row as {option('value', name)}."
            )
        if new is None or not as_spelt:
            return values_of(values, chosen)
        filled = chosen >= 0
        chosen[filled] = first_rows(new)[chosen[filled]]
        words = np.flatnonzero((spelt != NONE) & ~filled[owners])
        chosen[owners[words]] = spelt[words]
        return values_of(spellings, chosen)


def _line_of(places: Places, owners: Codes, transaction: int) -> str:
    return places(int((owners == transaction).argmax()))


def _transaction_at(ids: pa.Array, transaction: int) -> str:
    return f"transaction {ids[transaction].as_py()!r}"
