"""A log's context: hashing its other columns, and choosing those with one value per transaction."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from rulewood._io.cells import Cells, ReadOptions
from rulewood._io.column_types import Survey
from rulewood._io.numbering import clean_text, distinct, values_of
from rulewood._kernels.log import rows as kernel
from rulewood._loaders.log.rows import NONE, Lookup, agreed, changes, decoded, first_rows, gap_words
from rulewood._runtime.arrays import (
    Bools,
    Codes,
    arrow_integers,
    arrow_texts,
    contiguous,
    numpy_codes,
    raw_values,
    text_buffers,
)
from rulewood._runtime.errors import InputError, silenced
from rulewood._transactions.context import as_hash_column, days_of, is_time, value_hashes

# The date at the start of a cell: 2024-01-31, 31.01.24, 31 Jan 2024 or January 31, 2024.
DATE = re.compile(
    r"(?:\d{1,4}[-/.] ?\d\d?[-/.] ?|\d\d?\.?[- ][^\W\d]{3,9}\.?[- ]|[^\W\d]{3,9}\.? \d\d?,? )"
    r"(?:\d{4}|\d\d?)(?=$|[T ,])"
)
# A few dirty rows do not lose the column.
MOST_DIRTY = 0.01
# More than two centuries of days.
_MOST_DATES = 100_000


@dataclass(frozen=True)
class Candidate:
    """A column that may be context. `dates` has a spelling for each hash, if its cells look like dates."""

    name: str
    dates: Mapping[int, str] = field(default_factory=dict)
    unusable: bool = False

    def __add__(self, later: "Candidate") -> "Candidate":
        is_news = len(self.dates) < _MOST_DATES and not later.dates.keys() <= self.dates.keys()
        dates = {**later.dates, **self.dates} if is_news else self.dates
        return Candidate(self.name, dates, self.unusable or later.unusable)


def hashed(
    name: str, column: pa.ChunkedArray, options: ReadOptions, untyped: bool, run_starts: Bools | None = None
) -> tuple[Codes, Candidate]:
    """The hash of each run's value, or `NONE` or `SEVERAL`. Without `run_starts`, each row is a run."""
    cells = contiguous(column)
    n_runs = len(cells) if run_starts is None else int(np.count_nonzero(run_starts))
    missing = ["", *gap_words(options, untyped)]
    try:
        if run_starts is not None:
            rows = np.flatnonzero(run_starts | changes([cells]))
            cells = cells.take(arrow_integers(rows))
        hashes = _hashes(cells, missing)
        candidate = Candidate(name, _dates(cells, hashes, options))
    except (pa.ArrowException, InputError, UnicodeError):  # lists, or text that is damaged
        return np.full(n_runs, NONE, np.int32), Candidate(name, unusable=True)
    if run_starts is not None and len(hashes) > n_runs:
        hashes = agreed(np.cumsum(run_starts[rows], dtype=np.int32) - 1, hashes, n_runs)
    return hashes, candidate


def _hashes(cells: pa.Array, missing: list[str]) -> Codes:
    if pa.types.is_dictionary(cells.type):
        if len(cells) < len(cells.dictionary):
            return _hashes(decoded(cells), missing)
        return np.append(_hashes(cells.dictionary, missing), np.int32(NONE)).take(numpy_codes(cells.indices))
    hashes, is_text = value_hashes(cells), cells.type == pa.string()
    if not is_text and len(missing) == 1:
        return hashes
    absent = np.isin(hashes, value_hashes(arrow_texts(missing)))
    if is_text and not kernel.is_clean(*text_buffers(cells)):
        spellings, codes = distinct(cells)
        hashes = np.append(value_hashes(clean_text(spellings)), np.int32(NONE)).take(codes)
    hashes[absent] = NONE
    return hashes


def _dates(cells: pa.Array, hashes: Codes, options: ReadOptions) -> dict[int, str]:
    """Whether 01/02 is in January can take the whole log to tell, so days stay text until then."""
    kind = getattr(cells.type, "value_type", cells.type)
    if kind != pa.string() and not is_time(kind):
        return {}
    if kind == pa.string() and len(cells):
        # The greatest hash is that of a filled cell, if any is.
        some = np.append(np.arange(0, len(cells), len(cells) // 8 + 1), hashes.argmax())
        texts = [cell.strip() for cell in cells.take(arrow_integers(some)).to_pylist() if cell]
        if not any(DATE.match(text) or (options.date_format and re.search(r"\d{4}", text)) for text in texts):
            return {}
    rows = first_rows(distinct(arrow_integers(hashes))[1])[:_MOST_DATES]
    rows = rows[hashes[rows] != NONE]
    spellings = decoded(cells.take(arrow_integers(rows)))
    spellings = days_of(spellings).cast(pa.string()) if is_time(kind) else spellings
    return dict(zip(hashes[rows].tolist(), spellings.to_pylist(), strict=True))


class ContextColumn(NamedTuple):
    """A candidate that counts. A time has the day of each hash, and the pattern in which it was written."""

    name: str
    days: Lookup | None = None
    pattern: str = ""

    @classmethod
    def of(cls, candidate: Candidate, options: ReadOptions) -> "ContextColumn":
        """Dates that can be read two ways stay hashes, one for each day."""
        dates = candidate.dates
        days = {key: match[0] for key, text in dates.items() if (match := DATE.match(text.strip()))}
        for spellings in (dates, days) if options.date_format else (days,):
            if len(dates) < min(2 * len(spellings), _MOST_DATES):
                cells = Cells(pa.table({"": arrow_texts(list(spellings.values()))}), str, untyped=True)
                with silenced():
                    types = Survey.of(cells, options).types()
                if is_time(types.columns[""].arrow):
                    typed = days_of(contiguous(types.convert(cells.table)[0]))
                    hashes = np.array(list(spellings), np.int32)
                    return cls(candidate.name, Lookup(hashes, typed), types.columns[""].spelling)
        return cls(candidate.name)

    def cells(self, hashes: pa.ChunkedArray) -> pa.Array:
        """A transaction with several values has it missing."""
        if self.days is None:
            return as_hash_column(np.maximum(numpy_codes(contiguous(hashes)), NONE))
        found, codes = distinct(hashes)
        return values_of(self.days(raw_values(found, np.int32)), codes)
