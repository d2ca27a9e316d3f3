"""From a log's rows to transactions. In memory all rows are one part; on disk or a cluster there are many.

Each part, which holds every row of its transactions, goes through a `Gathering`. What must be decided for the
whole log, such as a kept column's type, is then decided from the sum of the parts' `PartEvidence`.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Cells, Place, Places
from rulewood._io.column_types import ColumnTypes, Survey, clean_cells
from rulewood._io.numbering import Numbering, as_type, distinct, recoded, values_of
from rulewood._kernels.log import rows as kernel
from rulewood._loaders.items import is_placeholder
from rulewood._loaders.log.context import MOST_DIRTY, ContextColumn
from rulewood._loaders.log.findings import LogFindings
from rulewood._loaders.log.rows import NONE, SEVERAL, Entries, Tallies, agreed, combined, first_rows
from rulewood._loaders.log.source import LogSource
from rulewood._runtime.arrays import (
    Codes,
    Floats,
    arrow_integers,
    contiguous,
    numpy_codes,
    raw_values,
)
from rulewood._runtime.errors import InputError, option, warn
from rulewood._runtime.job import Job
from rulewood._transactions.context import key_hashes
from rulewood._transactions.index import BlockIndex
from rulewood._transactions.sets import Sets

# If rows went to files at random, a few of the transactions that span files recur by chance.
_SHARE_BY_CHANCE = 0.2


@dataclass(frozen=True)
class PartEvidence:
    """What some transactions show of their log.

    Exports that overlap show by copies: transactions that have the same rows in each of their files. They are
    counted among "every" transaction that spans files, those with "several" rows in a file, and those of the
    last whose rows are all "paired" with a twin, which chance mostly parts unevenly.
    """

    n: int = 0
    kept: Survey = field(default_factory=Survey)
    filled: Counter[str] = field(default_factory=Counter)  # by candidate for the context
    varying: Counter[str] = field(default_factory=Counter)
    spanning: Counter[str] = field(default_factory=Counter)
    copies: Tallies = field(default_factory=Tallies)

    def __add__(self, later: "PartEvidence") -> "PartEvidence":
        return PartEvidence(**{name: each + getattr(later, name) for name, each in vars(self).items()})

    def check_overlap(self, files: Sequence[str], value: str | None) -> None:
        """Refuses what chance cannot explain. Where it can, a repeated row matters only by its amount."""

        def described(among: str, claim: str) -> str:
            transaction, one, other = self.copies.firsts[among]
            return (
                f"{files[one]} and {files[other]} {claim}: both hold the whole of transaction {transaction!r}"
            )

        spanning, copies = self.spanning, self.copies.counts
        five_sigmas_above_half = spanning["paired"] / 2 + 2.5 * math.sqrt(spanning["paired"])
        if (
            copies["several"] > _SHARE_BY_CHANCE * spanning["several"]
            or copies["paired"] > five_sigmas_above_half
        ):
            raise InputError(
                f"{described('several', 'overlap')}, whose rows would count twice. Export periods that do "
                "not overlap. If ids are used again, add a column such as the date to "
                f"{option('transaction')}."
            )
        doubled = "every" if copies["every"] > _SHARE_BY_CHANCE * spanning["every"] else "several"
        if value is not None and copies[doubled]:
            warn(
                f"{described(doubled, 'may overlap')} ({copies[doubled]:,} in all), whose {value!r} is added "
                "up from both. If those are the same sales, export periods that do not overlap."
            )


class Indexed(NamedTuple):
    tidsets: BlockIndex
    ids: pa.Array
    kept: pa.Table  # not yet typed
    hashes: pa.Table  # of every candidate for the context
    evidence: PartEvidence


class Conclusions:
    """What finishes the kept columns and the context of each part alike. Making it says what is amiss."""

    def __init__(
        self, log: LogSource, findings: LogFindings, evidence: PartEvidence, files: Sequence[str]
    ) -> None:
        evidence.check_overlap(files, log.value)
        findings.warn(log)
        self._context, were_named = dict[str, ContextColumn](), log.context is not True
        for key, candidate in findings.candidates.items():
            if not candidate.unusable and evidence.varying[key] <= MOST_DIRTY * evidence.n:
                if evidence.filled[key] or were_named:
                    self._context[key] = ContextColumn.of(candidate, log.options)
            elif were_named:
                share = f"one value in {evidence.varying[key]:,} of {evidence.n:,} transactions"
                raise InputError(
                    f"{option('context')} takes columns with one value per transaction, but "
                    f"{candidate.name!r} does not hold {'plain values' if candidate.unusable else share}. "
                    "Leave it out."
                )
            elif not candidate.unusable and findings.may_restart_ids(log, key):
                warn(
                    f"{evidence.varying[key]:,} of {evidence.n:,} ids come back with another "
                    f"{candidate.name!r}, and each is read as one transaction. If ids are used again, give "
                    f"{option('transaction', [*log.transaction, candidate.name])}; if not, "
                    f"{option('context', False)} or a list without that column."
                )
        self.types: ColumnTypes = evidence.kept.types(
            literal_na=log.where.naming_na(log.keep) if log.where else ()
        )
        # More of the same log may be too short to show whether days or months come first.
        patterns = {each.spelling for each in self.types.columns.values()}
        patterns |= {each.pattern for each in self._context.values()}
        shown = [pattern for pattern in patterns if pattern.startswith(("%d", "%m"))]
        self.keywords = log.keywords()
        if len(shown) == 1 and not log.options.date_format:
            self.keywords["date_format"] = shown[0]

    def context(self, hashes: pa.Table) -> pa.Table:
        return pa.table({column.name: column.cells(hashes[key]) for key, column in self._context.items()})


def index_part(
    log: LogSource, findings: LogFindings, tables: Iterable[pa.Table], codes: Codes | None, n_items: int
) -> Indexed:
    """On this thread. `codes` has the final code for each of the tables' codes."""
    gathering = Gathering(log)
    for table in tables:
        gathering.add(findings.in_common_types(table))
    with Job("", 1, progress=False) as job:
        return gathering.finish(findings, codes, n_items, job)


