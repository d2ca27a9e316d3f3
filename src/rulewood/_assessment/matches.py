"""Which transactions hold each rule."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa

from rulewood._assessment.assess import codes_in, whole_patterns
from rulewood._results.patterns import Patterns
from rulewood._results.reading import given_itemsets, given_rules
from rulewood._results.tables import Itemsets, Rules, SegmentTable
from rulewood._runtime.errors import InputError, option
from rulewood._runtime.free_memory import fits, require_memory
from rulewood._runtime.job import Job
from rulewood._runtime.validation import check_choice
from rulewood._transactions.sets import Sets
from rulewood._transactions.transactions import Transactions, check_local

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BYTES_PER_MATCH = 9  # a column number, held twice while the parts are joined, and a boolean
_BYTES_PER_LISTED_MATCH = 200


def matches(
    db: Transactions,
    rules: Any,
    *,
    part: Literal["rule", "antecedent", "missed"] = "rule",
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> "csr_array":
    """Tell which transactions hold each rule, or just miss it.

    Given a table and `Segments`, it tells which of its rows meet each segment's conditions.

    Parameters
    ----------
    db : Transactions
        The transactions, on one machine.
    rules : Rules, Itemsets, path, frame or list
        Rules in any form that `assess` takes, or itemsets.
    part : {"rule", "antecedent", "missed"}
        What a transaction must hold: the whole rule, its antecedent, or its antecedent without the whole
        consequent.
    n_jobs : int, optional
        The number of threads; by default, one for each core.
    progress : bool, optional
        Whether to show a bar; by default, on a terminal or in a notebook.

    Returns
    -------
    scipy.sparse.csr_array
        Booleans, with a row for each of `db.ids` and a column for each rule.

    Examples
    --------
    >>> import rulewood as rw
    >>> db = rw.from_baskets([["tea", "jam"], ["tea"], ["jam"]])
    >>> missed = rw.matches(db, ["tea => jam"], part="missed")
    >>> db.ids[missed.nonzero()[0]].tolist()
    [1]
    """
    from scipy.sparse import csr_array

    if isinstance(rules, SegmentTable):
        if part != "rule":
            raise InputError(f"{option('part')} is for rules, not segments.")
        with Job("matching", n_jobs, progress) as job:
            return csr_array(rules._matches(db, job))
    db = check_local(db, "matches")
    with Job("matching", n_jobs, progress) as job:
        patterns = _given(db, rules, part, job)
        held = _held(db, patterns, part, _BYTES_PER_MATCH, job)
    # SciPy would widen the column numbers to the type of the offsets.
    offsets = held.offsets.astype(np.int32) if len(held.codes) < 2**31 else held.offsets
    return csr_array((np.ones(len(held.codes), bool), held.codes, offsets), shape=(len(db), len(patterns)))


def listed_matches(db: Transactions, rules: Any, part: str, job: Job) -> pa.Table:
    """A row per match: the transaction's id and kept columns, then the pattern and the user's columns."""
    patterns = _given(db, rules, part, job)
    held = _held(db, patterns, part, _BYTES_PER_LISTED_MATCH, job)
    patterns, rows = patterns.moved_to(db), held.owners()
    kind = Rules if len(patterns.sides) == 2 else Itemsets
    described = {
        name: patterns.vocabulary.to_arrow(side)
        for name, side in zip(kind._SIDES, patterns.sides, strict=True)
    }
    if patterns.vocabulary.catalogue.label is not None:
        for name, side in zip(kind._LABELS, patterns.sides, strict=True):
            described[name] = patterns.vocabulary.to_arrow(side, named=True)
    ids = db._ids_at(rows)
    columns = {"transaction": ids, **{name: cells.take(held.codes) for name, cells in described.items()}}
    if pa.types.is_struct(ids.type):  # each part of the id gets a column too, to filter a sheet by
        parts = zip((field.name for field in ids.type), ids.flatten(), strict=True)
        taken = {*columns, *db.attributes.column_names}
        columns |= {name: cells for name, cells in parts if name not in taken}
    kept = zip(db.attributes.column_names, db.attributes.columns, strict=True)
    own = ((name, cells) for name, cells in patterns.added.items() if name not in patterns.computed)
    for named, positions in ((kept, rows), (own, held.codes)):
        for name, cells in named:
            while name in columns:
                name += "_given"
            columns[name] = cells.take(positions)
    return pa.table(columns)


def _given(db: Transactions, source: Any, part: str, job: Job) -> Patterns:
    check_choice("part", part, ("rule", "antecedent", "missed"))
    if isinstance(source, Itemsets):
        patterns = source._patterns
    else:
        source = list(source) if isinstance(source, Iterator) else source
        try:
            patterns = given_rules(source, db=db, job=job)
        except InputError as error:
            patterns = _as_itemsets(db, source, error, job)
    if len(patterns.sides) == 1 and part != "rule":
        raise InputError(
            f"{option('part', part)} needs rules, such as {{a, b}} => {{c}}, but these are itemsets."
        )
    return patterns


def _as_itemsets(db: Transactions, source: Any, error_as_rules: InputError, job: Job) -> Patterns:
    with suppress(InputError):
        return given_itemsets(source, db=db, job=job)
    raise error_as_rules from None


def _held(db: Transactions, patterns: Patterns, part: str, bytes_per_match: int, job: Job) -> Sets:
    """For each transaction, the positions of its patterns."""
    codes = codes_in(db, patterns)
    sets = (whole_patterns(patterns) if part == "rule" else patterns.sides[0]).recoded(codes)
    unless = whole_patterns(patterns).recoded(codes) if part == "missed" else None
    # No set is in more transactions than its first item, which spares most calls a count.
    firsts = np.append(sets.codes, -1)[sets.offsets[:-1]]
    most = np.where(sets.sizes > 0, np.append(db._item_counts, 0)[firsts], len(db)).sum()
    if not fits(most * bytes_per_match, job.threads):
        total = int(db._count(sets, job).sum() - (0 if unless is None else db._count(unless, job).sum()))
        advice = "Match fewer rules, or some of the transactions, at a time."
        require_memory(total * bytes_per_match, job.threads, f"{total:,} matches", advice)
    return db._index.sets_held(sets, job, unless=unless)