class Gathering:
    """Takes the tables of a part one by one, and holds a code for each cell."""

    def __init__(self, log: LogSource) -> None:
        self._log, self._places, self._n_runs = log, Places(), 0
        self._numberings = {f"id:{name}": Numbering(name) for name in log.transaction}
        self._numberings |= {f"kept:{name}": Numbering(name) for name in log.keep}
        self._codes, self._values = defaultdict[str, list[Codes]](list), list[Floats]()
        # Columns that a table may lack, in pieces, each with its first run.
        self._pieces = defaultdict[str, list[tuple[int, Codes]]](list)

    def add(self, rows: pa.Table, place: Place | None = None) -> None:
        for name in rows.column_names[: rows.column_names.index("item")]:
            if name in self._numberings:
                self._codes[name].append(self._numberings[name].add(rows[name]))
            else:
                self._pieces[name].append((self._n_runs, raw_values(contiguous(rows[name]), np.int32)))
        codes, values, lengths = Entries.of(rows)
        self._codes["item"].append(codes)
        if values is not None:
            self._values.append(values)
        if lengths is not None:
            self._pieces["length"].append((self._n_runs, lengths))
        if place is not None:
            self._places.add(place, len(rows))
        self._n_runs += len(rows)

    def finish(self, findings: LogFindings, final_codes: Codes | None, n_items: int, job: Job) -> Indexed:
        log, (owners, id_parts) = self._log, self._numbered_ids(job)
        ids = id_parts[0] if len(id_parts) == 1 else pa.StructArray.from_arrays(id_parts, log.transaction)
        n, spares = len(ids), findings.spare_values
        spare = {name: lookup(key_hashes(id_parts)) for name, lookup in spares.items()}

        place = partial(_first_line, self._places, owners) if self._places.parts else partial(_by_id, ids)
        kept = pa.table({name: self._kept_column(name, owners, ids, findings, spare) for name in log.keep})
        evidence = PartEvidence(
            n, Survey.of(Cells(kept, place, *findings.text), log.options, job) if log.keep else Survey()
        )

        def context_column(key: str) -> pa.Array:
            hashes = agreed(owners, self._per_run(name := f"context:{key}", NONE), n)
            evidence.filled[key] = int(np.count_nonzero(hashes >= 0))
            evidence.varying[key] = int(np.count_nonzero(hashes == SEVERAL))
            return arrow_integers(
                np.where(hashes == NONE, numpy_codes(spare[name]), hashes) if name in spare else hashes
            )

        keys = list(findings.candidates)
        hashes = pa.table(job.map(context_column, keys, cost=5 * len(owners) * len(keys)), keys)
        values = np.concatenate(self._values) if self._values else None
        self._values.clear()
        codes = recoded(self._codes["item"], final_codes, job)
        lengths = self._per_run("length", 1) if "length" in self._pieces else None
        if "file" in self._pieces:
            _count_copies(evidence, ids, owners, self._per_run("file", 0), Entries(codes, values, lengths))
        if lengths is not None and (owners[1:] >= owners[:-1]).all():
            sizes = lengths if len(owners) == n else np.bincount(owners, lengths, n)
            index = BlockIndex.from_baskets(
                Sets.of_sizes(sizes.astype(np.int64), codes), n_items, job, values
            )
        else:
            rows = owners if lengths is None else owners.repeat(lengths)
            index = BlockIndex.from_entries(rows, codes, n, n_items, job, values)
        return Indexed(index, ids, kept, hashes, evidence)

    def _numbered_ids(self, job: Job) -> tuple[Codes, list[pa.Array]]:
        """The transaction of each run, in order of first appearance, and each part of their ids."""
        parts = []
        for name in self._log.transaction:
            values, new = self._numberings[f"id:{name}"].settle()
            parts.append((values, recoded(self._codes[f"id:{name}"], new, job)))
        if len(parts) == 1:
            return parts[0][1], [parts[0][0]]
        firsts = first_rows(owners := combined(codes for _, codes in parts))
        return owners, [values_of(values, codes[firsts]) for values, codes in parts]

    def _per_run(self, name: str, default: int) -> Codes:
        whole = np.full(self._n_runs, default, np.int32)
        for start, piece in self._pieces.pop(name, ()):
            whole[start : start + len(piece)] = piece
        return whole

    def _kept_column(
        self, name: str, owners: Codes, ids: pa.Array, findings: LogFindings, spare: dict[str, pa.Array]
    ) -> pa.Array:
        """Exports often fill it in one row of a transaction, so a missing cell is no other value."""
        key, options = f"kept:{name}", self._log.options
        numbering, spelt = self._numberings[key], recoded(self._codes[key], None)
        spare_codes = numbering.add(as_type(spare[key], findings.types[key])) if key in spare else None
        spellings = numbering.values()
        # The typer needs cells as they were spelt, those such as NA too.
        as_spelt = spellings.type == pa.string() and (findings.text[0] or options.missing)
        if as_spelt and spare_codes is None and SEVERAL not in (chosen := agreed(owners, spelt, len(ids))):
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
            was, now = (str(values[codes[row]]) for row in (earlier, later))
            advice = (
                "Keep only columns with one value per transaction. If ids are used again, add this column to "
                f"the option {option('transaction')}. Give an amount for each row as {option('value', name)}."
            )
            if gaps := list(filter(is_placeholder, (was, now))):
                advice = f"If {gaps[0]!r} stands for an empty cell, give {option('missing', gaps)}. {advice}"
            raise InputError(
                f"{here}the kept column {name!r} varies within transaction {ids[owner].as_py()!r}: it is "
                f"'{now}', but was '{was}'{there}. {advice}"
            )
        if spare_codes is not None:
            chosen = np.where(chosen == NONE, recoded([spare_codes], new), chosen)
        if new is None or not as_spelt:
            return values_of(values, chosen)
        # A value gets its first spelling, and a transaction without one its word for missing.
        words = np.flatnonzero((spelt != NONE) & (chosen == NONE)[owners])
        chosen = recoded([chosen], first_rows(new).astype(np.int32))
        chosen[owners[words]] = spelt[words]
        return values_of(spellings, chosen)


def _first_line(places: Places, owners: Codes, transaction: int) -> str:
    return places(int((owners == transaction).argmax()))


def _by_id(ids: pa.Array, transaction: int) -> str:
    return f"transaction {ids[transaction].as_py()!r}"


def _count_copies(
    evidence: PartEvidence, ids: pa.Array, owners: Codes, files: Codes, entries: Entries
) -> None:
    if not (spanning := agreed(owners, files, len(ids)) == SEVERAL).any():
        return
    tallies = np.zeros((len(ids), 6), np.uint64)
    bits = None if entries.values is None else entries.values.view(np.uint64)
    kernel.tally_rows(owners, files, entries.lengths, entries.codes, bits, spanning.view(np.uint8), tallies)
    _, n_first, sum_first, n_rows, sum_all, unpaired = tallies.T
    is_copy = spanning & (sum_all * n_first == sum_first * n_rows) & (n_rows % np.maximum(n_first, 1) == 0)
    several = np.where(is_copy, n_first > 1, n_rows > 2)

    def example(transaction: int) -> tuple[object, int, int]:
        return ids[transaction].as_py(), *np.unique(files[owners == transaction])[:2].tolist()

    for among, chosen in (("every", spanning), ("several", several), ("paired", several & (unpaired == 0))):
        evidence.spanning[among] = int(np.count_nonzero(chosen))
        evidence.copies.note(among, chosen & is_copy, example)
